"""Checks for gold columns that no task kind can grade."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from workbench.config.schema import Settings, Task
from workbench.data import targets
from workbench.data.cells import find_object, get_cell, list_paths, parse_container
from workbench.data.decimals import DECIMAL_SEPARATOR_KEY, find_decimal_comma, infer_decimal_separator
from workbench.data.sample import Sample
from workbench.data.table import Table
from workbench.experiment.experiment import Experiment

MAX_SUGGESTED_PATHS = 5
# The keys that question-answering datasets store as siblings of the text of an answer.
REFERENCE_METADATA_PATTERN = re.compile(
    r"(\w+_)?(start|end|id|offset|aliases)s?|normalized_\w+|\w*matched_wiki_\w+|human_answers|answer_\w+"
)
CODE_FENCE_PATTERN = re.compile(r"\A```\w*|```\Z")
LABEL_SEPARATOR_PATTERN = re.compile(r"[,;|]|\b#\b")
ASSERTION_PATTERN = re.compile(r"(not-)?(i?contains(-\w+)?|equals|regex|starts-with|llm-rubric):|is-json$")
ANY_ASSERTION_PATTERN = re.compile(r"[a-z]+(-[a-z]+)*(\([\d.]+\))?:|is-\w+$")


def find_gold_errors(experiment: Experiment, settings: Settings) -> Iterator[str]:
    task = settings.task
    if not task.gold:
        return
    gold_values: dict[str, None] = {}
    for table in (experiment.queries, experiment.get_demo_pool(settings)):
        indices = list(table.count_distinct_cells(task.gold))
        yield from _find_json_gold(task.gold, table, indices)
        rows = (table.rows[index] for index in indices)
        gold_values |= {value: None for row in rows for value in targets.get_raw_gold(row, task.gold)}
    # Only files are checked for lists. In an inline row, a list means alternative answers.
    sources = (experiment.session.queries, settings.demos)
    files = [experiment.load_file(source.table_name) for source in sources if source.file]
    for file in files:
        samples = _iter_distinct_gold_samples(experiment, settings, file)
        yield from (f"{file.name}: {error_message}" for error_message in find_gold_lists(task, samples))
    yield from _find_assertions(task.gold, gold_values)
    if task.kind_spec.has_labels and not (task.labels or task.names or task.decimal_separator):
        yield from _find_multi_label_errors(task.gold, gold_values)
    if task.kind_spec.is_numeric:
        if task.decimal_separator != "," and (number := find_decimal_comma(gold_values)):
            hint = f"Set '{DECIMAL_SEPARATOR_KEY}' to \",\"."
            yield f"'{task.gold}' has numbers with a decimal comma, such as {number}. {hint}"
        if not task.decimal_separator and any(file.layout.delimiter == ";" for file in files):
            infer_decimal_separator(gold_values, ";")  # raises if the column is ambiguous


def find_gold_lists(task: Task, samples: Iterable[Sample]) -> Iterator[str]:
    """For a short answer, a gold list contains alternatives. For labels or options, it indicates a multi-label task."""
    if not task.kind_spec.has_candidates or task.accept_any_gold:
        return
    for sample in samples:
        if len(set(map(targets.normalize_label, sample.gold))) < 2:
            continue
        answers = ", ".join(targets.get_raw_gold(sample.row, task.gold))
        yield (
            f"'{task.gold}' lists several answers in one cell ({answers:.60}). Multi-label tasks are "
            "not supported. If any one of them is correct, set 'task.accept_any_gold' to true."
        )


def find_joined_labels(gold_values: Collection[str]) -> str | None:
    """A value such as `0,2` whose parts also occur in other values, in a column where the part count varies."""
    for value in gold_values:
        # A space separates labels only if each word is a label by itself, unlike `very` in `very good`.
        tokens = set(value.split())
        if len(tokens) > 1 and all(token in gold_values for token in tokens):
            return value
    parts_by_value = {
        value: [part.strip() for part in LABEL_SEPARATOR_PATTERN.split(value.strip("[]()"))] for value in gold_values
    }
    if len(set(map(len, parts_by_value.values()))) < 2:
        return None
    part_counts = Counter(part for parts in parts_by_value.values() for part in set(parts))
    for value, parts in parts_by_value.items():
        if len(set(parts)) > 1 and all(part_counts[part] > 1 for part in parts):
            return value
    return None


def _is_reference(cell: Any) -> bool:
    """Whether `cell` is an object that only wraps the text of an answer, as `{text, answer_start}` does."""
    fields = find_object(cell)
    if fields is None or fields.keys().isdisjoint(targets.REFERENCE_KEYS):
        return False
    other_keys = fields.keys() - targets.REFERENCE_KEYS
    if "aliases" in fields:
        other_keys.discard("type")
    return all(map(REFERENCE_METADATA_PATTERN.fullmatch, other_keys)) and find_object(list(fields.values())) is None


def _iter_distinct_gold_samples(experiment: Experiment, settings: Settings, file: Table) -> Iterator[Sample]:
    gold_settings = experiment.get_gold_settings(settings)
    for index in file.count_distinct_cells(settings.task.gold or ""):
        yield experiment.get_sample(gold_settings, file, index)


def _find_json_gold(column: str, table: Table, indices: list[int]) -> Iterator[str]:
    for index in indices:
        cell = get_cell(table.rows[index], column)
        if isinstance(cell, str) and not cell.startswith(("{", "[", "`")):
            continue
        for item in cell if isinstance(cell, list) else [cell]:
            value = parse_container(CODE_FENCE_PATTERN.sub("", item).strip() if isinstance(item, str) else item)
            # In a string cell, a reference is recognized only in the forms that `parse_list_cell` parses.
            if find_object(value) and not _is_reference(targets.parse_list_cell(cell)):
                paths = ", ".join(list_paths([{column: value}])[:MAX_SUGGESTED_PATHS])
                yield (
                    f"{table.name}, row {index + 1}: the gold '{column}' is a JSON object, and JSON answers are not "
                    f"supported. To grade one field, name it as the gold: {paths}."
                )


def _find_multi_label_errors(column: str, gold_values: Collection[str]) -> Iterator[str]:
    if (joined_labels := find_joined_labels(gold_values)) is not None:
        is_decimal = re.fullmatch(r"\d+,\d+", joined_labels)
        hint = f" If it is one number, set '{DECIMAL_SEPARATOR_KEY}' to \",\"." if is_decimal else ""
        yield (
            f"'{column}' has cells that list several labels, such as '{joined_labels:.60}'. Multi-label tasks are not "
            f"supported. If each cell is one label, list the labels in 'task.labels'.{hint}"
        )


def _find_assertions(column: str, gold_values: Collection[str]) -> Iterator[str]:
    """promptfoo writes a check such as `icontains:text` in its `__expected` column."""
    is_assertion_column = column.startswith("__expected")
    pattern = ANY_ASSERTION_PATTERN if is_assertion_column else ASSERTION_PATTERN
    assertions = [value for value in gold_values if pattern.match(value)]
    if assertions and (is_assertion_column or 2 * len(assertions) > len(gold_values)):
        yield (
            f"'{column}' contains assertions such as '{assertions[0]:.60}', not answers, and assertions are not "
            "supported. Remove the prefixes: a short-answer task then checks that the reply contains the "
            "remaining words."
        )
