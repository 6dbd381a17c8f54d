"""Reads text files in any supported encoding, and writes files atomically."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, Concatenate

from workbench.errors import InputError
from workbench.utils.decoding import DecodedText, decode_content
from workbench.utils.partial_files import open_replacement
from workbench.utils.toml_parser import parse_toml

CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1e]")
SAMPLE_LENGTH = 65_536


def cache_by_file_version[**P, T](read_file: Callable[Concatenate[Path, P], T]) -> Callable[Concatenate[Path, P], T]:
    """Cache the results of `read_file` by its positional arguments and by the file's size, mtime and ctime."""
    read_version = lru_cache(maxsize=16)(lambda version, *arguments: read_file(*arguments))  # type: ignore[call-arg]

    def read_cached(path: Path, /, *arguments: P.args, **_: P.kwargs) -> T:
        with _translate_read_errors(path):
            stat = path.stat()
        return read_version((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns), path, *arguments)

    return read_cached


def decode_file(path: Path, encoding: str | None = None, section: str = "") -> DecodedText:
    """`section` is `queries` or `demos` for a file that has an `encoding` setting, which error messages then name."""
    with _translate_read_errors(path):
        content = path.read_bytes()
    return decode_content(path, content, encoding, section)


def decode_data_file(path: Path, encoding: str | None, section: str) -> DecodedText:
    decoded_file = decode_file(path, encoding, section)
    if _is_binary(decoded_file.text):
        raise InputError(
            f"{path} contains binary data, not text. If it is UTF-16 without a byte-order mark, "
            f"set '{section or 'queries'}.encoding' (--encoding) to utf-16-le."
        )
    return decoded_file


def _is_binary(text: str) -> bool:
    sample = text[:SAMPLE_LENGTH]
    return len(CONTROL_CHARACTER_PATTERN.findall(sample)) > max(1, len(sample) // 50)


def read_text(path: Path) -> str:
    return io.StringIO(decode_file(path).text, newline=None).read()


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return parse_toml(text, allow_nul=False)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:  # a NUL character, or a lone surrogate
        raise InputError(f"Cannot read {str(path)!r}: it is not a valid path.") from error


@contextmanager
def open_atomic_writer(path: Path, mode_source: Path | None = None) -> Iterator[BinaryIO]:
    """Replace `path` atomically, so that a crash leaves either the old content or the new.

    The file gets the permissions of `mode_source`. By default it keeps its own.
    """
    target = path.resolve()
    try:
        if path.exists() and not path.is_file():  # a pipe or a device
            with path.open("wb") as file:
                yield file
            return
        with open_replacement(target, mode_source or target) as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def write_bytes(path: Path, content: bytes, mode_source: Path | None = None) -> None:
    with open_atomic_writer(path, mode_source) as file:
        file.write(content)
