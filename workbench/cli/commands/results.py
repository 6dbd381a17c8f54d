"""The commands that list, compare and transfer results: runs, show, compare, survey, export and import."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.options import (
    CommandWithStudies,
    DbOption,
    DeviceOption,
    JsonFlag,
    LimitOption,
    OverridesOption,
    QuietFlag,
    RunIdArgument,
    ServersOption,
    StudyOption,
    app,
)
from workbench.errors import InputError, WorkbenchError
from workbench.report.export.formats import DEFAULT_EXPORT_FORMAT, EXPORT_FORMATS, export_run, export_to_file
from workbench.report.formatting import format_percent
lazy from workbench.cli import output, progress
lazy from workbench.config.arms import Arm
lazy from workbench.report.analysis.regression_gate import find_gate_failures
lazy from workbench.report.analysis.run_comparison import NoSharedQueriesError, compare_runs
lazy from workbench.report.export import chat_messages
lazy from workbench.report.export.json_records import build_survey_record
lazy from workbench.report.report import Report, ReportReader
lazy from workbench.report.tables.cross_model import Survey
lazy from workbench.runner.client import start_run
lazy from workbench.session.loader import load_sessions_by_model
lazy from workbench.store import runs
lazy from workbench.store.bundles import transfer
lazy from workbench.store.database import Store
lazy from workbench.store.records.run import RunOptions

MAX_RUN_ID_DIGITS = 18  # Every integer of this length fits in SQLite's signed 64 bits.

RunAndArmArgument = Annotated[str, typer.Argument(metavar="RUN[:ARM]", help="A run id and an optional arm name.")]
ExportFormatChoice = StrEnum("ExportFormatChoice", {name: name for name in EXPORT_FORMATS})  # type: ignore[misc]
DEFAULT_FORMAT_CHOICE = ExportFormatChoice(DEFAULT_EXPORT_FORMAT)


@app.command("runs")
def list_runs(
    search_text: Annotated[
        str, typer.Option("--search", metavar="WORDS", help="Filter by name, note, file, model or instructions.")
    ] = "",
    as_json: JsonFlag = False,
    db_path: DbOption = None,
) -> None:
    """List the runs, newest first."""
    output.print_runs(runs.list_runs(Store(db_path), search_text), as_json)


@app.command("show")
def show_run(
    run_id: RunIdArgument,
    baseline_name: Annotated[
        str | None, typer.Option("--baseline", metavar="ARM", help="Count flips against this arm.")
    ] = None,
    axis: Annotated[str | None, typer.Option("--axis", metavar="KEY", help="The axis to compare along.")] = None,
    confusion_arm_name: Annotated[
        str | None, typer.Option("--confusion", metavar="ARM", help="Print this arm's confusion matrix.")
    ] = None,
    should_print_provenance: Annotated[
        bool, typer.Option("--record", help="Print its model, template, seeds and versions.")
    ] = False,
    as_json: JsonFlag = False,
    db_path: DbOption = None,
) -> None:
    """Print the report of a finished or unfinished run."""
    report = ReportReader(Store(db_path), run_id).read_report(baseline_name, axis)
    if confusion_arm_name and not as_json:
        output.print_confusion_matrix(report, confusion_arm_name)
    elif should_print_provenance and not as_json:
        output.print_provenance(report)
    else:
        output.print_report(report, as_json)


@app.command("compare")
def compare_two_runs(
    first_reference: RunAndArmArgument,
    second_reference: RunAndArmArgument,
    should_fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Exit with 1 if the second run is worse, or cannot be tested.")
    ] = False,
    as_json: JsonFlag = False,
    db_path: DbOption = None,
) -> None:
    """Compare two runs on their shared queries. By default, arms with the same name are paired."""
    store = Store(db_path)
    first_run_id, first_arm_name = _parse_run_reference(first_reference)
    second_run_id, second_arm_name = _parse_run_reference(second_reference)
    first_report = ReportReader(store, first_run_id).read_report()
    second_report = ReportReader(store, second_run_id).read_report()
    try:
        comparisons = compare_runs(first_report, second_report, (first_arm_name, second_arm_name))
    except NoSharedQueriesError as error:
        if should_fail_on_regression:
            raise WorkbenchError(f"The regression check failed. {error}") from error
        raise
    output.print_run_comparisons(comparisons, as_json)
    if not should_fail_on_regression:
        return
    requires_all_arms = not (first_arm_name or second_arm_name)
    if failures := find_gate_failures(first_report, second_report, comparisons, requires_all_arms=requires_all_arms):
        raise WorkbenchError("\n  ".join(["The regression check failed:", *failures]))


def _parse_run_reference(reference: str) -> tuple[int, str | None]:
    """Split `RUN[:ARM]` into the run id and the optional arm name."""
    run_id, _, arm_name = reference.partition(":")
    if not run_id.isdecimal() or len(run_id) > MAX_RUN_ID_DIGITS:
        raise InputError("Specify each run by its id, as in: workbench compare 3 5:esp")
    return int(run_id), arm_name or None


@app.command("survey", cls=CommandWithStudies)
def survey_models(
    sources: Annotated[list[str], typer.Argument(metavar="SESSION|RUN...", help="Sessions to run, or finished runs.")],
    models: Annotated[
        list[str] | None, typer.Option("--model", metavar="M", help="A model to run; repeatable.")
    ] = None,
    overrides: OverridesOption = None,
    study_name: StudyOption = None,
    limit: LimitOption = None,
    is_quiet: QuietFlag = False,
    device: DeviceOption = "auto",
    servers: ServersOption = None,
    as_json: JsonFlag = False,
    db_path: DbOption = None,
) -> None:
    """Tabulate several sessions on several models. Each model is loaded once."""
    store = Store(db_path)
    run_ids = [int(source[:MAX_RUN_ID_DIGITS]) for source in sources if source.isdecimal()]
    session_paths = [Path(source) for source in sources if not source.isdecimal()]
    reports = [ReportReader(store, run_id).read_report() for run_id in run_ids]
    experiments = load_sessions_by_model(session_paths, models or (), overrides or (), study_name)
    reports += progress.run_experiments(store, experiments, RunOptions(limit, device=device))
    survey = Survey.from_results([(report.run, report.summary) for report in reports])
    if not survey.cells:
        raise InputError("The survey is empty: no run has a comparison of arms with demos.")
    if as_json:
        output.print_json(build_survey_record(survey, [report.run.id for report in reports]))
    else:
        output.print_tables(survey.build_tables())


@app.command("export")
def export_results(
    run_id: RunIdArgument,
    format_name: Annotated[
        ExportFormatChoice, typer.Option("--format", help="'messages' exports an arm's prompt as chat messages.")
    ] = DEFAULT_FORMAT_CHOICE,
    output_path: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="Default: stdout.")] = None,
    arm_name: Annotated[
        str | None, typer.Option("--arm", metavar="A", help="For --format messages. Default: the highest score.")
    ] = None,
    should_check: Annotated[
        bool, typer.Option("--check", help="Also score the exported messages by plain generation.")
    ] = False,
    device: DeviceOption = "auto",
    servers: ServersOption = None,
    db_path: DbOption = None,
) -> None:
    """Write a run's predictions, report, prompt or bundle."""
    export_format = EXPORT_FORMATS[format_name]
    store = Store(db_path)
    report = ReportReader(store, run_id).read_report()
    if output_path:
        export_to_file(output_path, store, report, format_name, arm_name)
    elif export_format.is_binary and sys.stdout.isatty():
        raise InputError(f"The {format_name} format is binary. Specify an output file with -o.")
    else:
        export_run(store, report, format_name, sys.stdout.buffer, arm_name)
        sys.stdout.flush()
    if not (export_format.is_arm_prompt or should_check):
        return
    arm = chat_messages.select_arm(report, arm_name)
    dependencies = chat_messages.list_score_dependencies(store, report, arm)
    output.print_status("\n".join([f"The score of {arm.name} also depended on:", *dependencies]))
    if should_check:
        _run_generation_check(store, report, arm, device)
    else:
        output.stderr_console.print("Add --check to score these messages by plain generation.")


def _run_generation_check(store: Store, report: Report, arm: Arm, device: str) -> None:
    """Score the exported messages of `arm` by generation, and print that score with the original score."""
    experiment = chat_messages.create_generation_check(report, arm)
    check_run_id = start_run(store, experiment, RunOptions(report.run.query_count, device=device))
    check_report = progress.wait_for_report(ReportReader(store, check_run_id))
    if check_report.run.status != "done":
        raise WorkbenchError(check_report.run.progress.error or f"The check, run {check_run_id}, did not finish.")
    original_score, check_score = (result.arm_score for result in check_report.summary.arm_results)
    output.print_status(
        f"By plain generation: {format_percent(check_score.score, 1)} with {check_score.unparsed_count} unparsed, "
        f"against {format_percent(original_score.score, 1)} as scored. 'workbench show {check_run_id}' has the details."
    )


@app.command("import")
def import_bundle(
    bundle_path: Annotated[Path, typer.Argument(metavar="bundle")], as_json: JsonFlag = False, db_path: DbOption = None
) -> None:
    """Import a bundle's run into the store, to view, resume or replay it."""
    store = Store(db_path)
    run_id = transfer.import_bundle(store, bundle_path)
    output.print_report(ReportReader(store, run_id).read_report(), as_json)
