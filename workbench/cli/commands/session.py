"""The commands that work on a session file: open, new, prompt, adopt and restore."""

import gc
import shlex
from pathlib import Path
from typing import Annotated

import typer
lazy from rich.text import Text

from workbench.cli.options import (
    DbOption,
    DeviceOption,
    IgnoredDbOption,
    JsonFlag,
    OverridesOption,
    RunIdArgument,
    ServersOption,
    SessionArgument,
    app,
)
from workbench.config.task_kinds import TASK_KINDS
from workbench.errors import InputError
from workbench.report.formatting import TERMINAL_PALETTE, escape_control_characters
from workbench.utils.text import join_with_conjunction
lazy from workbench.cli import output
lazy from workbench.config.arms import create_arm, find_arm
lazy from workbench.config.dotted_keys import parse_override
lazy from workbench.report.charts.renderables import render_prompt
lazy from workbench.report.export import chat_messages
lazy from workbench.report.messages.overview import describe_session
lazy from workbench.report.report import ReportReader
lazy from workbench.runner.execution.query_evaluation import QueryEvaluation
lazy from workbench.runner.in_process import InProcessRunner
lazy from workbench.runner.jobs.preflight import list_prompt_notices
lazy from workbench.session.apply_arm import describe_adoption, get_arm_changes
lazy from workbench.session.detection import DatasetSpec, build_session_config, normalize_source_name
lazy from workbench.session.draft import Draft
lazy from workbench.session.loader import create_session_file, load_session
lazy from workbench.session.restore import restore_session
lazy from workbench.store.database import Store
lazy from workbench.store.protected_files import check_output_path
lazy from workbench.store.records.activity import Activity
lazy from workbench.store.runs import get_run, load_experiment
lazy from workbench.tui.launch import launch_app


def _format_task_kind_help() -> str:
    return f"{join_with_conjunction(TASK_KINDS, 'or')}."


@app.command("open")
def open_app(
    session_path: Annotated[
        Path | None, typer.Argument(metavar="session", help="Default: the last session, or the starter example.")
    ] = None,
    device: DeviceOption = "auto",
    servers: ServersOption = None,
    db_path: DbOption = None,
) -> None:
    """Open the app. This is the default command."""
    gc.disable()  # `launch_app` enables it again. Start-up objects stay referenced, so collections free nothing.
    launch_app(session_path, db_path, device)


@app.command("new")
def create_session(
    session_path: Annotated[Path, typer.Argument(metavar="FILE", help="The session file to write.")],
    query_source: Annotated[
        str, typer.Option("--queries", metavar="DATA", help="A data file, or a hub data set as org/name#split.")
    ],
    demo_source: Annotated[
        str | None, typer.Option("--demos", metavar="DATA", help="Default: split off from the queries.")
    ] = None,
    input_columns: Annotated[
        list[str] | None, typer.Option("--input", metavar="COLUMN", help="An input column; repeatable.")
    ] = None,
    gold_columns: Annotated[
        list[str] | None, typer.Option("--gold", metavar="COLUMN", help="The column of gold answers.")
    ] = None,
    task_kind: Annotated[str | None, typer.Option("--kind", metavar="K", help=_format_task_kind_help())] = None,
    encoding: Annotated[
        str | None, typer.Option("--encoding", metavar="NAME", help="The data's encoding if not UTF-8, such as cp1252.")
    ] = None,
    overrides: OverridesOption = None,
    as_json: JsonFlag = False,
    db_path: IgnoredDbOption = None,
) -> None:
    """Create a session file for a data set. Unspecified settings are inferred from the data."""
    if gold_columns and len(gold_columns) > 1:
        raise InputError(
            f"--gold was given {len(gold_columns)} times ({', '.join(gold_columns)}), but a task has one gold column."
        )
    sections = ("queries", "demos") if demo_source else ("queries",)
    reader_settings = {f"{section}.encoding": encoding for section in sections if encoding}
    dataset_spec = DatasetSpec(
        normalize_source_name(query_source),
        demo_source and normalize_source_name(demo_source),
        tuple(input_columns or ()),
        gold_columns[0] if gold_columns else None,
        task_kind,
        reader_settings,
    )
    if session_path.exists():
        raise InputError(f"{session_path} exists. Choose another name, or delete it first.")
    raw_config = build_session_config(dataset_spec, session_path, dict(map(parse_override, overrides or ())))
    experiment = create_session_file(session_path, raw_config)
    if as_json:
        output.print_json(raw_config)
    quoted_path = shlex.quote(str(session_path))
    usage_hint = f"Open it with 'workbench {quoted_path}', or 'workbench run {quoted_path}'."
    for line in (f"Wrote {session_path}.", *describe_session(experiment), usage_hint):
        output.print_status(line)


@app.command("prompt")
def print_prompt(
    session_path: SessionArgument,
    arm_name: Annotated[
        str | None, typer.Option("--arm", metavar="A", help="Default: the session's own settings.")
    ] = None,
    query_index: Annotated[int, typer.Option("--query", metavar="N", help="The query's row number, from 0.")] = 0,
    overrides: OverridesOption = None,
    servers: ServersOption = None,
    as_json: JsonFlag = False,
    db_path: DbOption = None,
) -> None:
    """Print the rendered prompt of one query. Any model-based demo selection runs first."""
    experiment = load_session(session_path, overrides or ())
    arm = find_arm(experiment.arms, arm_name) if arm_name else create_arm(experiment.session)
    row_count = len(experiment.queries.rows)
    if not 0 <= query_index < row_count:
        raise InputError(f"There is no query {query_index}: they are numbered 0 to {row_count - 1}.")
    with output.stderr_console.status("") as spinner:

        def show_activity(activity: Activity) -> None:
            spinner.update(Text(escape_control_characters(activity.text)))

        runner = InProcessRunner(db_path, "auto", on_activity=show_activity)
        evaluation = runner.evaluate_prompt(experiment, arm.settings, query_index)
    _print_last_prompt(evaluation, as_json)
    for notice in list_prompt_notices(evaluation):
        output.print_status(f"! {notice}", TERMINAL_PALETTE["notice"])


def _print_last_prompt(evaluation: QueryEvaluation, as_json: bool) -> None:
    prompt = evaluation.get_last_prompt()
    # A chat-only backend has no tokenizer, so its token ids are placeholders.
    token_ids = () if evaluation.model_handle.is_chat_only else prompt.token_ids
    if as_json:
        messages = chat_messages.build_message_records(prompt.messages)
        output.print_json({"messages": messages, "prompt": prompt.text, "prompt_ids": token_ids})
    elif output.stdout_console.is_terminal:
        output.stdout_console.print(render_prompt(prompt.blocks, TERMINAL_PALETTE), soft_wrap=True)
        output.print_status(f"{len(token_ids):,} tokens" if token_ids else "", TERMINAL_PALETTE["muted"])
    else:
        print(prompt.text)


@app.command("adopt")
def adopt_arm(
    run_id: RunIdArgument,
    arm_name: Annotated[
        str | None, typer.Option("--arm", metavar="A", help="Default: a search's result, or the highest score.")
    ] = None,
    db_path: DbOption = None,
) -> None:
    """Write an arm's settings into the run's session file."""
    report = ReportReader(Store(db_path), run_id).read_report()
    if report.run.options.search_seconds and not arm_name and not report.has_search_gain:
        raise InputError(
            f"Run {run_id} showed no significant improvement. To adopt its best prompt anyway, add: --arm found"
        )
    draft = Draft(report.run.session_path)
    previous_session = draft.experiment.session
    arm = chat_messages.select_arm(report, arm_name)
    draft.set_values(get_arm_changes(report.experiment, arm, previous_session))
    draft.save()
    output.print_line(f"{draft.path.name}: {describe_adoption(previous_session, draft.experiment.session, arm)}")


@app.command("restore")
def restore_session_file(
    run_id: RunIdArgument,
    session_path: Annotated[Path, typer.Argument(metavar="file", help="The session file to write.")],
    db_path: DbOption = None,
) -> None:
    """Restore a run's session file and data files."""
    store = Store(db_path)
    experiment = load_experiment(store, get_run(store, run_id))
    check_output_path(session_path, store.path, [experiment], replaces_session=True)
    restore_session(experiment, session_path)
