"""The commands that compare, label, delete and prune runs, on a store that is filled without a model."""

import sqlite3

import pytest
from sqlite_utils import Database

from tests.support.factories import make_experiment
from tests.support.processes import run_cli, run_cli_json
from workbench.prompt.layout import Block
from workbench.stats.outcome_matrix import Outcome
from workbench.store import predictions, runs
from workbench.store.database import Store
from workbench.store.records.prediction import Call, Prediction
from workbench.store.records.progress import RunProgress
from workbench.store.records.run import RunOptions

pytestmark = pytest.mark.subprocess


def make_login_rows(indices):
    return [{"text": f"q{index}", "team": "login"} for index in indices]


def add_finished_run(store, answers, rows=None, **overrides):
    """Store a run with one arm that predicts `answers[index]` for query `index`. Each prompt is unique to the run."""
    rows = rows or make_login_rows(range(len(answers)))
    experiment = make_experiment(queries__rows=rows, compare={"position": ["sum"]}, **overrides)
    run_id = runs.add_run(store, experiment, RunOptions(), 0)
    run_predictions = []
    for query_index, answer in enumerate(answers):
        outcome = Outcome(0, query_index, "answered", answer, "login", float(answer == "login"))
        call = Call((Block("query", f"{run_id} {query_index}"),), (1,))
        run_predictions.append(Prediction(outcome, (call,)))
    with store.write_transaction():
        predictions.put_predictions(store, run_id, run_predictions)
        runs.update_progress(store, run_id, RunProgress(), "done")
    return run_id


def count_rows(store, table_name):
    return Database(store.path).table(table_name).count


def search_run_ids(store, search_text):
    return [record["run"] for record in run_cli_json("runs", "--search", search_text, "--db", store.path)]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store.db")


def test_compare_matches_queries_by_content(store):
    first_id = add_finished_run(store, ["login"] * 12)
    reordered_rows = make_login_rows([99, *range(9, -1, -1)])
    answers = ["billing"] * 9 + ["login"] * 2
    second_id = add_finished_run(store, answers, reordered_rows, instructions="Other.", shots=2)
    (pair,) = run_cli_json("compare", first_id, second_id, "--db", store.path)["pairs"]
    assert pair["n"] == 10
    assert pair["scores"] == [1, 0.2]
    assert pair["broken"] == 8
    assert pair["p"] == 2 / 256
    assert {"+ Other.", "shots: 3 ▸ 2"} <= set(pair["differences"])
    assert run_cli("compare", first_id, second_id, "--fail-on-regression", "--db", store.path).returncode == 1


def test_search_matches_name_note_and_instructions(store):
    labelled_id = add_finished_run(store, ["login"] * 3)
    other_id = add_finished_run(store, ["login"] * 3, instructions="100% other")
    run_cli("label", labelled_id, "--name", "Monday", "--note", "the good one", "--db", store.path)
    assert search_run_ids(store, "GOOD monday") == [labelled_id]
    assert search_run_ids(store, "%") == [other_id]


def test_prune_removes_only_the_data_of_deleted_runs(store):
    kept_id = add_finished_run(store, ["login"] * 3)
    deleted_id = add_finished_run(store, ["login"] * 3, instructions="100% other")
    expected_predictions = list(predictions.iter_predictions(store, kept_id))
    fragment_count = count_rows(store, "pieces")
    assert run_cli("delete", deleted_id, "--db", store.path).returncode == 0
    assert run_cli("cache", "--prune", "--db", store.path).returncode == 0
    assert count_rows(store, "pieces") == fragment_count - 3
    assert count_rows(store, "contents") == 1
    assert list(predictions.iter_predictions(store, kept_id)) == expected_predictions
    assert sqlite3.connect(store.path).execute("SELECT arm, avg(score) FROM answers").fetchall() == [("sum", 1)]
