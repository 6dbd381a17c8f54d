"""Looks up a row's cell by column name or by dotted path. A column with the literal name takes precedence.

A path has keys (`question.stem`), list indices (`messages.-1`), slices (`messages.1:-1`) and filters
(`messages[role=user]`). A key that follows a list applies to each of its items. A final `*` selects the keys of
an object (`scores.*`), or those with one value (`scores[*=1]`).
"""

import json
import re
from ast import literal_eval
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache
from typing import Any, NamedTuple

from workbench.config.schema import Row
from workbench.data.table import format_cell, normalize_cell

SEGMENT_PATTERN = re.compile(r"\[[^\[\]=]+=[^\[\]]*\]|[^.\[]+|\[")
FILTER_PATTERN = re.compile(r"\[([^=]+)=(.*)\]", re.DOTALL)
INDEX_PATTERN = re.compile(r"-?[0-9]{1,9}")
SLICE_PATTERN = re.compile(rf"({INDEX_PATTERN.pattern})?:({INDEX_PATTERN.pattern})?")
CONTAINER_START_PATTERN = re.compile(r"""\[\s*["'{]|\{\s*["']""")
KEY_SELECTOR_PATTERN = re.compile(r"\*|\[\*=(.*)\]")
NUMPY_ITEM_SEPARATOR_PATTERN = re.compile(r"""(?<=["'])\s+(?=["'])""")
MAX_SEGMENTS = 100

Location = tuple[str | int, ...]


class Match(NamedTuple):
    location: Location
    value: Any
    is_list_item: bool
    """Whether the path selects several items of a list, of which this is one."""


def get_cell(row: Row, column: str | None) -> Any:
    """None if `row` has no `column`. A path that selects items of a list returns one flat list."""
    if column is None:
        return None
    if column in row:
        return row[column]
    matches = find_matches(row, column)
    if len(matches) == 1 and not matches[0].is_list_item:
        return matches[0].value
    if not matches:
        # A filter without matches returns an empty list, since None means that the column is missing.
        is_filtered_column = "[" in column and column.partition("[")[0] in row
        return [] if is_filtered_column else None
    matched_values = []
    for match in matches:
        matched_values += match.value if isinstance(match.value, list) else [match.value]
    return matched_values


def find_matches(row: Row, column: str) -> list[Match]:
    if column in row:
        return [Match((column,), row[column], False)]
    segments = split_path(column)
    return list(_iter_matches(Match((), row, False), segments)) if 1 < len(segments) <= MAX_SEGMENTS else []


@lru_cache(maxsize=1024)
def split_path(path: str) -> tuple[str, ...]:
    return tuple(SEGMENT_PATTERN.findall(path))


def list_paths(rows: Iterable[Row]) -> list[str]:
    """The dotted path of every field that is not an object itself, in the order of first occurrence."""
    return list(dict.fromkeys(path for row in rows for key, cell in row.items() for path in _iter_paths(key, cell)))


def get_root_column(row: Row, column: str) -> str:
    """The top-level key of `row` at which the path `column` starts."""
    return next((str(match.location[0]) for match in find_matches(row, column)), column)


def has_shared_field(row: Row, first_column: str, second_column: str) -> bool:
    """Whether `first_column` and `second_column` resolve to the same field, or one to a descendant of the other."""
    second_locations = [match.location for match in find_matches(row, second_column)]
    return any(
        first_match.location[: len(second_location)] == second_location[: len(first_match.location)]
        for first_match in find_matches(row, first_column)
        for second_location in second_locations
    )


def nest_cell(row: Row, path: str) -> Row:
    """Move the value under the literal key `path` into the nested fields that `path` selects.

    Return `row` unchanged if the count of values differs from the count of fields, or if `path` selects keys.
    """
    nested_row = deepcopy({key: value for key, value in row.items() if key != path})
    matches = find_matches(nested_row, path)
    field_values = row[path] if len(matches) > 1 else [row[path]]
    if not isinstance(field_values, list) or len(field_values) != len(matches) or KEY_SELECTOR_PATTERN.search(path):
        return row
    for match, value in zip(matches, field_values, strict=True):
        parent: Any = nested_row
        for step in match.location[:-1]:
            parent = parent[step]
            if isinstance(parent, str):  # JSON text, which is not rewritten
                return row
        is_single_item = isinstance(match.value, list) and not isinstance(value, list)
        parent[match.location[-1]] = [value] if is_single_item else value
    return nested_row


def parse_container(cell: Any) -> Any:
    """The list or object that `cell` encodes in JSON, Python or NumPy syntax. Any other `cell` is unchanged."""
    if isinstance(cell, str) and CONTAINER_START_PATTERN.match(cell):
        with suppress(ValueError, RecursionError):
            return normalize_cell(json.loads(cell))
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = literal_eval(NUMPY_ITEM_SEPARATOR_PATTERN.sub(", ", cell))
            if isinstance(value, list | dict):
                return normalize_cell(value)
    return cell


def find_object(cell: Any) -> Row | None:
    """`cell` if it is a dict, or the first dict in it if it is a list."""
    if isinstance(cell, list):
        return next((fields for item in cell if (fields := find_object(item)) is not None), None)
    return cell if isinstance(cell, dict) else None


def _iter_paths(path: str, cell: Any) -> Iterator[str]:
    if (fields := find_object(cell)) is None:
        yield path
        return
    for key, value in fields.items():
        yield from _iter_paths(f"{path}.{key}", value)


def _iter_matches(parent: Match, segments: tuple[str, ...]) -> Iterator[Match]:
    if not segments:
        yield parent
        return
    value = parse_container(parent.value)
    if isinstance(value, dict) and len(segments) == 1 and (selector := KEY_SELECTOR_PATTERN.fullmatch(segments[0])):
        keys = (key for key, item in value.items() if selector[1] in (None, format_cell(item)))
        yield from (Match((*parent.location, key), key, True) for key in keys)
    elif isinstance(value, dict):
        # A nested key can have dots too; the longest match is used.
        for length in range(len(segments), 0, -1):
            if (key := ".".join(segments[:length])) in value:
                yield from _iter_matches(
                    Match((*parent.location, key), value[key], parent.is_list_item), segments[length:]
                )
                break
    elif isinstance(value, list):
        indices, remaining_segments = _select_items(value, segments)
        is_list_item = parent.is_list_item or not INDEX_PATTERN.fullmatch(segments[0])
        for index in indices:
            yield from _iter_matches(Match((*parent.location, index), value[index], is_list_item), remaining_segments)


def _select_items(items: list[Any], segments: tuple[str, ...]) -> tuple[list[int], tuple[str, ...]]:
    """The indices that the first segment selects, and the segments that remain for those items."""
    segment = segments[0]
    indices = list(range(len(items)))
    if INDEX_PATTERN.fullmatch(segment):
        is_in_range = -len(items) <= int(segment) < len(items)
        selected_indices = [indices[int(segment)]] if is_in_range else []
        return selected_indices, segments[1:]
    if bounds := SLICE_PATTERN.fullmatch(segment):
        start, stop = (int(bound) if bound else None for bound in bounds.groups())
        return indices[start:stop], segments[1:]
    if condition := FILTER_PATTERN.fullmatch(segment):
        key, expected_text = condition.groups()
        objects = ((index, item) for index, item in enumerate(items) if isinstance(item, dict))
        return [index for index, item in objects if format_cell(item.get(key)) == expected_text], segments[1:]
    return indices, segments
