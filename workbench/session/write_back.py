"""Writes a session's row edits to their data file. Unedited content is preserved byte for byte."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import Path
from typing import Any

from workbench.config.schema import Row, Source
from workbench.data.cells import nest_cell
from workbench.data.readers import parse_file
from workbench.data.readers.base import ParsedFile
from workbench.data.readers.labelled_lines import format_labelled_line
from workbench.data.row_edits import RowEntry
from workbench.data.sample import Sample
from workbench.errors import InputError
from workbench.experiment.experiment import Experiment
from workbench.experiment.gold_checks import find_gold_lists
from workbench.utils.file_io import decode_file, write_bytes

LINE_END_PATTERN = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class FileRewrite:
    path: Path
    content: bytes
    written_row_count: int
    """The number of new or changed rows."""
    dropped_row_count: int
    """The number of the file's rows that are removed or replaced."""

    @property
    def backup_path(self) -> Path:
        return self.path.with_name(f"{self.path.name}.bak")

    def apply_edits(self) -> None:
        write_bytes(self.backup_path, self.path.read_bytes(), mode_source=self.path)
        write_bytes(self.path, self.content)


def plan_rewrite(path: Path, experiment: Experiment, source: Source, entries: Sequence[RowEntry]) -> FileRewrite:
    options = experiment.get_read_options(source.table_name)
    if not path.is_file() or (parsed_file := parse_file(path, options)).records is None:
        raise InputError(
            f"Rows can be written back only to CSV, TSV and JSONL with one row on each line. "
            f"Edits to {path.name} stay in the session."
        )
    original_text, encoding, byte_order_mark = decode_file(path, options.encoding, options.section)
    kept_indices = {entry for entry in entries if isinstance(entry, int)}
    dropped_indices = [index for index in range(len(parsed_file.rows)) if index not in kept_indices]
    records = [
        parsed_file.records[entry]
        if isinstance(entry, int)
        else _format_record(parsed_file, parsed_file.records, entry, dropped_indices)
        for entry in entries
    ]
    # The file is validated when the session is reloaded, so rows that would fail must not be written.
    task = experiment.session.task
    inline_samples = [Sample(task, entry) for entry in entries if isinstance(entry, dict)]
    for error_message in find_gold_lists(task, inline_samples):
        raise InputError(f"The edits stay in the session. In {path.name}, {error_message}")
    gaps = _find_gaps(original_text, parsed_file.records, parsed_file.line_numbers)
    text = _join_lines(list(_interleave_gaps(gaps, entries, records)), original_text)
    try:
        return FileRewrite(
            path, byte_order_mark + text.encode(encoding), len(entries) - len(kept_indices), len(dropped_indices)
        )
    except UnicodeEncodeError as error:
        raise InputError(f"{path.name} is saved as {encoding}, which has no {text[error.start]!r}.") from error


def _find_gaps(text: str, records: list[str], line_numbers: list[int]) -> list[str]:
    """The text before each record, and after the last: titles, headers and blank lines."""
    lines = list(io.StringIO(text, newline=""))
    gaps = []
    end = 0
    for record, line_number in zip(records, line_numbers, strict=True):
        gaps.append("".join(lines[end : line_number - 1]))
        end = line_number + len(LINE_END_PATTERN.findall(record.rstrip("\r\n")))
    return [*gaps, "".join(lines[end:])]


def _interleave_gaps(gaps: list[str], entries: Sequence[RowEntry], records: list[str]) -> Iterator[str]:
    """Yield `records` with each gap once, in order. A gap stays before its record unless that record has moved."""
    yield gaps[0]
    if len(gaps) == 1:
        yield from records
        return
    inner_gaps = ["", *gaps[1:-1]]
    indices = [entry if isinstance(entry, int) else -1 for entry in entries]
    matcher = SequenceMatcher(None, range(len(inner_gaps)), indices, autojunk=False)
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        for pair in zip_longest(inner_gaps[old_start:old_end], records[new_start:new_end], fillvalue=""):
            yield from pair
    yield gaps[-1]


def _join_lines(segments: list[str], original_text: str) -> str:
    """Terminate `segments` with the first line ending of `original_text`. A missing final newline stays missing."""
    line_end = match[0] if (match := LINE_END_PATTERN.search(original_text)) else "\n"
    *terminated_segments, last_segment = [segment for segment in segments if segment] or [""]
    if original_text.endswith(("\n", "\r")):
        terminated_segments.append(last_segment)
        last_segment = ""
    return (
        "".join(segment if segment.endswith(("\n", "\r")) else segment + line_end for segment in terminated_segments)
        + last_segment
    )


def _format_record(parsed_file: ParsedFile, records: list[str], row: Row, dropped_indices: list[int]) -> str:
    """`row` in the file's format. In JSONL, cells that equal those of the most similar dropped row keep its types."""
    if parsed_file.layout.delimiter:
        return _format_delimited(parsed_file, row)
    if parsed_file.label_prefix is not None:
        return format_labelled_line(row, parsed_file.label_prefix)

    def count_shared_cells(index: int) -> int:
        return len([column for column, cell in parsed_file.rows[index].items() if row.get(column) == cell])

    origin_index = max(dropped_indices, key=count_shared_cells, default=None)
    # An edit to a nested field is stored under its dotted path.
    for column in [column for column in row if origin_index is None or column not in parsed_file.rows[origin_index]]:
        row = nest_cell(row, column)
    if origin_index is not None:
        row = _restore_types(row, parsed_file.rows[origin_index], json.loads(records[origin_index]))
    return json.dumps(row, ensure_ascii=False)


def _restore_types(edited_value: Any, original_value: Any, json_value: Any) -> Any:
    """Restore the type from `json_value` wherever `edited_value` equals `original_value`, its stringified form."""
    if edited_value == original_value:
        return json_value
    if isinstance(edited_value, dict) and isinstance(json_value, dict):
        return {
            key: _restore_types(cell, original_value.get(key), json_value[key]) if key in json_value else cell
            for key, cell in edited_value.items()
        }
    if isinstance(edited_value, list) and isinstance(json_value, list) and len(edited_value) == len(json_value):
        return list(map(_restore_types, edited_value, original_value, json_value, strict=True))
    return edited_value


def _format_delimited(parsed_file: ParsedFile, row: Row) -> str:
    for column, cell in row.items():
        is_unquotable = parsed_file.has_literal_quotes and ("\n" in cell or "\t" in cell)
        if column not in parsed_file.columns or not isinstance(cell, str) or is_unquotable:
            raise InputError(f"The file cannot store {cell!r:.40} in a column '{column}', so it stays in the session.")
    cells = [row.get(column, "") for column in parsed_file.columns]
    if parsed_file.has_literal_quotes:
        return parsed_file.layout.delimiter.join(cells)
    line = io.StringIO()
    csv.writer(line, delimiter=parsed_file.layout.delimiter).writerow(cells)
    return line.getvalue().removesuffix("\r\n")
