"""The Markdown export. All text is escaped, so data and model output cannot inject markup."""

import re
from collections.abc import Iterable, Sequence
from typing import BinaryIO

from workbench.report.export.source import ExportSource
from workbench.report.formatting import TERMINAL_PALETTE, truncate_to_line
from workbench.report.provenance import format_provenance
from workbench.report.report import Report
from workbench.report.tables.layout import Column
from workbench.report.tables.run_tables import build_arm_columns

MAX_TEXT_LENGTH = 10_000
SPECIAL_CHARACTER_PATTERN = re.compile(r"([\\`*_\[\]<>|&~$])")


def write_markdown(source: ExportSource, stream: BinaryIO) -> None:
    stream.write(format_markdown(source.report).encode())


def format_markdown(report: Report) -> str:
    sections = [
        f"# {_escape_text(report.headline or 'No result yet')}",
        _escape_text(report.heading),
        _escape_text(report.run.note),
        _format_table(build_arm_columns(report.summary, TERMINAL_PALETTE)),
    ]
    for title, columns in report.supplementary_tables:
        sections.append(f"## {_escape_text(title)}\n\n{_format_table(columns)}")
    sections.append("\n".join(f"- {_escape_text(sentence)}" for sentence in (*report.findings, *report.notices)))
    sections.append(_escape_text(format_provenance(report.run, report.experiment)))
    return "\n\n".join(section for section in sections if section) + "\n"


def _format_table(columns: Sequence[Column]) -> str:
    header = _format_row(column.header for column in columns)
    alignments = "|".join("--:" if column.is_numeric else "---" for column in columns)
    rows = zip(*(column.cells for column in columns), strict=True)
    body = [_format_row(cell.plain for cell in row) for row in rows]
    return "\n".join([header, f"|{alignments}|", *body])


def _format_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escape_text, cells))} |"


def _escape_text(text: str) -> str:
    return SPECIAL_CHARACTER_PATTERN.sub(r"\\\1", truncate_to_line(text, MAX_TEXT_LENGTH))
