"""Imports, deletions and pruning in short transactions."""

import sqlite3
import subprocess
import sys

import pytest

from tests.support.factories import make_experiment
from tests.support.in_process_runs import make_rows
from workbench.prompt.layout import Block
from workbench.stats.outcome_matrix import Outcome
from workbench.store import database, predictions, pruning, runs
from workbench.store.bundles import transfer
from workbench.store.database import Store
from workbench.store.records.prediction import Call, Prediction
from workbench.store.records.progress import RunProgress
from workbench.store.records.run import RunOptions

ROW_COUNT = 300
INTERRUPTED_IMPORT_SCRIPT = """
import os, sys
from pathlib import Path
from workbench.store import runs
from workbench.store.bundles import transfer
from workbench.store.database import Store
runs.add_run = lambda *_, **__: os._exit(9)
transfer.import_bundle(Store(Path(sys.argv[1])), Path(sys.argv[2]))
"""


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store.db")


def make_prediction(query_index):
    call = Call((Block("query", f"{query_index} " * 500),), (query_index, 1))
    return Prediction(Outcome(0, query_index, "answered", "billing", "billing", 1.0), (call,))


def add_finished_run(store):
    run_id = runs.add_run(store, make_experiment(queries__rows=make_rows(ROW_COUNT), compare={}), RunOptions(), 0)
    predictions.put_predictions(store, run_id, map(make_prediction, range(ROW_COUNT)))
    runs.update_progress(store, run_id, RunProgress(), "done")
    return run_id


def write_bundle(directory):
    source_store = Store(directory / "source.db")
    with (directory / "run.bundle").open("wb") as file:
        transfer.write_bundle(source_store, runs.get_run(source_store, add_finished_run(source_store)), file)
    return directory / "run.bundle"


def count_rows(store, table):
    return store.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def call_between_batches(monkeypatch, callback):
    """Make each step a separate transaction, and call `callback` after it."""
    monkeypatch.setattr(database, "BATCH_SECONDS", 0)
    monkeypatch.setattr(database.time, "sleep", lambda _: callback())


def test_import_releases_the_lock_and_is_invisible_until_it_ends(store, tmp_path, monkeypatch):
    store.execute("PRAGMA synchronous = OFF")  # skips fsync, because the import commits hundreds of times
    observer = sqlite3.connect(store.path, timeout=0)
    statement = "SELECT (SELECT count(*) FROM runs), (SELECT count(*) FROM answers)"
    observed_counts = []
    call_between_batches(monkeypatch, lambda: observed_counts.append(observer.execute(statement).fetchone()))
    transfer.import_bundle(store, write_bundle(tmp_path))
    assert len(observed_counts) > ROW_COUNT
    assert set(observed_counts) == {(0, 0)}
    assert observer.execute(statement).fetchone() == (1, ROW_COUNT)


@pytest.mark.subprocess
def test_killed_import_is_invisible_and_pruning_removes_its_rows(store, tmp_path):
    command = [sys.executable, "-c", INTERRUPTED_IMPORT_SCRIPT, store.path, write_bundle(tmp_path)]
    assert subprocess.run(command, check=False).returncode == 9
    assert count_rows(store, "predictions") == ROW_COUNT
    assert count_rows(store, "answers") == 0
    assert not runs.list_runs(store)
    pruning.prune_store(store)
    assert [count_rows(store, table) for table in ("predictions", "pieces", "contents")] == [0, 0, 0]


def test_pruning_keeps_a_fragment_that_a_live_run_reuses_concurrently(store, monkeypatch):
    runs.delete_run(store, add_finished_run(store))
    fragment_count = count_rows(store, "pieces")
    live_id = runs.add_run(store, make_experiment(), RunOptions(), 0)
    reused_prediction = make_prediction(ROW_COUNT - 1)

    def write_prediction_during_sweep():
        if count_rows(store, "pieces") < fragment_count and not count_rows(store, "predictions"):
            predictions.put_predictions(store, live_id, [reused_prediction])

    call_between_batches(monkeypatch, write_prediction_during_sweep)
    pruning.prune_store(store)
    assert list(predictions.iter_predictions(store, live_id)) == [reused_prediction]


@pytest.mark.parametrize("auto_vacuum", ["INCREMENTAL", "NONE"])
def test_pruning_shrinks_the_file(store, auto_vacuum):
    store.connection.executescript(f"PRAGMA auto_vacuum = {auto_vacuum}; VACUUM")
    empty_size = store.path.stat().st_size
    runs.delete_run(store, add_finished_run(store))
    pruning.prune_store(store)
    assert store.path.stat().st_size <= empty_size + 4096  # auto_vacuum adds a page
    assert store.execute("PRAGMA auto_vacuum").fetchone() == (2,)


def test_new_store_has_incremental_vacuum(store):
    assert store.execute("PRAGMA auto_vacuum").fetchone() == (2,)
