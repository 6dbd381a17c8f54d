"""Parsing a bundle's JSON lines within limits on size, memory and nesting."""

import gzip
import json
import re
from collections.abc import Iterator
from typing import Any

import psutil

from workbench.utils.serialization import replace_surrogates

MAX_UNPACKED_BYTES = 2_000_000_000
MAX_DEPTH = 128  # exceeds the nesting limit of a data file, because a bundle contains data rows
CHUNK_BYTES = 1_000_000
# One line contains all the data files, so a large bundle needs more memory than any fixed limit that stops a small
# decompression bomb.
BASE_MEMORY_LIMIT = 1_000_000_000
MEMORY_PER_COMPRESSED_BYTE = 1000
# Approximate bytes that `json.loads` allocates: for each byte of input, and for each object, array and further item.
MEMORY_PER_BYTE = 3
MEMORY_PER_DELIMITER = {b"{": 200, b"[": 100, b",": 80}
SURROGATE_ESCAPE_PATTERN = re.compile(rb"\\u[dD][89a-fA-F]")


class UnsupportedBundleError(Exception):
    """The bundle exceeds a limit or has a newer version. The message is appended to the bundle's path."""


class LineReader(Iterator[dict[str, Any]]):
    def __init__(self, file: gzip.GzipFile, compressed_size: int) -> None:
        self.file = file
        self.line_number = 0
        self.unpacked_size = 0
        size_based_limit = BASE_MEMORY_LIMIT + MEMORY_PER_COMPRESSED_BYTE * compressed_size
        self.memory_limit = min(size_based_limit, psutil.virtual_memory().available)

    def __next__(self) -> dict[str, Any]:
        self.line_number += 1
        if not (line := self._read_line()):
            raise StopIteration
        value = json.loads(line.decode())
        if not isinstance(value, dict):
            raise ValueError("expected a JSON object")
        if line.count(b"[") + line.count(b"{") > MAX_DEPTH or SURROGATE_ESCAPE_PATTERN.search(line):
            _sanitize_in_place(value, depth=1)
        return value

    def _read_line(self) -> bytearray:
        """Read in chunks, so that reading ends as soon as a limit is exceeded."""
        line = bytearray()
        memory_estimate = 0
        while not line.endswith(b"\n") and (chunk := self.file.readline(CHUNK_BYTES)):
            self.unpacked_size += len(chunk)
            if self.unpacked_size > MAX_UNPACKED_BYTES:
                raise UnsupportedBundleError(f"unpacks to over {MAX_UNPACKED_BYTES / 1e9:g} GB, the limit for a bundle")
            memory_estimate += estimate_parse_memory(chunk)
            if memory_estimate > self.memory_limit:
                raise UnsupportedBundleError(
                    f"needs over {self.memory_limit / 1e9:.1f} GB of memory to parse line {self.line_number:,}, "
                    "the limit for a bundle of its size on this machine"
                )
            line += chunk
        return line


def estimate_parse_memory(text: bytes) -> int:
    """Delimiters inside strings are counted too, so the result is an overestimate."""
    delimiter_bytes = sum(size * text.count(delimiter) for delimiter, size in MEMORY_PER_DELIMITER.items())
    return MEMORY_PER_BYTE * len(text) + delimiter_bytes


def _sanitize_in_place(container: dict[Any, Any] | list[Any], depth: int) -> None:
    """Enforce `MAX_DEPTH`, and replace lone surrogates in keys and values."""
    if depth > MAX_DEPTH:
        raise ValueError(f"values are nested more than {MAX_DEPTH} deep")
    if isinstance(container, dict) and not all(map(str.isascii, container)):
        sanitized_entries = {replace_surrogates(key): value for key, value in container.items()}
        container.clear()
        container.update(sanitized_entries)
    items = container.items() if isinstance(container, dict) else enumerate(container)
    for key, value in items:
        if isinstance(value, str):
            container[key] = replace_surrogates(value)
        elif isinstance(value, dict | list):
            _sanitize_in_place(value, depth + 1)
