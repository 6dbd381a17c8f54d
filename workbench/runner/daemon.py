"""The runner's main loop: poll the store for work, advance previews before runs, and exit when idle."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from workbench.errors import WorkbenchError, format_store_error, get_first_line
from workbench.runner.execution.coroutines import StepGenerator, StepStatus
from workbench.runner.execution.model_manager import ModelManager
from workbench.runner.idle_timeout import get_idle_timeout
from workbench.runner.jobs.preview import PreviewJob
from workbench.runner.jobs.run import RunJob
from workbench.store import previews, runners, runs
from workbench.store.database import Store, StoreDeletedError
from workbench.store.records.activity import Activity, Phase
from workbench.store.records.run import Run

POLL_SECONDS = 0.03
HEARTBEAT_SECONDS = 15
PAUSE_REPORT_DELAY_SECONDS = 3
PREVIEW_QUEUED = Activity(Phase.QUEUED, "Waiting for another window's answer")
RUN_PAUSED = Activity(Phase.PAUSED, "Paused while the query on a screen is answered")


class ActiveJob[Job: (PreviewJob, RunJob)]:
    def __init__(self, job: Job) -> None:
        self.job: Job = job
        self.steps = job.iter_steps()
        self.start_time = time.monotonic()


class RunnerDaemon:
    def __init__(self, store: Store, runner_id: int, device: str) -> None:
        self.store = store
        self.runner_id = runner_id
        self.model_manager = ModelManager(device)
        self.idle_timeout_seconds = get_idle_timeout()
        self._active_preview: ActiveJob[PreviewJob] | None = None
        self._active_run: ActiveJob[RunJob] | None = None
        self._seen_preview_keys: set[previews.PreviewKey] = set()
        self._stored_model_description = ""

    def serve_jobs(self) -> None:
        try:
            self._run_loop()
        except StoreDeletedError:
            raise
        except Exception as error:  # raised by the loop itself, or while a job's failure was being stored
            failure = self._convert_error(error)
            for run in runs.list_running_runs(self.store, self.runner_id):
                progress = replace(run.progress, activity=None, error=str(failure), exit_status=failure.exit_status)
                runs.update_progress(self.store, run.id, progress, "failed")

    def _run_loop(self) -> None:
        threading.Thread(target=self._send_heartbeats, daemon=True).start()
        # `send_heartbeat` takes the write lock, so it waits until the client that started this process has committed.
        runners.send_heartbeat(self.store, self.runner_id)
        last_poll_time = 0.0
        last_work_time = time.monotonic()
        while True:
            if time.monotonic() - last_poll_time > POLL_SECONDS:
                last_poll_time = time.monotonic()
                if self.store.has_changed():
                    if not runners.is_active(self.store, self.runner_id):
                        return
                    self._sync_jobs()
            self._store_model_description()
            if self._active_preview or self._active_run:
                last_work_time = time.monotonic()
            elif time.monotonic() - last_work_time > self.idle_timeout_seconds and self._deregister_if_idle():
                return
            if not (self._advance_preview() or self._advance_run()):
                time.sleep(POLL_SECONDS)

    def _store_model_description(self) -> None:
        description = self.model_manager.loaded_model_description
        if description != self._stored_model_description:
            runners.set_model(self.store, self.runner_id, description)
            self._stored_model_description = description

    def _sync_jobs(self) -> None:
        """Start, stop and queue jobs to match the work that the store assigns to this runner."""
        self._sync_previews()
        self._sync_runs()

    def _sync_previews(self) -> None:
        requested_keys = previews.list_unfinished_previews(self.store, self.runner_id)
        if self._active_preview and self._active_preview.job.key not in requested_keys:
            self._active_preview.steps.close()
            self._active_preview = None
        if requested_keys and not self._active_preview:
            self._active_preview = ActiveJob(PreviewJob(self.store, self.model_manager, requested_keys[0]))
        active_key = self._active_preview.job.key if self._active_preview else None
        for key in requested_keys:
            if key != active_key and key not in self._seen_preview_keys:
                previews.update_preview(self.store, key, previews.Preview(PREVIEW_QUEUED))
        self._seen_preview_keys = set(requested_keys)

    def _sync_runs(self) -> None:
        assigned_runs = runs.list_running_runs(self.store, self.runner_id)
        if self._active_run and self._active_run.job.run.id not in [run.id for run in assigned_runs]:
            self._active_run.steps.close()
            self._active_run = None
            self.model_manager.release_reservation()
        for run in assigned_runs:
            if run.is_stop_requested:
                self._stop_run(run)
            elif not self._active_run:
                self._active_run = ActiveJob(RunJob(self.store, self.model_manager, run))
            elif self._active_run.job.run.id != run.id:
                activity = Activity(Phase.QUEUED, f"Waiting for run {self._active_run.job.run.id}")
                if run.progress.activity != activity:
                    runs.update_progress(self.store, run.id, replace(run.progress, activity=activity))

    def _stop_run(self, run: Run) -> None:
        if self._active_run and self._active_run.job.run.id == run.id:
            self._active_run.steps.close()
            self._active_run.job.finish_job("stopped")
            self._active_run = None
        else:
            runs.update_progress(self.store, run.id, replace(run.progress, activity=None), "stopped")

    def _advance_preview(self) -> bool:
        """Return whether the preview made progress, in which case the run is not advanced."""
        if not self._active_preview:
            return False
        job = self._active_preview.job
        status = self._advance_steps(self._active_preview.steps, lambda error: job.finish_job(str(error)))
        if status is None:
            self._active_preview = None
            self._sync_jobs()
            return True
        elapsed_seconds = time.monotonic() - self._active_preview.start_time
        if self._active_run and not status.activity and elapsed_seconds > PAUSE_REPORT_DELAY_SECONDS:
            with suppress(sqlite3.Error):  # the run's next step reports the database error
                self._active_run.job.report_pause(RUN_PAUSED)
        return not status.is_blocked

    def _advance_run(self) -> bool:
        """Return whether the run made progress."""
        if not self._active_run:
            return False
        job = self._active_run.job
        status = self._advance_steps(
            self._active_run.steps, lambda error: job.finish_job("failed", str(error), error.exit_status)
        )
        if status is None:
            self._active_run = None
            self._sync_jobs()
            return True
        return not status.is_blocked

    def _advance_steps(
        self, steps: StepGenerator[None], on_error: Callable[[WorkbenchError], None]
    ) -> StepStatus | None:
        """Return None once the job has finished or failed."""
        try:
            return next(steps, None)
        except Exception as error:
            on_error(self._convert_error(error))
        return None

    def _convert_error(self, error: Exception) -> WorkbenchError:
        if isinstance(error, WorkbenchError):
            return error
        if isinstance(error, sqlite3.Error):
            return WorkbenchError(format_store_error(error))
        logging.error("Unexpected failure", exc_info=error)
        return WorkbenchError(
            f"{type(error).__name__}: {get_first_line(error)}. The details are in {self.store.log_path}."
        )

    def _deregister_if_idle(self) -> bool:
        """Return True if the process should now exit, which frees the model's memory on every kind of device."""
        with self.store.write_transaction():
            has_runs = bool(runs.list_running_runs(self.store, self.runner_id))
            if has_runs or previews.list_unfinished_previews(self.store, self.runner_id):
                return False
            runners.remove_runner(self.store, self.runner_id)
            return True

    def _send_heartbeats(self) -> None:
        thread_store = Store(self.store.path, on_lock_retry=self.store.on_lock_retry)
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            if self._active_run or self.model_manager.loaded_model_description:
                with suppress(sqlite3.OperationalError, WorkbenchError):  # the main thread reports these errors
                    runners.send_heartbeat(thread_store, self.runner_id)
