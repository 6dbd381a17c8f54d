"""Runs that a test executes in its own process, against a mock server."""

import time
from contextlib import contextmanager
from unittest.mock import patch

from tests.support import mock_servers
from workbench.inference.remote import config
from workbench.runner.execution.model_manager import ModelManager
from workbench.runner.jobs.run import RunJob
from workbench.store import runners, runs
from workbench.store.records.run import RunOptions

SERVER_MODEL = "server:mock"
POLL_SECONDS = 0.002


@contextmanager
def serve_model(mock):
    """Serve `mock` and register it as `SERVER_MODEL`, in this process and in its subprocesses."""
    with mock_servers.serve_mock(mock) as address, patch.dict("os.environ"):
        config.register_server_options([f"mock={address}"])
        yield mock


def run_steps_to_completion(steps):
    for status in steps:
        if status.is_blocked:
            time.sleep(POLL_SECONDS)


def execute_run(store, run_id, model_manager=None):
    with patch.object(runners, "is_alive", return_value=True):
        run_steps_to_completion(
            RunJob(store, model_manager or ModelManager("cpu"), runs.get_run(store, run_id)).iter_steps()
        )
    return runs.get_run(store, run_id)


def start_and_execute_run(
    store, experiment, model_manager=None, *, limit=None, use_cache=True, replay_of=None, search_seconds=None
):
    options = RunOptions(limit=limit, use_cache=use_cache, replay_of=replay_of, search_seconds=search_seconds)
    return execute_run(store, runs.add_run(store, experiment, options, runner_id=1), model_manager)


def make_rows(row_count):
    return [{"text": f"Where is parcel {index}?", "team": "billing"} for index in range(row_count)]
