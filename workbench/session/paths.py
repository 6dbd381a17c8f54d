"""Resolves the path of a session file, and rebases the relative paths inside a session."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workbench.config.dotted_keys import RawConfig
from workbench.config.field_metadata import Trait
from workbench.config.method_specs import SELECTORS
from workbench.config.schema import FIELDS, list_keys
from workbench.data.readers import READERS, resolve_data_path
from workbench.errors import InputError, format_close_match
from workbench.utils.paths import BUNDLE_SUFFIX, EXAMPLE_PREFIX, copy_example, list_example_names


def resolve_session_path(path: Path) -> Path:
    """`example:NAME` resolves to the user's copy of that example."""
    if "\0" in str(path):
        raise InputError(f"The session path {str(path)!r} contains a NUL character.")
    quoted_path = shlex.quote(str(path))
    if path.suffix.lower() == BUNDLE_SUFFIX:
        raise InputError(f"{path} is a run's bundle, not a session. Import it with: workbench import {quoted_path}")
    if path.suffix.lower() in READERS:
        command = f"workbench new NAME.toml --queries {quoted_path}"
        raise InputError(f"{path} is data, not a session. Create a session with: {command}")
    if not str(path).startswith(EXAMPLE_PREFIX):
        return path
    if (name := str(path).removeprefix(EXAMPLE_PREFIX).strip()) not in list_example_names():
        raise InputError(f"There is no example '{name}'. {format_close_match(name, list_example_names())}")
    return copy_example(name)


def rebase_paths(
    raw_config: RawConfig, old_directory: Path, new_directory: Path, renamed_files: Mapping[str, str] = {}
) -> RawConfig:
    """`raw_config` with each existing relative path rebased on `new_directory`. `renamed_files` takes precedence."""
    if old_directory == new_directory and not renamed_files:
        return raw_config
    path_keys = list_keys(Trait.PATH)

    def rebase_value(value: Any, full_key: str) -> Any:
        key = full_key.removeprefix("compare.").removeprefix("arms.")
        if isinstance(value, dict) and full_key.startswith("compare.") and not _is_setting_or_section(key):
            # Each value of a named axis sets several keys, as an arm does.
            return {name: rebase_value(changes, "arms") for name, changes in value.items()}
        if isinstance(value, list) and not key.endswith("rows"):
            return [rebase_value(item, key) for item in value]
        if isinstance(value, dict):
            return {
                name: rebase_value(item, key if key in path_keys else f"{key}.{name}") for name, item in value.items()
            }
        if key not in path_keys or not isinstance(value, str):
            return value
        if value in renamed_files:
            return renamed_files[value]
        is_selector_name = key == "selection" and value in SELECTORS
        if is_selector_name or not _is_existing_relative_path(old_directory, value):
            return value
        return os.path.relpath(old_directory / value, new_directory)

    return {key: rebase_value(value, key) for key, value in raw_config.items()}


def _is_setting_or_section(key: str) -> bool:
    return any(f"{setting}.".startswith(f"{key}.") for setting in FIELDS)


def _is_existing_relative_path(directory: Path, name: str) -> bool:
    if not name or "\0" in name or Path(name).is_absolute():
        return False
    path, _ = resolve_data_path(directory, name)
    return os.path.lexists(path)
