"""Compatibility with version 0.1: its files load without loss, give the same prompts and draws, and hit its cache.

`record.py` generated the files in `v0_1`. They, and the files in `sessions` and `config`, must never change.
"""

import gzip
import json
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.released.record import BUNDLED_RUNS, SESSION_LIMITS
from workbench.cli import app
from workbench.experiment import search_split
from workbench.inference.remote import config
from workbench.runner.execution import model_manager
from workbench.runner.in_process import InProcessRunner
from workbench.runner.jobs.run import RunJob
from workbench.session import loader
from workbench.store import runs, searches
from workbench.store.database import Store
from workbench.store.records.run import RunOptions
from workbench.tui.preferences import Preferences
from workbench.utils.paths import get_config_directory

FIXTURE_DIRECTORY = Path(__file__).parent
OUTPUTS = json.loads(gzip.decompress((FIXTURE_DIRECTORY / "v0_1/outputs.json.gz").read_bytes()))
RUN_IDS = {name: report["run"] for name, report in OUTPUTS["runs"].items()}
# Sentences can be reworded, so only their type is pinned.
PROSE_KEYS = {"verdict", "findings", "notices", "score_also_depended_on"}
PROMPT_KEYS = ("arm", "query", "prompt", "prompt_ids", "demos", "earlier_calls", "label_ids", "gold_pages")


@pytest.fixture
def store(tmp_path, monkeypatch):
    """A copy of the released store, with the released sessions in the working directory."""
    shutil.copytree(FIXTURE_DIRECTORY / "sessions", tmp_path / "sessions")
    monkeypatch.chdir(tmp_path / "sessions")
    monkeypatch.setenv("WORKBENCH_DB", str(tmp_path / "store.db"))
    (tmp_path / "store.db").write_bytes(gzip.decompress((FIXTURE_DIRECTORY / "v0_1/store.db.gz").read_bytes()))
    return Store()


@pytest.fixture
def cache_only_models(monkeypatch, model_directory):
    """Models have their real tokenizer and the recorded library version, and fail if their weights are needed."""
    open_model = model_manager.open_model
    released_backend = OUTPUTS["runs"]["positions"]["setups"][0]["backend"]

    def fail_on_load(progress):
        raise AssertionError("A request missed the released cache.")

    def open_without_weights(model_spec, progress):
        model = open_model(model_spec, progress)
        return replace(model, identity=replace(model.identity, backend=released_backend), load_engine=fail_on_load)

    monkeypatch.setattr(model_manager, "open_model", open_without_weights)


@pytest.fixture
def config_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return shutil.copytree(FIXTURE_DIRECTORY / "config", get_config_directory())


def run_cli(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def parse_output(command, text):
    return [*map(json.loads, text.splitlines())] if command.endswith("jsonl") else json.loads(text)


def get_released_output(command):
    return parse_output(command, OUTPUTS["commands"][command])


def get_output(command):
    return parse_output(command, run_cli(*command.split()))


def assert_contains(actual, expected, path="$"):
    """Assert that `actual` contains every key and value of `expected`, recursively. It may have more keys."""
    if isinstance(expected, dict):
        assert expected.keys() <= actual.keys(), path
        for key, value in expected.items():
            if key in PROSE_KEYS:
                assert type(actual[key]) is type(value), f"{path}.{key}"
            else:
                assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, item in enumerate(expected):
            assert_contains(actual[index], item, f"{path}[{index}]")
    else:
        assert actual == (pytest.approx(expected) if isinstance(expected, float) else expected), path


def evaluate_in_process(store, run_id):
    runner = InProcessRunner(store.path, "cpu", on_activity=lambda activity: None)
    runner.run_to_completion(RunJob(store, runner.model_manager, runs.get_run(store, run_id)).iter_steps())


def select_prompt_fields(records):
    return [{key: record.get(key) for key in PROMPT_KEYS} for record in records]


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(command, marks=pytest.mark.model if command.startswith("prompt") else ())
        for command in OUTPUTS["commands"]
        if "--dry-run" not in command
    ],
)
def test_command_prints_the_released_json(store, command):
    assert_contains(get_output(command), get_released_output(command))


def test_commands_that_depend_on_the_machine_keep_their_keys(store):
    command = "run positions.toml --dry-run --json"
    assert_contains(get_output(command) | {"seconds": None}, get_released_output(command) | {"seconds": None})
    assert_contains(get_output("new new.toml --queries tickets.csv --json")["task"], OUTPUTS["new"]["task"])
    store.execute("UPDATE runners SET dismissed = 0, heartbeat = unixepoch()")
    assert_contains(get_output("loaded --json"), OUTPUTS["loaded"])


@pytest.mark.parametrize("name", RUN_IDS)
def test_stored_run_exports_in_every_format(store, name):
    for export_format in ("csv", "md", "html", "messages"):
        assert run_cli("export", RUN_IDS[name], "--format", export_format)


@pytest.mark.parametrize("name", BUNDLED_RUNS)
def test_bundle_imports_without_loss(store, name):
    imported = json.loads(run_cli("import", FIXTURE_DIRECTORY / f"v0_1/{name}.bundle", "--json"))
    expected = get_released_output(f"show {RUN_IDS[name]} --json")
    assert_contains(
        imported, {key: value for key, value in expected.items() if key not in ("run", "session", "replay")}
    )
    records = get_output(f"export {imported['run']} --format jsonl")
    assert_contains(records, get_released_output(f"export {RUN_IDS[name]} --format jsonl"))


# `ratings` is excluded because version 0.1 wrongly read 5, 5.00 and 5.000 as three labels.
@pytest.mark.parametrize("name", sorted(SESSION_LIMITS.keys() - {"ratings"}))
def test_session_file_gives_the_same_prompts_from_the_cache(store, cache_only_models, name):
    experiment = loader.load_session(Path(f"{name}.toml"))
    run_id = runs.add_run(store, experiment, RunOptions(SESSION_LIMITS[name]), 0)
    evaluate_in_process(store, run_id)
    expected = get_released_output(f"export {RUN_IDS[name]} --format jsonl")
    assert select_prompt_fields(get_output(f"export {run_id} --format jsonl")) == select_prompt_fields(expected)


@pytest.mark.parametrize("name", SESSION_LIMITS)
def test_session_file_gives_the_same_holdout_and_query_order(store, name):
    stored = runs.load_experiment(store, runs.get_run(store, RUN_IDS[name]))
    queries = {record["query"] for record in get_released_output(f"export {RUN_IDS[name]} --format jsonl")}
    assert set(stored.query_order[: SESSION_LIMITS[name]]) == queries
    assert loader.load_session(Path(f"{name}.toml")).query_order == stored.query_order


def test_run_after_the_upgrade_reports_that_the_grading_differs(store, cache_only_models):
    original = runs.get_run(store, RUN_IDS["retrieval"])
    run_id = runs.add_run(store, runs.load_experiment(store, original), RunOptions(replay_of=original.id), 0)
    evaluate_in_process(store, run_id)
    assert "The grading differs" in run_cli("show", run_id)
    assert "The grading differs" in run_cli("compare", original.id, run_id)


def test_resumed_run_keeps_its_scores_and_reports_mixed_grading_versions(store, cache_only_models):
    run = runs.get_run(store, RUN_IDS["retrieval"])
    expected_records = [record for record in get_output(f"export {run.id} --format jsonl") if record["query"] != 0]
    store.execute("DELETE FROM predictions WHERE run = ? AND query = 0", [run.id])
    evaluate_in_process(store, run.id)
    assert [
        record for record in get_output(f"export {run.id} --format jsonl") if record["query"] != 0
    ] == expected_records
    assert "the grading differs between its parts" in run_cli("show", run.id)


def test_queries_of_a_released_search_are_still_recorded_as_used(store):
    experiment = search_split.create_search_experiment(loader.load_session(Path("positions.toml")))
    keys = [search_split.compute_search_keys(experiment, query) for query in search_split.split_queries(experiment)[0]]
    assert searches.find_earlier_uses(store, keys) == (len(keys), [RUN_IDS["search"]])


def test_every_command_keeps_its_rebound_key(config_directory):
    preferences = Preferences()
    assert preferences.error_messages == []
    for name, key in tomllib.loads((config_directory / "app.toml").read_text())["keys"].items():
        assert key in preferences.keys_by_command[name]


def test_theme_keeps_every_colour(config_directory):
    preferences = Preferences()
    expected = tomllib.loads((config_directory / "themes/paper.toml").read_text())
    theme = preferences.themes[preferences.theme]
    assert_contains(theme.variables, expected["palette"])
    assert_contains(vars(theme), expected["interface"] | {"dark": False})


def test_servers_keep_every_key(config_directory):
    expected = tomllib.loads((config_directory / "servers.toml").read_text())["cluster"]
    addresses = ["http://127.0.0.1:8000", "http://127.0.0.1:8001"]
    assert_contains(config.find_server("server:cluster").model_dump(), expected | {"addresses": addresses})
    assert config.find_server("server:local").addresses == ("http://127.0.0.1:8080",)
