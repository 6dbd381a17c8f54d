"""Complete runs and trainings on a CUDA GPU, compared with the CPU. `make gpu` runs them."""

import gc
import shlex

import pytest
import torch
from pytest import approx
from typer.testing import CliRunner

from tests.support.factories import make_experiment, write_session
from tests.support.in_process_runs import start_and_execute_run
from tests.support.processes import export_predictions, run_cli, run_cli_json
from tests.support.random_models import TINY_CONFIG, write_random_llama
from tests.support.scripted_model import POOL
from workbench.cli import app
from workbench.runner.execution.model_manager import ModelManager
from workbench.store import predictions
from workbench.store.database import Store

pytestmark = [pytest.mark.model, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA; run make gpu")]

WIDE_CONFIG = TINY_CONFIG | {"intermediate_size": 200_000}  # 0.6 GB of weights, and over 1 MB of activations per token


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    return write_random_llama(tmp_path_factory.mktemp("tiny"), TINY_CONFIG)


@pytest.fixture(scope="module")
def wide_model(tmp_path_factory):
    return write_random_llama(tmp_path_factory.mktemp("wide"), WIDE_CONFIG, "cuda")


@pytest.fixture(scope="module")
def tiny_gguf(tiny_model):
    from tests.support.gguf_files import llama_cpp, write_f32_gguf

    if not llama_cpp.llama_supports_gpu_offload():
        pytest.skip("llama-cpp-python was built for the CPU")
    return write_f32_gguf(tiny_model, tiny_model.parent / "tiny.gguf")


@pytest.fixture
def compute_logprobs(tmp_path):
    """Executes runs in this process, where the test can measure and limit the GPU's memory."""
    store = Store(tmp_path / "store.db")
    model_managers = {device: ModelManager(device) for device in ("auto", "cpu", "cuda:0")}

    def compute_run_logprobs(model_path, device="auto", **overrides):
        experiment = make_experiment(model=str(model_path), **overrides)
        run = start_and_execute_run(store, experiment, model_managers[device], use_cache=False)
        assert run.status == "done"
        sorted_predictions = sorted(
            predictions.iter_predictions(store, run.id),
            key=lambda prediction: (prediction.outcome.arm_index, prediction.outcome.query_index),
        )
        return [logprob for prediction in sorted_predictions for logprob in prediction.calls[-1].logprobs.values()]

    yield compute_run_logprobs
    model_managers.clear()
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.subprocess
def test_run_uses_the_gpu_and_replays_identically(tiny_model, tmp_path):
    report = run_cli_json("run", write_session(tmp_path, model=str(tiny_model)))
    assert report["status"] == "done"
    assert len(export_predictions(report["run"])) == 20
    assert "(bfloat16, cuda)" in run_cli("loaded").stdout
    assert "Identical" in run_cli("replay", report["run"]).stdout
    assert torch.cuda.get_device_name() in " ".join(run_cli("doctor").stdout.split())


@pytest.mark.parametrize(
    ("device", "overrides", "tolerance"),
    [
        ("auto", {"dtype": "float32"}, 0.001),
        ("cuda:0", {"dtype": "float16"}, 0.01),
        ("auto", {}, 0.05),
        ("auto", {"quantization": "8bit"}, 0.1),
        ("auto", {"quantization": "4bit"}, 0.5),
    ],
)
def test_gpu_logprobs_match_cpu_logprobs(compute_logprobs, tiny_model, device, overrides, tolerance):
    gpu_logprobs = compute_logprobs(tiny_model, device, **overrides)
    assert gpu_logprobs == approx(compute_logprobs(tiny_model, "cpu"), abs=tolerance)


@pytest.mark.parametrize(("device", "gpu_layers"), [("auto", -1), ("cuda:0", -1), ("auto", 1), ("cpu", -1)])
def test_llama_cpp_logprobs_match_transformers(compute_logprobs, tiny_model, tiny_gguf, device, gpu_layers):
    gguf_logprobs = compute_logprobs(tiny_gguf, device, gpu_layers=gpu_layers)
    assert gguf_logprobs == approx(compute_logprobs(tiny_model, "cpu"), abs=0.01)


def test_unloading_a_model_releases_its_gpu_memory(compute_logprobs, tiny_model, wide_model):
    compute_logprobs(wide_model)
    reserved_bytes = torch.cuda.memory_reserved()
    compute_logprobs(tiny_model)
    assert torch.cuda.memory_reserved() < reserved_bytes / 4


def test_out_of_memory_error_is_retried_with_a_smaller_batch(compute_logprobs, wide_model):
    instructions = "Route the message. " * 1000
    expected_logprobs = compute_logprobs(wide_model, instructions=instructions)
    initial_oom_count = torch.cuda.memory_stats()["num_ooms"]
    torch.cuda.empty_cache()
    _, total_bytes = torch.cuda.mem_get_info()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 1.6e9) / total_bytes)
    assert compute_logprobs(wide_model, "cuda:0", instructions=instructions) == approx(expected_logprobs, abs=0.1)
    assert torch.cuda.memory_stats()["num_ooms"] > initial_oom_count


@pytest.mark.subprocess
@pytest.mark.parametrize(
    ("command", "options"), [("warmup", ["--episodes", "8"]), ("retriever", ["--loss", "udr", "--epochs", "2"])]
)
def test_training_uses_the_gpu_and_changes_the_logprobs(tiny_model, tmp_path, command, options):
    model_name = str(tiny_model)
    session_path = write_session(tmp_path, model=model_name, encoder=model_name, demos__rows=POOL[:21], compare={})
    torch.cuda.reset_peak_memory_stats()
    result = CliRunner().invoke(app, ["train", command, str(session_path), *options], catch_exceptions=False)
    assert torch.cuda.max_memory_allocated() > torch.cuda.memory_allocated()
    report = run_cli_json(*shlex.split(result.stdout)[1:])
    assert report["status"] == "done"
    records = export_predictions(report["run"])
    logprobs_by_arm = [
        [record["logprobs"] for record in records if record["arm"] == arm["name"]] for arm in report["arms"]
    ]
    assert logprobs_by_arm[0] != logprobs_by_arm[-1]
