"""The runner daemon that the commands start: previews, signals and the idle timeout."""

import json
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.factories import make_experiment, write_long_session, write_session
from tests.support.processes import export_predictions, get_runner_process, run_cli_json, wait_for_condition
from workbench.runner.client import start_preview
from workbench.store import previews, runs
from workbench.store.database import Store
from workbench.store.records.activity import Phase

pytestmark = [pytest.mark.model, pytest.mark.subprocess]


def wait_for_predictions(store):
    """Wait until the latest run is running and has at least 10 predictions, and return it."""

    def find_active_run():
        run = runs.get_latest_run(store)
        is_active = run and run.status == "running" and run.progress.prediction_count >= 10
        return run if is_active else None

    return wait_for_condition(find_active_run)


def wait_for_preview(store, key):
    def find_finished_preview():
        update = previews.read_update(store, key, 0)
        return update[0] if update and update[0].activity is None else None

    return wait_for_condition(find_finished_preview)


def signal_run_command(store, directory, signal_number):
    """Send `signal_number` to `workbench run` during its run. Return the run, the exit status and the output."""
    command = [sys.executable, "-m", "workbench", "run", write_long_session(directory), "--json"]
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL)
    )
    run = wait_for_predictions(store)
    process.send_signal(signal_number)
    stdout, _ = process.communicate()
    return run, process.returncode, stdout


def test_preview_preempts_a_run_and_stop_keeps_the_predictions(tmp_path):
    store = Store()
    initial_report = run_cli_json("run", write_long_session(tmp_path), "--detach")
    run_id = initial_report["run"]
    wait_for_predictions(store)
    key = previews.PreviewKey("test", 1)
    start_preview(store, key, make_experiment(instructions="A preview."), 1, "auto")
    preview = wait_for_preview(store, key)
    scored_positions = {
        name for name, prediction in preview.predictions_by_position.items() if prediction.calls[-1].logprobs
    }
    assert scored_positions == {arm["name"] for arm in initial_report["arms"]}
    assert runs.get_run(store, run_id).status == "running"

    stopped_report = run_cli_json("stop", run_id)
    assert stopped_report["status"] == "stopped"
    assert stopped_report["provisional"]
    assert 0 < stopped_report["answered"] < 1500
    assert len(export_predictions(run_id)) >= 5 * stopped_report["answered"]


def test_sigint_stops_the_run(tmp_path):
    _, exit_status, stdout = signal_run_command(Store(), tmp_path, signal.SIGINT)
    assert json.loads(stdout)["status"] == "stopped"
    assert exit_status == 130


def test_run_continues_after_sighup(tmp_path):
    store = Store()
    run, _, _ = signal_run_command(store, tmp_path, signal.SIGHUP)
    prediction_count = runs.get_run(store, run.id).progress.prediction_count
    wait_for_condition(lambda: runs.get_run(store, run.id).progress.prediction_count > prediction_count)
    run_cli_json("stop", run.id)


def test_run_reports_that_it_is_paused_during_a_long_preview(tmp_path):
    store = Store()
    run_cli_json("run", write_long_session(tmp_path), "--detach", "--device", "cpu")
    run_id = wait_for_predictions(store).id

    def get_phase():
        activity = runs.get_run(store, run_id).progress.activity
        return activity and activity.phase

    active_key = previews.PreviewKey("long", 1)
    queued_key = previews.PreviewKey("next", 1)
    slow_experiment = make_experiment(task__kind="short", instructions="Go on and on. " * 1500, max_new_tokens=2)
    for key in (active_key, queued_key):
        start_preview(store, key, slow_experiment, 0, "cpu")
    wait_for_condition(lambda: get_phase() is Phase.PAUSED)
    queued_preview, _ = previews.read_update(store, queued_key, 0)
    assert "another window" in queued_preview.activity.text
    for key in (active_key, queued_key):
        previews.cancel_preview(store, key.client_id)
    wait_for_condition(lambda: get_phase() is None)
    run_cli_json("stop", run_id)


def test_killed_runner_leaves_an_interrupted_run_with_its_predictions(tmp_path):
    store = Store()
    run_cli_json("run", write_long_session(tmp_path), "--detach")
    run = wait_for_predictions(store)
    get_runner_process(store, run).kill()
    wait_for_condition(lambda: runs.get_run(store, run.id).status == "interrupted")
    assert run_cli_json("show", run.id)["answered"] > 0


def test_runner_is_reused_and_exits_after_the_idle_timeout(tmp_path, shallow_gguf):
    store = Store(tmp_path / "store.db")
    env = {"WORKBENCH_IDLE_SECONDS": "4"}
    arguments = ["run", write_session(tmp_path, model=str(shallow_gguf)), "--db", store.path, "--no-cache"]
    first_run = runs.get_run(store, run_cli_json(*arguments, env=env)["run"])
    second_run = runs.get_run(store, run_cli_json(*arguments, env=env)["run"])
    assert first_run.runner_id == second_run.runner_id
    process = get_runner_process(store, second_run)
    wait_for_condition(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)
