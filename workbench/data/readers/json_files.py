"""Reads JSON and JSONL files."""

import io
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.config.schema import Row
from workbench.data.readers.base import ParsedFile, ReadOptions, check_row_count
from workbench.data.readers.grid import Line, split_grid
from workbench.data.readers.json_rows import Records, expand_records, find_records
from workbench.data.table import FileLayout, format_cell, normalize_cell
from workbench.errors import InputError
from workbench.utils.file_io import decode_data_file

MAX_DEPTH = 100
INSTRUCTION_KEYS = ("definition", "instruction", "instructions", "task_prefix")
DECODER = json.JSONDecoder(parse_int=str, parse_float=lambda text: text.removesuffix(".0"), parse_constant=lambda _: "")
TWO_JSON_LINES_PATTERN = re.compile(r"\s*[{\[][^\r\n]*[}\]][ \t]*[\r\n]\s*[{\[]")
ARRAY_OF_CONTAINERS_PATTERN = re.compile(r"\s*\[\s*[{\[]")
SURROGATE_ESCAPE_PATTERN = re.compile(r"\\u[dD][89a-fA-F]")


def read_json(path: Path, options: ReadOptions) -> ParsedFile:
    """Detects JSON or JSONL from the content, since `.json` and `.jsonl` files occur with either format."""
    decoded_file = decode_data_file(path, options.encoding, options.section)
    text = decoded_file.text
    has_value_per_line = TWO_JSON_LINES_PATTERN.match(text)
    is_json_lines = has_value_per_line or (
        path.suffix.lower() != ".json" and not ARRAY_OF_CONTAINERS_PATTERN.match(text)
    )
    read_format = _read_json_lines if is_json_lines else _read_json_document
    parsed_file = read_format(path, text, options)
    return replace(parsed_file, layout=replace(parsed_file.layout, encoding=decoded_file.encoding))


def _read_json_lines(path: Path, text: str, options: ReadOptions) -> ParsedFile:
    # `splitlines` would also split at U+2028, which a JSON string can contain unescaped.
    lines = {number: line for number, line in enumerate(io.StringIO(text, newline=""), 1) if line.strip()}
    check_row_count(path, len(lines))
    line_values = [_parse_json(path, line, number) for number, line in lines.items()]
    records = expand_records(path, line_values, options)
    if records.rows_key or _is_array_table(line_values):
        return _convert_records(path, records, options)
    rows = [_convert_to_row(path, "line", number, record) for number, record in zip(lines, line_values, strict=True)]
    return ParsedFile(rows, records=list(lines.values()), line_numbers=list(lines))


def _read_json_document(path: Path, text: str, options: ReadOptions) -> ParsedFile:
    document = _parse_json(path, text, 1)
    parsed_file = _convert_records(path, find_records(path, document, options), options)
    fields = document if isinstance(document, dict) and parsed_file.layout.rows_key else {}
    instruction_texts = [format_cell(value) for key, value in fields.items() if key.casefold() in INSTRUCTION_KEYS]
    return replace(parsed_file, layout=replace(parsed_file.layout, instructions="\n".join(instruction_texts)))


def _is_array_table(records: list[Any]) -> bool:
    return bool(records) and all(isinstance(record, list) and len(record) > 1 for record in records)


def _convert_records(path: Path, source: Records, options: ReadOptions) -> ParsedFile:
    """Each object is a row. Arrays are the lines of a table, which may have a header."""
    records = source.items
    check_row_count(path, len(records))
    if not _is_array_table(records):
        rows = [_convert_to_row(path, "row", number, record) for number, record in enumerate(records, 1)]
        return ParsedFile(rows, FileLayout(rows_key=source.rows_key))
    for number, record in enumerate(records, 1):
        if len(record) != len(records[0]):
            raise InputError(f"{path}, row {number}: {len(record)} values, where row 1 has {len(records[0])}.")
        _check_depth(path, "row", number, record)
    lines = [Line(number, [*map(format_cell, record)]) for number, record in enumerate(records, 1)]
    grid = split_grid(path, [line for line in lines if line.filled_count], options)
    objects = {line.number: dict(zip(grid.columns, records[line.number - 1], strict=False)) for line in grid.data_lines}
    rows = [_convert_to_row(path, "row", number, item) for number, item in objects.items()]
    return ParsedFile(rows, replace(grid.layout, rows_key=source.rows_key))


def _parse_json(path: Path, text: str, first_line: int) -> Any:
    try:
        value = DECODER.decode(text.rstrip())
        if SURROGATE_ESCAPE_PATTERN.search(text):
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg}).") from error
    except UnicodeEncodeError as error:
        raise InputError(f"{path}, line {first_line}: a string has an unpaired UTF-16 surrogate.") from error
    except RecursionError as error:
        raise InputError(f"{path}, line {first_line}: nested too deeply.") from error
    return value


def _convert_to_row(path: Path, unit: str, number: int, item: Any) -> Row:
    if not isinstance(item, dict):
        raise InputError(f"{path}, {unit} {number}: each row should be a JSON object.")
    row = {}
    for key, value in item.items():
        if isinstance(value, str):
            row[key.strip()] = value.strip()
            continue
        if isinstance(value, list | dict):
            _check_depth(path, unit, number, value)
        row[key.strip()] = normalize_cell(value)
    return row


def _check_depth(path: Path, unit: str, number: int, container: Any) -> None:
    """Raise if `container` exceeds `MAX_DEPTH`. `DECODER` accepts depths that would overflow recursive functions."""
    level_containers = [container]
    for _ in range(MAX_DEPTH):
        children = (child for item in level_containers for child in (item.values() if isinstance(item, dict) else item))
        level_containers = [child for child in children if isinstance(child, list | dict)]
        if not level_containers:
            return
    raise InputError(f"{path}, {unit} {number}: nested too deeply; the limit is {MAX_DEPTH} levels.")
