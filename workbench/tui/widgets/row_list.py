"""Virtual lists: only the visible rows are rendered, so the cost does not depend on the row count."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial

from rich.segment import Segment
from rich.text import Text
from textual import events, on
from textual.binding import Binding
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from workbench.report.formatting import truncate_to_line
from workbench.report.tables.layout import Column, TableLayout

RowRenderer = Callable[[int, int], Text]
"""Takes a row index and a width. The index of a header row is negative."""


class RowList(ScrollView, can_focus=True):
    BINDINGS = [
        Binding("up,k", "step_cursor(-1)", show=False),
        Binding("down,j", "step_cursor(1)", show=False),
        Binding("pageup", "step_page(-1)", show=False),
        Binding("pagedown", "step_page(1)", show=False),
        Binding("home", "step_cursor(-1_000_000_000)", show=False),
        Binding("end", "step_cursor(1_000_000_000)", show=False),
        Binding("enter", "select_row", show=False),
    ]
    COMPONENT_CLASSES = {"row-list--cursor", "row-list--empty"}
    HEADER_HEIGHT = 0

    @dataclass
    class CursorMoved(Message):
        row_list: RowList

    @dataclass
    class Selected(Message):
        row_list: RowList

    def __init__(self, id: str | None = None, *, always_show_cursor: bool = False) -> None:
        """Set `always_show_cursor` if other panes depend on the cursor row. By default, it requires the focus."""
        super().__init__(id=id)
        self.always_show_cursor = always_show_cursor
        self.row_count = 0
        self.cursor_index = 0
        self._empty_message = ""
        self._row_renderer: RowRenderer = lambda index, width: Text()

    def show_rows(self, row_count: int, row_renderer: RowRenderer, empty_message: str = "") -> None:
        self.row_count = row_count
        self._row_renderer = row_renderer
        self._empty_message = empty_message
        self.cursor_index = max(0, min(self.cursor_index, row_count - 1))
        self.virtual_size = Size(0, row_count + self.HEADER_HEIGHT if row_count else 1)
        self.refresh()

    def move_cursor(self, index: int) -> None:
        self.cursor_index = max(0, min(index, self.row_count - 1))
        region = Region(0, self.cursor_index, 1, 1 + self.HEADER_HEIGHT)
        # `force` is needed because a list that has just grown has no scrollbar yet.
        self.scroll_to_region(region, animate=False, immediate=True, force=True)
        self.refresh()

    @on(events.Resize)
    @on(events.Show)
    def scroll_to_cursor(self) -> None:
        self.move_cursor(self.cursor_index)

    def render_line(self, y: int) -> Strip:
        width = self.scrollable_content_region.width
        style = self.rich_style
        index = y - self.HEADER_HEIGHT
        if index >= 0:  # the header does not scroll
            index += self.scroll_offset.y
        if not self.row_count:
            empty_style = self.get_component_rich_style("row-list--empty", partial=True)
            text = Text(f" {self._empty_message}" if y == 0 else "", empty_style)
        elif index < self.row_count:
            is_cursor_row = index == self.cursor_index
            marker = "▌" if is_cursor_row and (self.has_focus or self.always_show_cursor) else " "
            text = Text.assemble(marker, self._row_renderer(index, width - 1))
            if is_cursor_row and self.has_focus:
                style += self.get_component_rich_style("row-list--cursor")
        else:
            text = Text()
        return render_line_strip(self, text, width).apply_style(style)

    def action_step_cursor(self, step: int) -> None:
        self.move_cursor(self.cursor_index + step)
        self.post_message(self.CursorMoved(self))

    def action_step_page(self, step: int) -> None:
        self.action_step_cursor(step * max(1, self.size.height - 1))

    def action_select_row(self) -> None:
        if self.row_count:
            self.post_message(self.Selected(self))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if not offset or offset.y < self.HEADER_HEIGHT:
            return
        index = offset.y - self.HEADER_HEIGHT + self.scroll_offset.y
        if index < self.row_count:
            is_double_click = index == self.cursor_index and event.chain > 1
            self.action_step_cursor(index - self.cursor_index)
            self.handle_row_click(is_double_click=is_double_click)

    def handle_row_click(self, *, is_double_click: bool) -> None:
        if is_double_click:
            self.action_select_row()


class TableList(RowList):
    HEADER_HEIGHT = 1

    def show_table(self, columns: Sequence[Column], empty_message: str = "") -> None:
        get_layout = cache(partial(TableLayout, columns))
        row_count = len(columns[0].cells) if columns else 0
        self.show_rows(row_count, lambda index, width: get_layout(width).render_row(index), empty_message)


class CheckboxList(RowList):
    """Unlike Textual's `SelectionList`, it does not rely on colour to show which items are checked."""

    BINDINGS = [Binding("space", "select_row", show=False)]

    def __init__(self, labels: Sequence[str], checked_labels: Iterable[str]) -> None:
        super().__init__()
        self.labels = labels
        self.checked_labels = set(checked_labels)

    def on_mount(self) -> None:
        self.show_rows(len(self.labels), self._render_label)

    def _render_label(self, index: int, width: int) -> Text:
        label = self.labels[index]
        return render_checkbox(truncate_to_line(label), is_checked=label in self.checked_labels)

    def action_select_row(self) -> None:
        self.checked_labels ^= {self.labels[self.cursor_index]}
        self.refresh()
        super().action_select_row()

    def handle_row_click(self, *, is_double_click: bool) -> None:
        self.action_select_row()


def render_checkbox(label: str, *, is_checked: bool) -> Text:
    return Text(f"[x] {label}", "bold") if is_checked else Text(f"[ ] {label}")


def render_line_strip(view: ScrollView, text: Text, width: int) -> Strip:
    console = view.app.console
    text.truncate(width, overflow="ellipsis", pad=True)
    return Strip(Segment.apply_style(text.render(console), console.get_style(text.style)), width)
