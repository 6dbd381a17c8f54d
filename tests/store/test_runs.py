"""The `runs` table, and the status of a run whose runner is dead."""

import sqlite3
import time

import pytest

from tests.support.factories import make_experiment
from workbench.errors import InputError
from workbench.store import runners, runs
from workbench.store.database import Store
from workbench.store.records.progress import RunProgress
from workbench.store.records.run import RunOptions


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store.db")


def add_remote_runner(store, heartbeat_time):
    statement = "INSERT INTO runners (id, key, host, device, heartbeat) VALUES (1, '', 'elsewhere', 'auto', ?)"
    store.execute(statement, [heartbeat_time])


def list_stored_statuses(store):
    return [status for (status,) in store.execute("SELECT status FROM runs ORDER BY id")]


def test_run_on_another_host_is_interrupted_only_after_its_lease_expires(store):
    add_remote_runner(store, time.time())
    run_id = runs.add_run(store, make_experiment(), RunOptions(), runner_id=1)
    assert runs.get_run(store, run_id).status == "running"
    store.execute("UPDATE runners SET heartbeat = ?", [time.time() - 600])
    assert runs.get_run(store, run_id).status == "interrupted"


def test_runner_on_another_host_keeps_its_lease_while_it_waits_for_the_lock(store):
    add_remote_runner(store, heartbeat_time=0)
    assert not runners.is_alive(store, 1)
    runners.record_lock_wait(store.path, 1)
    assert runners.is_alive(store, 1)


def test_reads_report_an_interrupted_run_and_only_marking_stores_it(store):
    add_remote_runner(store, time.time())
    live_id = runs.add_run(store, make_experiment(), RunOptions(), runner_id=1)
    interrupted_id = runs.add_run(store, make_experiment(), RunOptions(), runner_id=2)
    assert [run.id for run in runs.list_runs(store, "interrupted")] == [interrupted_id]
    assert [run.id for run in runs.list_runs(store, "running")] == [live_id]
    assert [run.id for run in runs.list_running_runs(store)] == [live_id]
    assert list_stored_statuses(store) == ["running", "running"]
    runs.mark_interrupted_runs(store)
    assert list_stored_statuses(store) == ["running", "interrupted"]


def test_lone_surrogates_are_stored_as_replacement_characters(store):
    run_id = runs.add_run(store, make_experiment(), RunOptions(device="\udcff"), 0)
    runs.annotate_run(store, run_id, name="caf\udce9")
    runs.update_progress(store, run_id, RunProgress(error="\ud83d", versions={"\ud83d": "1"}), "failed")
    (run,) = runs.list_runs(store, "caf\udce9")
    assert (run.name, run.progress.error, run.progress.versions) == ("caf\ufffd", "\ufffd", {"\ufffd": "1"})


def test_read_only_store_can_be_read_but_not_written(store):
    run_id = runs.add_run(store, make_experiment(), RunOptions(), 0)
    store.connection = sqlite3.connect(f"file:{store.path}?mode=ro", uri=True, isolation_level=None)
    assert runs.get_run(store, run_id).status == "interrupted"
    with pytest.raises(InputError, match=f"Cannot write to the store {store.path}"):
        runs.annotate_run(store, run_id, name="new")
