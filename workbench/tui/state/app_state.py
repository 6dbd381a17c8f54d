"""The state that all widgets share: the draft, the selected query, its preview, and the displayed run."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

from textual.app import App
from textual.signal import Signal
from textual.timer import Timer
from textual.widget import Widget

from workbench.config.dotted_keys import RawConfig
from workbench.data.row_edits import StaleRowsError
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.report.formatting import Palette, escape_control_characters
from workbench.report.report import Report
from workbench.runner.cost_estimate import CostEstimate, estimate_cost
from workbench.session.draft import Draft
from workbench.store.database import Store
from workbench.store.previews import Preview
from workbench.store.records.prediction import Prediction
from workbench.store.records.run import RunOptions
from workbench.tui.state.store_worker import StoreWorker

TYPING_DEBOUNCE_SECONDS = 0.25
DEFAULT_DEBOUNCE_SECONDS = 0.03  # with a repeating arrow key, only the last query is previewed


class StaleEdit(NamedTuple):
    """An edit that failed because a data file changed on disk."""

    error: StaleRowsError
    update_draft: Callable[[], object]


class AppState:
    """Not thread-safe: use it on the app's thread. Widgets subscribe to its signals, and never assign attributes."""

    def __init__(self, app: App[Any], draft: Draft, store_path: Path, device: str) -> None:
        self.app = app
        self.draft = draft
        self.session_paths = {draft.path}
        """The draft's path, and the paths that it had before Save As."""
        self.store_path = store_path
        self.store_worker = StoreWorker(store_path, self, app.call_later)
        self.device = device
        self.query_index = 0
        self.preview = Preview()
        self.is_preview_outdated = False
        """Whether `preview` was computed before the latest edit."""
        self.report: Report | None = None
        self.is_starting_run = False
        self.status_message = ""
        self.background_task_count = 0

        self.draft_signal = Signal[None](app, "draft")
        """Published when `draft` or `query_index` changes."""
        self.preview_signal = Signal[None](app, "preview")
        self.report_signal = Signal[None](app, "report")
        self.status_signal = Signal[None](app, "status")
        self.session_path_signal = Signal[Path](app, "session_path")
        """Published with the session's path when a session is opened or saved."""
        self.edits_discarded_signal = Signal[None](app, "edits_discarded")
        self.stale_edit_signal = Signal[StaleEdit](app, "stale_edit")
        self.search_finished_signal = Signal[Report](app, "search_finished")
        """Published once for each search that this app started."""

        self._preview_serial = 0
        self._preview_inputs: object = None
        self._preview_timer: Timer | None = None
        self._pending_search_id: int | None = None

    @property
    def experiment(self) -> Experiment:
        return self.draft.experiment

    @property
    def palette(self) -> Palette:
        return self.app.current_theme.variables

    @property
    def session_report(self) -> Report | None:
        """`report`, or None if History has opened a run of another session."""
        return self.report if self.report and self.report.run.session_path in self.session_paths else None

    @property
    def is_running(self) -> bool:
        """Whether the displayed run belongs to this session and is in progress."""
        return self.session_report is not None and self.session_report.run.status == "running"

    @property
    def has_open_modal(self) -> bool:
        return len(self.app.screen_stack) > 1

    def get_preview_prediction(self, position: str) -> Prediction | None:
        return None if self.is_preview_outdated else self.preview.predictions_by_position.get(position)

    def open_draft(self, draft: Draft) -> None:
        self.draft = draft
        self.session_paths = {draft.path}
        self.query_index = min(draft.experiment.query_order)
        self.preview = Preview()
        self.app.refresh_bindings()
        self.session_path_signal.publish(draft.path)
        self.store_worker.follow_latest_run(draft.path)
        self.notify_changed()

    def save_draft(self, path: Path) -> None:
        self.draft.save(path)
        self.session_path_signal.publish(self.draft.path)

    def apply_edit(self, update_draft: Callable[[], object], *, is_typing: bool = False) -> bool:
        """Call `update_draft`. If it raises `InputError`, report the error and return False."""
        try:
            update_draft()
        except StaleRowsError as error:
            self.stale_edit_signal.publish(StaleEdit(error, update_draft))
            return False
        except InputError as error:
            self.show_error(str(error))
            return False
        self.notify_changed(TYPING_DEBOUNCE_SECONDS if is_typing else DEFAULT_DEBOUNCE_SECONDS)
        return True

    def set_values(self, changes: RawConfig) -> bool:
        return self.apply_edit(lambda: self.draft.set_values(changes))

    def select_query(self, query_index: int) -> None:
        """`query_index` wraps around at both ends."""
        query_index %= len(self.experiment.queries.rows)
        if query_index != self.query_index:
            self.query_index = query_index
            self.notify_changed()

    def set_device(self, device: str) -> None:
        self.device = device
        self.is_preview_outdated = True
        self.notify_changed()

    def notify_changed(self, debounce_seconds: float = DEFAULT_DEBOUNCE_SECONDS) -> None:
        """Publish `draft_signal`, and request a preview after `debounce_seconds` without another change."""
        self.session_paths.add(self.draft.path)
        self.query_index = min(self.query_index, len(self.experiment.queries.rows) - 1)
        # A preview includes every position, so a change of `position` does not invalidate it.
        preview_inputs = (self.draft.raw_config | {"position": None}, self.query_index, dict(self.experiment.files))
        if preview_inputs != self._preview_inputs:
            self.is_preview_outdated = True
        self._preview_inputs = preview_inputs
        self._preview_serial += 1
        if self._preview_timer:
            self._preview_timer.stop()
        self._preview_timer = self.app.set_timer(debounce_seconds, self._request_preview)
        self.draft_signal.publish(None)

    def _request_preview(self) -> None:
        self.store_worker.request_preview(self._preview_serial, self.experiment, self.query_index, self.device)

    def estimate_run_cost(
        self, experiment: Experiment, options: RunOptions, on_result: Callable[[CostEstimate], object]
    ) -> None:
        def handle_result(estimate: CostEstimate) -> None:
            self.is_starting_run = False
            on_result(estimate)

        self.is_starting_run = True
        self.store_worker.submit_job(
            partial(estimate_cost, experiment=experiment, limit=options.limit, device=options.device), handle_result
        )

    def start_run(self, experiment: Experiment, options: RunOptions) -> None:
        self.is_starting_run = True
        self.store_worker.start_run(experiment, options)

    def start_search(self, experiment: Experiment, budget_seconds: float) -> None:
        self.store_worker.start_search(experiment, budget_seconds, self.device)

    def run_in_background[T](self, message: str, task: Callable[[], T], on_result: Callable[[T], object]) -> None:
        """Run `task`, which may block on the network or a large file, in a thread. The status line shows `message`."""

        def run_task() -> None:
            callback: Callable[[], object]
            try:
                callback = partial(on_result, task())
            except Exception as error:  # an unhandled exception in a worker would exit the app
                callback = partial(self.show_error, str(error))
            self.app.call_later(finish_task, callback)

        def finish_task(callback: Callable[[], object]) -> None:
            self.background_task_count -= 1
            self._set_status_message("")
            callback()

        self.background_task_count += 1
        self._set_status_message(message)
        self.app.run_worker(run_task, thread=True)

    def run_long_store_task[T](
        self, message: str, task: Callable[[Store], T], on_result: Callable[[T], object]
    ) -> None:
        """Run `task` in the background on a separate connection. On `store_worker`, it would delay previews."""

        def run_task() -> T:
            store = Store(self.store_path)
            with closing(store.connection):
                return task(store)

        self.run_in_background(message, run_task, on_result)

    def _set_status_message(self, message: str) -> None:
        self.status_message = message
        self.status_signal.publish(None)

    def show_screen(self, screen_id: str) -> None:
        self.app.call_later(self.app.run_action, f"show_screen('{screen_id}')")

    def show_error(self, message: str) -> None:
        self.app.notify(escape_control_characters(message), severity="error", markup=False, timeout=10)

    def on_preview(self, serial: int, preview: Preview) -> None:
        if serial == self._preview_serial:
            self.preview = preview
            self.is_preview_outdated = False
            self.preview_signal.publish(None)

    def on_report(self, report: Report | None) -> None:
        was_running = self.is_running
        self.report = report
        self.is_starting_run = False
        if was_running != self.is_running:
            self.app.refresh_bindings()
        self.report_signal.publish(None)
        if report and report.run.id == self._pending_search_id and report.run.status == "done":
            self._pending_search_id = None
            self.search_finished_signal.publish(report)

    def on_search_started(self, run_id: int) -> None:
        self._pending_search_id = run_id

    def on_store_error(self, message: str) -> None:
        self.is_starting_run = False
        self.show_error(message)


class _AppWithState(Protocol):
    state: AppState


def get_app_state(widget: Widget) -> AppState:
    return cast(_AppWithState, widget.app).state


def subscribe_to_signals(widget: Widget, update: Callable[[], object], *signals: Signal[None]) -> None:
    """Call `update` now, whenever one of `signals` is published, and whenever the theme changes."""
    for signal in signals:
        signal.subscribe(widget, lambda _: update(), immediate=True)
    widget.app.theme_changed_signal.subscribe(widget, lambda _: update())
    update()
