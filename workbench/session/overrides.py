"""Changes to a session's settings from `--set` or from Python."""

import json
from pathlib import Path
from typing import Any

from workbench.config.arms import get_axes, get_swept_keys
from workbench.config.dotted_keys import (
    RawConfig,
    add_dependent_changes,
    flatten_config,
    format_unknown_key,
    format_value,
    get_dotted_key,
    parse_override,
    parse_value,
    set_dotted_key,
    set_dotted_keys,
)
from workbench.config.field_metadata import Trait
from workbench.config.schema import FIELDS, list_keys
from workbench.config.session_parser import parse_session
from workbench.errors import InputError
from workbench.session.paths import rebase_paths
from workbench.utils.serialization import SURROGATE_PATTERN

Override = str | tuple[str, Any]
"""`KEY=VALUE`, or a key with its parsed value. None unsets the key."""


def create_override(key: str, value: Any) -> tuple[str, Any]:
    """The override for a Python `value` made of TOML types. None unsets `key`.

    A string that needs no quotes is parsed as `--set` parses it, so "a,b" can be a list. Any other scalar becomes a
    list of one item if `key` takes a list.
    """
    setting = key.removeprefix("compare.")
    if setting not in FIELDS:
        raise InputError(format_unknown_key(setting))
    if SURROGATE_PATTERN.search(json.dumps(value, ensure_ascii=False)):
        raise InputError(f"the value for '{key}' is not valid UTF-8 text.")
    if isinstance(value, str) and (not value or format_value(value) == value):
        return key, parse_value(key, value)
    is_list_key = setting != key or FIELDS[setting].annotation in (list[str], list[str] | None)
    if is_list_key and not isinstance(value, list | dict | None):
        return key, [value]
    return key, value


def apply_override(raw_config: RawConfig, override: Override, session_directory: Path) -> RawConfig:
    """`raw_config` with `override` applied. A path is rebased from the working directory to `session_directory`."""
    key, value = parse_override(override) if isinstance(override, str) else override
    setting = key.removeprefix("compare.")
    if setting in list_keys(Trait.PATH):
        value = rebase_paths({key: value}, Path.cwd(), session_directory.resolve())[key]
    compare = raw_config.get("compare")
    axes = flatten_config(compare) if isinstance(compare, dict) else {}
    if setting == key:
        return _override_setting(raw_config, axes, key, value)
    if value is not None:
        return raw_config | {"compare": axes | {setting: value}}
    return raw_config | {"compare": set_dotted_key(axes, setting, None)} if setting in axes else raw_config


def _override_setting(raw_config: RawConfig, axes: RawConfig, key: str, value: Any) -> RawConfig:
    raw_config = set_dotted_keys(raw_config, add_dependent_changes(raw_config, {key: value}))
    try:
        session = parse_session(raw_config)
    except InputError:
        return raw_config  # a later override may make it valid; otherwise the final validation reports it
    if key == "seed" and session.demos.pinned and not session.uses_seed:
        raise InputError("'seed' has no effect while 'demos.pinned' lists the demos.")
    if key in get_axes(session):
        # An axis takes precedence over the session's value, so it is reduced to that one value.
        axis_value = get_dotted_key(session, key) if value is None else value
        return set_dotted_key(raw_config, "baseline", None) | {"compare": axes | {key: [axis_value]}}
    if key in get_swept_keys(session):
        raise InputError(f"--set {key} would have no effect, since [compare] overrides it in every arm.")
    return raw_config
