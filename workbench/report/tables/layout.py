"""Tables as columns of cells, and their layout at a given width."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from workbench.report.formatting import MISSING_VALUE, truncate_to_line

COLUMN_GAP = 2
MIN_COLUMN_WIDTH = 4
HEADER_ROW_INDEX = -1


class Column(NamedTuple):
    header: str
    cells: list[Text]
    hide_priority: int = 0
    """If the table is too wide, columns are hidden in descending `hide_priority`. 0 is never hidden."""
    is_numeric: bool = True

    @property
    def width(self) -> int:
        return max([cell_len(self.header), *(cell.cell_len for cell in self.cells)])


class Table(NamedTuple):
    title: str
    columns: list[Column]


def create_text_column(header: str, cells: Iterable[str], hide_priority: int = 0, *, is_numeric: bool = True) -> Column:
    return Column(truncate_to_line(header), [Text(truncate_to_line(cell)) for cell in cells], hide_priority, is_numeric)


def drop_empty_columns(columns: Iterable[Column]) -> list[Column]:
    return [column for column in columns if any(cell.plain not in ("", MISSING_VALUE) for cell in column.cells)]


class TableLayout:
    """Fits columns into `max_width`: first it hides columns by `hide_priority`, then it narrows the widest ones."""

    def __init__(self, columns: Sequence[Column], max_width: int) -> None:
        self._columns = list(columns)
        self._widths = [column.width for column in columns]
        self._hide_columns(max_width)
        self._narrow_columns(max_width)

    def render_row(self, row_index: int) -> Text:
        """Render the row at `row_index`, or the header for `HEADER_ROW_INDEX`."""
        cells = []
        for column, width in zip(self._columns, self._widths, strict=True):
            text = Text(column.header, "dim") if row_index < 0 else column.cells[row_index].copy()
            text.truncate(width, overflow="ellipsis")
            text.align("right" if column.is_numeric else "left", width)
            cells.append(text)
        return Text(" " * COLUMN_GAP).join(cells)

    def render_lines(self) -> list[Text]:
        row_count = len(self._columns[0].cells)
        return [self.render_row(row_index) for row_index in range(HEADER_ROW_INDEX, row_count)]

    @property
    def _total_width(self) -> int:
        return sum(self._widths) + COLUMN_GAP * (len(self._widths) - 1)

    def _hide_columns(self, max_width: int) -> None:
        while self._total_width > max_width and (
            max_hide_priority := max(column.hide_priority for column in self._columns)
        ):
            visible_indices = [
                index for index, column in enumerate(self._columns) if column.hide_priority != max_hide_priority
            ]
            self._columns = [self._columns[index] for index in visible_indices]
            self._widths = [self._widths[index] for index in visible_indices]

    def _narrow_columns(self, max_width: int) -> None:
        while self._total_width > max_width and (largest_width := max(self._widths)) > MIN_COLUMN_WIDTH:
            self._widths[self._widths.index(largest_width)] -= 1
