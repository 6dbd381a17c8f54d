"""`workbench doctor`."""

import json

import pytest
from typer.testing import CliRunner

from tests.support.processes import run_cli
from workbench.cli import app
from workbench.inference.environment import BackendAvailability
from workbench.report import diagnostics

CPU_BUILDS_WITH_NVIDIA_DRIVER = BackendAvailability("2.13.0+cpu", False, [], True, "0.3.38", False, None)


@pytest.mark.subprocess
def test_doctor_lists_devices_and_models_and_fails_on_an_invalid_store(tmp_path, model_directory):
    (tmp_path / "notes.txt").write_text("This is not a database, though it is long enough to be taken for one.")
    result = run_cli("doctor", "--db", tmp_path / "notes.txt")
    assert result.returncode == 1
    for expected_text in ("export WORKBENCH_DB=", "cpu (", "llama-cpp-python", "SmolLM2-135M-Instruct"):
        assert expected_text in result.stdout


def test_cpu_builds_on_a_gpu_machine_report_a_reinstall_command():
    assert diagnostics.check_devices(CPU_BUILDS_WITH_NVIDIA_DRIVER).fix_command.endswith(" torch")
    assert "-DGGML_CUDA=on" in diagnostics.check_llama_cpp(CPU_BUILDS_WITH_NVIDIA_DRIVER).fix_command


def test_cpu_builds_without_a_gpu_are_not_a_problem():
    availability = CPU_BUILDS_WITH_NVIDIA_DRIVER._replace(has_nvidia_driver=False)
    assert diagnostics.check_devices(availability).state == "good"
    assert diagnostics.check_llama_cpp(availability).state == "good"


def test_json_output_has_the_public_keys(tmp_path, monkeypatch):
    monkeypatch.setattr(diagnostics, "detect_backends", lambda: CPU_BUILDS_WITH_NVIDIA_DRIVER)
    result = CliRunner().invoke(app, ["doctor", "--json", "--db", str(tmp_path / "store.db")])
    assert result.exit_code == 1
    assert {tuple(record) for record in json.loads(result.stdout)} == {("subject", "state", "text", "fix")}
