"""Reads data files. Every scalar becomes a string, so `0`, `007` and `NA` are ordinary labels."""

import re
from collections.abc import Callable
from pathlib import Path

from workbench.data.readers.base import ParsedFile, ReadOptions, check_column_count
from workbench.data.readers.columnar import read_dataset, read_parquet
from workbench.data.readers.delimited import read_delimited
from workbench.data.readers.excel import read_sheet
from workbench.data.readers.json_files import read_json
from workbench.data.readers.labelled_lines import read_labelled_lines
from workbench.data.table import Table
from workbench.errors import InputError
from workbench.utils.file_io import cache_by_file_version
from workbench.utils.paths import expand_user_path

DATASET_PREFIX = "hf:"
MAX_BYTES = 500_000_000
READERS: dict[str, Callable[[Path, ReadOptions], ParsedFile]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,  # Excel's name for tab-separated text
    ".json": read_json,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".parquet": read_parquet,
    ".xlsx": read_sheet,
}


def read_table(directory: Path, name: str, options: ReadOptions) -> Table:
    if name.startswith(DATASET_PREFIX):
        return read_dataset(name.removeprefix(DATASET_PREFIX))
    path, sheet = resolve_data_path(directory, name)
    return _read_cached_table(path, options._replace(sheet=sheet))


def resolve_data_path(directory: Path, name: str) -> tuple[Path, str | None]:
    """The file, and the sheet or key if it is named as in `book.xlsx#Sheet2` or `splits.json#test`."""
    match = re.fullmatch(r"(.*\.(?:xlsx|json|jsonl|ndjson))#(.+)", name, re.IGNORECASE)
    if match:
        return directory / expand_user_path(match[1]), match[2]
    return directory / expand_user_path(name), None


def parse_file(path: Path, options: ReadOptions) -> ParsedFile:
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path}: a data file must end in one of {', '.join(READERS)}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 1_000_000} MB, the limit for a data file.")
    reader = READERS[path.suffix.lower()]
    if reader is read_json and options.sheet:
        options = options._replace(rows_key=options.sheet)
    if reader is read_delimited and options.label_first:
        return read_labelled_lines(path, options)
    return reader(path, options)


@cache_by_file_version
def _read_cached_table(path: Path, options: ReadOptions) -> Table:
    parsed_file = parse_file(path, options)
    table = Table(path.name, parsed_file.rows, layout=parsed_file.layout, reader_settings=options.reader_settings)
    check_column_count(path, len(table.columns))
    return table
