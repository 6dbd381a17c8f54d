"""Parsing and unsetting a value, and values that exceed a limit."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.factories import DEMOS, make_experiment, write_session
from workbench import api
from workbench.config.dotted_keys import format_value, get_dotted_key, parse_value
from workbench.config.field_metadata import Trait
from workbench.config.schema import FIELDS, Session, list_keys
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.experiment.seed_sweep import create_seed_sweep
from workbench.inference.remote.config import load_servers
from workbench.session import loader
from workbench.session.draft import Draft
from workbench.session.loader import load_session
from workbench.store import snapshots
from workbench.store.database import Store
from workbench.tui.preferences import Preferences

OPTIONAL_KEYS = [key for key, field in FIELDS.items() if field.default is None]
RATIONALE_TASK = {"task__rationale": "why", "demos__rows": [row | {"why": "Because."} for row in DEMOS]}
OVERSIZED_VALUES = {
    "nested lists": ("[" * 5000 + "]" * 5000, "nested more than 50 levels"),
    "nested tables": ("{a=" * 5000 + "1" + "}" * 5000, "nested more than 50 levels"),
    "dotted key": ("{" + "a." * 5000 + "a=1}", "nested more than 50 levels"),
    "parsable nesting": ("[" * 200 + "]" * 200, "nested more than 50 levels"),
    "decimal": ("9" * 5000, "more than 4,000 digits"),
    "hexadecimal": ("0x" + "f" * 5000, "more than 4,000 digits"),
}


def get_answer_methods(experiment):
    return [arm.settings.resolve_defaults().answer_by for arm in experiment.arms]


def test_overrides_are_parsed_by_the_type_of_the_setting(tmp_path):
    path = write_session(tmp_path)
    experiment = load_session(path, ["instructions=42", "task.cue=Answer:", "compare.shots=1,2", r"separator=\n"])
    assert experiment.session.instructions == "42"
    assert experiment.session.task.cue == "Answer:"
    assert experiment.session.separator == "\n"
    assert [arm.name for arm in experiment.arms] == ["1", "2"]
    assert [arm.name for arm in load_session(path, ["position=esp"]).arms] == ["esp"]


@given(st.text(st.characters(exclude_categories=["Cs"]), min_size=1))
def test_parse_value_inverts_format_value(text):
    assert parse_value("separator", format_value(text)) == text


def test_empty_override_unsets_every_setting_that_is_not_plain_text():
    keys = [key for key, field in FIELDS.items() if field.annotation is not str]
    assert {key: parse_value(key, "") for key in keys} == dict.fromkeys(keys)


@pytest.mark.parametrize("key", [key for key in OPTIONAL_KEYS if key not in ("task.gold", "queries.rows")])
def test_empty_string_in_a_session_unsets_an_optional_setting(key):
    assert get_dotted_key(make_experiment(**{key: ""}).session, key) is None


@pytest.mark.parametrize(
    "load_cleared",
    [
        lambda path: load_session(path, ["task.rationale="]),
        lambda path: load_session(path, ['task.rationale=""']),
        lambda path: api.load(path, {"task.rationale": None}),
    ],
)
def test_cleared_rationale_restores_likelihood_scoring(tmp_path, load_cleared):
    experiment = load_cleared(write_session(tmp_path, **RATIONALE_TASK))
    assert "rationale" not in experiment.session.to_raw_config()["task"]
    assert set(get_answer_methods(experiment)) == {"likelihood"}


@pytest.mark.parametrize(
    "comparison",
    [
        {"compare": {"task.rationale": ["", "why"]}},
        {"compare": {"task": {"rationale": {"off": "", "on": "why"}}}},
        {"compare": {"style": {"off": {"task": {"rationale": ""}}, "on": {}}}},
        {"arms": [{"name": "off", "task.rationale": ""}, {"name": "on"}]},
    ],
)
def test_setting_unset_by_an_arm_is_preserved_after_a_round_trip(tmp_path, comparison):
    experiment = make_experiment(**RATIONALE_TASK | comparison)
    loader.create_session_file(tmp_path / "copy.toml", experiment.session.to_raw_config())
    assert get_answer_methods(experiment) == ["likelihood", "generation"]
    assert get_answer_methods(load_session(tmp_path / "copy.toml")) == ["likelihood", "generation"]
    assert get_answer_methods(create_seed_sweep(experiment)) == ["likelihood"] * 5 + ["generation"] * 5


def test_stored_run_with_empty_rationale_still_uses_generation(tmp_path):
    raw_config = make_experiment().session.to_raw_config()
    raw_config["task"]["rationale"] = ""
    store = Store(tmp_path / "store.db")
    snapshot = snapshots.save_snapshot(store, Experiment(Path("session.toml"), Session.model_validate(raw_config)))
    assert set(get_answer_methods(snapshots.load_snapshot(store, snapshot))) == {"generation"}


def test_empty_cue_is_a_value_and_none_is_the_default(tmp_path):
    path = write_session(tmp_path)
    assert load_session(path, ["task.cue="]).session.task.cue == ""
    assert api.load(path, {"task.cue": ""}).session.task.cue == ""
    assert api.load(path, {"task.cue": None}).session.task.cue == "Answer:"


def test_empty_override_sets_a_compared_setting_to_its_default(tmp_path):
    assert [arm.name for arm in load_session(write_session(tmp_path, position="esp"), ["position="]).arms] == ["sum"]


def test_empty_override_removes_an_axis(tmp_path):
    path = write_session(tmp_path, compare={"shots": [1, 2], "position": ["sum", "esp"]})
    assert [arm.name for arm in load_session(path, ["compare.shots="]).arms] == ["sum", "esp"]


def test_override_that_continues_after_a_toml_value_is_parsed_as_text():
    assert parse_value("instructions", '"Sort."\nlimit = 3') == '"Sort."\nlimit = 3'
    assert parse_value("instructions", "9" * 5000) == "9" * 5000


@pytest.mark.parametrize(("text", "message"), OVERSIZED_VALUES.values(), ids=OVERSIZED_VALUES)
def test_oversized_value_is_rejected_in_a_file_and_in_an_override(tmp_path, text, message):
    path = write_session(tmp_path)
    with pytest.raises(InputError, match=f"'seed'.*{message}"):
        load_session(path, [f"seed={text}"])
    path.write_text(f"seed = {text}\n{path.read_text()}")
    for open_session in (load_session, Draft):
        with pytest.raises(InputError, match=f"session.toml: .*{message}"):
            open_session(path)


@pytest.mark.parametrize(
    ("text", "message"), [*OVERSIZED_VALUES.values(), ('"a\\u0000"', "NUL")], ids=lambda text: text[:9]
)
def test_oversized_value_is_reported_in_configuration_files(tmp_path, monkeypatch, text, message):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    directory = tmp_path / "prompt-workbench"
    (directory / "themes").mkdir(parents=True)
    for name in ("app.toml", "servers.toml", "themes/custom.toml"):
        (directory / name).write_text(f"theme = {text}\n")
    preferences = Preferences()
    preferences.save_theme("light")
    assert [message in problem for problem in preferences.error_messages] == [True, True]
    with pytest.raises(InputError, match=f"servers.toml: .*{message}"):
        load_servers()


@pytest.mark.parametrize("key", ["shots", "max_new_tokens", "context", "reminders", "demos.holdout"])
def test_count_beyond_64_bits_is_rejected(key):
    with pytest.raises(InputError, match=f"'{key}' is too large"):
        make_experiment(**{key: 2**63})


@pytest.mark.parametrize("key", list_keys(Trait.PATH))
def test_nul_in_a_path_is_rejected(tmp_path, key):
    value = ["~a\0.csv"] if key == "documents.files" else "~a\0.csv"
    for overrides in ({key: value}, {"compare": {key: [value]}}, {"arms": [{key: value}]}):
        with pytest.raises(InputError, match=f"'{key}' contains a NUL"):
            make_experiment(**overrides)
    with pytest.raises(InputError, match=f"'{key}' contains a NUL"):
        api.load(write_session(tmp_path), {key: value})


def test_syntax_error_names_a_confusable_character(tmp_path):
    path = tmp_path / "session.toml"
    path.write_text("shots =\u00a03\n")
    with pytest.raises(InputError, match=r"line 1, column 8\): found U\+00A0 NO-BREAK SPACE"):
        load_session(path)
