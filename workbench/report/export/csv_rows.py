"""The CSV export: one row for each prediction."""

import csv
import io
import re
from typing import BinaryIO

from workbench.report.export.prediction_records import iter_prediction_records
from workbench.report.export.source import ExportSource
from workbench.report.formatting import escape_control_characters

CSV_COLUMNS = ("arm", "query", "state", "prediction", "gold", "score", "output", "prompt")
BYTE_ORDER_MARK = "\ufeff"  # Excel reads a file as UTF-8 only if it starts with a BOM.
FORMULA_PREFIXES = ("=", "+", "-", "@")
PLAIN_NUMBER_PATTERN = re.compile(r"\s*[-+]?[\d.]+")


def write_csv(source: ExportSource, stream: BinaryIO) -> None:
    stream.write(f"{BYTE_ORDER_MARK}{','.join(CSV_COLUMNS)}\r\n".encode())
    for record in iter_prediction_records(source.store, source.report.run):
        line = io.StringIO()
        csv.writer(line).writerow(_escape_cell(record[column]) for column in CSV_COLUMNS)
        stream.write(line.getvalue().encode())


def _escape_cell(cell: object) -> object:
    """Escape control characters, and prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    if not isinstance(cell, str):
        return cell
    text = escape_control_characters(cell)
    is_formula = cell.lstrip().startswith(FORMULA_PREFIXES) and not PLAIN_NUMBER_PATTERN.fullmatch(cell)
    return f"'{text}" if is_formula else text
