import pytest

from tests.support.processes import run_cli
from workbench.cli import move_command_first
from workbench.errors import InputError


@pytest.mark.parametrize("option", [["--limit", "5"], ["--study", "position"], ["--set", "shots=2"], ["-o", "a.csv"]])
def test_option_with_a_value_before_the_command_is_a_usage_error(option):
    with pytest.raises(InputError, match=f"after the command: workbench run s.toml {' '.join(option)}$"):
        move_command_first([*option, "run", "s.toml"])


@pytest.mark.subprocess
def test_global_options_and_flags_can_precede_the_command():
    assert move_command_first(["--db", "run", "--json", "show", "3"]) == ["show", "--db", "run", "--json", "3"]
    assert move_command_first(["--device", "cpu", "s.toml"]) == ["open", "--device", "cpu", "s.toml"]
    assert run_cli("--limit", "5", "run", "s.toml").returncode == 2
