"""The output and the error messages of the commands, each in its own process."""

import re
import socket

import pytest

from tests.support.factories import QUERIES, SMALL_MODEL, write_session
from tests.support.processes import export_predictions, run_cli, run_cli_json

pytestmark = pytest.mark.subprocess


def assert_single_error(result, expected_status, expected_text):
    """Assert that standard error has one line besides the progress lines, and that it contains `expected_text`."""
    assert result.returncode == expected_status
    assert "Traceback" not in result.stderr
    (message,) = [line for line in result.stderr.splitlines() if not line.startswith("Run ")]
    assert expected_text in message


@pytest.mark.model
def test_prompt_prints_the_prompt_that_a_run_sends(tmp_path):
    session_path = write_session(tmp_path)
    prompt_record = run_cli_json("prompt", session_path, "--arm", "eum", "--query", 2)
    records = export_predictions(run_cli_json("run", session_path)["run"])
    (prediction_record,) = [record for record in records if (record["arm"], record["query"]) == ("eum", 2)]
    assert prompt_record["prompt"] == prediction_record["prompt"]
    assert prompt_record["prompt_ids"] == prediction_record["prompt_ids"]
    assert [message["role"] for message in prompt_record["messages"]] == ["system", "user"]
    assert prompt_record["messages"][1]["content"].startswith(f"Message: {QUERIES[2]['text']}")


@pytest.mark.model
def test_prompt_accepts_a_bundled_example():
    record = run_cli_json("prompt", "example:support-triage", "--set", f"model={SMALL_MODEL}")
    assert "Route the customer" in record["prompt"]


@pytest.mark.model
def test_runs_and_show_work_after_the_session_file_is_deleted(tmp_path):
    session_path = write_session(tmp_path)
    report = run_cli_json("run", session_path)
    session_path.unlink()
    assert run_cli_json("show", report["run"]) == report
    assert run_cli_json("runs")[0].items() <= report.items()
    zero_shot_report = run_cli_json("show", report["run"], "--baseline", "none")
    assert zero_shot_report["baseline"] == "none"
    assert zero_shot_report["arms"][0]["prediction_change"] == 0
    assert "baseline" in run_cli("show", report["run"]).stdout
    assert "done" in run_cli("runs").stdout


@pytest.mark.model
def test_piped_output_has_no_escape_sequences_and_quiet_prints_no_progress(tmp_path):
    result = run_cli("run", write_session(tmp_path), "--quiet")
    assert result.stderr == ""
    assert "baseline" in result.stdout
    assert not re.search("[\x1b\r]", result.stdout)


@pytest.mark.parametrize(
    ("overrides", "expected_text"),
    [
        ({"postion": "sum"}, "session.toml: unknown key 'postion'. Did you mean 'position'?"),
        ({"queries": {"file": "absent.csv"}}, "absent.csv: No such file"),
        ({"model": "absent.gguf"}, "There is no model at absent.gguf"),
        pytest.param({"model": "not a name"}, "There is no model 'not a name'", marks=pytest.mark.model),
        pytest.param({"model": "."}, "has no config.json", marks=pytest.mark.model),
    ],
)
def test_invalid_session_prints_one_error(tmp_path, overrides, expected_text):
    result = run_cli("run", write_session(tmp_path, **overrides), "--json")
    assert_single_error(result, 2, expected_text)
    assert not result.stdout


def test_missing_session_or_run_prints_one_error(tmp_path):
    assert_single_error(run_cli(tmp_path / "absent.toml"), 2, "absent.toml: No such file")
    assert_single_error(run_cli("--db", tmp_path / "new.db", "show", 7), 2, "There is no run 7")


@pytest.mark.parametrize(
    ("file_name", "expected_command"), [("tickets.csv", "workbench new"), ("run.bundle", "workbench import")]
)
def test_opening_a_data_file_or_bundle_suggests_its_command(file_name, expected_command):
    assert_single_error(run_cli(file_name), 2, expected_command)


def test_unreachable_hub_fails_an_uncached_model_but_not_a_cached_one(tmp_path, model_directory):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        port = non_listening_socket.getsockname()[1]
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "WORKBENCH_IDLE_SECONDS": "3"}
        assert_single_error(run_cli("run", write_session(tmp_path, model="some/model"), env=env), 1, "the network")
        assert run_cli_json("run", write_session(tmp_path), env=env)["status"] == "done"
