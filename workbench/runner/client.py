"""Submitting runs and previews to a runner process, stopping them, and reporting their failures."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import psutil

from workbench.errors import DISK_FULL_MESSAGE, InputError, WorkbenchError
from workbench.experiment import search_split
from workbench.experiment.experiment import Experiment
from workbench.experiment.validation import build_experiment
from workbench.runner.launcher import describe_exit_status, ensure_runner
from workbench.session.overrides import apply_override
from workbench.store import predictions, previews, runners, runs, snapshots
from workbench.store.database import Store
from workbench.store.records.progress import RunProgress
from workbench.store.records.run import Run, RunOptions

MIN_FREE_DISK_BYTES = 1_000_000
RUNNER_EXITED_MESSAGE = "The model's process ended unexpectedly."


def start_run(store: Store, experiment: Experiment, options: RunOptions, progress: RunProgress | None = None) -> int:
    snapshots.save_snapshot(store, experiment)  # serializes large data files before the lock is taken
    with store.write_transaction():
        return runs.add_run(store, experiment, options, ensure_runner(store, options.device), progress)


def start_search(store: Store, experiment: Experiment, budget_seconds: float, device: str) -> int:
    search_experiment = search_split.create_search_experiment(experiment)
    held_out_indices, _ = search_split.split_queries(search_experiment)
    options = RunOptions(limit=len(held_out_indices), device=device, search_seconds=budget_seconds)
    return start_run(store, search_experiment, options)


def resume_run(store: Store, run_id: int, device: str) -> int:
    """Do nothing if the run is running, or is done and has no refused prediction. Return its id."""
    has_refusals = predictions.has_refusals(store, run_id)
    with store.write_transaction():
        stored_run = runs.get_run(store, run_id)
        is_done = stored_run.status == "done"
        if stored_run.status != "running" and (has_refusals or not is_done):
            # Resuming a run that stopped early, or that is done, evaluates all of its remaining queries.
            until_decided = stored_run.options.until_decided and not stored_run.progress.is_decided and not is_done
            options = replace(stored_run.options, device=device, until_decided=until_decided)
            runs.reopen_run(store, stored_run, options, ensure_runner(store, device))
    return run_id


def replay_run(store: Store, run_id: int, device: str, overrides: Sequence[str] = ()) -> int:
    """Start an uncached run of the queries for which run `run_id` has predictions, and return the new id."""
    original_run = runs.get_run(store, run_id)
    experiment = runs.load_experiment(store, original_run)
    if overrides:
        experiment = _apply_replay_overrides(experiment, overrides, run_id)
    query_count = predictions.count_predicted_queries(store, run_id)
    if not query_count:
        raise InputError(f"Run {run_id} has no predictions to replay. 'workbench resume {run_id}' starts it again.")
    options = RunOptions(limit=query_count, use_cache=False, device=device, replay_of=run_id)
    return start_run(store, experiment, options, RunProgress(models=original_run.progress.models))


def start_preview(store: Store, key: previews.PreviewKey, experiment: Experiment, query_index: int, device: str) -> int:
    """Return the id of the runner that the preview is assigned to."""
    snapshots.save_snapshot(store, experiment)  # serializes large data files before the lock is taken
    with store.write_transaction():
        runner_id = ensure_runner(store, device)
        previews.request_preview(store, key, experiment, query_index, runner_id)
    return runner_id


def force_stop(store: Store, run_id: int) -> None:
    """Kill the run's runner if it is on this host. A runner on another host is unassigned, and stops storing."""
    run = runs.get_run(store, run_id)
    if run.status != "running":
        return
    if process := runners.get_process(store, run.runner_id):
        kill_process(process)
    with store.write_transaction():
        run = runs.get_run(store, run_id)
        if run.status in ("running", "interrupted"):
            runs.unassign_runner(store, run_id)
            runs.update_progress(store, run_id, replace(run.progress, activity=None, seconds_left=None), "stopped")


def kill_process(process: psutil.Process) -> None:
    try:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    except psutil.AccessDenied as error:
        raise WorkbenchError(f"Cannot kill the runner, process {process.pid}: permission denied.") from error


def stop_idle_runners(store: Store, pid: int | None = None) -> list[runners.RunnerRecord]:
    """Request the shutdown of the runners that have no run, and return them. `pid` selects a single runner."""
    with store.write_transaction():
        idle_runners = [
            runner
            for runner in runners.list_live_runners(store)
            if pid in (None, runner.pid) and not runs.list_running_runs(store, runner.id)
        ]
        for runner in idle_runners:
            runners.request_shutdown(store, runner.id)
    return idle_runners


def raise_if_failed(store: Store, run: Run) -> None:
    if run.status == "interrupted":
        raise WorkbenchError(describe_runner_exit(store, run.runner_id))
    if run.status == "failed":
        error_class = InputError if run.progress.exit_status == InputError.exit_status else WorkbenchError
        raise error_class(run.progress.error)


def describe_runner_exit(store: Store, runner_id: int | None = None) -> str:
    # On a full disk, the runner cannot log why it exited.
    if shutil.disk_usage(store.path.parent).free < MIN_FREE_DISK_BYTES:
        return DISK_FULL_MESSAGE
    sentences = [RUNNER_EXITED_MESSAGE, describe_exit_status(store, runner_id), f"Its log is {store.log_path}."]
    return " ".join(sentence for sentence in sentences if sentence)


def _apply_replay_overrides(original_experiment: Experiment, overrides: Sequence[str], run_id: int) -> Experiment:
    raw_config = original_experiment.session.to_raw_config()
    for override in overrides:
        raw_config = apply_override(raw_config, override, original_experiment.path.parent)
    experiment = build_experiment(original_experiment.path, raw_config, original_experiment.files)
    if (
        experiment.queries.rows != original_experiment.queries.rows
        or experiment.query_order != original_experiment.query_order
    ):
        raise InputError(f"A replay cannot override the queries or their order. Use 'workbench restore {run_id} FILE'.")
    return experiment
