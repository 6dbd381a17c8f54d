"""Completes a `DatasetSpec`, and builds a session for it with matching instructions."""

import os
import re
from dataclasses import replace
from pathlib import Path

from workbench.config.dotted_keys import RawConfig, set_dotted_key, set_dotted_keys, validate_section
from workbench.config.schema import DEFAULT_MODEL, DEFAULT_SHOTS, Session
from workbench.config.task_kinds import TASK_KINDS
from workbench.data.cells import has_shared_field
from workbench.data.input_template import get_template_columns
from workbench.data.readers import DATASET_PREFIX, resolve_data_path
from workbench.data.readers.grid import UNNAMED_COLUMN_PATTERN
from workbench.data.table import split_cell_values
from workbench.errors import InputError, format_close_match
from workbench.experiment.experiment import Experiment
from workbench.experiment.validation import build_experiment
from workbench.session.detection.ambiguities import check_inferred_spec
from workbench.session.detection.column_profile import ColumnProfile
from workbench.session.detection.columns import infer_choice_columns, infer_input_columns, infer_passage_columns
from workbench.session.detection.dataset_spec import DEFAULT_KIND, DatasetSpec
from workbench.session.detection.gold_column import infer_gold_column
from workbench.session.detection.reader_settings import infer_reader_settings
from workbench.session.detection.structures import Structure, recognize_structure
from workbench.session.detection.task_kinds import infer_gold_settings, infer_task_kind

DEPTH_MAP_AXES = {"length": ["none", "gold", 1000, 2000], "depth": [0.0, 0.5, 1.0], "reminders": [0, "auto"]}
DEFAULT_DOCUMENT_LENGTH = 1000
MAX_DOCUMENT_SHOTS = 2
DEFAULT_HOLDOUT = 20
MIN_ROWS_FOR_HOLDOUT = 4


def infer_dataset_spec(spec: DatasetSpec) -> DatasetSpec:
    """`spec` with its reader settings, `inputs`, `gold` and `kind` filled in from the data."""
    spec = _apply_task_settings(spec)
    if spec.demos == spec.queries and spec.get_source("demos").rows_key is None:
        spec = replace(spec, demos=None)
    spec, table = infer_reader_settings(spec, "queries")
    spec, labelled_table = infer_reader_settings(spec, "demos") if spec.demos else (spec, table)
    for checked_table in (table, labelled_table):
        if not checked_table.rows:
            raise InputError(f"{checked_table.name} has no rows.")
    profile = ColumnProfile(table)
    labelled_profile = ColumnProfile(labelled_table) if spec.demos else profile
    structure = Structure()
    if spec.gold is None or not spec.inputs:
        structure = recognize_structure(table.rows, profile, needs_gold=spec.gold is None)
    if structure.instructions:
        spec = spec.with_defaults({"instructions": structure.instructions})
    if structure.choices:
        spec = spec.with_defaults({"task.choices": structure.choices})
    choices = _get_choices(spec, profile)
    passages = infer_passage_columns(profile, list(profile.names))
    assigned_columns = {
        *spec.inputs,
        *split_cell_values(choices),
        *(path.removesuffix(".text") for path in passages.values()),
    }
    known_inputs = spec.inputs or structure.inputs
    gold = spec.gold
    if gold is None:
        unassigned_columns = [
            column
            for column in labelled_profile.names
            if column not in assigned_columns
            and not _overlaps_inputs(labelled_profile, column, known_inputs, structure)
        ]
        gold = structure.gold or infer_gold_column(labelled_profile, unassigned_columns, has_choices=bool(choices))
    markers = spec.settings.get("task.missing") or ()
    kind = spec.kind or ("choice" if choices else infer_task_kind(labelled_profile, gold, markers))
    unassigned_columns = [
        column
        for column in profile.names
        if column not in assigned_columns and column.startswith(structure.input_prefix)
    ]
    inputs = known_inputs or infer_input_columns(
        profile, unassigned_columns, gold, is_label_task=TASK_KINDS[kind].has_labels
    )
    return replace(spec, inputs=inputs, gold=gold, kind=kind, has_inferred_inputs=not known_inputs)


def build_session_config(spec: DatasetSpec, path: Path, changes: RawConfig | None = None) -> RawConfig:
    """A validated session whose file names are relative to `path`. `changes` are settings by dotted key."""
    requested_spec = _apply_task_settings(replace(spec, settings=spec.settings | (changes or {})))
    spec = infer_dataset_spec(requested_spec)
    profile = ColumnProfile(spec.load_table())
    choices = _get_choices(spec, profile) if spec.kind_spec.has_options else None
    passages = infer_passage_columns(
        profile, [column for column in profile.names if column not in (*spec.inputs, spec.gold)]
    )
    check_inferred_spec(requested_spec, spec, profile, [*split_cell_values(choices), *passages.values()])
    settings: RawConfig = {
        "model": DEFAULT_MODEL,
        "instructions": "",
        "task.kind": spec.kind or DEFAULT_KIND,
        "task.input": _format_template(spec, profile),
        "task.gold": spec.gold,
        "task.cue": spec.kind_spec.default_cue,
        "task.choices": choices,
        "queries.file": _get_relative_name(path, spec.queries),
        "demos.file": spec.demos and _get_relative_name(path, spec.demos),
    }
    if spec.gold:
        settings |= infer_gold_settings(spec, profile, choices)
    if passages:
        settings |= {f"task.{key}": column for key, column in passages.items()}
        settings |= {"length": DEFAULT_DOCUMENT_LENGTH, "compare": DEPTH_MAP_AXES}
    settings = {key: value for key, value in settings.items() if value not in (None, "")}
    raw_config = set_dotted_keys({}, settings | spec.settings)
    if spec.gold and not spec.demos and "demos.holdout" not in spec.settings:
        raw_config = _add_holdout(raw_config, path)
    experiment = build_experiment(path.resolve(), {"instructions": ""} | raw_config)
    return _add_prompt_settings(raw_config, experiment, spec.load_table().layout.instructions)


def _apply_task_settings(spec: DatasetSpec) -> DatasetSpec:
    """Copy `task.gold`, `task.input` and `task.kind` from `spec.settings`, since column inference depends on them."""
    settings = spec.settings
    kind = settings.get("task.kind") or spec.kind or ("label" if "task.labels" in settings else None)
    if kind not in (None, *TASK_KINDS):
        raise InputError(f"There is no task kind '{kind}'. {format_close_match(str(kind), TASK_KINDS)}")
    task = {key: value for key, value in settings.items() if key.startswith("task.") and value is not None}
    fields = {key.removeprefix("task."): value for key, value in task.items()}
    validate_section(Session, {"instructions": "", "queries": {}, "task": fields})  # before any value is used
    inputs = tuple(get_template_columns(task.get("task.input", ""))) or spec.inputs
    return replace(spec, inputs=inputs, gold=task.get("task.gold", spec.gold), kind=kind)


def _get_choices(spec: DatasetSpec, profile: ColumnProfile) -> str | list[str] | None:
    return spec.settings.get("task.choices") or infer_choice_columns(profile)


def _overlaps_inputs(profile: ColumnProfile, column: str, inputs: tuple[str, ...], structure: Structure) -> bool:
    """Whether `column` overlaps `inputs`, or is another field of the conversation turns in `structure.inputs`."""
    roots = [re.split(r"\[|\.\d?:", path)[0] for path in structure.inputs]
    return any(has_shared_field(profile.rows[0], column, other) for other in (*inputs, *roots))


def _format_template(spec: DatasetSpec, profile: ColumnProfile) -> str:
    lines = []
    for column in spec.inputs:
        if re.search(r'[{}"\n]', column):
            raise InputError(f"The column {column!r:.60} has a brace, a quote or a line break in its name. Rename it.")
        is_turn = column not in profile.rows[0] and re.search(r"\[(role|from)=|:(-1)?\.", column)
        is_only_text = len(spec.inputs) == 1 and UNNAMED_COLUMN_PATTERN.fullmatch(column)
        title = "Text" if is_only_text else _format_title(_get_display_name(profile, column))
        lines.append(f"{{{column}}}" if is_turn else f"{title}: {{{column}}}")
    return "\n".join(lines)


def _get_display_name(profile: ColumnProfile, column: str) -> str:
    if any(column in row for row in profile.rows):
        return column
    key = column.rpartition(".")[2]
    return "question" if key == "stem" else key


def _add_holdout(raw_config: RawConfig, path: Path) -> RawConfig:
    """Hold out `DEFAULT_HOLDOUT` rows, or two for each label, but at most a quarter of the labelled rows."""
    experiment = Experiment(path.resolve(), validate_section(Session, {"instructions": ""} | raw_config))
    samples = experiment.query_samples
    golds = [sample.gold[0] for sample in samples if sample.gold]
    if len(samples) < MIN_ROWS_FOR_HOLDOUT or len(golds) < 2:
        return raw_config
    label_count = len(set(golds)) if experiment.session.task.kind_spec.has_labels else 0
    preferred_count = max(DEFAULT_HOLDOUT, 2 * label_count)
    max_count = max(2, len(golds) // 4)
    return set_dotted_key(raw_config, "demos.holdout", min(preferred_count, max_count))


def _add_prompt_settings(raw_config: RawConfig, experiment: Experiment, task_description: str) -> RawConfig:
    """The instructions name the labels, and `shots` depends on the pool, so both need the validated experiment."""
    session = experiment.session
    defaults: RawConfig = {"model": session.model, "instructions": _format_instructions(experiment, task_description)}
    max_shots = (
        MAX_DOCUMENT_SHOTS if "length" in raw_config else session.task.kind_spec.max_default_shots or DEFAULT_SHOTS
    )
    if shots := min(max_shots, len(experiment.get_demo_pool(session).rows)):
        defaults["shots"] = shots
    return defaults | {key: value for key, value in raw_config.items() if value != ""}


def _format_instructions(experiment: Experiment, task_description: str) -> str:
    """`task_description`, which comes from the data file and can be empty, followed by the answer format."""
    task = experiment.session.task
    kind = task.kind_spec
    if task.rationale and kind.rationale_instructions:
        template = kind.rationale_instructions
    elif task.metric_spec.default_instructions:
        template = task.metric_spec.default_instructions
    elif task_description and kind.is_long_text:
        template = ""  # a long answer to a described task is not necessarily a summary
    else:
        template = kind.default_instructions
    labels = experiment.get_labels(experiment.session).values() if kind.has_labels else ()
    answer_format = template.format(labels=", ".join(labels))
    return f"{task_description}\n{answer_format}".strip()


def _format_title(column: str) -> str:
    title = (column.lower() if column.isupper() else column).replace("_", " ")
    return title[:1].upper() + title[1:]


def _get_relative_name(session_path: Path, name: str) -> str:
    """The data file `name` relative to the session file, or absolute if it is two or more directories above."""
    if name.startswith(DATASET_PREFIX):
        return name
    path, sheet = resolve_data_path(Path.cwd(), name)
    relative_path = os.path.relpath(path.resolve(), session_path.resolve().parent)
    file_name = str(path.resolve()) if relative_path.startswith("../..") else relative_path
    return f"{file_name}#{sheet}" if sheet else file_name
