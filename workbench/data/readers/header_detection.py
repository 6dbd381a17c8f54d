"""Classifies a line of a table as header or data, by comparing it with the lines below."""

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto

from workbench.data.column_names import has_known_column_word, is_known_column_name

Cells = Sequence[str]
NUMERIC_PATTERN = re.compile(r"[-+$€£]?\d[\d.,:/ T%-]*|[-+]?[.,]\d+")
MAX_NAME_WORDS = 4
MIN_TYPICAL_SHARE = 0.3


class LineKind(Enum):
    HEADER = auto()
    DATA = auto()
    AMBIGUOUS = auto()


def classify_line(cells: Cells, lines_below: Sequence[Cells]) -> LineKind:
    """A majority vote over the cells. A column name differs in form from the values below it; a value does not."""
    names = [cell for cell in cells if cell]
    if has_recurring_cell(cells, lines_below) and not all(map(is_known_column_name, names)):
        return LineKind.DATA
    if all(map(is_known_column_name, names)):
        # A list of the labels `question` and `answer` is data.
        recurring_cells = [
            cell for index, cell in enumerate(cells) if cell and cell in _get_column_values(cells, lines_below, index)
        ]
        return LineKind.DATA if len(recurring_cells) == len(names) else LineKind.HEADER
    votes = Counter(
        _classify_cell(cell, _get_column_values(cells, lines_below, index)) for index, cell in enumerate(cells) if cell
    )
    if votes[LineKind.HEADER] > votes[LineKind.DATA]:
        return LineKind.HEADER
    is_tied = votes[LineKind.HEADER] == votes[LineKind.DATA]
    if is_tied and (not votes[LineKind.DATA] or any(map(is_known_column_name, names))):
        return LineKind.AMBIGUOUS
    return LineKind.DATA


def has_recurring_cell(cells: Cells, lines_below: Sequence[Cells]) -> bool:
    """Whether a cell occurs again in its column, other than in a copy of the whole line."""
    return any(
        cell and cell == other_cell
        for other_line in lines_below
        if other_line != cells
        for cell, other_cell in zip(cells, other_line, strict=False)
    )


def _get_column_values(cells: Cells, lines_below: Sequence[Cells], index: int) -> list[str]:
    return [
        other_line[index]
        for other_line in lines_below
        if index < len(other_line) and other_line[index] and other_line != cells
    ]


def _classify_cell(cell: str, column_values: list[str]) -> LineKind:
    form = _get_cell_form(cell)
    forms = Counter(map(_get_cell_form, column_values))
    is_typical = forms[form] > MIN_TYPICAL_SHARE * len(column_values)
    if form == "number" or (form in ("letter", "question", "sentence") and is_typical):
        return LineKind.DATA
    if form in ("question", "sentence"):
        # A survey's header asks a question that the values below answer.
        is_similar_to_values = forms["question"] or (form == "sentence" and forms["sentence"])
        return LineKind.DATA if is_similar_to_values or not column_values else LineKind.AMBIGUOUS
    is_categorical = 2 * len(set(column_values)) <= len(column_values)
    if has_known_column_word(cell) or is_categorical or not is_typical:
        return LineKind.HEADER
    return LineKind.AMBIGUOUS


def _get_cell_form(cell: str) -> str:
    if NUMERIC_PATTERN.fullmatch(cell):
        return "number"
    if len(cell) == 1 and cell.isascii() and cell.isupper():
        return "letter"
    if cell[-1] in "?？":
        return "question"
    words = cell.split(maxsplit=MAX_NAME_WORDS)
    if len(words) > MAX_NAME_WORDS or cell[-1] in ".!。！" or (len(cell) > 8 and cell[0] >= "\u2e80"):
        return "sentence"
    if any(map(str.isdigit, cell)):
        return "code"
    return "capitalized" if cell[0].isupper() else "lowercase"
