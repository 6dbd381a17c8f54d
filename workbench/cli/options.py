"""The typer application, and the arguments and options that several commands share.

The command modules import everything else with `lazy`, so that `--help` and shell completion start quickly.
"""

from pathlib import Path
from typing import Annotated, Any, override

import typer
from typer.core import TyperCommand, TyperOption

from workbench import __version__
lazy from workbench.cli.output import stderr_console
lazy from workbench.experiment.studies import STUDIES
lazy from workbench.inference.remote.config import register_server_options

INTERRUPTED_EXIT_STATUS = 130  # 128 + SIGINT, as a shell reports it

app = typer.Typer(
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class CommandWithStudies(TyperCommand):
    """Adds the study names to the help of `--study` only when it is printed, because `STUDIES` is slow to import."""

    @override
    def format_help(self, ctx: Any, formatter: Any) -> None:
        for parameter in self.params:
            if isinstance(parameter, TyperOption) and "--study" in parameter.opts:
                parameter.help = f"A predefined comparison: {', '.join(STUDIES)}."
        super().format_help(ctx, formatter)


def _list_study_names() -> list[str]:
    return list(STUDIES)


def _disable_progress_output(is_requested: bool) -> None:
    if is_requested:
        stderr_console.quiet = True


def _add_servers(server_options: list[str] | None) -> None:
    if server_options:
        register_server_options(server_options)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"workbench {__version__}")
        raise typer.Exit


SessionArgument = Annotated[Path, typer.Argument(metavar="SESSION", help="A session file, or example:NAME.")]
RunIdArgument = Annotated[
    int, typer.Argument(metavar="RUN", min=1, max=2**63 - 1, help="A run id from 'workbench runs'.")
]
DbOption = Annotated[
    Path | None, typer.Option("--db", metavar="FILE", help="The store. Default: $WORKBENCH_DB, or the user's store.")
]
IgnoredDbOption = Annotated[Path | None, typer.Option("--db", hidden=True)]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DeviceOption = Annotated[str, typer.Option("--device", metavar="D", help="auto, cpu, cuda, cuda:N or mps.")]
DetachFlag = Annotated[bool, typer.Option("--detach", help="Print the run id and run in the background.")]
LimitOption = Annotated[
    int | None, typer.Option("--limit", metavar="N", min=1, help="Use a random sample of N queries.")
]
StudyOption = Annotated[
    str | None,
    typer.Option("--study", metavar="NAME", autocompletion=_list_study_names, help="A predefined comparison."),
]
OverridesOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a setting; repeatable.")
]
# `QuietFlag` and `ServersOption` are applied by their callbacks, so a command only declares the parameter.
QuietFlag = Annotated[bool, typer.Option("--quiet", "-q", callback=_disable_progress_output, help="Print no progress.")]
ServersOption = Annotated[
    list[str] | None,
    typer.Option("--server", metavar="NAME=URL,...", callback=_add_servers, help="For model = 'server:NAME'."),
]


@app.callback()
def declare_top_level_options(
    should_print_version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Change how a prompt is laid out, and see which of a model's answers flip.

    'workbench [SESSION]' opens the app: on that file, the last one, or the starter example.
    """
