"""The dialog that compares an arm of one run with an arm of another."""

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import Select, Static

from workbench.errors import InputError
from workbench.report.analysis.run_comparison import compare_runs
from workbench.report.formatting import escape_control_characters, truncate_to_line
from workbench.report.report import Report
from workbench.tui.dialogs.base import Dialog


class RunComparisonDialog(Dialog):
    def __init__(self, reports: tuple[Report, Report]) -> None:
        super().__init__()
        self.reports = reports

    def compose(self) -> ComposeResult:
        with self.compose_frame("Two runs", "tab next  ⏎ pick an arm  esc close"):
            for report in self.reports:
                with Horizontal(classes="setting"):
                    yield Static(f"Run {report.run.id}", classes="field-name")
                    arm_options = [(Content(truncate_to_line(arm.name)), arm.name) for arm in report.experiment.arms]
                    yield Select(arm_options, value=report.summary.baseline.name, allow_blank=False, compact=True)
            with VerticalScroll():
                yield Static(id="comparison")

    def on_select_changed(self) -> None:
        first_arm_name, second_arm_name = (str(select.value) for select in self.query(Select))
        try:
            (comparison,) = compare_runs(*self.reports, (first_arm_name, second_arm_name))
            lines = comparison.format_lines()
        except InputError as error:
            lines = [str(error)]
        self.query_one("#comparison", Static).update(Text(escape_control_characters("\n".join(["", *lines]))))
