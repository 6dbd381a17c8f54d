"""The thread that owns the app's store connection, so that rendering never waits for the disk or a lock."""

import sqlite3
import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple, Protocol

from workbench.errors import WorkbenchError, format_store_error
from workbench.experiment.experiment import Experiment
from workbench.report.export.json_records import build_report_record
from workbench.report.report import Report, ReportReader
from workbench.runner import client
from workbench.store import previews, runners, runs
from workbench.store.database import Store
from workbench.store.records.run import Run, RunOptions

BUSY_POLL_SECONDS = 0.03
IDLE_POLL_SECONDS = 1.0
MIN_REPORT_INTERVAL_SECONDS = 0.3
MAX_REPORT_INTERVAL_SECONDS = 5
REPORT_INTERVAL_FACTOR = 10  # limits report computation to about 1/10 of the worker thread's time
POLL_ERROR_BACKOFF_SECONDS = 10
CLOSE_TIMEOUT_SECONDS = 2

StoreJob = Callable[[Store], object]


class StoreListener(Protocol):
    def on_preview(self, serial: int, preview: previews.Preview) -> None: ...
    def on_report(self, report: Report | None) -> None: ...
    def on_search_started(self, run_id: int) -> None: ...
    def on_store_error(self, message: str) -> None: ...


class PendingPreview(NamedTuple):
    key: previews.PreviewKey
    runner_id: int
    version: int = 0
    """The version of the last update that was read."""


class StoreWorker:
    """Public methods queue a job and return. Private methods run on the worker thread."""

    def __init__(self, store_path: Path, listener: StoreListener, call_later: Callable[..., object]) -> None:
        """`call_later(function, *arguments)` must call the function on the app's thread."""
        self.listener = listener
        self._store_path = store_path
        self._call_later = call_later
        self._client_id = uuid.uuid4().hex
        self._jobs: SimpleQueue[StoreJob | None] = SimpleQueue()
        self._pending_preview: PendingPreview | None = None
        self._report_reader: ReportReader | None = None
        self._baseline_name: str | None = None
        self._axis: str | None = None
        self._next_report_time = 0.0
        # Not a Textual worker: it must process jobs during shutdown, and must not block the exit on a locked store.
        self._thread = threading.Thread(target=self._process_jobs, daemon=True)

    def start_polling(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._jobs.put(lambda store: previews.cancel_preview(store, self._client_id))
        self._jobs.put(None)
        self._thread.join(timeout=CLOSE_TIMEOUT_SECONDS)

    def submit_job[T](self, job: Callable[[Store], T], on_result: Callable[[T], object]) -> None:
        """`on_result` is called on the app's thread."""
        self._jobs.put(lambda store: self._call_later(on_result, job(store)))

    def request_preview(self, serial: int, experiment: Experiment, query_index: int, device: str) -> None:
        def run_job(store: Store) -> None:
            key = previews.PreviewKey(self._client_id, serial)
            try:
                runner_id = client.start_preview(store, key, experiment, query_index, device)
            except sqlite3.Error as error:
                preview = previews.Preview(activity=None, error=format_store_error(error))
                self._call_later(self.listener.on_preview, serial, preview)
            else:
                self._pending_preview = PendingPreview(key, runner_id)

        self._jobs.put(run_job)

    def start_run(self, experiment: Experiment, options: RunOptions) -> None:
        def run_job(store: Store) -> None:
            # History may be displaying an older run while another is in progress.
            if active_run := _find_active_run(store, experiment.path):
                self._set_followed_run(store, active_run.id)
                raise WorkbenchError(
                    f"Run {active_run.id} of {experiment.path.name} is still running. To stop it: F5, then s."
                )
            self._set_followed_run(store, client.start_run(store, experiment, options))

        self._jobs.put(run_job)

    def start_search(self, experiment: Experiment, budget_seconds: float, device: str) -> None:
        def run_job(store: Store) -> None:
            run_id = client.start_search(store, experiment, budget_seconds, device)
            self._call_later(self.listener.on_search_started, run_id)
            self._set_followed_run(store, run_id)

        self._jobs.put(run_job)

    def resume_run(self, run_id: int, device: str) -> None:
        self._jobs.put(lambda store: self._set_followed_run(store, client.resume_run(store, run_id, device)))

    def replay_run(self, run_id: int, device: str) -> None:
        self._jobs.put(lambda store: self._set_followed_run(store, client.replay_run(store, run_id, device)))

    def stop_run(self, run_id: int) -> None:
        self._jobs.put(lambda store: runs.request_stop(store, run_id))

    def delete_run(self, run_id: int, on_deleted: Callable[[], object]) -> None:
        def run_job(store: Store) -> None:
            runs.delete_run(store, run_id)
            if self._report_reader and self._report_reader.run.id == run_id:
                latest_run = runs.get_latest_run(store, self._report_reader.run.session_path)
                self._set_followed_run(store, latest_run.id if latest_run else None)
            self._call_later(on_deleted)

        self._jobs.put(run_job)

    def follow_run(self, run_id: int) -> None:
        """Send the run's report to the listener now, and again whenever the run makes progress."""
        self._jobs.put(lambda store: self._set_followed_run(store, run_id))

    def follow_latest_run(self, session_path: Path) -> None:
        """Follow the session's run that is in progress, or else its latest run."""

        def run_job(store: Store) -> None:
            run = _find_active_run(store, session_path) or runs.get_latest_run(store, session_path)
            self._set_followed_run(store, run.id if run else None)

        self._jobs.put(run_job)

    def set_comparison(self, *, axis: str | None, baseline_name: str | None = None) -> None:
        """Recompute the report along `axis`. If `baseline_name` is None, the baseline does not change."""

        def run_job(_: Store) -> None:
            self._axis = axis
            if baseline_name is not None:
                self._baseline_name = baseline_name
            self._send_report()

        self._jobs.put(run_job)

    @property
    def _is_following_active_run(self) -> bool:
        return self._report_reader is not None and self._report_reader.run.status == "running"

    def _process_jobs(self) -> None:
        store = Store(self._store_path, warn=self._send_error)
        while job := self._get_next_job():
            try:
                job(store)
            except Exception as error:  # if this thread ended, no later job would run
                if job == self._poll_updates:
                    self._pending_preview = None
                    self._next_report_time = time.monotonic() + POLL_ERROR_BACKOFF_SECONDS
                message = format_store_error(error) if isinstance(error, sqlite3.Error) else str(error)
                self._send_error(message or repr(error))
        store.connection.close()

    def _get_next_job(self) -> StoreJob | None:
        """The next queued job, `_poll_updates` on a timeout, or None after `close`."""
        is_busy = self._pending_preview is not None or self._is_following_active_run
        try:
            return self._jobs.get(timeout=BUSY_POLL_SECONDS if is_busy else IDLE_POLL_SECONDS)
        except Empty:
            return self._poll_updates

    def _poll_updates(self, store: Store) -> None:
        if self._pending_preview:
            self._poll_preview(store, self._pending_preview)
        reader = self._report_reader
        if reader and self._is_following_active_run and time.monotonic() > self._next_report_time:
            self._next_report_time = time.monotonic() + MIN_REPORT_INTERVAL_SECONDS
            if runs.get_run(store, reader.run.id) != reader.run:
                self._send_report()

    def _poll_preview(self, store: Store, pending_preview: PendingPreview) -> None:
        update = (
            previews.read_update(store, pending_preview.key, pending_preview.version) if store.has_changed() else None
        )
        if update:
            preview, version = update
            self._pending_preview = pending_preview._replace(version=version) if preview.activity else None
        elif not runners.is_alive(store, pending_preview.runner_id):
            preview = previews.Preview(
                activity=None, error=client.describe_runner_exit(store, pending_preview.runner_id)
            )
            self._pending_preview = None
        else:
            return
        self._call_later(self.listener.on_preview, pending_preview.key.serial, preview)

    def _set_followed_run(self, store: Store, run_id: int | None) -> None:
        self._report_reader = ReportReader(store, run_id) if run_id else None
        self._baseline_name = None
        self._axis = None
        self._send_report()

    def _send_report(self) -> None:
        start_time = time.monotonic()
        report = None
        if self._report_reader:
            report = self._report_reader.read_report(self._baseline_name, self._axis)
            # Fill the report's cached properties here, so that the app's thread does not compute them.
            build_report_record(report)
            _ = report.supplementary_tables
        interval = min(REPORT_INTERVAL_FACTOR * (time.monotonic() - start_time), MAX_REPORT_INTERVAL_SECONDS)
        self._next_report_time = time.monotonic() + max(interval, MIN_REPORT_INTERVAL_SECONDS)
        self._call_later(self.listener.on_report, report)

    def _send_error(self, message: str) -> None:
        self._call_later(self.listener.on_store_error, message)


def _find_active_run(store: Store, session_path: Path) -> Run | None:
    return next((run for run in reversed(runs.list_running_runs(store)) if run.session_path == session_path), None)
