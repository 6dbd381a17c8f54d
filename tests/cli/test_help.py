"""Help texts, documented examples, shell completion and start-up imports."""

import re
import shlex
import subprocess
import sys
from itertools import chain
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from tests.support.processes import run_cli
from workbench.cli import COMMAND_NAMES, app, move_command_first
from workbench.cli.help_examples import EXAMPLES
from workbench.experiment.studies import STUDIES

REPOSITORY_ROOT = Path(__file__).parents[2]


def list_documented_commands():
    """The arguments of each `workbench` command in the README, the docs and the help."""
    pages = [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
    shell_code = "".join(block for page in pages for block in re.findall("```sh(.*?)```", page.read_text(), re.S))
    return [*re.findall("^ *workbench (.*)", shell_code, re.M), *chain.from_iterable(EXAMPLES.values())]


def list_completions(command_line):
    env = {
        "COMP_WORDS": command_line,
        "COMP_CWORD": str(len(command_line.split()) - 1),
        "_WORKBENCH_COMPLETE": "complete_bash",
    }
    return run_cli(env=env).stdout.split()


def list_imported_modules(*module_names):
    """The modules that a new interpreter has loaded after importing `module_names`."""
    code = f"import sys, {', '.join(module_names)}; print(*sys.modules)"
    return set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split())


@pytest.fixture(scope="module")
def root_command():
    return typer.main.get_command(app)


@pytest.mark.parametrize("example", list_documented_commands())
def test_documented_example_parses_as_a_command(root_command, example, monkeypatch):
    monkeypatch.setenv("WORKBENCH_SERVERS", "{}")  # Parsing --server modifies this variable.
    command = root_command
    arguments = move_command_first(shlex.split(example, comments=True))
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    assert command.make_context("workbench", arguments).params is not None
    assert "Examples:" in command.epilog


@pytest.mark.parametrize("command_name", ["run", "survey"])
def test_help_lists_every_registered_study(command_name, monkeypatch):
    monkeypatch.setitem(STUDIES, "fake", STUDIES["position"])
    help_text = " ".join(CliRunner().invoke(app, [command_name, "--help"]).stdout.split())
    assert f"A predefined comparison: {', '.join(STUDIES)}." in help_text


@pytest.mark.subprocess
def test_shell_completes_commands_and_study_names():
    assert list_completions("workbench re") == [name for name in COMMAND_NAMES if name.startswith("re")]
    assert list_completions("workbench run x.toml --study ca") == ["calibration"]


@pytest.mark.subprocess
def test_command_definitions_import_no_slow_module():
    assert list_imported_modules("workbench.cli") & {"numpy", "workbench.config.schema", "textual"} == set()


@pytest.mark.subprocess
def test_app_and_commands_import_no_model_library():
    modules = list_imported_modules("workbench.tui.launch", "workbench.cli.progress")
    assert modules & {"torch", "transformers", "llama_cpp", "scipy"} == set()
