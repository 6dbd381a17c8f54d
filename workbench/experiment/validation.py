"""Builds an experiment, and checks its session and data before any model is loaded."""

from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from workbench.config.arms import create_arm, get_swept_keys
from workbench.config.baselines import choose_baseline
from workbench.config.dotted_keys import RawConfig, set_dotted_keys
from workbench.config.metrics import list_metrics
from workbench.config.schema import MAX_LABELS, Settings, Task
from workbench.config.session_parser import parse_session
from workbench.data import targets
from workbench.data.cells import find_matches, get_cell, list_paths
from workbench.data.input_template import get_template_columns
from workbench.data.numbers import parse_gold_number
from workbench.data.readers.grid import UNNAMED_COLUMN_PATTERN
from workbench.data.sample import Sample
from workbench.data.table import Table, format_cell, split_cell_values
from workbench.errors import InputError, format_close_match
from workbench.experiment.experiment import Experiment
from workbench.experiment.field_checks import find_field_errors, get_passage_columns
from workbench.experiment.gold_checks import find_gold_errors
from workbench.experiment.method_checks import find_method_errors

MAX_PREDICTIONS = 20_000_000
MAX_LISTED_COLUMNS = 40
MIN_TYPO_SIMILARITY = 0.75


def build_experiment(path: Path, raw_config: RawConfig, files: dict[str, Table] | None = None) -> Experiment:
    """Parse and validate `raw_config`. `files` contains the data files that are already loaded."""
    experiment = Experiment(path, parse_session(raw_config), dict(files or {}))
    validate_experiment(experiment)
    return experiment


def derive_experiment(experiment: Experiment, changes: RawConfig) -> Experiment:
    """A validated copy of `experiment` with `changes` applied in order, by dotted key. None unsets a key.

    Data files that `experiment` has loaded are not read again.
    """
    derived_experiment = experiment.copy_with_config(set_dotted_keys(experiment.session.to_raw_config(), changes))
    validate_experiment(derived_experiment)
    return derived_experiment


def validate_experiment(experiment: Experiment) -> None:
    """Raise `InputError` for the first failed check. Each check can assume that the earlier ones have passed."""
    for error_message in _find_validation_errors(experiment):
        raise InputError(error_message)


def _find_validation_errors(experiment: Experiment) -> Iterator[str]:
    yield from _find_session_errors(experiment)
    all_settings = [arm.settings for arm in (create_arm(experiment.session), *experiment.arms)]
    # The row checks iterate over all rows, so they run once for each distinct value of the settings that they read.
    distinct_settings = {repr((settings.task, settings.demos, settings.shots)): settings for settings in all_settings}
    for settings in distinct_settings.values():
        yield from _find_row_errors(experiment, settings)
    for settings in all_settings:
        yield from _find_reasoning_errors(settings)
        yield from _find_document_errors(experiment, settings)
        yield from find_method_errors(experiment, settings)


def _find_session_errors(experiment: Experiment) -> Iterator[str]:
    session = experiment.session
    if not experiment.queries.rows:
        yield f"{experiment.queries.name} has no queries."
    # A snapshot was validated by the version that stored it, and must stay readable under stricter checks.
    if not experiment.is_snapshot:
        yield from _find_holdout_errors(experiment)
    metrics = list_metrics(session.task.kind)
    if experiment.metric not in metrics:
        yield f"'task.metric' of a {session.task.kind} task is one of: {', '.join(metrics)}."
    prediction_count = len(experiment.arms) * len(experiment.queries.rows)
    if prediction_count > MAX_PREDICTIONS:
        yield f"the arms and queries require {prediction_count:,} predictions; the limit is {MAX_PREDICTIONS:,}."
    choose_baseline(experiment.arms, session.baseline)  # raises for an unknown arm name
    yield from _find_pinning_errors(experiment)


def _find_holdout_errors(experiment: Experiment) -> Iterator[str]:
    holdout = experiment.session.demos.holdout
    holdout_count = holdout if isinstance(holdout, int) else len(experiment.holdout_rows)
    row_count = len(experiment.queries.rows)
    if holdout_count >= row_count:
        yield (
            f"'demos.holdout' asks for every row of {experiment.queries.name}, which has {row_count:,}, "
            f"and leaves no query to score. Set it to {row_count // 2:,} or fewer."
        )


def _find_pinning_errors(experiment: Experiment) -> Iterator[str]:
    """Pinned demos make a sweep over the settings that select demos ineffective."""
    if not experiment.session.demos.pinned:
        return
    selection_keys = {"demos.file", "selection"}
    if not any(arm.settings.uses_seed for arm in experiment.arms):
        selection_keys.add("seed")
    for key in sorted(get_swept_keys(experiment.session) & selection_keys):
        yield f"'{key}' is compared, so the demos cannot be pinned in 'demos.pinned': each arm must draw its own."


def _find_row_errors(experiment: Experiment, settings: Settings) -> Iterator[str]:
    yield from _find_column_errors(experiment, settings)
    if not experiment.is_snapshot:
        yield from find_field_errors(experiment, settings)
        yield from find_gold_errors(experiment, settings)
    yield from _find_demo_errors(experiment, settings)
    yield from _find_invalid_golds(experiment, settings)
    if settings.task.kind_spec.has_labels:
        yield from _find_label_errors(experiment, settings)


def _find_column_errors(experiment: Experiment, settings: Settings) -> Iterator[str]:
    task = settings.task
    queries = experiment.queries
    pool = experiment.get_demo_pool(settings)
    input_columns = get_template_columns(task.input)
    if not input_columns:
        yield f"'task.input' names no column, as {{{next(iter(queries.columns), 'text')}}} would."
    for table in (queries, pool):
        for column in input_columns:
            # A filter such as `[role=system]` may match in no demo.
            if table is queries or all(get_cell(row, column) is None for row in table.rows):
                yield from _find_missing_column("task.input", column, table)
            for row_number, row in enumerate(table.rows, 1):
                if column not in row and get_cell(row, column) is None:
                    yield f"{table.name}, row {row_number}: there is no '{column}'."
        for column in split_cell_values(task.choices):
            yield from _find_missing_column("task.choices", column, table)
    if task.gold in input_columns:
        yield f"'task.input' shows the column '{task.gold}', which contains the gold answers."
    yield from _find_missing_column("task.rationale", task.rationale, pool)
    yield from _find_missing_column("task.gold", task.gold, pool if pool.rows else queries)
    # Queries may be unlabelled, but a column with a name similar to `task.gold` indicates a typo.
    other_columns = [column.casefold() for column in queries.columns if column not in input_columns]
    if task.gold and get_close_matches(task.gold.casefold(), other_columns, cutoff=MIN_TYPO_SIMILARITY):
        yield from _find_missing_column("task.gold", task.gold, queries)
    yield from _find_passage_column_errors(task, queries)


def _find_passage_column_errors(task: Task, queries: Table) -> Iterator[str]:
    for key, column in get_passage_columns(task).items():
        yield from _find_missing_column(key, column, queries)
        if column in get_template_columns(task.input):
            yield (
                f"'task.input' shows the column '{column}', which is also '{key}'. Every prompt would contain it "
                f"outside the document too: remove {{{column}}} from 'task.input'."
            )
    if task.document:
        for row_number, row in enumerate(queries.rows, 1):
            if not format_cell(get_cell(row, task.document)):
                yield f"{queries.name}, row {row_number}: this query has no '{task.document}'."


def _find_missing_column(key: str, column: str | None, table: Table) -> Iterator[str]:
    if not column or not table.rows or any(column in row or find_matches(row, column) for row in table.rows):
        return
    paths = list(dict.fromkeys([*table.columns, *list_paths(table.rows[:1])]))
    names = ", ".join(paths[:MAX_LISTED_COLUMNS])
    if len(paths) > MAX_LISTED_COLUMNS:
        names += ", …"
    is_headerless = all(map(UNNAMED_COLUMN_PATTERN.fullmatch, table.columns))
    description = "seems to have no header, so its columns are" if is_headerless else "has only"
    yield f"'{key}' names the column '{column}', but {table.name} {description}: {names}."


def _find_demo_errors(experiment: Experiment, settings: Settings) -> Iterator[str]:
    pool = experiment.get_demo_pool(settings)
    if not pool.rows:
        return
    if settings.task.gold is None:
        yield "demos need 'task.gold', the column that contains their answers."
    for row_number, sample in enumerate(experiment.get_demo_samples(experiment.get_gold_settings(settings)), 1):
        if not sample.gold:
            yield f"{pool.name}, row {row_number}: this demo has no '{settings.task.gold}'."
    if (settings.shots or 0) > len(pool.rows):
        yield f"'shots' is {settings.shots}, but {pool.name} has only {len(pool.rows)} demos."


def _iter_gold_samples(experiment: Experiment, settings: Settings) -> Iterator[tuple[str, list[Sample]]]:
    """The table name and the samples of the queries, then of the demo pool. Only `gold` and `options` are valid."""
    gold_settings = experiment.get_gold_settings(settings)
    yield experiment.queries.name, experiment.get_query_samples(gold_settings)
    yield experiment.get_demo_pool(settings).name, experiment.get_demo_samples(gold_settings)


def _find_invalid_golds(experiment: Experiment, settings: Settings) -> Iterator[str]:
    task = settings.task
    kind = task.kind_spec
    if kind.has_options != bool(task.choices):
        yield "a choice task, and no other, needs 'task.choices': the column or columns of its options."
    if not (task.names or kind.has_options or kind.is_numeric):
        return
    for table_name, samples in _iter_gold_samples(experiment, settings):
        has_text_golds = kind.has_options and _has_text_golds(task, samples)
        for row_number, sample in enumerate(samples, 1):
            if kind.has_options:
                error_messages = _find_option_errors(task, sample, has_text_golds=has_text_golds)
            else:
                error_messages = _find_answer_errors(task, sample)
            for error_message in error_messages:
                yield f"{table_name}, row {row_number}: {error_message}"


def _has_text_golds(task: Task, samples: list[Sample]) -> bool:
    """Whether some gold cell identifies its option by text instead of by a letter or a number."""
    cells = (format_cell(get_cell(sample.row, task.gold)) for sample in samples)
    return not task.names and any(len(cell.strip("().")) > 1 for cell in cells)


def _find_option_errors(task: Task, sample: Sample, *, has_text_golds: bool) -> Iterator[str]:
    options = sample.options
    if not 2 <= len(options) <= len(targets.LETTERS):
        yield f"a question needs 2 to {len(targets.LETTERS)} options, and this has {len(options)}."
    for answer in sample.gold:
        is_other_option_text = answer in options and options.index(answer) != ord(answer[0]) - ord("A")
        if has_text_golds and is_other_option_text and answer == get_cell(sample.row, task.gold):
            yield f"'{answer}' could be an option's letter or another option's text. Give every gold as a letter."
        if answer not in targets.LETTERS[: len(options)]:
            if answer.isdecimal():
                hint = 'If it is an option\'s number, set \'task.names\' to {0 = "A", ...} or {1 = "A", ...}.'
            else:
                hint = "A question has one right option. To leave this row unscored, list it in 'task.missing'."
            yield f"'{answer:.40}' is neither an option's letter nor its text. {hint}"


def _find_answer_errors(task: Task, sample: Sample) -> Iterator[str]:
    kind = task.kind_spec
    for answer in sample.gold:
        if kind.is_numeric and not parse_gold_number(answer):
            yield f"'{answer[-40:]}' is not a number such as 1,200.5, nor a solution that ends with '#### 1200.5'."
        elif kind.has_labels and answer not in task.names.values():
            yield f"the code '{answer}' has no name in 'task.names'."


def _find_label_errors(experiment: Experiment, settings: Settings) -> Iterator[str]:
    labels = experiment.get_labels(settings)
    declared_labels = settings.task.labels
    if len(labels) < 2:
        yield f"a label task needs two labels or more, and has {len(labels)}. List them in 'task.labels'."
    if len(labels) > MAX_LABELS:
        yield f"there are {len(labels):,} labels; the limit is {MAX_LABELS:,}. For free text, use the kind 'short'."
    if declared_labels is None:
        return
    if (len(labels) < len(declared_labels) and not experiment.is_snapshot) or "" in labels:
        yield "'task.labels' contains an empty or duplicate label."
    for table_name, samples in _iter_gold_samples(experiment, settings):
        for row_number, sample in enumerate(samples, 1):
            for answer in sample.gold:
                if targets.normalize_label(answer) not in labels:
                    suggestion = format_close_match(answer, declared_labels)
                    yield f"{table_name}, row {row_number}: '{answer}' is not in 'task.labels'. {suggestion}"


def _find_reasoning_errors(settings: Settings) -> Iterator[str]:
    is_reasoning = settings.thinking or settings.task.rationale
    if is_reasoning and settings.task.kind_spec.has_candidates and settings.answer_by == "likelihood":
        yield "a model that reasons or thinks first must generate its answer: unset 'answer_by'."
    if settings.thinking and settings.cue_in == "reply":
        yield "a thinking model must begin its own reply: unset 'cue_in'."


def _find_document_errors(experiment: Experiment, settings: Settings) -> Iterator[str]:
    experiment.get_shared_document(settings)  # raises for a file that cannot be read
    if (settings.reminders or settings.icr) and not settings.has_document:
        yield "reminders and ICR need a document: set [documents] or 'task.document'."
    if settings.length not in (None, "none") and not (settings.task.evidence or settings.task.document):
        yield "'length' builds documents around gold passages: name their column in 'task.evidence'."
