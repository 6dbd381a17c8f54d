"""A one-line map of a document: its pages, the reminders, the gold pages and the retrieved pages."""

from bisect import bisect
from itertools import accumulate
from typing import NamedTuple

from rich.text import Text

from workbench.prompt.pages import DocumentLayout
from workbench.report.formatting import Palette, format_count, format_list


class Marker(NamedTuple):
    symbol: str
    palette_key: str
    legend: str


GOLD_MARKER = Marker("◆", "good", "gold")
RETRIEVED_GOLD_MARKER = Marker("★", "good", "gold found")
RETRIEVED_MARKER = Marker("▲", "bar", "retrieved")
REMINDER_MARKER = Marker("┃", "reminder", "reminder")
PAGE_SYMBOLS = "─━"


def render_minimap(layout: DocumentLayout, width: int, palette: Palette) -> Text:
    # The token offset at which each page ends, by page number. Index 0 is the start of the document.
    page_end_offsets = list(accumulate(layout.page_token_counts, initial=0))
    token_count = page_end_offsets[-1]

    def get_column(token_offset: float) -> int:
        return min(width - 1, int(token_offset * width / token_count))

    # Consecutive pages alternate between the two `PAGE_SYMBOLS` if `width` has a column for each page.
    has_column_per_page = len(page_end_offsets) <= width
    cells = []
    for column in range(width):
        page_number = bisect(page_end_offsets, (column + 0.5) * token_count / width) if has_column_per_page else 0
        cells.append((PAGE_SYMBOLS[page_number % 2], palette["muted"]))

    # Where markers share a column, the last one in the iteration is drawn.
    markers_by_column = {
        get_column(page_end_offsets[page_number]): REMINDER_MARKER for page_number in layout.reminder_pages
    }
    for marker, page_numbers in reversed(_group_marked_pages(layout)):
        for page_number in page_numbers:
            markers_by_column[get_column((page_end_offsets[page_number - 1] + page_end_offsets[page_number]) / 2)] = (
                marker
            )
    for column, marker in markers_by_column.items():
        cells[column] = (marker.symbol, f"bold {palette[marker.palette_key]}")
    return Text.assemble(*cells)


def render_legend(layout: DocumentLayout, palette: Palette) -> Text:
    """The legend of the markers that occur in the minimap of `layout`."""
    pages_by_marker = dict(_group_marked_pages(layout)) | {REMINDER_MARKER: set(layout.reminder_pages)}
    return Text(" ").join(
        Text.assemble((marker.symbol, palette[marker.palette_key]), (f" {marker.legend}", palette["muted"]))
        for marker in (GOLD_MARKER, RETRIEVED_GOLD_MARKER, RETRIEVED_MARKER, REMINDER_MARKER)
        if pages_by_marker[marker]
    )


def describe_retrieved_pages(layout: DocumentLayout) -> str:
    retrieved_pages = format_list([*map(str, layout.retrieved_pages)], 8)
    description = f"From {format_count(len(layout.retrieved_pages), 'page')}: {retrieved_pages}"
    if layout.gold_pages:
        description += f"; gold is {format_list([*map(str, layout.gold_pages)])}"
    return description


def _group_marked_pages(layout: DocumentLayout) -> list[tuple[Marker, set[int]]]:
    """Each page marker with its page numbers, in descending order of precedence."""
    gold_pages = set(layout.gold_pages)
    retrieved_pages = set(layout.retrieved_pages)
    return [
        (RETRIEVED_GOLD_MARKER, gold_pages & retrieved_pages),
        (GOLD_MARKER, gold_pages - retrieved_pages),
        (RETRIEVED_MARKER, retrieved_pages - gold_pages),
    ]
