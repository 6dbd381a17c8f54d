"""Bundles that are corrupt, or that exceed a limit."""

import gzip
import json
import subprocess
import sys
import tracemalloc

import pytest

from tests.support import mock_servers
from tests.support.bundle_fuzzer import count_rows
from tests.support.factories import make_experiment
from tests.support.in_process_runs import SERVER_MODEL, make_rows, serve_model, start_and_execute_run
from workbench.config.dotted_keys import set_dotted_key
from workbench.data.table import Table
from workbench.errors import InputError
from workbench.experiment.search_split import create_search_experiment
from workbench.experiment.validation import build_experiment
from workbench.store import predictions, runs
from workbench.store.bundles import line_reader, transfer
from workbench.store.database import Store


def move_queries_to_file(experiment):
    raw_config = set_dotted_key(experiment.session.to_raw_config(), "queries", {"file": "queries.jsonl"})
    return build_experiment(
        experiment.path, raw_config, {"queries.jsonl": Table("queries.jsonl", experiment.queries.rows)}
    )


@pytest.fixture(scope="module")
def bundle_paths(tmp_path_factory, renderer):
    """The bundles of a calibrated label run, a run with retrieval, and a search."""
    directory = tmp_path_factory.mktemp("bundles")
    store = Store(directory / "source.db")
    label_experiment = make_experiment(model=SERVER_MODEL, compare={"calibration": ["none", "contextual", "batch"]})
    document = "Ask billing about invoices.\n\nAsk delivery about parcels."
    retrieval_experiment = make_experiment(
        model=SERVER_MODEL, task__kind="short", shots=0, documents__text=document, compare={"icr": [False, True]}
    )
    search_experiment = create_search_experiment(make_experiment(model=SERVER_MODEL, queries__rows=make_rows(20)))
    with serve_model(mock_servers.MockVllm(renderer.tokenizer)):
        finished_runs = [
            start_and_execute_run(store, move_queries_to_file(label_experiment)),
            start_and_execute_run(store, retrieval_experiment),
            start_and_execute_run(store, search_experiment, limit=3, search_seconds=0.01),
        ]
    for run in finished_runs:
        with (directory / f"{run.id}.bundle").open("wb") as file:
            transfer.write_bundle(store, run, file)
    return sorted(directory.glob("*.bundle"))


@pytest.fixture
def bundle_lines(bundle_paths):
    return [json.loads(line) for line in gzip.decompress(bundle_paths[0].read_bytes()).splitlines()]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store.db")


def import_lines(store, bundle_lines):
    path = store.path.with_name("test.bundle")
    path.write_bytes(gzip.compress("\n".join(map(json.dumps, bundle_lines)).encode(), 1))
    return transfer.import_bundle(store, path)


def assert_rejected(store, bundle_lines, message):
    with pytest.raises(InputError, match=message):
        import_lines(store, bundle_lines)
    assert set(count_rows(store)) == {(0,)}


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        ((-1, "outcome", "score"), 1e300, "'score' is 1e.300"),
        ((-1, "outcome", "score"), float("nan"), "'score' is nan"),
        ((-1, "outcome", "fingerprint"), 2**70, "'fingerprint'"),
        ((-1, "outcome", "state"), "pending", "'state'"),
        ((-1, "outcome", "measures", "accuracy"), 7, "measure 'accuracy'"),
        ((-1, "outcome", "measures"), dict.fromkeys(map(str, range(100)), 1), "over 64 measures"),
        ((-1, "calls", 0, "labels"), -1, "'0.labels' is invalid"),
        ((-1, "calls", 0, "logprobs"), [-1.0], "one value for each label"),
        ((1, "run", "queries"), 5, "'queries'"),
        ((1, "run", "log", "seconds", "total"), "inf", "'seconds'"),
        ((1, "run", "log", "models", 0, "setup"), [], "'log.models.0.setup' is invalid"),
        ((1, "run", "options", "limit"), "all", "'options.limit' is invalid"),
        ((1, "files", "queries.jsonl", 0, "text"), json.loads("[" * 400 + "]" * 400), "Line 2: .* nested"),
        ((0, "format"), "other", "not a workbench bundle"),
    ],
    ids=lambda value: f"{value!s:.30}",
)
def test_invalid_value_is_rejected_with_its_key(store, bundle_lines, keys, value, message):
    container = bundle_lines
    for key in keys[:-1]:
        container = container[key]
    container[keys[-1]] = value
    assert_rejected(store, bundle_lines, message)


def test_finished_run_without_all_its_predictions_is_rejected(store, bundle_lines):
    assert_rejected(store, bundle_lines[:-1], "ends after 11 of its 12 predictions")


def test_prompt_that_expands_past_the_limit_is_rejected(store, bundle_lines):
    fragment_count = sum("piece" in line for line in bundle_lines)
    bundle_lines[-1]["calls"][0]["blocks"] = [["query", fragment_count]] * 1000
    assert_rejected(store, [*bundle_lines[:-1], {"piece": "x" * 10**6}, bundle_lines[-1]], "exceed the limit of 250 MB")


def test_row_ranges_that_expand_past_the_limit_are_rejected(store, bundle_lines):
    bundle_lines[1]["files"]["queries.jsonl"] *= 2500
    bundle_lines[1]["session"]["queries"]["rows"] = ["0-"] * 100_000
    assert_rejected(store, bundle_lines, "'queries.rows' lists over 2,000,000 rows")


def test_unpacked_size_is_limited(store, bundle_lines, monkeypatch):
    monkeypatch.setattr(line_reader, "MAX_UNPACKED_BYTES", 5000)
    assert_rejected(store, bundle_lines, "unpacks to over")


@pytest.mark.parametrize("repeated_bytes", [b"[],", b"[", b'{"a":0},', b"0,"])
def test_decompression_bomb_is_rejected_before_it_is_parsed(store, tmp_path, repeated_bytes):
    first_member = gzip.compress(b'{"format":"workbench bundle","version":1}\n{"files":[')
    repeated_member = gzip.compress(repeated_bytes * 10**6)
    (tmp_path / "bomb.bundle").write_bytes(first_member + repeated_member * 50)
    tracemalloc.start()
    with pytest.raises(InputError, match="of memory to parse line 2"):
        transfer.import_bundle(store, tmp_path / "bomb.bundle")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 100_000_000


def test_lone_surrogates_are_replaced(store, bundle_lines):
    bundle_lines[1]["run"]["name"] = "run \ud83d"
    bundle_lines[-1]["calls"][-1]["output"] = "\udc00"
    run_id = import_lines(store, bundle_lines)
    *_, last_prediction = predictions.iter_predictions(store, run_id)
    assert runs.get_run(store, run_id).name == "run \ufffd"
    assert last_prediction.calls[-1].output == "\ufffd"


@pytest.mark.subprocess
def test_fuzzed_bundles_are_rejected_or_can_be_shown_and_exported(bundle_paths):
    command = [sys.executable, "-m", "tests.support.bundle_fuzzer", "200", "0", *bundle_paths]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[-3000:]
    assert json.loads(result.stdout).keys() == {"accepted", "rejected"}
