"""Parses all TOML input: sessions, `--set` values, configuration files and themes."""

import re
import tomllib
import unicodedata
from typing import Any

from workbench.errors import InputError

MAX_DEPTH = 50
MAX_INTEGER_DIGITS = 4000  # Python refuses to parse or print an integer of over 4,300 digits
_INTEGER_BOUND = 10**MAX_INTEGER_DIGITS
_DEPTH_MESSAGE = f"lists or tables are nested more than {MAX_DEPTH} levels deep."
_DIGITS_MESSAGE = f"an integer has more than {MAX_INTEGER_DIGITS:,} digits."


class TomlSyntaxError(InputError):
    """The text is not TOML, as opposed to TOML that exceeds a limit."""


def parse_toml(text: str, *, allow_nul: bool = True) -> dict[str, Any]:
    """Raise an InputError that names the line or key. The caller adds the file name."""
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # Pasted text often has no-break spaces and curly quotes, which look like ASCII, so the character is named.
        character = error.doc[error.pos : error.pos + 1]
        character_note = (
            "" if character.isascii() else f": found U+{ord(character):04X} {unicodedata.name(character, '')}"
        )
        raise TomlSyntaxError(f"{error}{character_note}".rstrip()) from error
    except RecursionError as error:
        raise InputError(_DEPTH_MESSAGE) from error
    except ValueError as error:  # from int(), which reports no position
        longest_digit_match = max(re.finditer(r"[\d_]+", text), key=lambda match: len(match[0]))
        line_number = text.count("\n", 0, longest_digit_match.start()) + 1
        raise InputError(f"{_DIGITS_MESSAGE.removesuffix('.')} (at line {line_number}).") from error
    check_limits(document, allow_nul=allow_nul)
    return document


def check_limits(value: object, path: tuple[str, ...] = (), depth: int = 0, *, allow_nul: bool = True) -> None:
    """Reject values that later recursion or `repr` would fail on. `path` contains the keys that lead to `value`."""
    error_message = None
    if depth > MAX_DEPTH:
        error_message = _DEPTH_MESSAGE
    elif isinstance(value, dict):
        for key, item in value.items():
            check_limits(item, (*path, key), depth + 1, allow_nul=allow_nul)
    elif isinstance(value, list):
        for item in value:
            check_limits(item, path, depth + 1, allow_nul=allow_nul)
    elif isinstance(value, int) and abs(value) >= _INTEGER_BOUND:
        error_message = _DIGITS_MESSAGE
    elif isinstance(value, str) and not allow_nul and "\0" in value:
        error_message = "a string contains a NUL character."
    if error_message:
        raise InputError(f"in '{'.'.join(path[:2]):.60}', {error_message}")
