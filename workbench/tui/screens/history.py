"""The History screen: the runs in the store, the loaded models, and the cache."""

from functools import partial
from pathlib import Path

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Input, Static

from workbench.errors import InputError
from workbench.report.formatting import format_count, truncate_to_line
from workbench.report.messages import status
from workbench.report.provenance import build_provenance
from workbench.report.report import Report, ReportReader
from workbench.report.tables.cross_model import Survey
from workbench.report.tables.layout import Table
from workbench.report.tables.run_tables import build_run_columns
from workbench.runner import client
from workbench.store import pruning, runners, runs
from workbench.store.database import Store
from workbench.store.records.run import Run
from workbench.tui.actions.restore import restore_run
from workbench.tui.commands import SCREEN_COMMANDS
from workbench.tui.dialogs.base import ConfirmDialog
from workbench.tui.dialogs.picker import Picker
from workbench.tui.dialogs.run_comparison import RunComparisonDialog
from workbench.tui.dialogs.tables import KeyValueDialog, TablesDialog
from workbench.tui.state.app_state import get_app_state, subscribe_to_signals
from workbench.tui.state.store_worker import StoreJob
from workbench.tui.widgets.borders import create_screen_bindings, format_border_title, format_key_hints
from workbench.tui.widgets.panes import TabbedPanes
from workbench.tui.widgets.row_list import TableList

SELECTED_RUN_ACTIONS = {command.action for command in SCREEN_COMMANDS["history"] if command.key} - {"focus_search"}
RUNNER_EXIT_DELAY_SECONDS = 0.5


class HistoryScreen(TabbedPanes):
    TABS = {"Runs": "#runs"}
    BINDINGS = [
        *create_screen_bindings("history"),
        Binding("delete", "delete_run", show=False),
        Binding("escape", "app.show_tab(0)", show=False),
    ]

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.state = get_app_state(self)
        self.table = TableList(id="runs", always_show_cursor=True)
        self.listed_runs: list[Run] = []
        self._runner_description = ""
        self._marked_run_id: int | None = None
        """The first of the two runs to compare."""
        self._requested_run_id: int | None = None
        """The run to select as soon as it is listed."""

    @property
    def selected_run(self) -> Run | None:
        index = self.table.cursor_index
        return self.listed_runs[index] if index < len(self.listed_runs) else None

    def _require_selected_run(self) -> Run:
        """`check_action` disables `SELECTED_RUN_ACTIONS` while no run is selected."""
        return self.listed_runs[self.table.cursor_index]

    def compose(self) -> ComposeResult:
        yield Input(placeholder="/ to search names, notes, sessions, models and instructions", compact=True)
        yield self.table.add_class("pane")
        yield Static(id="run-details")

    def on_mount(self) -> None:
        subscribe_to_signals(self, self.reload_runs, self.state.report_signal)

    def on_show(self) -> None:
        self.listed_runs = []
        self.table.show_table([])
        self.query_one("#run-details", Static).update("")
        self.reload_runs()

    def on_input_changed(self) -> None:
        self.reload_runs()

    def on_input_submitted(self) -> None:
        self.table.focus()

    def on_row_list_cursor_moved(self) -> None:
        self._update_run_details()

    def on_row_list_selected(self) -> None:
        self.state.store_worker.follow_run(self._require_selected_run().id)
        self.state.show_screen("compare")

    def reload_runs(self) -> None:
        if not self.region.area:  # the screen is hidden
            return
        search_text = self.query_one(Input).value
        self.state.store_worker.submit_job(
            lambda store: (runs.list_runs(store, search_text), runners.list_live_runners(store)),
            lambda result: self._show_runs(*result),
        )

    def _show_runs(self, listed_runs: list[Run], live_runners: list[runners.RunnerRecord]) -> None:
        selected_run_id = self.selected_run.id if self.selected_run else None
        self.listed_runs = listed_runs
        row_indices: dict[int | None, int] = {run.id: index for index, run in enumerate(listed_runs)}
        if self._requested_run_id in row_indices:
            selected_run_id = self._requested_run_id
            self._requested_run_id = None
        empty_message = "No run matches." if self.query_one(Input).value else "No runs yet. Press Ctrl+R to start one."
        self.table.show_table(build_run_columns(listed_runs, self.state.palette), empty_message)
        self.table.move_cursor(row_indices.get(selected_run_id, self.table.cursor_index))
        self.table.border_title = format_border_title("History", format_count(len(listed_runs), "run"))
        self.table.border_subtitle = f"⏎ open  {format_key_hints('history')}" if listed_runs else ""
        self._runner_description = "; ".join(map(status.describe_runner, live_runners)) or "No model is loaded."
        self._update_run_details()

    def _update_run_details(self) -> None:
        run_details = ""
        if self._marked_run_id:
            run_details = f"Run {self._marked_run_id} is marked: press c on another run."
        elif run := self.selected_run:
            run_details = run.note or run.progress.error or ""
        runner_line = (truncate_to_line(self._runner_description), self.state.palette["muted"])
        self.query_one("#run-details", Static).update(Text.assemble(truncate_to_line(run_details), "\n", runner_line))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in SELECTED_RUN_ACTIONS or self.selected_run is not None

    def action_focus_search(self) -> None:
        self.query_one(Input).focus()

    def action_select_run(self, run_id: int) -> None:
        self._requested_run_id = run_id
        self.query_one(Input).value = ""
        self.reload_runs()

    def action_show_provenance(self) -> None:
        run = self._require_selected_run()
        self.state.store_worker.submit_job(
            lambda store: build_provenance(run, runs.load_experiment(store, run)),
            lambda provenance: self.app.push_screen(KeyValueDialog(f"Run {run.id} was computed with", provenance)),
        )

    def action_rename_run(self) -> None:
        run = self._require_selected_run()
        self._prompt_for_annotation(run.id, "name", run.name)

    def action_annotate_run(self) -> None:
        run = self._require_selected_run()
        self._prompt_for_annotation(run.id, "note", run.note)

    def action_delete_run(self) -> None:
        run_id = self._require_selected_run().id
        message = f"Delete run {run_id} and its predictions? This cannot be undone."
        choices = {"Delete it": partial(self.state.store_worker.delete_run, run_id, self.reload_runs)}
        self.app.push_screen(ConfirmDialog("Delete", message, choices))

    def action_resume_run(self) -> None:
        self.state.store_worker.resume_run(self._require_selected_run().id, self.state.device)

    def action_stop_run(self) -> None:
        self.state.store_worker.stop_run(self._require_selected_run().id)
        self.reload_runs()

    def action_replay_run(self) -> None:
        self.state.store_worker.replay_run(self._require_selected_run().id, self.state.device)

    def action_restore_run(self) -> None:
        restore_run(self.state, self._require_selected_run())

    def action_compare_runs(self) -> None:
        """Mark the selected run, or compare it with the marked run."""
        marked_run_id = self._marked_run_id
        selected_run_id = self._require_selected_run().id
        self._marked_run_id = None if marked_run_id else selected_run_id
        self._update_run_details()
        if marked_run_id:
            self.state.store_worker.submit_job(
                lambda store: (_read_report(store, marked_run_id), _read_report(store, selected_run_id)),
                lambda reports: self.app.push_screen(RunComparisonDialog(reports)),
            )

    def action_show_survey(self) -> None:
        self.state.store_worker.submit_job(
            partial(_build_survey_tables, search_text=self.query_one(Input).value),
            lambda tables: self.app.push_screen(TablesDialog("Models and sessions", tables)),
        )

    def action_show_cache_usage(self) -> None:
        def show_dialog(cache_usages: list[pruning.CacheUsage]) -> None:
            message = "\n".join([status.PRUNING_DESCRIPTION, "", *map(status.describe_cache_usage, cache_usages)])
            choices = {"Prune it": partial(self._run_and_reload, pruning.prune_store)}
            self.app.push_screen(ConfirmDialog("The cache", message.strip(), choices, "Close"))

        self.state.store_worker.submit_job(pruning.get_cache_usage, show_dialog)

    def action_stop_idle_runners(self) -> None:
        self.state.store_worker.submit_job(
            client.stop_idle_runners,
            lambda stopped_runners: self.notify(status.describe_freed_runners(stopped_runners), markup=False),
        )
        self.set_timer(RUNNER_EXIT_DELAY_SECONDS, self.reload_runs)

    def _prompt_for_annotation(self, run_id: int, field: str, current_value: str) -> None:
        def save_annotation(text: str) -> None:
            value = "" if text == "-" else text
            self._run_and_reload(lambda store: runs.annotate_run(store, run_id, **{field: value}))

        heading = f"The {field} of run {run_id}"
        description = "To clear it, type a single dash." if current_value else ""
        self.app.push_screen(Picker(heading, description, current_value, lambda _: {}, save_annotation))

    def _run_and_reload(self, job: StoreJob) -> None:
        self.state.store_worker.submit_job(job, lambda _: self.reload_runs())


def _read_report(store: Store, run_id: int) -> Report:
    return ReportReader(store, run_id).read_report()


def _build_survey_tables(store: Store, search_text: str) -> list[Table]:
    """For each pair of a session and a model, use the newest finished run that matches `search_text`."""
    reports = []
    covered_pairs: set[tuple[Path, str]] = set()
    for run in runs.list_runs(store, search_text):
        pairs = {(run.session_path, model.name) for model in run.progress.models}
        if run.status == "done" and not run.options.search_seconds and covered_pairs.isdisjoint(pairs):
            reports.append(_read_report(store, run.id))
            covered_pairs |= pairs
    tables = Survey.from_results([(report.run, report.summary) for report in reversed(reports)]).build_tables()
    if not tables:
        raise InputError("No finished run in this list compares arms with demos.")
    return tables
