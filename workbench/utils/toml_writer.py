"""Formats one value as inline TOML."""

from typing import Any

lazy import tomlkit
lazy from tomlkit.items import Item, KeyType, SingleKey


def format_toml_value(value: Any) -> str:
    """`value` on one line, with quoted keys. TOML has no null, so None is written as "", which unsets a setting."""
    return _create_inline_item(value).as_string()


def _create_inline_item(value: Any) -> Item:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        for key, item in value.items():
            table.add(SingleKey(str(key), KeyType.Basic), _create_inline_item(item))
        return table
    if isinstance(value, list | tuple):
        array = tomlkit.array()
        array.extend(map(_create_inline_item, value))
        return array
    scalar: Item = tomlkit.item("" if value is None else value)
    return scalar
