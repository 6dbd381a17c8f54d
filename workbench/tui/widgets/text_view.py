"""Styled, wrapped text of any length. Only the visible lines are rendered."""

import re
from bisect import bisect
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from workbench.report.formatting import escape_control_characters
from workbench.tui.widgets.row_list import render_line_strip
from workbench.utils.sequences import get_common_prefix_length

MIN_WRAP_WIDTH = 8
CONTEXT_LINES_ABOVE = 2
CONTEXT_HEIGHT = 7

StyledSpan = tuple[str, str]
"""A text and its style."""


class TextView(ScrollView, can_focus=True):
    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.text = ""
        self._text_without_suffix = ""
        self._span_end_offsets: list[int] = []
        self._span_styles: list[str] = []
        self._line_ranges: list[tuple[int, int]] = []

    def show_spans(self, spans: Sequence[StyledSpan], suffix_spans: Sequence[StyledSpan] = ()) -> None:
        """Replace the text, and scroll to the first changed character unless it is in `suffix_spans`."""
        all_spans = [*spans, *suffix_spans]
        span_texts = [escape_control_characters(text).replace("\t", "⇥") for text, _ in all_spans]
        previous_text = self._text_without_suffix
        self.text = "".join(span_texts)
        self._text_without_suffix = "".join(span_texts[: len(spans)])
        self._span_end_offsets = list(accumulate(map(len, span_texts)))
        self._span_styles = [style for _, style in all_spans]
        self._wrap_text()
        if previous_text and previous_text != self._text_without_suffix:
            changed_offset = get_common_prefix_length(previous_text, self._text_without_suffix)
            self.call_after_refresh(self._scroll_to_offset, changed_offset)

    def on_resize(self) -> None:
        self._wrap_text()

    def _wrap_text(self) -> None:
        width = max(MIN_WRAP_WIDTH, self.size.width - 1)
        console = self.app.console
        offset = 0
        self._line_ranges = []
        for paragraph in self.text.split("\n"):
            line_ranges = wrap_paragraph(console, paragraph, width)
            self._line_ranges += [(offset + start, offset + end) for start, end in line_ranges]
            offset += len(paragraph) + 1
        self.virtual_size = Size(0, len(self._line_ranges))
        self.refresh()

    def _scroll_to_offset(self, offset: int) -> None:
        """Scroll the minimum distance that shows the character at `offset` and the lines around it."""
        line_index = bisect(self._line_ranges, offset, key=lambda line_range: line_range[0]) - 1
        self.scroll_to_region(Region(0, max(0, line_index - CONTEXT_LINES_ABOVE), 1, CONTEXT_HEIGHT), animate=False)

    def render_line(self, y: int) -> Strip:
        line = Text()
        line_index = y + self.scroll_offset.y
        start, end = self._line_ranges[line_index] if line_index < len(self._line_ranges) else (0, 0)
        while start < end:
            span_index = bisect(self._span_end_offsets, start)
            span_end = self._span_end_offsets[span_index]
            line.append(self.text[start : min(span_end, end)], self._span_styles[span_index])
            start = span_end
        line.rstrip()
        return render_line_strip(self, line, self.scrollable_content_region.width).apply_style(self.rich_style)


@lru_cache(maxsize=16_384)
def wrap_paragraph(console: Console, paragraph: str, width: int) -> list[tuple[int, int]]:
    """Return the start and end offset of each line. Rich is slower, so it wraps only text with wide characters."""
    if not paragraph.isascii() and cell_len(paragraph) > len(paragraph):
        return _wrap_wide_paragraph(console, paragraph, width)
    lines = re.findall(rf".{{1,{width}}}(?: |$)|.{{{width}}}", paragraph)
    return list(pairwise(accumulate(map(len, lines), initial=0))) or [(0, 0)]


def _wrap_wide_paragraph(console: Console, paragraph: str, width: int) -> list[tuple[int, int]]:
    # `Text.wrap` can drop the whitespace at the end of a line, so each line's offset is found by searching.
    start_offsets = []
    end = 0
    for line in Text(paragraph).wrap(console, width):
        line_text = line.plain.rstrip()
        start = max(end, paragraph.find(line_text, end))
        start_offsets.append(start)
        end = start + len(line_text)
    return list(pairwise([*start_offsets, len(paragraph)]))
