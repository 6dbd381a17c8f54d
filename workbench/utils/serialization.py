"""Serializing the values that JSON and UTF-8 cannot represent: non-finite floats and lone surrogates."""

import json
import re
from typing import Any

SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")
STRING_OR_CONSTANT_PATTERN = re.compile(r'"(?:[^"\\]++|\\.)*+"|Infinity|NaN')
# JSON's grammar allows 1e999, and a double-precision parser reads it as infinity.
CONSTANT_REPLACEMENTS = {"Infinity": "1e999", "NaN": "null"}


def format_json(value: object, **options: Any) -> str:
    """`json.dumps` whose output is always valid JSON. Infinities round-trip, and NaN becomes null."""
    text = json.dumps(value, **options)
    if not any(constant in text for constant in CONSTANT_REPLACEMENTS):
        return text
    return STRING_OR_CONSTANT_PATTERN.sub(lambda match: CONSTANT_REPLACEMENTS.get(match[0], match[0]), text)


def format_compact_json(value: object) -> str:
    return format_json(value, separators=(",", ":"))


def replace_surrogates(text: str) -> str:
    """Replace each surrogate with U+FFFD. They come from JSON escapes and from undecodable command-line arguments."""
    return text if text.isascii() else SURROGATE_PATTERN.sub("\ufffd", text)
