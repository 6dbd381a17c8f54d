"""The Depth screen: a heat map of scores by document length and passage depth, for each method."""

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Static

from workbench.report.charts import heatmap, renderables
from workbench.report.tables import run_tables
from workbench.tui.screens.arm_queries import ArmQueriesScreen
from workbench.tui.state.app_state import get_app_state, subscribe_to_signals
from workbench.tui.widgets.borders import format_border_title
from workbench.tui.widgets.panes import EmptyState, TabbedPanes
from workbench.tui.widgets.row_list import TableList, render_line_strip

CellPosition = tuple[int, int]
"""The (y, x) offset of a cell in the rendered heat maps."""


class HeatmapView(ScrollView, can_focus=True):
    BINDINGS = [
        Binding("up,k", "move_cursor(-1, 0)", show=False),
        Binding("down,j", "move_cursor(1, 0)", show=False),
        Binding("left,h", "move_cursor(0, -1)", show=False),
        Binding("right,l", "move_cursor(0, 1)", show=False),
        Binding("enter", "show_queries", show=False),
    ]

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.rendering = heatmap.HeatmapRendering()
        self._selected_arm_index: int | None = None

    @property
    def cursor_position(self) -> CellPosition | None:
        """The position of the selected arm's cell, or else of the first cell."""
        for position, arm_result in self.rendering.cells.items():
            if arm_result.index == self._selected_arm_index:
                return position
        return next(iter(self.rendering.cells), None)

    def update_heatmaps(self) -> None:
        state = get_app_state(self)
        width = self.size.width - 1
        depth_maps = state.report.depth_maps if state.report else []
        # Render twice: `cursor_position` needs the first rendering's cells, and the second highlights that cell.
        self.rendering = heatmap.render_heatmaps(depth_maps, width, state.palette)
        if position := self.cursor_position:
            self.rendering = heatmap.render_heatmaps(depth_maps, width, state.palette, self.rendering.cells[position])
        lines = self.rendering.lines
        self.virtual_size = Size(max((line.cell_len for line in lines), default=0), len(lines))
        self.refresh()

    def on_resize(self) -> None:
        self.update_heatmaps()

    def render_line(self, y: int) -> Strip:
        left, top = self.scroll_offset
        right = left + self.scrollable_content_region.width
        lines = self.rendering.lines
        line = lines[top + y].copy() if top + y < len(lines) else Text()
        strip = render_line_strip(self, line, max(line.cell_len, right))
        return strip.crop(left, right).apply_style(self.rich_style)

    def action_move_cursor(self, step_y: int, step_x: int) -> None:
        """Select the nearest cell in the direction (`step_y`, `step_x`)."""
        if not self.cursor_position:
            return
        cursor_y, cursor_x = self.cursor_position
        distances = {
            (y, x): (abs(y - cursor_y), abs(x - cursor_x))
            for y, x in self.rendering.cells
            if (y - cursor_y) * step_y > 0 or (y == cursor_y and (x - cursor_x) * step_x > 0)
        }
        if distances:
            self._select_cell(min(distances, key=distances.__getitem__))

    def action_show_queries(self) -> None:
        report = get_app_state(self).report
        if report and self.cursor_position:
            self.app.push_screen(ArmQueriesScreen(report, self.rendering.cells[self.cursor_position]))

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            click_x, click_y = offset + self.scroll_offset
            for y, x in self.rendering.cells:
                if y == click_y and 0 <= click_x - x < heatmap.CELL_WIDTH:
                    self._select_cell((y, x))
                    self.action_show_queries()

    def _select_cell(self, position: CellPosition) -> None:
        self._selected_arm_index = self.rendering.cells[position].index
        self.update_heatmaps()
        y, x = position
        # The region includes the width of a row label and the two lines above the cell.
        self.scroll_to_region(Region(max(0, x - heatmap.LABEL_WIDTH), max(0, y - 2), 13, 3), animate=False)


class DepthScreen(TabbedPanes):
    TABS = {"Maps": "#heatmaps", "Costs and findings": "#depth-findings"}

    def compose(self) -> ComposeResult:
        yield from self.compose_tab_strip()
        yield EmptyState(
            "Does the model miss what lies in the middle of a long document?",
            "A depth map builds documents of several lengths, moves the gold passage through each, and shows the "
            "score. The run in view has none.",
            {
                "Make one for this session": "app.start_study('depth')",
                "Open the example": "app.open_example('depth-map')",
            },
        )
        yield HeatmapView(id="heatmaps").add_class("pane")
        yield TableList(id="depth-costs").add_class("pane")
        with VerticalScroll(id="depth-findings", classes="pane") as findings_pane:
            findings_pane.border_title = "What this shows"
            yield Static()

    def on_mount(self) -> None:
        subscribe_to_signals(self, self.update_report, get_app_state(self).report_signal)

    def update_report(self) -> None:
        state = get_app_state(self)
        report = state.report
        self.set_empty_state(not (report and report.depth_maps))
        if not (report and report.depth_maps):
            return
        heatmap_view = self.query_one(HeatmapView)
        heatmap_view.border_title = format_border_title(
            f"Run {report.run.id}", "score by length in tokens, and depth of the gold passage"
        )
        heatmap_view.border_subtitle = "←↑↓→ pick a cell  ⏎ its queries"
        heatmap_view.update_heatmaps()
        cost_table = self.query_one(TableList)
        cost_table.border_title = run_tables.COST_TABLE_TITLE
        cost_table.show_table(run_tables.build_cost_columns(report.summary))
        findings = renderables.render_bullets(report.findings, report.notices, state.palette)
        self.query_one("#depth-findings Static", Static).update(findings)
