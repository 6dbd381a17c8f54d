"""Column statistics over a random sample of a table. Nested fields count as columns."""

import random
import re
from collections.abc import Iterator, Sequence
from typing import Any

from workbench.config.schema import Row
from workbench.data.cells import find_object, get_cell
from workbench.data.column_names import (
    CHOICE_NAMES,
    DISTRACTORS_NAME_PATTERN,
    EVIDENCE_NAME_PATTERN,
    INPUT_NAMES,
    find_matching_column,
    is_gold_name,
    split_name_words,
)
from workbench.data.table import Table, format_cell

SAMPLE_SIZE = 2000
MAX_COUNTED_CHARACTERS = 200
WORD_PATTERN = re.compile(r"[\u2e80-\u9fff]{2}|[^\s\u2e80-\u9fff]+")  # Chinese and Japanese have no spaces
MIN_KEY_SHARE = 0.1  # a nested key in a smaller share of the objects is data, such as an id, not a field
# Keys that are less descriptive than their parent key.
GENERIC_KEYS = ("value", "values", "content")
INPUT_GROUPS = ("input", "inputs", "vars")


class ColumnProfile:
    def __init__(self, table: Table) -> None:
        indices = random.Random(0).sample(range(len(table.rows)), min(SAMPLE_SIZE, len(table.rows)))
        self.rows = [table.rows[index] for index in sorted(indices)]
        self._texts_by_column: dict[str, list[str]] = {}
        self.names: dict[str, str] = {}
        """For each column or path that has a value, its most descriptive name."""
        for key in table.columns:
            self.names |= _iter_fields(key, key, [row[key] for row in self.rows if key in row])

    def get_texts(self, column: str) -> list[str]:
        """The column's text in each sampled row. It is empty where the row has no value."""
        if column not in self._texts_by_column:
            self._texts_by_column[column] = [format_cell(get_cell(row, column)) for row in self.rows]
        return self._texts_by_column[column]

    def get_name_words(self, column: str) -> list[str]:
        return split_name_words(self.names.get(column, column.rpartition(".")[2]))

    def get_mean_length(self, column: str) -> float:
        return sum(map(len, self.get_texts(column))) / len(self.rows)

    def get_mean_word_count(self, column: str) -> float:
        """The mean over the non-empty cells, each truncated to `MAX_COUNTED_CHARACTERS` characters."""
        counts = [len(WORD_PATTERN.findall(text, 0, MAX_COUNTED_CHARACTERS)) for text in self.get_texts(column) if text]
        return sum(counts) / max(1, len(counts))

    def get_filled_share(self, column: str) -> float:
        filled_texts = [text for text in self.get_texts(column) if text]
        return len(filled_texts) / len(self.rows)

    def is_before(self, column: str, other_column: str) -> bool:
        """Whether `column` precedes `other_column`. A column that the table lacks counts as the last."""
        return next((name for name in self.names if name in (column, other_column)), column) == column

    def has_repeats(self, column: str) -> bool:
        return has_repeats([text for text in self.get_texts(column) if text])


def has_repeats(values: Sequence[str]) -> bool:
    """Whether `values` are categorical: more than 1 distinct value, and at most `max_distinct_share` distinct."""
    distinct_count = len({value.casefold() for value in values})
    max_distinct_share = 0.75 if len(values) < 12 else 0.5
    return 1 < distinct_count <= len(values) * max_distinct_share


def _iter_fields(path: str, name: str, cells: list[Any]) -> Iterator[tuple[str, str]]:
    """Yield (path, name) for each leaf field. Answers, options and passages are leaves, since `targets` parses them."""
    objects = [fields for cell in cells if (fields := find_object(cell))]
    is_passage = find_matching_column(EVIDENCE_NAME_PATTERN, [name]) or find_matching_column(
        DISTRACTORS_NAME_PATTERN, [name]
    )
    is_turn = objects and objects[0].keys() == {"role", "content"}
    if not objects or (not is_turn and (is_passage or is_gold_name(name) or name.casefold() in CHOICE_NAMES)):
        if any(map(format_cell, cells)):
            yield path, name
        return
    min_count = MIN_KEY_SHARE * len(objects)
    children = {key: values for key, values in _group_by_key(objects).items() if len(values) >= min_count}
    is_input = name.casefold() in INPUT_NAMES and not any(key.casefold() in INPUT_NAMES for key in children)
    longest_key = max(children, key=lambda key: len(format_cell(children[key])), default=None)
    for key, values in children.items():
        if (
            name.casefold() in INPUT_GROUPS
            and not is_gold_name(key)
            and key.casefold() not in (*INPUT_NAMES, *CHOICE_NAMES)
        ):
            yield from _iter_fields(f"{path}.{key}", "input", values)
        else:
            inherits_name = key in GENERIC_KEYS or (is_input and key == longest_key and not is_gold_name(key))
            yield from _iter_fields(f"{path}.{key}", name if inherits_name else key, values)


def _group_by_key(objects: list[Row]) -> dict[str, list[Any]]:
    values_by_key: dict[str, list[Any]] = {}
    for fields in objects:
        for key, value in fields.items():
            values_by_key.setdefault(key, []).append(value)
    return values_by_key
