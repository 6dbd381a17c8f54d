"""The entry point of the `workbench` command."""

import io
import shlex
import sqlite3
import sys
from pathlib import Path
from typing import NoReturn

# Importing a command module registers its commands.
from workbench.cli.commands import doctor, maintenance, results, run, session, train  # noqa: F401
from workbench.cli.help_examples import EXAMPLES, format_epilog
from workbench.cli.options import app
from workbench.errors import InputError, WorkbenchError, format_store_error
from workbench.report.formatting import escape_control_characters

GLOBAL_VALUE_OPTIONS = ("--db", "--device", "--server")
TOP_LEVEL_FLAGS = {"--help", "-h", "--version", "--install-completion", "--show-completion"}
DEFAULT_COMMAND = "open"


def _configure_help() -> None:
    """Append each command's examples to its help, and list the commands in the order of `EXAMPLES`."""
    app.info.epilog = format_epilog("")
    for command in (*app.registered_commands, *train.train_app.registered_commands):
        command.epilog = format_epilog(str(command.name))
    app.registered_commands.sort(key=lambda command: list(EXAMPLES).index(str(command.name)))


_configure_help()
COMMAND_NAMES = [command.name for command in app.registered_commands] + [group.name for group in app.registered_groups]


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # An ASCII locale cannot encode the tables' symbols.
    try:
        app(move_command_first(sys.argv[1:]), prog_name="workbench")
    except WorkbenchError as error:
        _exit_with_error(str(error), error.exit_status)
    except sqlite3.Error as error:
        _exit_with_error(format_store_error(error), 1)


def move_command_first(arguments: list[str]) -> list[str]:
    """Move the command before any flags and `GLOBAL_VALUE_OPTIONS`. Without a command, prepend `DEFAULT_COMMAND`."""
    for index, argument in enumerate(arguments):
        previous_argument = arguments[index - 1] if index else ""
        if argument.startswith("-") or previous_argument in GLOBAL_VALUE_OPTIONS:
            continue
        may_be_option_value = previous_argument.startswith("-") and "=" not in previous_argument
        if may_be_option_value and argument not in COMMAND_NAMES:
            _reject_early_option(previous_argument, arguments, index + 1)
        # An alphabetic `argument` that is not a file is treated as a command, so that typer reports a typo in it.
        if argument in COMMAND_NAMES or (argument.isalpha() and not Path(argument).exists()):
            return [argument, *arguments[:index], *arguments[index + 1 :]]
        return [DEFAULT_COMMAND, *arguments]
    if TOP_LEVEL_FLAGS.intersection(arguments):
        return arguments
    return [DEFAULT_COMMAND, *arguments]


def _reject_early_option(option: str, arguments: list[str], start_index: int) -> None:
    """Raise InputError if `arguments` has a command at `start_index` or later."""
    for index in range(start_index, len(arguments)):
        if arguments[index] in COMMAND_NAMES:
            corrected_command = shlex.join(["workbench", *arguments[index:], *arguments[:index]])
            raise InputError(f"The option {option} must come after the command: {corrected_command}")


def _exit_with_error(message: str, exit_status: int) -> NoReturn:
    print(f"workbench: {escape_control_characters(message)}", file=sys.stderr)
    sys.exit(exit_status)
