"""Gets, sets, parses and validates settings by their dotted keys."""

import json
import re
from functools import reduce
from typing import Any

from pydantic import ValidationError

from workbench.config.field_metadata import Trait
from workbench.config.schema import FIELDS, Section, list_keys
from workbench.errors import InputError, format_close_match
from workbench.utils.toml_parser import TomlSyntaxError, parse_toml
from workbench.utils.toml_writer import format_toml_value
from workbench.utils.validation_errors import get_primary_error

RawConfig = dict[str, Any]
SECTION_KEYS = {key.rpartition(".")[0] for key in FIELDS if "." in key}
# The settings for which the empty string is a valid value. It unsets any other setting.
TEXT_KEYS = [
    key
    for key, field in FIELDS.items()
    if field.annotation is str and not any(hasattr(item, "min_length") for item in field.metadata)
]


def get_dotted_key(settings: Section, key: str) -> Any:
    return reduce(getattr, key.split("."), settings)


def set_dotted_key(raw_config: RawConfig, key: str, value: Any) -> RawConfig:
    """Return a copy of `raw_config` with `key` set, or removed if `value` is None."""
    section_key, _, nested_key = key.partition(".")
    if nested_key and key not in raw_config:
        section = raw_config.get(section_key)
        value = set_dotted_key(section if isinstance(section, dict) else {}, nested_key, value)
        key = section_key
    updated_config = {**raw_config, key: value}
    return {name: item for name, item in updated_config.items() if item is not None}


def set_dotted_keys(raw_config: RawConfig, changes: RawConfig) -> RawConfig:
    for key, value in changes.items():
        raw_config = set_dotted_key(raw_config, key, value)
    return raw_config


def add_dependent_changes(raw_config: RawConfig, changes: RawConfig) -> RawConfig:
    """Extend `changes` to reset the settings that they invalidate, such as the row edits of a replaced data file."""
    dependent_changes: RawConfig = {}
    if changes.get("queries.file") or "demos.holdout_seed" in changes:
        holdout = flatten_config(raw_config).get("demos.holdout")
        if isinstance(holdout, list):
            dependent_changes["demos.holdout"] = len(holdout)  # a count, so the holdout is resampled
    for key in list_keys(Trait.FILE_DEPENDENT):
        section_key = key.partition(".")[0]
        if changes.get(f"{section_key}.file"):
            dependent_changes[key] = None
    if "demos.holdout" in dependent_changes or "demos.holdout" in changes:
        dependent_changes["demos.holdout_digests"] = None
    return dependent_changes | changes


def flatten_config(raw_config: RawConfig, prefix: str = "") -> RawConfig:
    """Replace sections by dotted keys. TOML parses an unquoted `task.cue` as a nested table."""
    flat_config: RawConfig = {}
    for name, value in raw_config.items():
        key = prefix + name
        if isinstance(value, dict) and key in SECTION_KEYS:
            flat_config |= flatten_config(value, f"{key}.")
        else:
            flat_config[key] = value
    return flat_config


def format_unknown_key(key: str) -> str:
    name = key.rpartition(".")[2]
    if name != key and name in FIELDS:
        return f"unknown key '{key}'. Did you mean '{name}'? It belongs above the first [table]."
    keys_in_other_sections = [known_key for known_key in FIELDS if known_key.endswith(f".{name}")]
    return f"unknown key '{key}'. {format_close_match(key, keys_in_other_sections or FIELDS)}"


def parse_value(key: str, text: str) -> Any:
    """Parse a value from `--set KEY=` or the settings drawer. Text needs no quotes, and a list needs no brackets."""
    setting_key = key.removeprefix("compare.")
    if setting_key not in FIELDS:
        raise InputError(format_unknown_key(setting_key))
    if re.search(r"[\ud800-\udfff]", text):  # Python decodes an argument's invalid bytes as surrogates
        raise InputError(f"the value for '{key}' is not valid UTF-8 text.")
    if setting_key != key:
        return _parse_axis_values(key, setting_key, text)
    return _parse_setting_value(key, text)


def _parse_axis_values(key: str, setting_key: str, text: str) -> Any:
    if not text:
        return None
    literal = _parse_toml_literal(key, text, is_text=False)
    if isinstance(literal, list | dict):
        return literal
    return [_parse_setting_value(setting_key, part.strip()) for part in text.split(",")]


def _parse_setting_value(key: str, text: str) -> Any:
    annotation = FIELDS[key].annotation
    if not text and annotation is not str:
        return None
    is_text = annotation in (str, str | None)
    value = _parse_toml_literal(key, text, is_text=is_text)
    if value is None:
        if key in list_keys(Trait.LINE_BREAKS):
            text = text.replace("\\n", "\n")
        value = text
    if annotation in (list[str], list[str] | None) and not isinstance(value, list):
        return [part.strip(" ") for part in text.split(",")]
    if key == "task.names" and not isinstance(value, dict):
        return {str(code): name.strip() for code, name in enumerate(text.split(","))}
    if is_text and not isinstance(value, str):
        return text
    return value


def _parse_toml_literal(key: str, text: str, *, is_text: bool) -> Any:
    """None unless `text` is exactly one TOML value. Exceeding a parser limit is an error unless `is_text` is true."""
    try:
        document = parse_toml(f"{json.dumps(key)} = {text}")
    except InputError as error:
        if is_text or isinstance(error, TomlSyntaxError):
            return None
        reason = str(error).removeprefix(f"in '{key}', ").replace(" (at line 1)", "")
        raise InputError(f"in '{key}', {reason}") from error
    return document[key] if len(document) == 1 else None


def parse_override(override: str) -> tuple[str, Any]:
    key, separator, text = override.partition("=")
    if not separator:
        raise InputError(f"--set takes KEY=VALUE, not '{override}'.")
    key = key.strip()
    return key, parse_value(key, text)


def format_value(value: Any) -> str:
    """The inverse of `parse_value`."""
    if value is None:
        return ""
    if isinstance(value, str) and not _needs_quotes(value):
        return value
    return format_toml_value(value)


def _needs_quotes(text: str) -> bool:
    is_trimmed_and_unquoted = re.fullmatch(r"[^\s\"'](.*\S)?", text)
    return not is_trimmed_and_unquoted or not text.isprintable() or "\\" in text


def validate_section[SectionT: Section](section: type[SectionT], raw_config: RawConfig) -> SectionT:
    try:
        return section.model_validate(raw_config)
    except ValidationError as error:
        raise InputError(_format_validation_error(error)) from error


def _format_validation_error(error: ValidationError) -> str:
    problem = get_primary_error(error)
    key = ".".join(part for part in problem.location[:2] if isinstance(part, str))
    if problem.is_unknown_key:
        return format_unknown_key(key)
    if key not in FIELDS:
        key = key.partition(".")[0]  # the second part is a union member or a dictionary key
    if problem.error_type == "missing":
        return f"'{key}' is required."
    reason = "should be a table" if problem.error_type == "model_type" else problem.message.removeprefix("Input ")
    return f"'{key}' {reason[0].lower()}{reason[1:]}, not {problem.value!r:.60}."
