"""Printing for the commands. Results go to standard output; progress and hints go to standard error."""

import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from workbench.config.arms import find_arm
from workbench.errors import InputError
from workbench.report.analysis.run_comparison import RunComparison
from workbench.report.charts import heatmap
from workbench.report.export import json_records
from workbench.report.formatting import TERMINAL_PALETTE, escape_control_characters, format_elapsed
from workbench.report.provenance import build_provenance
from workbench.report.report import Report
from workbench.report.tables import run_tables
from workbench.report.tables.confusion_matrix import build_confusion_columns
from workbench.report.tables.layout import Column, Table, TableLayout
from workbench.store.records.run import Run
from workbench.utils.serialization import format_json

stdout_console = Console(highlight=False)
stderr_console = Console(stderr=True, highlight=False)


def print_json(value: object) -> None:
    print(format_json(value))


def print_line(text: str, style: str = "") -> None:
    """Print untrusted `text` to standard output, without markup, control characters or wrapping."""
    stdout_console.print(Text(escape_control_characters(text), style), soft_wrap=True)


def print_status(text: str, style: str = "") -> None:
    """Like `print_line`, but to standard error. `--quiet` suppresses it."""
    stderr_console.print(Text(escape_control_characters(text), style), soft_wrap=True)


def print_runs(runs: Sequence[Run], as_json: bool) -> None:
    if as_json:
        print_json([json_records.build_run_record(run) for run in runs])
    elif runs:
        _print_table(run_tables.build_run_columns(runs, TERMINAL_PALETTE))
    else:
        stderr_console.print("No runs were found. Start one with: workbench run SESSION")


def print_detached_run(report: Report, as_json: bool) -> None:
    print_json(json_records.build_report_record(report) if as_json else report.run.id)
    stderr_console.print(f"Run {report.run.id} is running. See it with: workbench show {report.run.id}")


def print_report(report: Report, as_json: bool) -> None:
    if as_json:
        print_json(json_records.build_report_record(report))
        return
    progress = report.run.progress
    print_line(report.heading, "bold")
    if report.run.note:
        print_line(report.run.note)
    if report.summary.query_count:
        stdout_console.print()
        if report.depth_maps:
            _print_lines(heatmap.render_heatmaps(report.depth_maps, stdout_console.width, TERMINAL_PALETTE).lines)
        else:
            _print_table(run_tables.build_arm_columns(report.summary, TERMINAL_PALETTE))
        print_tables(report.supplementary_tables)
    stdout_console.print()
    for finding in report.findings:
        print_line(finding)
    for notice in report.notices:
        print_line(f"! {notice}", TERMINAL_PALETTE["notice"])
    if progress.error:
        print_line(f"! {progress.error}", TERMINAL_PALETTE["notice"])
    if report.has_search_gain:
        print_line(f"To adopt it: workbench adopt {report.run.id}", "bold")
    token_counts = progress.token_counts
    token_usage = (
        f"The prompts contain {token_counts['prompt']:,} tokens, and {token_counts['evaluated']:,} were evaluated"
    )
    print_line(f"{token_usage}; {format_elapsed(progress.elapsed_seconds['total'])} in all.", TERMINAL_PALETTE["muted"])


def print_tables(tables: Sequence[Table]) -> None:
    for title, columns in tables:
        stdout_console.print()
        print_line(title, "bold")
        _print_table(columns)


def print_confusion_matrix(report: Report, arm_name: str) -> None:
    summary = report.summary
    arm_index = summary.arm_indices[find_arm(report.experiment.arms, arm_name)]
    confusion = summary.build_confusion_matrix(summary.arm_results[arm_index])
    if not confusion:
        raise InputError("A confusion matrix needs a label or choice task with gold answers.")
    _print_table(build_confusion_columns(confusion, TERMINAL_PALETTE, _get_max_table_width()))


def print_provenance(report: Report) -> None:
    for name, value in build_provenance(report.run, report.experiment).items():
        print_line(f"{name}: {value}")


def print_run_comparisons(comparisons: Sequence[RunComparison], as_json: bool) -> None:
    if as_json:
        print_json(json_records.build_comparisons_record(comparisons))
    else:
        print_line("\n\n".join("\n".join(comparison.format_lines()) for comparison in comparisons))


def _print_table(columns: Sequence[Column]) -> None:
    _print_lines(TableLayout(columns, _get_max_table_width()).render_lines())


def _get_max_table_width() -> int:
    return stdout_console.width if stdout_console.is_terminal else sys.maxsize


def _print_lines(lines: Iterable[Text]) -> None:
    for line in lines:
        line.rstrip()
        stdout_console.print(line, soft_wrap=True)
