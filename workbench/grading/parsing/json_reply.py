"""Extraction of candidate answers from a JSON reply."""

import json
import re
from collections.abc import Iterator
from typing import Any

from workbench.data.table import format_cell

ANSWER_KEYS = ("finalanswer", "answer", "correctanswer", "label", "choice", "答案")
RESULT_KEYS = ("prediction", "verdict", "result", "summary")
COMMENT_KEY_PATTERN = re.compile(
    r"reason|expla|rational|justif|thought|think|analy|step|work|confiden|probab|note|question|unit"
)
OBJECT_START_PATTERN = re.compile(r'\{\s*"')
JSON_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
MAX_OBJECTS = 16
MAX_DEPTH = 4


def find_json_values(text: str, cue: str) -> list[str] | None:
    """The answer field of the last object that has one, or else the values of the last object's fields.

    In the latter case, keys that match `COMMENT_KEY_PATTERN` are skipped. None if `text` contains no JSON object.
    """
    objects = [dict(_iter_fields(value)) for value in _iter_objects(text)]
    if not objects:
        return None
    for fields in reversed(objects):
        for key in (*ANSWER_KEYS, _normalize_key(cue), *RESULT_KEYS):
            if key in fields:
                return [fields[key]]
    return [value for key, value in objects[-1].items() if not COMMENT_KEY_PATTERN.search(key)]


def _iter_objects(text: str) -> Iterator[dict[str, Any]]:
    position = 0
    for _ in range(MAX_OBJECTS):
        if not (match := OBJECT_START_PATTERN.search(text, position)):
            return
        try:
            value, position = JSON_DECODER.raw_decode(text, match.start())
        except json.JSONDecodeError, RecursionError:
            position = match.end()
        else:
            yield value


def _iter_fields(fields: dict[str, Any], depth: int = 0) -> Iterator[tuple[str, str]]:
    """Nested fields are yielded first, so that an outer field of the same name replaces them in a `dict`."""
    for key, value in fields.items():
        if isinstance(value, dict) and depth < MAX_DEPTH and not COMMENT_KEY_PATTERN.search(key.casefold()):
            yield from _iter_fields(value, depth + 1)
    for key, value in fields.items():
        if not isinstance(value, dict):
            elements = value if isinstance(value, list) else [value]
            scalars = [format_cell(item) for item in elements if not isinstance(item, dict | list)]
            yield _normalize_key(key), ", ".join(scalars)


def _normalize_key(key: str) -> str:
    return re.sub(r"[\W_]", "", key.casefold())
