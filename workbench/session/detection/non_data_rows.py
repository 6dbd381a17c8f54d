"""Detects spreadsheet rows that are not examples: totals, footers, and units or descriptions under the header."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise

from workbench.config.schema import Row
from workbench.data.readers.header_detection import NUMERIC_PATTERN
from workbench.data.table import Table, format_cell
from workbench.errors import AmbiguousDataError
from workbench.session.detection.missing_values import is_possible_marker

TOTAL_PATTERN = re.compile(
    r"(\w+ )?(sub-?)?totals?(:? \(?\w+\)?)?:?"
    r"|(sum|average|mean|count|summe|gesamt\w*|totaal|totale|итого|[合总總][计計]):?",
    re.IGNORECASE,
)
FOOTER_PATTERN = re.compile(
    r"(exported|generated|printed|downloaded) (on|at|by|from)\b|(source|notes?):|©", re.IGNORECASE
)
UNIT_PATTERN = re.compile(
    r"\([^()]{1,20}\)|\[[^\[\]]{1,20}\]|str(ing)?|text|int(eger)?|float|number|category|bool(ean)?", re.I
)
ALL_ROWS = '["0-"]'
MAX_UNIT_WORDS = 2
MIN_ROW_COUNT = 4
SAMPLE_SIZE = 200


def check_non_data_rows(table: Table, section: str) -> None:
    """Raise if `table` has a non-data row. The error suggests a value of `rows` that skips all such rows."""
    if table.layout.header_line is None or len(table.rows) < MIN_ROW_COUNT:
        return
    descriptions = dict(_iter_non_data_rows(table.rows))
    if not descriptions or 2 * len(descriptions) > len(table.rows):
        return
    bounds = [-1, *sorted(descriptions), len(table.rows)]
    spans = pairwise(bounds)
    ranges = json.dumps([f"{start + 1}-{stop - 1}" for start, stop in spans if stop - start > 1])
    key = f"{section}.rows"
    index = min(descriptions)
    raise AmbiguousDataError(
        f"{table.name}, row {index + 1}: {', '.join(_list_filled_cells(table.rows[index]))!r:.80} looks like "
        f"{descriptions[index]}, not an example.",
        f"Skip every such row with --set '{key}={ranges}', or keep all rows with --set '{key}={ALL_ROWS}'.",
        key,
        {ranges: "skip such rows", ALL_ROWS: "keep all rows"},
    )


def _iter_non_data_rows(rows: list[Row]) -> Iterator[tuple[int, str]]:
    """Yield the index and a description of each row that is not an example."""
    if _is_unit_row(rows[0], rows[1:SAMPLE_SIZE]):
        yield 0, "a row of units"
    # Survey tools export each column's description, and then its id as JSON.
    for count, row in enumerate(rows[:2], 1):
        if all(format_cell(cell).startswith('{"ImportId"') for cell in row.values()):
            yield from ((index, "a second header") for index in range(count))
    for index, row in enumerate(rows):
        first_cell = next(filter(None, map(format_cell, row.values())), "")
        if TOTAL_PATTERN.fullmatch(first_cell) and _is_total_row(row, rows[0]):
            yield index, "a total"
    if "" in rows[-1].values() and _has_only_numbers(rows[-1]) and not any(map(_has_only_numbers, rows[:-1])):
        yield len(rows) - 1, "a total"
    for index in reversed(range(len(rows))):
        cells = _list_filled_cells(rows[index])
        if len(cells) != 1 or not FOOTER_PATTERN.match(cells[0]):
            break
        yield index, "a footer"


def _list_filled_cells(row: Row) -> list[str]:
    return list(filter(None, map(format_cell, row.values())))


def _has_only_numbers(row: Row) -> bool:
    return all(map(NUMERIC_PATTERN.fullmatch, _list_filled_cells(row)))


def _is_total_row(row: Row, first_row: Row) -> bool:
    """Whether only numbers follow the first cell. A row such as `total rubbish,0` is a text with a label code."""
    title, *value_cells = _list_filled_cells(row)
    is_code = len(value_cells) == 1 and len(value_cells[0]) == 1 and len(_list_filled_cells(first_row)) == 2
    return all(map(NUMERIC_PATTERN.fullmatch, value_cells)) and not (
        is_code and title.casefold() not in ("total", "grand total")
    )


def _is_unit_row(row: Row, rows_below: list[Row]) -> bool:
    """Whether all cells are type names or in brackets, or are short and non-numeric above numeric columns."""
    cells = _list_filled_cells(row)
    if all(map(UNIT_PATTERN.fullmatch, cells)):
        return not all(map(UNIT_PATTERN.fullmatch, _list_filled_cells(rows_below[0])))
    texts_by_column = {
        column: [text for other_row in rows_below if (text := format_cell(other_row.get(column)))] for column in row
    }
    numeric_column_cells = [
        format_cell(row[column])
        for column, cell_texts in texts_by_column.items()
        if cell_texts and all(map(NUMERIC_PATTERN.fullmatch, cell_texts))
    ]
    has_unit = any(cell and not is_possible_marker(cell) for cell in numeric_column_cells)
    is_short = all(len(cell.split()) <= MAX_UNIT_WORDS for cell in cells)
    return has_unit and is_short and not any(map(NUMERIC_PATTERN.fullmatch, numeric_column_cells))
