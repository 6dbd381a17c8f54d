"""Reads CSV and TSV files."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from workbench.data.column_names import is_known_column_name
from workbench.data.readers.base import MAX_ROWS, ParsedFile, ReadOptions
from workbench.data.readers.grid import HEADER_SEARCH_LINES, SAMPLE_LINE_COUNT, Line, convert_to_rows, split_grid
from workbench.errors import InputError
from workbench.utils.file_io import decode_data_file

DELIMITERS = "\t;,|"
SINGLE_COLUMN_DELIMITER = "\x1f"  # a control character that does not occur in text
MIN_CONSISTENT_SHARE = 0.75
csv.field_size_limit(2**31 - 1)  # a cell can contain a whole document


def read_delimited(path: Path, options: ReadOptions) -> ParsedFile:
    decoded_file = decode_data_file(path, options.encoding, options.section)
    raw_lines = list(io.StringIO(decoded_file.text, newline=""))
    delimiter = _detect_delimiter(path, raw_lines, options)
    has_literal_quotes = delimiter == "\t" and _has_literal_quotes(path, raw_lines)
    lines = _iter_lines(path, raw_lines, delimiter, has_literal_quotes=has_literal_quotes)
    grid = split_grid(path, list(islice(lines, MAX_ROWS + HEADER_SEARCH_LINES)), options)
    hint = "" if delimiter == "\t" else "Quote any cell that contains the delimiter or a line break."
    return ParsedFile(
        rows=list(convert_to_rows(path, grid, options, hint)),
        layout=replace(grid.layout, encoding=decoded_file.encoding, delimiter=delimiter),
        records=[line.text for line in grid.data_lines],
        line_numbers=[line.number for line in grid.data_lines],
        columns=grid.columns,
        has_literal_quotes=has_literal_quotes,
    )


def _iter_lines(path: Path, raw_lines: list[str], delimiter: str, *, has_literal_quotes: bool) -> Iterator[Line]:
    """The non-blank records. A record spans several of `raw_lines` if a quoted cell has a line break."""
    quote_character = None if has_literal_quotes else '"'
    reader = csv.reader(raw_lines, delimiter=delimiter, skipinitialspace=True, quotechar=quote_character)
    cell_pattern = rf'(?: *+"(?:[^"]|"")*+" *|(?! *")[^{delimiter}]*+)'
    record_pattern = re.compile(rf"{cell_pattern}(?:[{delimiter}]{cell_pattern})*+\s*")
    start = 0
    for raw_cells in reader:
        text = "".join(raw_lines[start : reader.line_num])
        line_number = start + 1
        start = reader.line_num
        # The strict mode of `csv` is not used, because it also rejects a space after a closing quote.
        if not has_literal_quotes and '"' in text and not record_pattern.fullmatch(text):
            raise InputError(
                f'{path}, line {line_number}: a double quote is unescaped. Inside a quoted cell, write "".'
            )
        cells = [cell.strip().replace("\r\n", "\n") for cell in raw_cells]
        if any(cells):
            yield Line(line_number, cells, text)


def _detect_delimiter(path: Path, raw_lines: list[str], options: ReadOptions) -> str:
    """The delimiter that yields the session's input columns, or else the most lines of equal width."""
    scores = {delimiter: _score_delimiter(path, raw_lines, delimiter, options) for delimiter in DELIMITERS}
    best_delimiter = max(scores, key=scores.__getitem__)
    has_input_columns, consistent_count = scores[best_delimiter]
    first_lines = [text.strip() for text in raw_lines[:HEADER_SEARCH_LINES]]
    is_single_column = len(options.inputs) == 1 and options.inputs[0] in first_lines
    return (
        best_delimiter if has_input_columns or (consistent_count and not is_single_column) else SINGLE_COLUMN_DELIMITER
    )


def _score_delimiter(path: Path, raw_lines: list[str], delimiter: str, options: ReadOptions) -> tuple[bool, int]:
    """Whether a line has the input columns, and how many lines have the most common width (0 if it is implausible)."""
    lines: list[Line] = []
    with suppress(InputError):  # the lines before a quoting error are still scored
        line_iterator = _iter_lines(path, raw_lines, delimiter, has_literal_quotes=delimiter == "\t")
        lines += islice(line_iterator, SAMPLE_LINE_COUNT)
    if not lines:
        return False, 0
    has_input_columns = bool(options.inputs) and any(
        set(options.inputs) <= set(line.cells) and line.width > 1 for line in lines[:HEADER_SEARCH_LINES]
    )
    width_counts = Counter(len(line.cells) for line in lines)
    consistent_count, width = max((count, width) for width, count in width_counts.items())
    first_line = lines[0]
    is_consistent = len(first_line.cells) == width or consistent_count > MIN_CONSISTENT_SHARE * len(lines)
    # Known column names in the first line confirm the delimiter even if the rows below are wider.
    has_known_header = first_line.width > 1 and any(map(is_known_column_name, first_line.cells))
    is_plausible = width > 1 and (is_consistent or has_known_header)
    return has_input_columns, consistent_count if is_plausible else 0


def _has_literal_quotes(path: Path, raw_lines: list[str]) -> bool:
    """Spreadsheets quote a cell that contains a quote, a tab or a line break. Most other TSV files quote nothing."""
    try:
        quoted_lines = list(_iter_lines(path, raw_lines, "\t", has_literal_quotes=False))
    except InputError:
        return True
    literal_lines = list(_iter_lines(path, raw_lines, "\t", has_literal_quotes=True))
    if [len(line.cells) for line in quoted_lines] != [len(line.cells) for line in literal_lines]:
        # Either a quoted cell contains a tab or a line break, or unbalanced quotes joined several rows.
        return _count_ragged_lines(literal_lines) <= _count_ragged_lines(quoted_lines)
    cells = [cell for line in literal_lines for cell in line.cells if '"' in cell]
    is_header_quoted = bool(literal_lines) and all(cell.startswith('"') for cell in literal_lines[0].cells)
    needs_quoting = any(re.search(r'[",]', cell[1:-1]) for cell in cells)
    are_cells_quoted = needs_quoting and all(cell.startswith('"') for cell in cells)
    return not (is_header_quoted or are_cells_quoted)


def _count_ragged_lines(lines: list[Line]) -> int:
    """The number of `lines` whose cell count differs from the most common one."""
    return len(lines) - max(Counter(len(line.cells) for line in lines).values())
