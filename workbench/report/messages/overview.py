"""A short description of a session, in which the user can check the settings inferred from the data."""

from collections import Counter
from collections.abc import Iterator

from workbench.config.schema import Source
from workbench.data.cells import get_root_column
from workbench.data.input_template import get_template_columns
from workbench.data.sample import Sample
from workbench.data.table import FileLayout, split_cell_values
from workbench.data.targets import get_raw_gold
from workbench.experiment.experiment import Experiment
from workbench.report.formatting import format_count, format_list, format_query_count, truncate_to_line


def describe_session(experiment: Experiment) -> list[str]:
    first_query = experiment.query_samples[min(experiment.query_order)]
    return [
        *_describe_task(experiment, first_query),
        *_describe_unused_columns(experiment, first_query),
        *_describe_labels(experiment),
        *_describe_gold(experiment),
        *_describe_files(experiment),
    ]


def _describe_task(experiment: Experiment, first_query: Sample) -> Iterator[str]:
    session = experiment.session
    task = session.task
    input_columns = format_list([repr(column) for column in get_template_columns(task.input)])
    gold_source = f"with the answers in '{task.gold}'" if task.gold else "without gold answers"
    yield f"A {task.kind_spec.display_name} task on {input_columns}, {gold_source}."

    demos = format_count(len(experiment.get_demo_pool(session).rows), "demo")
    holdout_note = " split off from them and never scored" if session.demos.holdout else ""
    yield f"{format_query_count(len(experiment.query_order))}, and a pool of {demos}{holdout_note}."

    gold = truncate_to_line(" | ".join(first_query.gold), 60)
    yield f"The first: {truncate_to_line(first_query.preview, 100)} ▸ {gold or '?'}"

    if session.length and task.evidence and task.distractors:
        yield f"Documents are built from '{task.evidence}' among '{task.distractors}', for a depth map."


def _describe_unused_columns(experiment: Experiment, first_query: Sample) -> Iterator[str]:
    task = experiment.session.task
    task_columns = [
        *get_template_columns(task.input),
        *split_cell_values([task.gold, task.document, task.evidence, task.distractors]),
        *split_cell_values(task.choices),
    ]
    used_columns = {get_root_column(first_query.row, column) for column in task_columns}
    if unused_columns := [repr(column) for column in experiment.queries.columns if column not in used_columns]:
        yield f"Not shown to the model: {format_list(unused_columns, 8)}."


def _describe_labels(experiment: Experiment) -> Iterator[str]:
    task = experiment.session.task
    if task.kind_spec.has_labels:
        labels = list(experiment.get_labels(experiment.session).values())
        line = f"{format_count(len(labels), 'label')}: {format_list([*map(truncate_to_line, labels)], 12)}."
        if all(label.isdecimal() for label in labels):
            line += " Numbers tell a model little; 'task.names' gives them names."
        yield line
    elif task.names:
        yield f"Codes are read as: {', '.join(f'{code} = {name}' for code, name in task.names.items())}."


def _describe_gold(experiment: Experiment) -> Iterator[str]:
    session = experiment.session
    task = session.task
    if not task.gold:
        return
    if unlabelled_rows := [sample.row for sample in experiment.query_samples if not sample.gold]:
        yield f"{format_count(len(unlabelled_rows), 'row has', 'rows have')} no gold answer, and cannot be scored."
    # The demo pool excludes rows with a `task.missing` marker, so they are counted in the unfiltered table.
    demo_rows = experiment.build_table("demos", session.demos).rows
    gold_values = (value for row in (*unlabelled_rows, *demo_rows) for value in get_raw_gold(row, task.gold))
    if marker_counts := Counter(value for value in gold_values if value in task.missing):
        markers = [
            f"{truncate_to_line(marker, 30)!r} ({format_count(row_count, 'row')})"
            for marker, row_count in marker_counts.items()
        ]
        yield f"Read as missing gold, so neither scored nor used as demos: {format_list(markers, 8)} (task.missing)."
    if task.decimal_separator:
        example = "1,250 is 1.25" if task.decimal_separator == "," else "1,250 is 1250"
        yield f"The decimal separator is '{task.decimal_separator}', so {example} (task.decimal_separator)."
    if task.metric_spec.requires_exact_match:
        yield "Only an exact match counts (task.metric)."


def _describe_files(experiment: Experiment) -> Iterator[str]:
    for section, source in (("queries", experiment.session.queries), ("demos", experiment.session.demos)):
        if not source.file:
            continue
        table = experiment.load_file(source.table_name)
        if layout_descriptions := list(_describe_layout(section, source, table.layout)):
            yield f"{table.name}: {'; '.join(layout_descriptions)}."


def _describe_layout(section: str, source: Source, layout: FileLayout) -> Iterator[str]:
    if layout.encoding:
        yield f"read as {layout.encoding} ({section}.encoding)"
    if layout.header_line is not None:
        header = f"the header is line {layout.header_line}" if layout.header_line else "no header"
        yield f"{header} ({section}.header)"
    if layout.title_line_count:
        yield f"{format_count(layout.title_line_count, 'title line')} skipped"
    if layout.repeated_header_count:
        yield f"{format_count(layout.repeated_header_count, 'repeated header')} skipped"
    if layout.rows_key:
        yield f"the rows are under '{layout.rows_key}' ({section}.rows_key)"
    if source.label_first:
        yield f"each line begins with its label ({section}.label_first)"
