"""Writing a JSON column, and reading the fields of a JSON object with validation."""

import json
from collections.abc import Callable, Hashable, Sequence
from enum import Enum
from functools import cache
from typing import Any, TypeForm, cast

from pydantic import TypeAdapter, ValidationError

from workbench.errors import get_first_line
from workbench.utils.serialization import format_json

MAX_LISTED_ERRORS = 1000  # `ValidationError.errors` builds a dict for each error

type JsonObject = dict[str, Any]
type KeyPath = tuple[str | int, ...]


class Default(Enum):
    REQUIRED = "required"


class FieldReader:
    """Reads a JSON object, ignoring unknown keys. An invalid value raises a ValueError that names its key path."""

    def __init__(self, value: object, path: KeyPath = ()) -> None:
        if not isinstance(value, dict):
            raise ValueError(_format_problem(path, "expected a JSON object"))
        self._fields: JsonObject = value
        self._path = path

    def __contains__(self, key: str) -> bool:
        return key in self._fields

    def read_value[T](self, key: str, value_type: TypeForm[T], default: T | Default = Default.REQUIRED) -> T:
        if key not in self._fields:
            if isinstance(default, Default):
                raise ValueError(_format_problem((*self._path, key), "Field required"))
            return default
        value: T = self._fields[key]
        if value_type is object or value_type is type(value):
            return value
        try:
            value = _get_adapter(cast(Hashable, value_type)).validator.validate_python(value)
        except ValidationError as error:
            raise ValueError(describe_validation_error(error, (*self._path, key))) from None
        return value

    def read_record[T](self, key: str, decode_record: Callable[[FieldReader], T]) -> T:
        return decode_record(FieldReader(self.read_value(key, object), (*self._path, key)))

    def read_optional_record[T](self, key: str, decode_record: Callable[[FieldReader], T]) -> T | None:
        return None if self._fields.get(key) is None else self.read_record(key, decode_record)

    def read_records[T](self, key: str, decode_record: Callable[[FieldReader], T]) -> list[T]:
        record_values = self.read_value(key, list[object], [])
        return [
            decode_record(FieldReader(record_value, (*self._path, key, index)))
            for index, record_value in enumerate(record_values)
        ]


def format_json_column(fields: JsonObject) -> str:
    """Non-ASCII text is not escaped, so that `Store.execute` can replace lone surrogates in it."""
    return format_json(fields, separators=(",", ":"), ensure_ascii=False)


def parse_json_column(text: str) -> FieldReader:
    return FieldReader(json.loads(text))


def describe_validation_error(error: ValidationError, path: KeyPath = ()) -> str:
    if error.error_count() > MAX_LISTED_ERRORS:
        return get_first_line(error)
    first_error = error.errors()[0]
    return _format_problem((*path, *first_error["loc"]), first_error["msg"])


def _format_problem(path: Sequence[str | int], problem: str) -> str:
    dotted_path = ".".join(map(str, path))
    return f"'{dotted_path}' is invalid: {problem}" if path else problem


@cache
def _get_adapter(value_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(value_type)
