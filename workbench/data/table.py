"""Tables of rows, and conversion of their cells to text."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any

from workbench.config.schema import Row
from workbench.utils.hashing import compute_digest


@dataclass(frozen=True)
class FileLayout:
    """How a reader parsed a file. A field that does not apply to its format keeps its default."""

    encoding: str | None = None
    delimiter: str = ""
    header_line: int | None = None
    """The one-based line number, or 0 for a table without a header."""
    is_header_ambiguous: bool = False
    title_line_count: int = 0
    repeated_header_count: int = 0
    rows_key: str | None = None
    instructions: str = ""
    """The task's description, if a JSON file has one as a sibling key of its rows."""


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    rows: list[Row]
    holdout_cache: dict[str, list[int]] = field(default_factory=dict)
    """The indices of drawn holdout rows, keyed by the settings of the draw."""
    layout: FileLayout = field(default_factory=FileLayout)
    reader_settings: tuple[object, ...] | None = None
    """The `ReadOptions.reader_settings` used to read the table. None if it was not read from a data file."""

    @cached_property
    def digest(self) -> str:
        return compute_digest(self.rows)

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(self.rows)))

    def count_distinct_cells(self, column: str) -> dict[int, int]:
        """Map the index of the first row with each string in `column` to the number of rows that have that string.

        A row without a string in that top-level column counts as distinct.
        """
        first_indices: dict[str, int] = {}
        counts: dict[int, int] = {}
        for index, row in enumerate(self.rows):
            cell = row.get(column)
            first_index = first_indices.setdefault(cell, index) if isinstance(cell, str) else index
            counts[first_index] = counts.get(first_index, 0) + 1
        return counts


def format_cell(cell: Any) -> str:
    """`cell` as prompt text. A list or an object has one line for each item."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, list | dict):
        return "\n".join(map(format_cell, cell.values() if isinstance(cell, dict) else cell))
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        # Spreadsheets and data frames store integers as floats, and an empty cell as NaN.
        return "" if math.isnan(cell) else repr(cell).removesuffix(".0")
    return "" if cell is None else str(cell)


def split_cell_values(cell: Any) -> list[str]:
    """The non-empty strings in `cell`. Hub datasets store several as an object with a list under `text`."""
    if isinstance(cell, str):
        return [text] if (text := cell.strip()) else []
    if isinstance(cell, dict) and isinstance(cell.get("text"), list):
        cell = cell["text"]
    items = cell if isinstance(cell, list) else [cell]
    return [text for item in items if (text := format_cell(item))]


def normalize_cell(value: Any) -> Any:
    """Convert every scalar in `value` to a string, so that a session file can store it."""
    if isinstance(value, dict):
        return {key: normalize_cell(item) for key, item in value.items()}
    return [normalize_cell(item) for item in value] if isinstance(value, list) else format_cell(value)
