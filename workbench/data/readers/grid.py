"""Converts a grid of cells to rows: skips title lines, and finds the header if there is one."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from workbench.config.schema import Row
from workbench.data.cells import split_path
from workbench.data.column_names import is_known_column_name
from workbench.data.readers.base import ReadOptions, check_column_count, check_row_count
from workbench.data.readers.header_detection import LineKind, classify_line, has_recurring_cell
from workbench.data.table import FileLayout
from workbench.errors import InputError

HEADER_SEARCH_LINES = 20
MAX_TITLE_LINES = 5
SAMPLE_LINE_COUNT = 200
UNNAMED_COLUMN_PATTERN = re.compile(r"column\d+")


class Line(NamedTuple):
    number: int
    cells: list[str]
    text: str = ""

    @property
    def width(self) -> int:
        return max((index for index, cell in enumerate(self.cells, 1) if cell), default=0)

    @property
    def filled_count(self) -> int:
        return len(self.cells) - self.cells.count("")


class Grid(NamedTuple):
    columns: list[str]
    data_lines: list[Line]
    layout: FileLayout


def split_grid(path: Path, lines: Sequence[Line], options: ReadOptions) -> Grid:
    """Separate the column names from the data lines. `lines` must not contain blank lines."""
    if not lines:
        return Grid([], [], FileLayout())
    check_column_count(path, max(line.width for line in lines[:HEADER_SEARCH_LINES]))
    start, kind = _find_start(path, lines, options)
    if kind is LineKind.DATA:
        columns = _fill_column_names([""] * max(line.width for line in lines[start:SAMPLE_LINE_COUNT]))
        grid = Grid(columns, list(lines[start:]), FileLayout(header_line=0, title_line_count=start))
    else:
        header = lines[start]
        # Concatenated exports repeat the header among the rows.
        data_lines = [line for line in lines[start + 1 :] if line.cells != header.cells]
        layout = FileLayout(
            header_line=header.number,
            is_header_ambiguous=kind is LineKind.AMBIGUOUS,
            title_line_count=start,
            repeated_header_count=len(lines) - start - 1 - len(data_lines),
        )
        columns = _match_case(_fill_column_names(header.cells), options)
        _check_distinct_names(path, columns)
        grid = Grid(columns, data_lines, layout)
    check_row_count(path, len(lines) - start - (0 if kind is LineKind.DATA else 1))
    return grid


def convert_to_rows(path: Path, grid: Grid, options: ReadOptions, hint: str = "") -> Iterator[Row]:
    """`hint` is appended to the error message for a line of the wrong width."""
    columns = grid.columns
    required_width = max(
        (index for index, name in enumerate(columns, 1) if name in (*options.inputs, options.gold)), default=0
    )
    for line in grid.data_lines:
        cells = line.cells
        if len(cells) == len(columns):
            yield dict(zip(columns, cells, strict=True))
        elif len(cells) < required_width or any(cells[len(columns) :]):
            raise InputError(f"{path}, line {line.number}: {_describe_width_mismatch(line, grid)} {hint}".strip())
        else:
            yield dict(zip_longest(columns, cells[: len(columns)], fillvalue=""))


def _describe_width_mismatch(line: Line, grid: Grid) -> str:
    column_count = len(grid.columns)
    mismatch = f"{len(line.cells)} cells under {column_count} columns."
    if len(line.cells) < column_count:
        return f"{mismatch} The row is narrower than the header."
    wider_count = sum(other.width > column_count for other in grid.data_lines)
    return (
        f"{mismatch} Some rows are wider than the header ({wider_count:,} of {len(grid.data_lines):,}): "
        "add the missing column names, or remove the extra cells."
    )


def _find_start(path: Path, lines: Sequence[Line], options: ReadOptions) -> tuple[int, LineKind]:
    """The index of the first of `lines` after any title lines, and its `LineKind`."""
    session_columns = [*options.inputs, *filter(None, [options.gold])]
    is_headerless = options.header == 0 or (
        options.header is None and session_columns and all(map(UNNAMED_COLUMN_PATTERN.fullmatch, session_columns))
    )
    if is_headerless:
        return _skip_titles(lines, has_header=False), LineKind.DATA
    candidates = (index for index, line in enumerate(lines[:HEADER_SEARCH_LINES]) if _has_input_columns(line, options))
    matching_indices = [index for index in candidates if not _is_after_data(lines, index)]
    if options.header:  # `true` is line 1
        declared_index = next((index for index, line in enumerate(lines) if line.number >= options.header), None)
        # If title lines changed after `options.header` was recorded, `options.inputs` still identify the header.
        if declared_index is not None and (_has_input_columns(lines[declared_index], options) or not matching_indices):
            return declared_index, LineKind.HEADER
        if not matching_indices:
            raise InputError(f"{path}: '{options.section}.header' is {options.header}, but the file has fewer lines.")
    if matching_indices:
        return matching_indices[0], LineKind.HEADER
    start = next((index for index in range(len(lines[:MAX_TITLE_LINES])) if _is_known_header(lines, index)), None)
    if start is None:
        start = _skip_titles(lines, has_header=True)
    kind = _classify_line_at(lines, start)
    if kind is LineKind.DATA:
        start = _skip_titles(lines, has_header=False)
    return start, kind


def _has_input_columns(line: Line, options: ReadOptions) -> bool:
    names = set(_match_case(_fill_column_names(line.cells), options))
    return bool(options.inputs) and all(names.intersection((name, *split_path(name)[:1])) for name in options.inputs)


def _classify_line_at(lines: Sequence[Line], index: int) -> LineKind:
    return classify_line(lines[index].cells, [line.cells for line in lines[index + 1 : SAMPLE_LINE_COUNT]])


def _is_known_header(lines: Sequence[Line], index: int) -> bool:
    line = lines[index]
    if not any(map(is_known_column_name, line.cells)) or _is_after_data(lines, index):
        return False
    if _classify_line_at(lines, index) is not LineKind.HEADER:
        return False
    if line.width >= max((other.width for other in lines[index + 1 : index + 1 + HEADER_SEARCH_LINES]), default=0):
        return True
    # A line narrower than the rows is a title if a header follows it, and otherwise an incomplete header.
    return line.filled_count > 1 and _classify_line_at(lines, index + 1) is not LineKind.HEADER


def _is_after_data(lines: Sequence[Line], index: int) -> bool:
    """Whether a data row precedes `lines[index]`: a line with as many non-empty cells, one of which recurs below."""
    lines_below = [line.cells for line in lines[index + 1 : SAMPLE_LINE_COUNT]]
    full_lines = (line for line in lines[:index] if line.filled_count >= max(2, lines[index].filled_count))
    return any(has_recurring_cell(line.cells, lines_below) for line in full_lines)


def _skip_titles(lines: Sequence[Line], *, has_header: bool) -> int:
    """The index of the first line with a typical cell count. Empty cells count only if `has_header` is false."""
    sample_lines = lines[:SAMPLE_LINE_COUNT]
    cell_counts = [line.filled_count if has_header else len(line.cells) for line in sample_lines]
    most_common_count = Counter(cell_counts[::-1]).most_common(1)[0][0]
    return next(
        index
        for index, count in enumerate(cell_counts)
        if count >= min(most_common_count, max(2, most_common_count - 1))
    )


def _fill_column_names(cells: list[str]) -> list[str]:
    return [cell or f"column{number}" for number, cell in enumerate(cells, 1)]


def _match_case(names: list[str], options: ReadOptions) -> list[str]:
    """Replace each of `names` that matches one of `options.inputs` or `options.gold` case-insensitively."""
    spellings = {name.casefold(): name for name in (*options.inputs, options.gold) if name and name not in names}
    return [spellings.get(name.casefold(), name) for name in names]


def _check_distinct_names(path: Path, names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{path}: the header names the column '{name}' twice.")
