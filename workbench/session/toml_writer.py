"""Formats a session as TOML, preserving the comments and layout of its previous text."""

import re
from collections.abc import MutableMapping
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any

import tomlkit
from tomlkit.items import AoT

from workbench.config.dotted_keys import RawConfig
from workbench.config.schema import FIELDS
from workbench.utils.toml_parser import parse_toml

# Strings are matched too, so that a # inside one is skipped.
COMMENT_PATTERN = re.compile(r""""{3}(?:\\.|.)*?"{3}|'{3}.*?'{3}|"(?:\\.|[^"\n])*"|'[^'\n]*'|(#[^\n]*)""", re.DOTALL)
# The settings that map text to text, such as `names`. They are written as inline tables, not as sections.
INLINE_TABLE_NAMES = {key.rpartition(".")[2] for key, field in FIELDS.items() if field.annotation == dict[str, str]}


def format_session(raw_config: RawConfig, original_text: str = "") -> str:
    """The text `original_text`, modified only where `raw_config` differs from it."""
    raw_config = _replace_none(raw_config)
    with suppress(Exception):
        document = tomlkit.parse(original_text if original_text.endswith("\n") else f"{original_text}\n")
        _update_table(document, parse_toml(original_text), raw_config)
        text = tomlkit.dumps(document)
        if parse_toml(text) == raw_config:
            return text
    # tomlkit cannot edit some layouts in place, such as dotted keys. The comments then move to the top of a new text.
    document = tomlkit.document()
    _update_table(document, {}, raw_config)
    comments = "".join(f"{match[1]}\n" for match in COMMENT_PATTERN.finditer(original_text) if match[1])
    return comments + tomlkit.dumps(document)


def _replace_none(value: Any) -> Any:
    """An arm that unsets a setting is written with "", since TOML has no null."""
    if isinstance(value, dict):
        return {key: _replace_none(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_none(item) for item in value]
    return "" if value is None else value


def _update_table(table: MutableMapping[str, Any], old_config: RawConfig, new_config: RawConfig) -> None:
    for key in old_config.keys() - new_config.keys():
        del table[key]
    for key, value in new_config.items():
        old_value = old_config.get(key)
        if value == old_value:
            continue
        if isinstance(value, dict) and key not in INLINE_TABLE_NAMES:
            _update_table(table.setdefault(key, {}), old_value or {}, value)
        elif isinstance(value, list) and isinstance(old_value, list) and old_value:
            _update_array(table[key], old_value, value)
        else:
            table[key] = _create_item(value)


def _update_array(array: Any, old_values: list[Any], new_values: list[Any]) -> None:
    """Modify only the items that changed, so that the comments between the others are preserved."""
    matcher = SequenceMatcher(None, list(map(repr, old_values)), list(map(repr, new_values)), autojunk=False)
    for operation, old_start, old_end, new_start, new_end in reversed(matcher.get_opcodes()):
        if operation == "equal":
            continue
        new_items = [
            value if isinstance(array, AoT) else _create_item(value) for value in new_values[new_start:new_end]
        ]
        replaced_count = min(len(new_items), old_end - old_start)
        for index in reversed(range(old_start + replaced_count, old_end)):
            del array[index]
        for offset, item in enumerate(new_items):
            if offset < replaced_count:
                array[old_start + offset] = item
            else:
                array.insert(old_start + offset, item)


def _create_item(value: Any) -> Any:
    """Dicts become inline tables, a list of dicts has one on each line, and multi-line strings use triple quotes."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _create_item(cell) if isinstance(cell, dict) else cell for key, cell in value.items()})
        return table
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        array = tomlkit.array()
        array.extend(map(_create_item, value))
        return array.multiline(True)
    if isinstance(value, str) and "\n" in value.strip() and "\r" not in value and not value.startswith("\n"):
        return tomlkit.string(value, multiline=True)
    return value
