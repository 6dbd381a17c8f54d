"""Locates the rows in a parsed JSON value."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from workbench.data.readers.base import ReadOptions
from workbench.errors import AmbiguousDataError, InputError

MAX_LISTED_KEYS = 10


class Records(NamedTuple):
    items: list[Any]
    """One JSON value for each row."""
    rows_key: str | None
    """The dotted path of `items` in the file."""


def find_records(path: Path, document: Any, options: ReadOptions) -> Records:
    """The rows of a file that contains a single JSON value."""
    if isinstance(document, list):
        return expand_records(path, document, options)
    if not isinstance(document, dict):
        raise InputError(f"{path} must contain a list of objects, one for each row.")
    if not options.rows_key:
        return _find_unnamed_records(path, document, options)
    if not _match_key(document, options.rows_key) and (converted_rows := _convert_object(document)):
        records = expand_records(path, converted_rows, options)
        if records.rows_key:
            return records
    # The sibling keys of the outermost list are file metadata, so the rows do not inherit them.
    value: Any = document
    remaining_path = options.rows_key
    while remaining_path and isinstance(value, dict):
        key, remaining_path = _split_key(path, value, remaining_path, options)
        value = value[key]
    if isinstance(value, dict):
        return _find_unnamed_records(path, value, options)
    if not isinstance(value, list):
        raise InputError(f"{path}: '{options.section}.rows_key' is '{options.rows_key}', which is not a list of rows.")
    return Records(
        [row for record in value for row in _iter_nested_rows(path, record, remaining_path, options)], options.rows_key
    )


def expand_records(path: Path, records: list[Any], options: ReadOptions) -> Records:
    """The rows under `rows_key` in each record; or `records` itself, if no record has that key."""
    rows_key = options.rows_key
    if not rows_key or not any(isinstance(record, dict) and _match_key(record, rows_key) for record in records):
        return Records(records, None)
    return Records([row for record in records for row in _iter_nested_rows(path, record, rows_key, options)], rows_key)


def _iter_nested_rows(path: Path, value: Any, remaining_path: str, options: ReadOptions) -> Iterator[Any]:
    """Each row inherits the other fields of its ancestor objects, such as the `context` of a SQuAD question."""
    if not remaining_path:
        yield value
        return
    key, remaining_path = _split_key(path, value, remaining_path, options)
    inherited_fields = {name: cell for name, cell in value.items() if name != key}
    for item in value[key] if isinstance(value[key], list) else [value[key]]:
        for row in _iter_nested_rows(path, item, remaining_path, options):
            yield inherited_fields | (row if isinstance(row, dict) else {key: row})


def _match_key(parent: dict[str, Any], dotted_path: str) -> str | None:
    return next((key for key in (dotted_path, dotted_path.partition(".")[0]) if key in parent), None)


def _split_key(path: Path, parent: Any, dotted_path: str, options: ReadOptions) -> tuple[str, str]:
    if not isinstance(parent, dict) or (key := _match_key(parent, dotted_path)) is None:
        available_keys = ", ".join(list(parent)[:MAX_LISTED_KEYS]) if isinstance(parent, dict) else "no keys"
        raise InputError(
            f"{path}: '{options.section}.rows_key' is '{options.rows_key}', but "
            f"'{dotted_path.partition('.')[0]}' is missing from an item that has: {available_keys}."
        )
    return key, dotted_path[len(key) + 1 :]


def _find_unnamed_records(path: Path, document: dict[str, Any], options: ReadOptions) -> Records:
    """The rows of `document` if it is a table itself, or else the only list of rows inside it."""
    tables = _list_tables(document, dict)
    if not tables and (converted_rows := _convert_object(document)) is not None:
        return Records(converted_rows, options.rows_key)
    nested_tables = {
        f"{key}.{inner_key}": rows
        for key, value in document.items()
        if isinstance(value, dict)
        for inner_key, rows in _list_tables(value, dict).items()
    }
    prefix = f"{options.rows_key}." if options.rows_key else ""
    candidates = tables or _list_tables(document, list) or nested_tables
    tables = {prefix + key: rows for key, rows in candidates.items()}
    keys = list(tables)[:MAX_LISTED_KEYS]
    if len(keys) == 1:
        return Records(tables[keys[0]], keys[0])
    if not keys:
        raise InputError(f"{path} must contain a list of objects, one for each row.")
    setting = f"{options.section or 'queries'}.rows_key"
    raise AmbiguousDataError(
        f"{path} contains several lists of rows ({', '.join(keys)}).",
        f"Name one, as in --set '{setting}={keys[-1]}'.",
        setting,
        {key: f"{len(tables[key]):,} rows" for key in keys},
    )


def _convert_object(document: dict[str, Any]) -> list[Any] | None:
    """The rows of a dict of column lists, a pandas `split` or `columns` export, or a dict of rows keyed by id."""
    lists_by_key = {key: value for key, value in document.items() if isinstance(value, list)}
    array_tables = _list_tables(document, list)
    if "columns" in lists_by_key and "data" in array_tables:
        return [lists_by_key["columns"], *lists_by_key["data"]]
    # If every value is a list of arrays, the values are dataset splits of equal length and not columns.
    if len(array_tables) < len(lists_by_key) == len(document) and len(set(map(len, lists_by_key.values()))) == 1:
        return [dict(zip(lists_by_key, cells, strict=True)) for cells in zip(*lists_by_key.values(), strict=True)]
    if len(document) < 2 or not all(map(_has_scalar, document.values())):
        return None
    first_object = next(iter(document.values()))
    if all(map(str.isdecimal, first_object)):
        return [{column: cells.get(index) for column, cells in document.items()} for index in first_object]
    is_uniform = all(item.keys() & first_object.keys() for item in document.values())
    return [{"id": key} | row for key, row in document.items()] if is_uniform else None


def _has_scalar(item: Any) -> bool:
    return isinstance(item, dict) and any(not isinstance(cell, list | dict) for cell in item.values())


def _list_tables(parent: dict[str, Any], row_type: type) -> dict[str, list[Any]]:
    return {key: rows for key, rows in parent.items() if isinstance(rows, list) and rows and type(rows[0]) is row_type}
