"""Annotations for the fields of the schema. Other modules select settings by `Trait` instead of listing their keys."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, get_args

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, PydanticKnownError, core_schema

from workbench.utils.text import join_with_conjunction

type RegistryKey = str
"""Distinct from `str`, which marks a setting as free text."""


class Trait(Enum):
    """`schema.list_keys` returns the settings that have a trait. A section's traits apply to all of its fields."""

    PATH = auto()
    """The value can be a path, relative to the session file."""
    MODEL_PATH = auto()
    """The value can be the path of a model's file or directory."""
    SEED = auto()
    """The value is a random seed, so `session_parser.MAX_INTEGER` does not apply."""
    LINE_BREAKS = auto()
    """`parse_value` converts `\\n` in an unquoted value to a newline."""
    READER = auto()
    """The setting controls how a data file is parsed."""
    FILE_DEPENDENT = auto()
    """The setting is unset when its section's `file` changes."""
    FIXED = auto()
    """The setting cannot vary between arms, because all arms must use the same queries and metric."""
    DEMOS_ONLY = auto()
    """The setting has no effect on an arm that shows no demos."""
    NEEDS_DEMOS = auto()
    """A non-default value is an error in a session without demos."""
    DEMO_CHOICE = auto()
    """The setting determines the selection or order of the demos, so setting `demos.pinned` in the app unsets it."""
    METHOD = auto()
    """The value is the name of a few-shot or scoring method."""
    RESET_IN_TRAINING = auto()
    """Training resets the setting to its default, so that each prompt is one request, followed by its answer."""
    NOT_READ_BY_SAMPLE = auto()
    """A field of `Task` that does not affect how a row is parsed, so tasks that differ in it share their samples."""
    DEDICATED_EDITOR = auto()
    """The app edits the setting outside the settings drawer."""


@dataclass(frozen=True)
class ActiveIf:
    """The setting has an effect only if `predicate(settings)` is true. Otherwise it resolves to its default."""

    predicate: Callable[[Any], object]


@dataclass(frozen=True, eq=False)
class KeyOf:
    """The value must be a key of `registry` at validation time. The error is the same as for a `Literal`."""

    registry: Mapping[str, object]
    allows_path: bool = False

    def __get_pydantic_core_schema__(self, annotation: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        is_optional = type(None) in get_args(annotation)

        def validate_key(value: object) -> object:
            return value if value is None and is_optional else self._validate_key(value)

        return core_schema.no_info_before_validator_function(validate_key, handler(annotation))

    def _validate_key(self, value: object) -> object:
        if isinstance(value, str) and value in self.registry:
            return value
        # Pydantic converts a number to text, so a directory can be named `2024`.
        if self.allows_path and type(value) in (str, int, float):
            return value
        raise PydanticKnownError("literal_error", {"expected": join_with_conjunction(map(repr, self.registry), "or")})
