"""Parses a row's options, gold answers and passages."""

import re
import unicodedata
from functools import lru_cache
from string import ascii_uppercase
from typing import Any

from workbench.config.schema import Row, Task
from workbench.data.cells import find_object, get_cell, parse_container
from workbench.data.decimals import normalize_number
from workbench.data.numbers import parse_gold_number
from workbench.data.table import format_cell, split_cell_values

LETTERS = tuple(ascii_uppercase)
REFERENCE_KEYS = ("text", "value", "answer", "aliases")


@lru_cache(maxsize=4096)
def normalize_label(label: str) -> str:
    """A key for `label` that ignores case, whitespace, Unicode form, a trailing period, and `.00` after an integer."""
    return re.sub(r"^(-?\d+)\.00+$", r"\1", get_holdout_group(label))


@lru_cache(maxsize=4096)
def get_holdout_group(label: str) -> str:
    """The stratum of `label` in the holdout draw. Stored runs repeat that draw, so the result must never change."""
    casefolded_label = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return re.sub(r"(?<=.)\.$|^(-?\d+)\.0$", r"\1", casefolded_label)


def get_options(task: Task, row: Row) -> list[str]:
    """`task.choices` names one column that lists the options, or one column for each option."""
    if not task.choices:
        return []
    if isinstance(task.choices, list):
        options = [format_cell(get_cell(row, column)) for column in task.choices]
        while options and not options[-1]:
            options.pop()
        return options
    cell = parse_list_cell(get_cell(row, task.choices))
    if isinstance(cell, dict):
        cell = cell.get("text", list(cell.values()))
    option_cells = cell if isinstance(cell, list) else format_cell(cell).splitlines()
    return [format_cell(item.get("text", item) if isinstance(item, dict) else item) for item in option_cells]


def parse_list_cell(cell: Any) -> Any:
    """Parse a list that a CSV or spreadsheet cell stores as a string, in JSON, Python or NumPy syntax."""
    if isinstance(cell, str) and cell.startswith(("[", "{")) and re.match(r"""\[|\{\s*["']text["']""", cell):
        return parse_container(cell)
    return cell


def get_passages(row: Row, column: str | None) -> list[str]:
    return split_cell_values(parse_list_cell(get_cell(row, column))) if column else []


def _extract_references(cell: Any) -> list[str]:
    """The answer strings in `cell`. Datasets often store an answer in an object with its offsets or aliases."""
    if isinstance(cell, dict):
        cell = [cell[key] for key in REFERENCE_KEYS if key in cell] or format_cell(cell)
    if isinstance(cell, list):
        return [text for item in cell for text in _extract_references(item)]
    return split_cell_values(cell)


def get_raw_gold(row: Row, column: str | None) -> list[str]:
    """The distinct answers in a gold cell, before any setting is applied."""
    cell = get_cell(row, column)
    if isinstance(cell, str) and not cell.startswith(("[", "{")):
        return split_cell_values(cell)
    return list(dict.fromkeys(_extract_references(parse_list_cell(cell))))


def get_gold(task: Task, row: Row, options: list[str] | None = None) -> list[str]:
    """Empty for an unlabelled row. A value that is invalid for the task kind is returned unchanged, for validation.

    `options` is the result of `get_options`, if the caller already has it.
    """
    answers = get_raw_gold(row, task.gold)
    if task.missing:
        answers = [answer for answer in answers if answer not in task.missing]
    if task.names:
        answers = [task.names.get(answer, answer) for answer in answers]
    kind = task.kind_spec
    if kind.has_options:
        return _convert_to_letters(task, row, get_options(task, row) if options is None else options, answers)
    if kind.is_numeric or (kind.has_labels and task.decimal_separator and not task.names):
        return [parse_gold_number(normalize_number(answer, task.decimal_separator)) or answer for answer in answers]
    return answers


def _convert_to_letters(task: Task, row: Row, options: list[str], answers: list[str]) -> list[str]:
    flags = get_cell(row, task.gold)
    if not task.names and set(answers) == {"0", "1"} and len(flags) == len(options):
        # The cell is a list with a 1 for each correct option and a 0 for each other option.
        return [letter for letter, flag in zip(LETTERS, flags, strict=False) if format_cell(flag) == "1"]
    return [_find_option_letter(task, row, options, answer) for answer in answers]


def _get_option_names(cell: Any) -> list[str]:
    """The option identifiers in the choices `cell`, such as 1 to 4, which the gold column can refer to."""
    if isinstance(cell, dict):
        return split_cell_values(cell.get("label", list(cell)))
    if find_object(cell) is None:
        return []
    return [format_cell(item.get("label", item.get("id"))) if isinstance(item, dict) else "" for item in cell]


def _find_option_letter(task: Task, row: Row, options: list[str], answer: str) -> str:
    """The letter of the option whose name, letter, text or column is `answer`, in that order, or else `answer`."""
    option_names = []
    if isinstance(task.choices, str):
        option_names = _get_option_names(parse_list_cell(get_cell(row, task.choices)))
    columns = task.choices if isinstance(task.choices, list) else []
    letters = LETTERS[: len(options)]
    for identifiers, value in (
        (option_names, answer),
        (letters, answer),
        (options, answer),
        (columns, answer),
        (letters, answer.strip("().").upper()),
    ):
        if value in identifiers[: len(letters)]:
            return letters[identifiers.index(value)]
    return answer
