"""The table of arms, and its selection."""

from workbench.config.arms import Arm
from workbench.report.formatting import shorten_model_name
from workbench.report.report import Report
from workbench.report.tables import run_tables
from workbench.stats.summary import ArmResult
from workbench.tui.state.app_state import get_app_state
from workbench.tui.widgets.borders import format_border_title, format_key_hints
from workbench.tui.widgets.row_list import TableList


class ArmsTable(TableList):
    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id, always_show_cursor=True)
        self.arm_results: list[ArmResult] = []
        self.is_selection_fixed = False
        """True once results were displayed. While False, the arm with the highest `fixed_count` is selected."""

    @property
    def selected_result(self) -> ArmResult | None:
        return self.arm_results[self.cursor_index] if self.arm_results else None

    def show_report(self, report: Report) -> None:
        selected_result = self.selected_result
        self.arm_results = list(report.summary.distinct_results.values())
        self.show_table(run_tables.build_arm_columns(report.summary, get_app_state(self).palette))
        if not self.is_selection_fixed or not selected_result:
            selected_result = max(
                self.arm_results,
                key=lambda result: (not result.is_baseline, result.arm.shows_demos, result.comparison.fixed_count),
            )
        row_index = self._find_row_index(selected_result.arm)
        if row_index != self.cursor_index:
            self.move_cursor(row_index)
        self._update_border(report)

    def _find_row_index(self, arm: Arm) -> int:
        """A change of baseline or axis can merge `arm` into a row that has another name and the same `config_hash`."""
        match_ranks = [
            (result.arm.name == arm.name, result.arm.config_hash == arm.config_hash) for result in self.arm_results
        ]
        return match_ranks.index(max(match_ranks))

    def _update_border(self, report: Report) -> None:
        run = report.run
        summary = report.summary
        has_several_axes = len(summary.baseline.axis_values) > 1
        axis_label = f"along {summary.axis}" if has_several_axes else ""
        self.border_title = format_border_title(f"Run {run.id}", run.title, shorten_model_name(run.model), axis_label)
        excluded_actions = []
        if not has_several_axes:
            excluded_actions.append("cycle_axis")
        if not summary.kind_spec.has_candidates:
            excluded_actions.append("show_matrix")
        if not summary.has_demos or "seed" in summary.baseline.axis_values or run.options.search_seconds:
            excluded_actions.append("start_seed_sweep")
        self.border_subtitle = format_key_hints("compare", excluded_actions)
