"""Reads text files in which each line is a label, a space and a text, as in fastText's format."""

import io
import re
from pathlib import Path

from workbench.config.schema import Row
from workbench.data.readers.base import ParsedFile, ReadOptions, check_row_count
from workbench.data.table import FileLayout, format_cell, split_cell_values
from workbench.errors import InputError
from workbench.utils.file_io import decode_data_file

PREFIX = "__label__"
PREFIXED_LABEL_PATTERN = re.compile(rf"(?<!\S){PREFIX}(\S+?)(?:\s*,)?(?:\s+|$)")


def read_labelled_lines(path: Path, options: ReadOptions) -> ParsedFile:
    decoded_file = decode_data_file(path, options.encoding, options.section)
    lines = {number: line for number, line in enumerate(io.StringIO(decoded_file.text, newline=""), 1) if line.strip()}
    check_row_count(path, len(lines))
    prefix = PREFIX if PREFIX in decoded_file.text else ""
    if not prefix and path.suffix.lower() != ".txt":
        raise InputError(f"'{options.section}.label_first' is set, but {path} is not a .txt file and has no {PREFIX}.")
    rows = [_parse_line(line.strip(), prefix) for line in lines.values()]
    return ParsedFile(rows, FileLayout(decoded_file.encoding), list(lines.values()), list(lines), label_prefix=prefix)


def format_labelled_line(row: Row, prefix: str) -> str:
    labels = [prefix + label for label in split_cell_values(row.get("label"))]
    line = " ".join([*labels, format_cell(row.get("text"))])
    parsed_row = _parse_line(line, prefix)
    if "\n" in line or parsed_row != {"label": row.get("label", ""), "text": format_cell(row.get("text"))}:
        raise InputError(f"{line!r:.60} is not one line of a label and a text, so it stays in the session.")
    return line


def _parse_line(line: str, prefix: str) -> Row:
    if prefix:
        labels = PREFIXED_LABEL_PATTERN.findall(line)
        return {
            "label": labels if len(labels) > 1 else "".join(labels),
            "text": PREFIXED_LABEL_PATTERN.sub("", line).strip(),
        }
    label, *remainder = line.split(maxsplit=1) or [""]
    return {"label": label.removesuffix(":"), "text": "".join(remainder)}
