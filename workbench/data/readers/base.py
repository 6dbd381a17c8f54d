"""The options that a reader takes, and the result that it returns."""

from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.config.field_metadata import Trait
from workbench.config.schema import Row, Source, list_keys
from workbench.data.table import FileLayout
from workbench.errors import InputError

READER_SETTINGS = list_keys(Trait.READER, Source)
MAX_ROWS = 1_000_000
MAX_COLUMNS = 5_000


class ReadOptions(NamedTuple):
    """A source's reader settings, and the session's columns, which distinguish the header from titles and data."""

    inputs: tuple[str, ...] = ()
    gold: str | None = None
    sheet: str | None = None
    section: str = ""
    """`queries` or `demos`, for messages that name a setting. Empty for a document, which has no reader settings."""
    encoding: str | None = None
    header: bool | int | None = None
    rows_key: str | None = None
    label_first: bool = False

    @property
    def reader_settings(self) -> tuple[object, ...]:
        return tuple(getattr(self, name) for name in READER_SETTINGS)

    def with_source(self, section: str, source: Source) -> ReadOptions:
        return self._replace(section=section, **{name: getattr(source, name) for name in READER_SETTINGS})


@dataclass
class ParsedFile:
    rows: list[Row] = field(default_factory=list)
    layout: FileLayout = field(default_factory=FileLayout)
    records: list[str] | None = None
    """For a line-based file, the source text of each row. `session.write_back` uses it and the fields below."""
    line_numbers: list[int] = field(default_factory=list)
    """The one-based line number at which each record starts."""
    columns: list[str] = field(default_factory=list)
    has_literal_quotes: bool = False
    label_prefix: str | None = None
    """For lines that begin with a label, the label's prefix, which can be empty."""


def check_row_count(source_name: object, row_count: int) -> None:
    if row_count > MAX_ROWS:
        raise InputError(f"{source_name} has over {MAX_ROWS:,} rows, the limit for a data file. Use a subset.")


def check_column_count(source_name: object, column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise InputError(f"{source_name} has {column_count:,} columns; the limit for a data file is {MAX_COLUMNS:,}.")
