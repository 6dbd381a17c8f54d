"""The selected arm against its baseline: the transition counts, and the list of flips."""

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widget import Widget

from workbench.config.arms import format_axis_values, format_contrasting_names
from workbench.report.analysis.flips import FLIP_KINDS, Flip, format_flip_line, list_flips
from workbench.report.charts import renderables
from workbench.report.report import Report
from workbench.stats.summary import ArmResult
from workbench.tui.screens.compare.flip_screen import FlipScreen
from workbench.tui.state.app_state import get_app_state
from workbench.tui.widgets.borders import format_border_title
from workbench.tui.widgets.panes import ActionLabel
from workbench.tui.widgets.row_list import RowList

ALL_FLIPS = "all"


class TransitionsView(Widget):
    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id, classes="pane")
        self.arm_result: ArmResult | None = None

    def show_result(self, arm_result: ArmResult) -> None:
        self.arm_result = arm_result
        self.border_title = format_border_title("Where answers go", _format_arm_pair(arm_result))
        self.refresh()

    def render(self) -> Text:
        if not self.arm_result:
            return Text()
        palette = get_app_state(self).palette
        if self.arm_result.is_baseline:
            return Text("Pick another arm to see where its answers went.", palette["muted"])
        return renderables.render_transitions(self.arm_result, self.size.width, palette)


class FlipsPane(Vertical):
    BORDER_SUBTITLE = "⏎ side by side  f filter"

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id, classes="pane")
        self.flip_kind = ALL_FLIPS
        self._report: Report | None = None
        self._arm_result: ArmResult | None = None
        self._filtered_flips: list[Flip] = []

    def compose(self) -> ComposeResult:
        with Horizontal(id="filters"):
            for kind in FLIP_KINDS:
                yield ActionLabel(kind, f"app.filter_flips('{kind}')", id=kind)
        yield RowList(id="flips")

    def show_result(self, report: Report, arm_result: ArmResult) -> None:
        self._report = report
        self._arm_result = arm_result
        self.border_title = format_border_title("Flips", _format_arm_pair(arm_result))
        all_flips = list_flips(report, arm_result)
        flips_by_kind = {kind: [flip for flip in all_flips if kind in (ALL_FLIPS, flip.kind)] for kind in FLIP_KINDS}
        for kind, flips in flips_by_kind.items():
            label = self.query_one(f"#{kind}", ActionLabel)
            label.set_class(kind == self.flip_kind, "current")
            label.update(f"{kind} {len(flips):,}")
        self._filtered_flips = flips_by_kind[self.flip_kind]

        def render_row(index: int, width: int) -> Text:
            return format_flip_line(report, arm_result, self._filtered_flips[index], width, get_app_state(self).palette)

        empty_message = "" if arm_result.is_baseline else "No flips here."
        self.query_one(RowList).show_rows(len(self._filtered_flips), render_row, empty_message)

    def set_filter(self, flip_kind: str) -> None:
        self.flip_kind = flip_kind
        if self._report and self._arm_result:
            self.show_result(self._report, self._arm_result)
        self.query_one(RowList).move_cursor(0)

    def on_row_list_selected(self, event: RowList.Selected) -> None:
        if self._report and self._arm_result and self._filtered_flips:
            flip_index = event.row_list.cursor_index
            self.app.push_screen(FlipScreen(self._report, self._arm_result, self._filtered_flips, flip_index))


def _format_arm_pair(arm_result: ArmResult) -> str:
    """Return "baseline ▸ arm", followed by the axis values that the two share."""
    if arm_result.is_baseline:
        return ""
    arm = arm_result.arm
    baseline = arm_result.baseline
    pair_text = " ▸ ".join(format_contrasting_names(baseline, arm))
    shared_values = {key: value for key, value in arm.axis_values.items() if baseline.axis_values.get(key) == value}
    shared_text = format_axis_values(shared_values)
    return f"{pair_text} · {shared_text}" if shared_text else pair_text
