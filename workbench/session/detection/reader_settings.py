"""Infers the reader settings of a data file: `encoding`, `header`, `rows_key` and `label_first`."""

import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

from workbench.config.schema import Row
from workbench.data.cells import find_matches
from workbench.data.column_names import split_name_words
from workbench.data.readers import DATASET_PREFIX, MAX_BYTES, READERS, resolve_data_path
from workbench.data.readers.delimited import read_delimited
from workbench.data.readers.json_files import read_json
from workbench.data.readers.labelled_lines import PREFIXED_LABEL_PATTERN
from workbench.data.table import Table
from workbench.errors import AmbiguousDataError
from workbench.session.detection.dataset_spec import DatasetSpec
from workbench.session.detection.non_data_rows import check_non_data_rows
from workbench.utils.file_io import decode_data_file

ROWS_KEYS = ("instances", "data", "rows", "records", "items", "examples", "questions")
LABEL_CODE_PATTERN = re.compile(r"[-+]?\d+|[A-Z]+(:\w+)|\w+:|\[\w+\]|[A-Z_]{3,}")
SAMPLE_LINES = 200


def infer_reader_settings(spec: DatasetSpec, section: str) -> tuple[DatasetSpec, Table]:
    """`spec` with explicit reader settings for `section`, which is `queries` or `demos`, and that section's table."""
    name = getattr(spec, section)
    if name.startswith(DATASET_PREFIX):
        return spec, spec.load_table(section)
    path, key = resolve_data_path(Path.cwd(), name)
    reader = READERS.get(path.suffix.lower())
    if reader is read_json:
        if key:
            spec = replace(spec, **{section: name.removesuffix(f"#{key}")}).with_defaults({f"{section}.rows_key": key})
        spec = _infer_rows_key(spec, section)
    elif reader is read_delimited:
        setting = f"{section}.label_first"
        if setting not in spec.settings and _is_label_first(spec, section, path):
            spec = spec.with_defaults({setting: True})
    table = spec.load_table(section)
    if table.layout.is_header_ambiguous:
        raise _create_header_error(table, section)
    if f"{section}.rows" not in spec.settings:
        check_non_data_rows(table, section)
    header_line = table.layout.header_line
    inferred_values = {
        "encoding": table.layout.encoding,
        "header": bool(header_line) if header_line in (0, 1) else header_line,
        # Row ranges would silently omit rows that are appended later. The digest turns that into an error.
        "digest": spec.read_file(section).digest if f"{section}.rows" in spec.settings else None,
    }
    settings = {f"{section}.{name}": value for name, value in inferred_values.items() if value is not None}
    return spec.with_defaults(settings), table


def _create_header_error(table: Table, section: str) -> AmbiguousDataError:
    key = f"{section}.header"
    line_number = table.layout.header_line
    value = "true" if line_number == 1 else str(line_number)
    return AmbiguousDataError(
        f"{table.name}, line {line_number}: {', '.join(table.columns)!r:.80} could be a header or a row of data.",
        f"Specify --set {key}={value} or --set {key}=false.",
        key,
        {value: f"line {line_number} is the header", "false": f"line {line_number} is a row of data"},
    )


def _infer_rows_key(spec: DatasetSpec, section: str) -> DatasetSpec:
    setting = f"{section}.rows_key"
    is_explicit = setting in spec.settings
    try:
        table = spec.load_table(section)
    except AmbiguousDataError as error:
        known_keys = [key for key in error.candidates if key.casefold() in ROWS_KEYS]
        if error.key != setting or len(known_keys) != 1:
            raise
        spec = spec.with_defaults({setting: known_keys[0]})
        table = spec.load_table(section)
    first_row = table.rows[0] if table.rows else {}
    # If the outer objects have the gold column that the user named, they are the rows.
    has_gold = spec.gold and find_matches(first_row, spec.gold)
    inner_keys = None if has_gold or is_explicit else _find_question_keys(first_row)
    keys = [*filter(None, [table.layout.rows_key]), *(inner_keys or [])]
    return replace(spec, settings=spec.settings | {setting: ".".join(keys)}) if keys else spec


def _find_question_keys(row: Row) -> list[str] | None:
    """The keys that lead through nested lists to objects with a question, as `paragraphs` and `qas` do."""
    if any(split_name_words(key) in (["question"], ["query"]) for key in row):
        return []
    for key, cell in row.items():
        is_table = isinstance(cell, list) and cell and isinstance(cell[0], dict)
        if is_table and (inner_keys := _find_question_keys(cell[0])) is not None:
            return [key, *inner_keys]
    return None


def _is_label_first(spec: DatasetSpec, section: str, path: Path) -> bool:
    if not path.exists() or path.stat().st_size > MAX_BYTES:
        return False  # `read_table` raises the error
    text = decode_data_file(path, spec.get_source(section).encoding, section).text
    lines = [match[0] for match in islice(re.finditer(r"\S[^\r\n]*", text), SAMPLE_LINES)]
    prefixed_lines = [line for line in lines if (match := PREFIXED_LABEL_PATTERN.search(line)) and "," not in match[1]]
    if 2 * len(prefixed_lines) > len(lines):
        return True
    split_lines = [line.split(maxsplit=1) for line in lines]
    if (
        path.suffix.lower() != ".txt"
        or not split_lines
        or any(len(split_line) < 2 for split_line in split_lines)
        or "\t" in lines[0]
    ):
        return False
    labels = [label for label, _ in split_lines]
    # Sentences also repeat first words, so a label must match `LABEL_CODE_PATTERN`, or be lowercase before a capital.
    is_code = all(map(LABEL_CODE_PATTERN.fullmatch, labels))
    is_word = all(
        label.isidentifier() and label.islower() and not line_text[0].islower() for label, line_text in split_lines
    )
    return (is_code or is_word) and 1 < len(set(labels)) <= 0.75 * len(labels)
