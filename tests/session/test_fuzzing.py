"""Mutated sessions and overrides either load or raise InputError."""

import datetime
import json
import random
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.factories import DEMOS, QUERIES, make_session
from tests.support.fuzzing import mutate_bytes, mutate_structure, run_with_limits
from workbench.config.dotted_keys import set_dotted_key
from workbench.config.schema import FIELDS
from workbench.errors import InputError
from workbench.experiment.studies import STUDIES
from workbench.session.draft import Draft
from workbench.session.loader import load_session
from workbench.utils.toml_parser import parse_toml

pytestmark = pytest.mark.subprocess

SESSIONS = [
    make_session(
        compare={"position": ["sum", "esp"], "task": {"cue": ["A:", "B:"]}}, baseline="position=sum,task.cue=A:"
    ),
    make_session(demos={"holdout": [0, 3]}, shots=2, queries={"file": "rows.jsonl", "rows": ["0-4", QUERIES[0], "6-"]}),
    make_session(demos={"holdout": 3}, queries={"file": "rows.jsonl"}, arms=[{"name": "a", "shots": 1}, {"seed": 4}]),
    make_session(
        task__kind="short",
        documents={"files": ["manual.md"]},
        compare={"method": {"plain": {}, "both": {"icr": True, "reminders": "auto"}}},
    ),
    make_session(demos={"file": "rows.jsonl", "pinned": DEMOS[:3]}, task__labels=["billing", "delivery", "login"]),
]
KEYS = [*FIELDS, *(key.rpartition(".")[2] for key in FIELDS), "task", "demos", "name", "", ".", "a.b"]
SCALARS = [
    *(0, 1, -1, 7, 2**31, 2**63 - 1, 2**63, -(10**30), 10**400, 0.5, -0.0, 1e300, float("inf"), float("nan")),
    *(True, False, datetime.date(2024, 2, 29), datetime.time(1, 2)),
    *("", " ", "\0", "~\0", "a\0.csv", "\n", "{", "{}", "{text}{", "{team}", "..", "/", "~nobody/x.csv", "x" * 5000),
    *("0-", "3-1", "9" * 5000, "²", "٣", "text", "team", "auto", "none", "rows.jsonl", "manual.md", "a.xlsx#b"),
    *("choice", "number", "summary", "z_icl", "lens", "turns", "likelihood", "channel", "ood_inputs"),
]
VALUES = [
    *SCALARS,
    *([scalar] for scalar in SCALARS),
    [],
    {},
    [[]],
    [{}],
    {"a": {}},
    {"0": "x"},
    [1, 1],
    ["a", 1],
    DEMOS,
]
FRAGMENTS = [
    *(b"[" * 5000, b"{a=" * 5000, b"a." * 900, b"9" * 5000, b"0x" + b"f" * 5000, b"\\u0000", b"\\ud800"),
    *(b"\0", b"\r", b"\xff\xfe", b'"""', b"\n[[arms]]\n", b"\n[compare]\n", b"\n[task]\n", b"=", b"#"),
]


def format_toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {format_toml_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(format_toml_value, value)) + "]"
    return json.dumps(value) if isinstance(value, str | bool) else str(value)


def encode_session(raw_config):
    return "".join(f"{json.dumps(key)} = {format_toml_value(value)}\n" for key, value in raw_config.items()).encode()


def generate_override(rng):
    value = rng.choice(VALUES)
    text = value if isinstance(value, str) and rng.random() < 0.5 else format_toml_value(value)
    if rng.random() < 0.3:
        text = mutate_bytes(text.encode(), rng, FRAGMENTS).decode(errors="surrogateescape")
    return f"{rng.choice(['', '', 'compare.'])}{rng.choice([*FIELDS, *KEYS])}={text}"


def generate_case(mode, rng):
    """The bytes of a session file, and the overrides to load it with."""
    raw_config = rng.choice(SESSIONS)
    if mode == "bytes":
        return mutate_bytes(encode_session(raw_config), rng, FRAGMENTS), []
    if mode == "overrides":
        return encode_session(raw_config), [generate_override(rng) for _ in range(rng.randint(1, 2))]
    for _ in range(rng.randint(1, 2)):
        if mode == "structure":
            raw_config = mutate_structure(raw_config, rng, VALUES, KEYS)
        else:
            raw_config = set_dotted_key(raw_config, rng.choice(list(FIELDS)), rng.choice(VALUES))
    return encode_session(raw_config), []


def fuzz_sessions(mode, directory, case_count, first_seed=0):
    """Print how many cases loaded. Any exception but InputError ends the process with a traceback."""
    directory = Path(directory)
    (directory / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in DEMOS + QUERIES))
    (directory / "manual.md").write_text("Parcels take two days.\n\nPasswords expire.\n")
    loaded_count = 0
    for seed in range(int(first_seed), int(first_seed) + int(case_count)):
        rng = random.Random(seed)
        content, overrides = generate_case(mode, rng)
        path = directory / f"{seed}.toml"
        path.write_bytes(content)
        try:
            with suppress(InputError):
                experiment = load_session(path, overrides, rng.choice([None] * 30 + list(STUDIES)))
                loaded_count += 1
                json.dumps(experiment.session.to_raw_config(), ensure_ascii=False).encode()
                if seed % 10 == 0:
                    check_save(path)
        except Exception as error:
            error.add_note(f"mode={mode} seed={seed} overrides={overrides!r:.300}")
            raise
        path.unlink()
    print(loaded_count)


def check_save(path):
    draft = Draft(path)
    draft.set_values({"instructions": "Edited."})
    draft.save()
    assert parse_toml(path.read_text())["instructions"] == "Edited."


@pytest.mark.parametrize("mode", ["bytes", "structure", "values", "overrides"])
def test_mutated_session_loads_or_raises_input_error(tmp_path, mode):
    case_count = 600
    result = run_with_limits(fuzz_sessions, mode, tmp_path, case_count)
    assert result.returncode == 0, result.stderr
    assert 0 < int(result.stdout) < case_count


def allocate_memory(byte_count):
    return bytearray(int(byte_count))


def test_run_capped_enforces_the_memory_limit():
    assert "MemoryError" in run_with_limits(allocate_memory, 2**30, max_memory_bytes=2**29).stderr
