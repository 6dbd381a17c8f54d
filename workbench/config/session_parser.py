"""Normalizes each setting's value: at the top level, on an axis of `[compare]`, and in `[[arms]]`."""

from collections.abc import Callable
from typing import Any

from workbench.config.dotted_keys import SECTION_KEYS, RawConfig, validate_section
from workbench.config.field_metadata import Trait
from workbench.config.schema import FIELDS, Session, list_keys
from workbench.errors import InputError

MAX_INTEGER = 2**63 - 1

Transform = Callable[[str, Any], Any]
"""Maps a setting's dotted key and value to a replacement value."""


def parse_session(raw_config: RawConfig) -> Session:
    """Normalize and validate user input. Snapshots skip this, so a stored run keeps its original settings."""
    return validate_section(Session, _map_settings(raw_config, _normalize_value, keep_none=False))


def _normalize_value(key: str, value: Any) -> Any:
    """Check the limits on `value`. TOML has no null, so "" becomes None for an optional setting."""
    if key not in FIELDS:
        return value
    scalar_values = value if isinstance(value, list) else [value]
    is_used_in_paths = key in list_keys(Trait.PATH) or key == "revision"
    if is_used_in_paths and any(isinstance(item, str) and "\0" in item for item in scalar_values):
        raise InputError(f"'{key}' contains a NUL character, which is invalid in a path.")
    is_count = FIELDS[key].annotation not in (str, str | None) and key not in list_keys(Trait.SEED)
    if is_count and isinstance(value, int) and abs(value) > MAX_INTEGER:
        raise InputError(f"'{key}' is too large: the limit for an integer is {MAX_INTEGER:,}.")
    return None if value == "" and FIELDS[key].default is None else value


def get_path_values(raw_config: RawConfig) -> list[tuple[str, str]]:
    """Each (key, value) that can name a file or directory. `raw_config` does not have to be a valid session."""
    key_path_pairs: list[tuple[str, str]] = []

    def collect_paths(key: str, value: Any) -> Any:
        if key in list_keys(Trait.PATH):
            scalar_values = value if isinstance(value, list) else [value]
            key_path_pairs.extend(
                (key, item) for item in scalar_values if isinstance(item, str) and item and "\0" not in item
            )
        return value

    _map_settings(raw_config, collect_paths)
    return list(dict.fromkeys(key_path_pairs))


def _map_settings(table: Any, transform: Transform, prefix: str = "", *, keep_none: bool = True) -> Any:
    """Apply `transform` to every setting. `keep_none` preserves None, with which an arm unsets a setting."""
    if not isinstance(table, dict):
        return table
    mapped_table: RawConfig = {}
    for name, value in table.items():
        key = prefix + name
        if key == "compare" and isinstance(value, dict):
            mapped_table[name] = _map_axes(value, transform)
        elif key == "arms" and isinstance(value, list):
            mapped_table[name] = [_map_settings(arm, transform) for arm in value]
        elif key in SECTION_KEYS:
            mapped_table[name] = _map_settings(value, transform, f"{key}.", keep_none=keep_none)
        else:
            mapped_table[name] = transform(key, value)
    return {name: value for name, value in mapped_table.items() if keep_none or value is not None}


def _map_axes(table: RawConfig, transform: Transform, prefix: str = "") -> RawConfig:
    mapped_table = dict(table)
    for name, values in table.items():
        key = prefix + name
        if isinstance(values, list):
            mapped_table[name] = [transform(key, value) for value in values]
        elif isinstance(values, dict) and key in SECTION_KEYS:
            mapped_table[name] = _map_axes(values, transform, f"{key}.")
        elif isinstance(values, dict) and key in FIELDS:
            mapped_table[name] = {value_name: transform(key, value) for value_name, value in values.items()}
        elif isinstance(values, dict):
            mapped_table[name] = {
                value_name: _map_settings(changes, transform) for value_name, changes in values.items()
            }
    return mapped_table
