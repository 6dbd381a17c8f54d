"""Checks that the fields in a prompt are not whole objects, the gold answer, or empty."""

from collections.abc import Callable, Iterator
from typing import Any

from workbench.config.schema import Settings, Task
from workbench.data.cells import find_object, get_cell, has_shared_field, list_paths
from workbench.data.input_template import get_template_columns
from workbench.data.table import Table, format_cell, split_cell_values
from workbench.data.targets import parse_list_cell
from workbench.experiment.experiment import Experiment

PASSAGE_KEYS = {"title", "text"}
MAX_SUGGESTED_PATHS = 5


def find_field_errors(experiment: Experiment, settings: Settings) -> Iterator[str]:
    for table in (experiment.queries, experiment.get_demo_pool(settings)):
        yield from _find_objects(settings.task, table)
        yield from _find_gold_overlap(settings.task, table)
    queries = experiment.queries
    columns = [
        *get_template_columns(settings.task.input),
        *split_cell_values(settings.task.choices),
        *split_cell_values(settings.task.document),
    ]
    is_empty = not any(format_cell(get_cell(row, column)) for row in queries.rows for column in columns)
    # Rows in the session may be blank while the user types them.
    if is_empty and experiment.session.queries.rows is None:
        yield f"'task.input' shows nothing: '{columns[0]}' is empty in every row of {queries.name}."


def get_passage_columns(task: Task) -> dict[str, str | None]:
    """The passage columns of `task`, by dotted setting key."""
    return {"task.document": task.document, "task.evidence": task.evidence, "task.distractors": task.distractors}


def has_passage_metadata(cell: Any) -> bool:
    """Whether the passages in `cell` have keys outside `PASSAGE_KEYS`, such as a score or `has_answer`."""
    passage = find_object(parse_list_cell(cell))
    return passage is not None and "text" in passage and not passage.keys() <= PASSAGE_KEYS


def _has_option_without_text(cell: Any) -> bool:
    cell = parse_list_cell(cell)
    options = cell.get("text", list(cell.values())) if isinstance(cell, dict) else cell
    if isinstance(cell, dict) and "text" not in cell:
        return any(isinstance(option, list | dict) for option in options)
    return (option := find_object(options)) is not None and "text" not in option


def _find_objects(task: Task, table: Table) -> Iterator[str]:
    for key, column, is_invalid in _iter_object_rules(task):
        for row_number, row in enumerate(table.rows, 1):
            if is_invalid(cell := get_cell(row, column)):
                paths = ", ".join(list_paths([{column: parse_list_cell(cell)}])[:MAX_SUGGESTED_PATHS])
                yield (
                    f"{table.name}, row {row_number}: '{key}' names '{column}', which contains an object. "
                    f"Name the field to show by its path: {paths}."
                )


def _iter_object_rules(task: Task) -> Iterator[tuple[str, str, Callable[[Any], object]]]:
    """For each column that a prompt shows: its setting, its name, and a predicate that is true for an invalid cell."""
    for column in get_template_columns(task.input):
        yield "task.input", column, find_object
    for column in split_cell_values(task.rationale):
        yield "task.rationale", column, find_object
    for column in split_cell_values(task.choices):
        yield "task.choices", column, find_object if isinstance(task.choices, list) else _has_option_without_text
    for key, passage_column in get_passage_columns(task).items():
        for column in split_cell_values(passage_column):
            yield key, column, has_passage_metadata


def _find_gold_overlap(task: Task, table: Table) -> Iterator[str]:
    if not (gold := task.gold):
        return
    for column in get_template_columns(task.input):
        for row_number, row in enumerate(table.rows, 1):
            if not (column in row and gold in row) and has_shared_field(row, column, gold):
                yield f"{table.name}, row {row_number}: 'task.input' shows '{column}', which has the gold '{gold}'."
