"""Checks the reference pages against the code. `python -m tests.test_docs` prints the settings table."""

import json
import re
from pathlib import Path

import pytest
import typer

from workbench.cli import COMMAND_NAMES as CLI_COMMANDS
from workbench.cli import app
from workbench.config.schema import FIELDS, get_allowed_values
from workbench.session.loader import load_session
from workbench.tui.commands import COMMANDS

ROOT = Path(__file__).parent.parent


def read_page(name):
    return (ROOT / "docs" / name).read_text()


def format_settings_table():
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    for key, field in FIELDS.items():
        if field.is_required():
            default = "required"
        else:
            default = "" if field.default is None else f"`{json.dumps(field.default)}`"
        values = ", ".join(f"`{value}`" for value in get_allowed_values(key))
        description = f"{field.description} Values: {values}." if values else field.description
        rows.append(f"| `{key}` | {default} | {description} |")
    return "\n".join(rows)


def test_settings_table_matches_the_schema():
    assert format_settings_table() in read_page("sessions.md")


def test_every_cli_command_is_documented():
    assert [name for name in CLI_COMMANDS if f"workbench {name}" not in read_page("commands.md")] == []


def test_every_app_command_and_key_is_documented():
    page = read_page("app.md")
    keys = {key for command in COMMANDS for key in command.keys.split(",") if key}
    assert keys <= set(re.findall(r"`([^`]+)`", page.lower()))
    assert all(f"`{command.screen_key}`" in page for command in COMMANDS if command.screen_key)
    names = [command.name for command in COMMANDS]
    assert len(set(names)) == len(names)
    assert [name for name in names if f"`{name}`" not in page] == []


def test_every_option_is_documented():
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    commands = list(typer.main.get_command(app).commands.values())
    commands += [subcommand for command in commands for subcommand in getattr(command, "commands", {}).values()]
    parameters = [parameter for command in commands for parameter in command.params]
    options = {tuple(parameter.opts) for parameter in parameters if parameter.opts[0].startswith("-")}
    assert [names for names in options if not any(re.search(rf"{name}\b", manual) for name in names)] == []


def test_every_relative_link_resolves():
    for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
            text = (path.parent / file if file else path).read_text()
            anchors = [
                re.sub(r"[^\w -]", "", line).strip().lower().replace(" ", "-")
                for line in re.findall("^#+ .*", text, re.M)
            ]
            assert not anchor or anchor in anchors, f"{path.name}: {file}#{anchor}"


def test_every_source_path_in_the_architecture_page_exists():
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", read_page("architecture.md"))
    assert paths
    assert [path for path in paths if not (ROOT / "workbench" / path).exists() and not (ROOT / path).exists()] == []


@pytest.mark.parametrize("path", sorted((ROOT / "sessions").glob("*.toml")), ids=lambda path: path.stem)
def test_example_session_loads_and_states_its_provenance(path):
    assert len(load_session(path).arms) > 1
    assert "written by a language model" in path.read_text()


if __name__ == "__main__":
    print(format_settings_table())
