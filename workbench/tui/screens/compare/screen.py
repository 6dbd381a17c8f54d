"""The Compare screen's layout and actions."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Static

from workbench.report.analysis.flips import FLIP_KINDS
from workbench.report.charts import renderables
from workbench.report.report import Report
from workbench.stats.summary import ArmResult
from workbench.tui.actions import export, runs
from workbench.tui.dialogs.confusion_matrix import ConfusionMatrixDialog
from workbench.tui.screens.arm_queries import ArmQueriesScreen
from workbench.tui.screens.compare.arms_table import ArmsTable
from workbench.tui.screens.compare.flips_pane import ALL_FLIPS, FlipsPane, TransitionsView
from workbench.tui.state.app_state import get_app_state, subscribe_to_signals
from workbench.tui.widgets.borders import create_screen_bindings
from workbench.tui.widgets.panes import EmptyState, TabbedPanes
from workbench.tui.widgets.row_list import RowList
from workbench.tui.widgets.tables import TableStack

ARMS_TAB = 0
FLIPS_TAB = 1
FINDINGS_TAB = 2
MAX_ARMS_WITH_FINDINGS = 6  # with more arms, a small terminal has too few rows for the findings on the Arms tab


class CompareScreen(TabbedPanes):
    TABS = {"Arms": "#arms", "Flips": "#flips", "Findings": "#findings-pane"}
    BINDINGS = [
        *create_screen_bindings("compare"),
        Binding("f,right", "cycle_filter(1)", show=False),
        Binding("left", "cycle_filter(-1)", show=False),
    ]

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.state = get_app_state(self)
        self.arms_table = ArmsTable(id="arms")
        self.flips_pane = FlipsPane(id="flips-pane")
        self._run_id: int | None = None

    @property
    def selected_result(self) -> ArmResult | None:
        return self.arms_table.selected_result

    def compose(self) -> ComposeResult:
        yield from self.compose_tab_strip()
        yield EmptyState(
            "Which answers flip, and is the change real?",
            "A run asks every query in every version of the prompt. Their scores, flips and verdicts appear here as "
            "it goes. No run is in view yet.",
            {"Run it": "app.start_run", "Open an earlier run": "app.show_screen('history')"},
        )
        yield self.arms_table.add_class("pane")
        with VerticalScroll(id="supplementary-tables", classes="pane"):
            yield TableStack()
        with Horizontal(id="arm-details"):
            with Vertical(id="analysis-column"):
                yield TransitionsView(id="transitions")
                with VerticalScroll(id="findings-pane", classes="pane") as findings_pane:
                    findings_pane.border_title = "What this shows"
                    yield Static(id="findings")
            yield self.flips_pane

    def on_mount(self) -> None:
        subscribe_to_signals(self, self.update_report, self.state.report_signal)

    def on_show(self) -> None:
        report = self.state.report
        self.arms_table.is_selection_fixed = report is not None and report.summary.query_count > 0

    def update_report(self) -> None:
        report = self.state.report
        self.set_empty_state(not report)
        if not report:
            return
        if report.run.id != self._run_id:
            self._reset_view(report)
        self.arms_table.show_report(report)
        if self.display and report.summary.query_count:
            self.arms_table.is_selection_fixed = True
        self.set_class(self.arms_table.row_count > MAX_ARMS_WITH_FINDINGS, "has-many-arms")
        tables = report.supplementary_tables
        self.set_class(bool(tables), "has-supplementary-tables")
        self.query_one("#supplementary-tables").border_title = tables[0].title if len(tables) == 1 else "More tables"
        self.query_one(TableStack).show_tables(tables)
        findings = renderables.render_bullets(report.findings, report.notices, self.state.palette)
        self.query_one("#findings", Static).update(findings)
        self._update_arm_details()

    def _reset_view(self, report: Report) -> None:
        self._run_id = report.run.id
        self.arms_table.is_selection_fixed = False
        self.flips_pane.flip_kind = ALL_FLIPS
        # The result of a seed sweep is in the findings, which a small terminal shows on a separate tab.
        shows_findings = self.app.has_class("small") and "seed" in report.summary.baseline.axis_values
        self.show_tab(FINDINGS_TAB if shows_findings else ARMS_TAB, focus=self.is_active_screen)

    def _update_arm_details(self) -> None:
        if self.state.report and self.selected_result:
            self.query_one(TransitionsView).show_result(self.selected_result)
            self.flips_pane.show_result(self.state.report, self.selected_result)

    def on_row_list_cursor_moved(self, event: RowList.CursorMoved) -> None:
        if event.row_list is self.arms_table:
            self._update_arm_details()

    def on_row_list_selected(self, event: RowList.Selected) -> None:
        if event.row_list is self.arms_table:
            self.show_tab(FLIPS_TAB)

    def action_cycle_filter(self, step: int) -> None:
        index = FLIP_KINDS.index(self.flips_pane.flip_kind) + step
        self.flips_pane.set_filter(FLIP_KINDS[index % len(FLIP_KINDS)])

    def action_show_queries(self) -> None:
        if self.state.report and self.selected_result:
            self.app.push_screen(ArmQueriesScreen(self.state.report, self.selected_result))

    def action_show_matrix(self) -> None:
        report = self.state.report
        arm_result = self.selected_result
        if report and arm_result and (matrix := report.summary.build_confusion_matrix(arm_result)):
            self.app.push_screen(ConfusionMatrixDialog(arm_result.arm.name, matrix))
        else:
            self.notify("A confusion matrix needs a run of a label or choice task with gold answers.")

    def action_start_seed_sweep(self) -> None:
        report = self.state.report
        if report and report.run.options.search_seconds:
            self.notify("A search also chooses the draw of demos, and has checked it on queries that it never saw.")
        elif report:
            runs.start_run(self.state, study_name="luck", base_report=report)

    def action_export_run(self) -> None:
        if self.state.report and self.selected_result:
            export.export_run(self.state, self.state.report, self.selected_result.arm.name)

    def action_copy_messages(self) -> None:
        if self.state.report and self.selected_result:
            export.copy_messages(self.state, self.state.report, self.selected_result.arm.name)

    def action_adopt_arm(self) -> None:
        if self.state.report and self.selected_result:
            runs.adopt_arm(self.state, self.state.report, self.selected_result.arm)

    def action_set_baseline(self) -> None:
        if self.state.report and self.selected_result:
            axis = self.state.report.summary.axis
            self.state.store_worker.set_comparison(axis=axis, baseline_name=self.selected_result.arm.name)

    def action_cycle_axis(self) -> None:
        if not self.state.report:
            return
        summary = self.state.report.summary
        axes = list(summary.baseline.axis_values)
        if summary.axis in axes:
            next_index = (axes.index(summary.axis) + 1) % len(axes)
            self.state.store_worker.set_comparison(axis=axes[next_index])
