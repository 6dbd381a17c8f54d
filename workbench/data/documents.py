"""Reads document files. Each is stored as a `Table`, so that snapshots handle it like a data file."""

from pathlib import Path
from typing import Any

lazy import pypdfium2

from workbench.data.readers import READERS, read_table
from workbench.data.readers.base import ReadOptions
from workbench.data.table import Table, format_cell, split_cell_values
from workbench.data.targets import parse_list_cell
from workbench.errors import InputError
from workbench.utils.file_io import cache_by_file_version, read_text
from workbench.utils.paths import expand_user_path

Document = str | tuple[str, ...]
"""A string that is split into pages, or a tuple of passages that are one page each."""

MAX_BYTES = 200_000_000
MAX_LISTED_PAGES = 10


def read_document(directory: Path, name: str) -> Table:
    if is_passage_file(name):
        return read_table(directory, name, ReadOptions())
    return _read_text_document(directory / expand_user_path(name))


def is_passage_file(name: str) -> bool:
    return Path(name).suffix.lower() in READERS.keys() - {".txt"}


@cache_by_file_version
def _read_text_document(path: Path) -> Table:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 1_000_000} MB, the limit for a document.")
    pages = _read_pdf_pages(path) if path.suffix.lower() == ".pdf" else [read_text(path)]
    text = "\n\n".join(pages)
    if "\0" in text:
        raise InputError(f"{path} is not text, Markdown or PDF. Convert it to one of these formats.")
    if not text.strip():
        raise InputError(f"{path} contains no text. Run OCR on a scanned document first.")
    empty_pages = [number for number, page in enumerate(pages, 1) if not page.strip()]
    empty_page_fields = {"empty_pages": empty_pages, "page_count": len(pages)} if empty_pages else {}
    return Table(path.name, [{"text": text, **empty_page_fields}])


def describe_empty_pages(table: Table) -> str | None:
    """A notice if `table` is a PDF with pages that have no text."""
    row = {} if is_passage_file(table.name) else table.rows[0]
    if not (page_numbers := split_cell_values(row.get("empty_pages"))):
        return None
    page_list = ", ".join(page_numbers[:MAX_LISTED_PAGES]) + (", …" if len(page_numbers) > MAX_LISTED_PAGES else "")
    verb = "has" if len(page_numbers) == 1 else "have"
    noun = "page" if len(page_numbers) == 1 else "pages"
    page_count = format_cell(row.get("page_count"))
    return (
        f"{len(page_numbers)} of {page_count} pages of {table.name} {verb} no text ({noun} {page_list}), "
        "so the model sees nothing of them. Scanned pages need text recognition (OCR) first."
    )


def convert_table_to_document(table: Table) -> Document:
    return tuple(split_cell_values(table.rows)) if is_passage_file(table.name) else str(table.rows[0]["text"])


def convert_cell_to_document(cell: Any) -> Document:
    value = parse_list_cell(cell)
    return tuple(split_cell_values(value)) if isinstance(value, list) else format_cell(value)


def convert_document_to_text(document: Document) -> str:
    return document if isinstance(document, str) else "\n\n".join(document)


def _read_pdf_pages(path: Path) -> list[str]:
    try:
        with pypdfium2.PdfDocument(path) as pdf:
            pages = [page.get_textpage().get_text_range() for page in pdf]
    except pypdfium2.PdfiumError as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    # PDFium writes U+FFFE for a hyphen at the end of a line, and omits the line break.
    return [page.replace("\r\n", "\n").replace("\ufffe", "-") for page in pages]
