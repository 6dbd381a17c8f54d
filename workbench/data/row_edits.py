"""Edits to a data file's rows, stored in the session as a list of row ranges and inline rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from workbench.config.dotted_keys import RawConfig
from workbench.config.schema import Row, Source
from workbench.data.table import FileLayout, Table
from workbench.errors import InputError

MAX_LISTED_ROWS = 2_000_000  # a range can be repeated, so a short list can expand to any size
ROW_RANGE_PATTERN = re.compile(r"(?P<first>\d{1,18})(?P<dash>-(?P<last>\d{0,18}))?")

RowEntry = int | Row
"""The index of a row of the file, or an inline row."""


@dataclass(frozen=True, eq=False, kw_only=True)
class EditedTable(Table):
    """The rows that a source's `rows` setting lists."""

    file: Table | None
    entries: list[RowEntry]
    """For each row, its index in `file`, or the inline row itself."""


class StaleRowsError(InputError):
    """Row indices in the session no longer match the data file."""

    def __init__(
        self, key: str, cause: str, hint: str, keep: tuple[str, RawConfig], discard: tuple[str, RawConfig]
    ) -> None:
        """`keep` and `discard` are the two resolutions: a button label, and the settings to change."""
        super().__init__(f"{cause} {hint}")
        self.key = key
        self.cause = cause
        self.resolutions = {True: keep, False: discard}


class StaleEditsError(StaleRowsError):
    def __init__(self, section: str, file: Table) -> None:
        super().__init__(
            section,
            f"{file.name} has changed since its rows were edited here.",
            f"Delete '{section}.digest' to keep the edits by row number, or '{section}.rows' to use the file as it is.",
            keep=("Keep my edits, by row number", {f"{section}.digest": file.digest}),
            discard=("Use the file as it is", {f"{section}.digest": None, f"{section}.rows": None}),
        )


def apply_row_edits(name: str, section: str, source: Source, file: Table | None) -> Table:
    """The rows that `source.rows` lists, as a table called `name`. If that setting is unset, `file` itself."""
    if file and source.rows is None:
        return file
    file_rows = file.rows if file else []
    entries = expand_row_entries(section, source, file)
    rows = [file_rows[entry] if isinstance(entry, int) else entry for entry in entries]
    return EditedTable(name, rows, layout=file.layout if file else FileLayout(), file=file, entries=entries)


def expand_row_entries(section: str, source: Source, file: Table | None) -> list[RowEntry]:
    """One entry for each row that `source.rows` lists. `section` is `queries` or `demos`."""
    row_count = len(file.rows) if file else 0
    if source.rows is None:
        return list(range(row_count))
    if file and source.digest not in (None, file.digest):
        raise StaleEditsError(section, file)
    entries: list[RowEntry] = []
    for item in source.rows:
        entries += _parse_row_range(section, item, row_count) if isinstance(item, str) else [item]
        if len(entries) > MAX_LISTED_ROWS:
            raise InputError(f"'{section}.rows' lists over {MAX_LISTED_ROWS:,} rows, which is the limit.")
    if file and source.digest is None and not any(isinstance(item, str) for item in source.rows):
        raise InputError(f"[{section}] has both 'file' and 'rows'. Keep one, or add \"0-\" to the rows to use both.")
    return entries


def compress_row_entries(entries: Sequence[RowEntry], file_row_count: int) -> list[Row | str]:
    """The inverse of `expand_row_entries`. Consecutive indices become one range, which is open if it ends the file."""
    rows: list[Row | str] = []
    for offset, group in groupby(enumerate(entries), _get_index_offset):
        group_entries = [item for _, item in group]
        if offset is None:
            rows += [item for item in group_entries if isinstance(item, dict)]
        elif group_entries[-1] == file_row_count - 1:
            rows.append(f"{group_entries[0]}-")
        else:
            rows.append(f"{group_entries[0]}-{group_entries[-1]}" if len(group_entries) > 1 else str(group_entries[0]))
    return rows


def _get_index_offset(indexed_entry: tuple[int, RowEntry]) -> int | None:
    """Constant within a run of consecutive row indices. None for an inline row."""
    position, entry = indexed_entry
    return entry - position if isinstance(entry, int) else None


def _parse_row_range(section: str, text: str, row_count: int) -> range:
    match = ROW_RANGE_PATTERN.fullmatch(text)
    if not match or not row_count:
        raise InputError(f"'{section}.rows' contains {text!r:.40}, but a row is a table such as {{text = \"...\"}}.")
    first = int(match["first"])
    last = int(match["last"] or row_count - 1) if match["dash"] else first
    if not first <= last < row_count:
        raise InputError(f"'{section}.rows' names rows {text}, but the file has rows 0-{row_count - 1}.")
    return range(first, last + 1)
