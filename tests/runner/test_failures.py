"""A locked or deleted store, and a runner that is suspended or killed. These tests use real processes."""

import json
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import psutil
import pytest

from tests.support import mock_servers
from tests.support.factories import write_session
from tests.support.in_process_runs import SERVER_MODEL, make_rows, serve_model
from tests.support.processes import get_runner_process, run_cli, run_cli_json, stop_runners, wait_for_condition
from workbench.store import runners, runs
from workbench.store.database import Store

pytestmark = pytest.mark.subprocess

ROW_COUNT = 6


class BlockingServer(mock_servers.MockServer):
    """Blocks each chat request until `may_respond` is set."""

    def __init__(self):
        super().__init__(None)
        self.may_respond = threading.Event()
        self.has_request = threading.Event()

    def handle_chat_completions(self, body):
        self.has_request.set()
        self.may_respond.wait()
        return super().handle_chat_completions(body)


@pytest.fixture
def store(tmp_path):
    yield Store(tmp_path / "store.db")
    stop_runners(tmp_path)


@pytest.fixture
def server():
    with serve_model(BlockingServer()) as mock:
        yield mock


@pytest.fixture
def run_process(store, server, tmp_path):
    """The process of `workbench run`, once its run is waiting for the server."""
    session = write_session(tmp_path, model=SERVER_MODEL, queries__rows=make_rows(ROW_COUNT), compare={})
    arguments = [sys.executable, "-m", "workbench", "run", session, "--json", "--db", store.path]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        wait_for_condition(server.has_request.is_set)
        yield process
        process.kill()


def is_dead(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def suspend_runner(store):
    """Suspend the runner while holding the write lock, so that it is not inside a transaction."""
    process = get_runner_process(store, runs.get_run(store, 1))
    with store.write_transaction():
        process.suspend()
        wait_for_condition(lambda: runners.is_suspended(process))
    return process


def test_run_waits_for_a_reader_and_reports_the_lock(store, server, run_process):
    with closing(sqlite3.connect(store.path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM runs").fetchall()
        server.may_respond.set()
        assert any("release its lock" in line for line in run_process.stderr)
        report = run_cli_json("show", 1, "--db", store.path)
    assert report["status"] == "running"
    assert "release its lock" in report["notices"][0]
    final_report = json.loads(run_process.communicate()[0])
    assert (final_report["status"], final_report["answered"]) == ("done", ROW_COUNT)


def test_stop_reports_a_suspended_runner_and_force_kills_it(store, run_process):
    process = suspend_runner(store)
    result = run_cli("stop", 1, "--db", store.path)
    assert result.returncode == 1
    assert f"process {process.pid}, is suspended" in result.stderr
    assert run_cli_json("stop", 1, "--force", "--db", store.path)["status"] == "stopped"
    wait_for_condition(lambda: is_dead(process))


def test_stop_finds_a_suspended_runner_while_the_store_is_locked(store, run_process):
    process = suspend_runner(store)
    with store.write_transaction():
        result = run_cli("stop", 1, "--db", store.path)
    assert result.returncode == 1
    assert f"process {process.pid}, is suspended" in result.stderr


@pytest.mark.parametrize("is_recreated", [False, True])
def test_deleted_store_is_reported_and_terminates_the_runner(store, run_process, is_recreated):
    process = get_runner_process(store, runs.get_run(store, 1))
    store.path.unlink()
    if is_recreated:
        Store(store.path)
    assert "was deleted" in run_process.communicate()[1]
    wait_for_condition(lambda: is_dead(process))
    assert "Traceback" not in store.log_path.read_text()


def test_signal_that_terminates_the_runner_is_reported(store, run_process):
    get_runner_process(store, runs.get_run(store, 1)).send_signal(signal.SIGTERM)
    assert "received signal 15" in run_process.communicate()[1]


@pytest.mark.parametrize("value", ["10m", "nan", "-1"])
def test_invalid_idle_timeout_is_an_input_error(store, tmp_path, value):
    result = run_cli("run", write_session(tmp_path), "--db", store.path, env={"WORKBENCH_IDLE_SECONDS": value})
    assert result.returncode == 2
    assert f"WORKBENCH_IDLE_SECONDS is '{value}'" in result.stderr
    assert not runs.list_runs(store)
