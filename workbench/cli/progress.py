"""Starting, monitoring and stopping runs from the command line. Runs continue in their runners after SIGHUP."""

import time
from collections.abc import Sequence
from pathlib import Path

import psutil
import typer
from rich.live import Live
from rich.text import Text

from workbench.cli.options import INTERRUPTED_EXIT_STATUS
from workbench.cli.output import print_detached_run, print_report, print_status, stderr_console
from workbench.errors import InputError, WorkbenchError
from workbench.experiment.experiment import Experiment
from workbench.report.charts.renderables import render_progress
from workbench.report.formatting import TERMINAL_PALETTE, escape_control_characters
from workbench.report.messages.cost_estimate import describe_cost_estimate
from workbench.report.report import Report, ReportReader
from workbench.runner.client import force_stop, kill_process, raise_if_failed, start_run
from workbench.runner.cost_estimate import estimate_cost
from workbench.store import runners, runs
from workbench.store.database import Store, resolve_store_path
from workbench.store.records.run import Run, RunOptions

POLL_INTERVAL_SECONDS = 0.05
REFRESH_INTERVAL_SECONDS = 0.5
LOG_INTERVAL_SECONDS = 10  # between progress lines if standard error is not a terminal
STOP_WARNING_DELAY_SECONDS = 5


class ProgressDisplay:
    """Prints a run's notices and progress to standard error: as one live line in a terminal, and otherwise as a log."""

    def __init__(self, reader: ReportReader, live: Live) -> None:
        self._reader = reader
        self._live = live
        self._printed_notice_count = 0
        self._last_refresh_time = 0.0
        self._last_log_time = 0.0
        self._logged_title = ""

    def show_run(self, run: Run) -> None:
        for notice in run.progress.notice_texts[self._printed_notice_count :]:
            print_status(f"! {notice}", TERMINAL_PALETTE["notice"])
        self._printed_notice_count = len(run.progress.notice_texts)
        now = time.monotonic()
        if now - self._last_refresh_time <= REFRESH_INTERVAL_SECONDS:
            return
        self._last_refresh_time = now
        line = self._render_line(run)
        if stderr_console.is_terminal:
            self._live.update(line, refresh=True)
            return
        title = _get_activity_title(run)
        if title != self._logged_title or now - self._last_log_time > LOG_INTERVAL_SECONDS:
            self._last_log_time = now
            self._logged_title = title
            stderr_console.print(line, soft_wrap=True)

    def _render_line(self, run: Run) -> Text:
        report = self._reader.read_report()
        line = Text(f"Run {run.id} ") + render_progress(run, report.summary.query_count, TERMINAL_PALETTE)
        if not report.summary.is_final and report.headline:
            line.append(f" · {escape_control_characters(report.headline)}")
        return line


def start_run_with_estimate(store: Store, experiment: Experiment, options: RunOptions) -> int:
    """Start a run and return its id. Print its cost estimate first if `CostEstimate.is_large`."""
    estimate = estimate_cost(store, experiment, options.limit, options.device)
    if estimate.is_large:
        print_status(describe_cost_estimate(estimate))
    return start_run(store, experiment, options)


def run_experiments(store: Store, experiments: Sequence[Experiment], options: RunOptions) -> list[Report]:
    """Queue all `experiments` before waiting for the first, so that all of them continue after SIGHUP."""
    readers = [ReportReader(store, start_run_with_estimate(store, experiment, options)) for experiment in experiments]
    if readers:
        run_ids = " ".join(str(reader.run.id) for reader in readers)
        stderr_console.print(f"To print the tables again: workbench survey {run_ids}")
    try:
        reports = [wait_for_report(reader) for reader in readers]
    except KeyboardInterrupt:
        for reader in reversed(readers):
            _stop_and_wait(reader)
        raise typer.Exit(INTERRUPTED_EXIT_STATUS) from None
    for report in reports:
        raise_if_failed(store, report.run)
    return reports


def follow_run(store: Store, run_id: int, *, as_json: bool, is_detached: bool) -> None:
    """Wait for a run, print its report and exit. Ctrl+C stops the run. With `is_detached`, return immediately."""
    reader = ReportReader(store, run_id)
    if is_detached:
        print_detached_run(reader.read_report(), as_json)
        return
    exit_status = 0
    try:
        report = wait_for_report(reader)
    except KeyboardInterrupt:
        report = _stop_and_wait(reader)
        exit_status = INTERRUPTED_EXIT_STATUS
    run = report.run
    has_results = report.summary.query_count or run.status in ("done", "stopped")
    is_input_error = run.progress.exit_status == InputError.exit_status
    if has_results or (as_json and not is_input_error):
        print_report(report, as_json)
    raise_if_failed(store, run)
    raise typer.Exit(exit_status)


def wait_for_report(reader: ReportReader) -> Report:
    """Show the run's progress until it ends, and return its last report."""
    with Live(console=stderr_console, transient=True, auto_refresh=False, redirect_stdout=False) as live:
        display = ProgressDisplay(reader, live)
        while (run := runs.get_run(reader.store, reader.run.id)).status == "running":
            display.show_run(run)
            time.sleep(POLL_INTERVAL_SECONDS)
    return reader.read_report()


def stop_and_report(db_path: Path | None, run_id: int, *, is_forced: bool) -> Report:
    """Stop a run and return its last report. With `is_forced`, kill a runner that does not respond."""

    def handle_suspended_runners() -> None:
        """A runner that was suspended inside a transaction keeps the store locked, even for reading."""
        for process in runners.find_suspended_processes(resolve_store_path(db_path)):
            if not is_forced:
                raise _create_suspension_error(process, run_id)
            kill_process(process)

    reader = ReportReader(Store(db_path, on_lock_retry=handle_suspended_runners), run_id)
    if is_forced:
        force_stop(reader.store, run_id)
    return _stop_and_wait(reader)


def _stop_and_wait(reader: ReportReader) -> Report:
    store = reader.store
    store.connection.rollback()  # KeyboardInterrupt may have been raised inside a transaction.
    runs.request_stop(store, reader.run.id)
    deadline = time.monotonic() + STOP_WARNING_DELAY_SECONDS
    while (run := runs.get_run(store, reader.run.id)).status == "running":
        if (process := runners.get_process(store, run.runner_id)) and runners.is_suspended(process):
            raise _create_suspension_error(process, run.id)
        if time.monotonic() > deadline:
            print_status(
                f"Run {run.id} has not stopped after {STOP_WARNING_DELAY_SECONDS} s. "
                f"Still waiting; 'workbench stop {run.id} --force' kills its runner."
            )
            break
        time.sleep(POLL_INTERVAL_SECONDS)
    return wait_for_report(reader)


def _create_suspension_error(process: psutil.Process, run_id: int) -> WorkbenchError:
    return WorkbenchError(f"{runners.format_suspension(process)}, and 'workbench stop {run_id} --force' kills it.")


def _get_activity_title(run: Run) -> str:
    """`run.stall_reason` or the activity's title, without counters. Empty while the run produces predictions."""
    if run.stall_reason:
        return run.stall_reason
    return run.progress.activity.title if run.progress.activity else ""
