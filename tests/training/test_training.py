"""A small real training of each kind, through the command line."""

import math
import shlex
import subprocess
import sys

import pytest
import torch
from pytest import approx
from safetensors.torch import load_file
from typer.testing import CliRunner

from tests.support.factories import QUERIES, write_session
from tests.support.processes import export_predictions, run_cli, run_cli_json
from tests.support.reference import compute_reference_logprob
from tests.support.scripted_model import POOL
from workbench.cli import app
from workbench.errors import InputError
from workbench.training import output_directory, picl

DEMO_ROWS = POOL[:21]


def run_train_command(*arguments):
    """Run `workbench train` in this process, which has already imported the libraries."""
    return CliRunner().invoke(app, ["train", *map(str, arguments)], catch_exceptions=False)


def run_suggested_command(train_result):
    """Run the comparison that `workbench train` printed, and return its report."""
    return run_cli_json(*shlex.split(train_result.stdout)[1:])


def load_adapter_tensors(directory):
    return load_file(directory / "adapter_model.safetensors")


@pytest.mark.model
@pytest.mark.subprocess
@pytest.mark.parametrize("loss", ["epr", "udr"])
def test_trained_retriever_is_accepted_as_selection(loss, tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.training.retriever_data.CANDIDATE_COUNT", 3)
    session_path = write_session(tmp_path, demos__rows=DEMO_ROWS, shots=1, compare={}, queries__rows=QUERIES[:2])
    result = run_train_command("retriever", session_path, "--loss", loss, "--epochs", 2)
    assert result.exit_code == 0
    assert "left" in result.stderr
    assert not (tmp_path / f"session-{loss}/unfinished").exists()
    report = run_suggested_command(result)
    assert [arm["name"] for arm in report["arms"]] == ["bm25", "kate", loss]
    assert report["status"] == "done"
    encoder_versions = {version for name, version in report["versions"].items() if name.startswith("encoder")}
    assert len(encoder_versions) == 2
    with pytest.raises(InputError, match="contains files"):
        run_train_command("retriever", session_path, "--loss", loss)


@pytest.mark.subprocess
def test_resumed_warmup_produces_the_same_adapter_which_is_accepted_as_model(tmp_path, model_directory, monkeypatch):
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    session_path = write_session(tmp_path, demos__rows=DEMO_ROWS, shots=1, queries__rows=QUERIES[:1])
    arguments = ("warmup", session_path, "--episodes", 8, "--random-position", "-o")
    uninterrupted_directory = tmp_path / "uninterrupted"
    interrupted_directory = tmp_path / "interrupted"
    uninterrupted_result = run_train_command(*arguments, uninterrupted_directory)

    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(output_directory, "CHECKPOINT_INTERVAL_SECONDS", 0)
        patch.setattr(output_directory.CheckpointCallback, "on_save", raise_interrupt)
        assert run_train_command(*arguments, interrupted_directory).exit_code == 130
    with pytest.raises(InputError, match="unfinished training with other data or options"):
        run_train_command(*arguments, interrupted_directory, "--seed", 1)
    assert "Training, resumed" in run_train_command(*arguments, interrupted_directory).stderr
    resumed_tensors = load_adapter_tensors(interrupted_directory)
    for name, expected_tensor in load_adapter_tensors(uninterrupted_directory).items():
        assert torch.allclose(expected_tensor, resumed_tensors[name], atol=1e-6)

    records = export_predictions(run_suggested_command(uninterrupted_result)["run"])
    records_by_arm = {record["arm"]: record for record in records}
    base_record = records_by_arm["position=sum,model=before"]
    adapter_record = records_by_arm["position=sum,model=after"]
    base_model = AutoModelForCausalLM.from_pretrained(model_directory, dtype="float32")
    reference_model = PeftModel.from_pretrained(base_model, uninterrupted_directory)
    expected_logprobs = {
        label: compute_reference_logprob(reference_model, adapter_record["prompt_ids"], label_ids)
        for label, label_ids in adapter_record["label_ids"].items()
    }
    assert adapter_record["logprobs"] == approx(expected_logprobs, abs=1e-3)
    assert base_record["logprobs"] != approx(expected_logprobs, abs=1e-3)


@pytest.mark.model
def test_warmup_on_plain_text_updates_the_adapter(tmp_path, monkeypatch):
    monkeypatch.setattr(picl, "MAX_PARAGRAPH_TOKENS", 24)
    monkeypatch.setattr(picl, "MAX_SEQUENCE_TOKENS", 64)
    text_path = tmp_path / "notes.txt"
    arguments = ("warmup", "--text", text_path, "--test", write_session(tmp_path))
    text_path.write_text("Too little.")
    with pytest.raises(InputError, match="contains 1 paragraphs, and training needs 20"):
        run_train_command(*arguments)
    paragraphs = [f"The square of {number} is {number**2}, and its double is {2 * number}." for number in range(30)]
    text_path.write_text("\n\n".join(paragraphs))
    assert run_train_command(*arguments, "--episodes", 8).exit_code == 0
    for name, tensor in load_adapter_tensors(tmp_path / "session-picl").items():
        if "lora_B" in name:  # initialized to zero
            assert 0 < tensor.abs().max() < math.inf


def test_error_for_missing_peft_contains_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(InputError, match="pip install"):
        run_train_command("retriever", write_session(tmp_path))


@pytest.mark.subprocess
def test_entry_points_do_not_import_training_or_torch():
    script = "import sys, workbench.cli, workbench.tui.launch, workbench.runner.daemon; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "workbench.cli" in modules
    assert not {"workbench.training", "peft", "torch"} & set(modules)


@pytest.mark.subprocess
def test_mistyped_selection_is_not_treated_as_a_retriever_directory(tmp_path):
    result = run_cli("run", write_session(tmp_path, selection="kat"))
    assert result.returncode == 2
    assert "Did you mean 'kate'?" in result.stderr
