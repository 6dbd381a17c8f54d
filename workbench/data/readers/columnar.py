"""Reads Parquet files and Hugging Face datasets. Both can store labels as codes, with the names in metadata."""

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

lazy import datasets
lazy from pyarrow import ArrowException, parquet

from workbench.config.schema import Row
from workbench.data.readers.base import ParsedFile, ReadOptions, check_row_count
from workbench.data.table import Table, normalize_cell
from workbench.errors import InputError

DATASET_NAME_PATTERN = re.compile(
    r"(?P<name>[^:#~]+)(?::(?P<config>[^#~]+))?(?:#(?P<split>[^~]+))?(?:~(?P<sample>\d+))?"
)


def read_parquet(path: Path, options: ReadOptions) -> ParsedFile:
    try:
        with parquet.ParquetFile(path) as file:
            check_row_count(path, file.metadata.num_rows)
            table = file.read()
    except (ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from error
    metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    return ParsedFile(_decode_class_labels(table.to_pylist(), metadata.get("info", {}).get("features", {})))


@lru_cache(maxsize=4)
def read_dataset(name: str) -> Table:
    """`org/name:config#split~N`, where N takes a seeded random sample. The split is `test` unless it is named."""
    if not (name_match := DATASET_NAME_PATTERN.fullmatch(name)):
        raise InputError(
            f"'{name}' should be written as hf:org/name, hf:org/name:config#split or hf:org/name#split~1000."
        )
    datasets.disable_progress_bars()
    try:
        dataset = datasets.load_dataset(name_match["name"], name_match["config"], split=name_match["split"] or "test")
    except Exception as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"Cannot load the data set {name}. Check its name and the network: {reason}") from error
    if name_match["sample"] and int(name_match["sample"]) < len(dataset):
        dataset = dataset.shuffle(seed=0, keep_in_memory=True).select(
            range(int(name_match["sample"])), keep_in_memory=True
        )
    check_row_count(name, len(dataset))
    return Table(name, _decode_class_labels(dataset.to_list(), dataset.features.to_dict()))


def _decode_class_labels(rows: list[Row], features: dict[str, Any]) -> list[Row]:
    for column, feature in features.items():
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            names = dict(enumerate(feature["names"]))
            for row in rows:
                row[column] = names.get(row[column])  # -1 marks a row whose label is withheld
    return [normalize_cell(row) for row in rows]
