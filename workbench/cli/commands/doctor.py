"""The command that checks the installation: doctor."""

import typer
lazy from rich.text import Text

from workbench.cli.options import DbOption, JsonFlag, app
from workbench.report.formatting import TERMINAL_PALETTE, escape_control_characters
lazy from workbench.cli import output
lazy from workbench.report.diagnostics import Diagnostic, run_diagnostics
lazy from workbench.report.export.json_records import build_diagnostic_record

SUBJECT_WIDTH = 13
STATE_MARKERS = {"good": ("✓", "good"), "optional": ("·", "muted"), "problem": ("✗", "bad")}
"""The symbol and the palette key of each `Diagnostic.state`."""


@app.command("doctor")
def check_installation(as_json: JsonFlag = False, db_path: DbOption = None) -> None:
    """Check the installation, and print a command that fixes each problem."""
    with output.stderr_console.status("Detecting the backends"):
        diagnostics = run_diagnostics(db_path)
    if as_json:
        output.print_json([build_diagnostic_record(diagnostic) for diagnostic in diagnostics])
    else:
        for diagnostic in diagnostics:
            _print_diagnostic(diagnostic)
    has_problem = any(diagnostic.state == "problem" for diagnostic in diagnostics)
    raise typer.Exit(1 if has_problem else 0)


def _print_diagnostic(diagnostic: Diagnostic) -> None:
    symbol, palette_key = STATE_MARKERS[diagnostic.state]
    prefix = Text.assemble((symbol, TERMINAL_PALETTE[palette_key]), (f" {diagnostic.subject:<{SUBJECT_WIDTH}}", "bold"))
    output.stdout_console.print(prefix + escape_control_characters(diagnostic.message), soft_wrap=True)
    if diagnostic.fix_command:
        indent = " " * prefix.cell_len
        output.print_line(f"{indent}$ {diagnostic.fix_command}", TERMINAL_PALETTE["notice"])
