"""Checkpoints that were saved quantized."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

from tests.support.random_models import TINY_CONFIG, write_random_llama
from tests.support.reference import compute_reference_logprob
from workbench.errors import InputError
from workbench.inference.hf.causal_lm import load_causal_lm

pytestmark = pytest.mark.model

FP8_BLOCK_SIZE = 128
FP8_SCALE = 1024


def set_quantization_method(model_directory, method):
    config_path = model_directory / "config.json"
    config = json.loads(config_path.read_text())
    config_path.write_text(json.dumps(config | {"quantization_config": {"quant_method": method}}))


def compute_test_logprob(model_directory):
    return compute_reference_logprob(load_causal_lm(model_directory, "float32", "cpu"), [5, 6, 7], [8, 9])


def test_fp8_weights_run_without_a_hub_kernel(tmp_path, monkeypatch):
    expected_logprob = compute_test_logprob(write_random_llama(tmp_path, TINY_CONFIG))
    tensors = load_file(tmp_path / "model.safetensors")
    projection_names = [name for name in tensors if name.endswith("_proj.weight")]
    for name in projection_names:
        scale_shape = [size // FP8_BLOCK_SIZE for size in tensors[name].shape]
        tensors[f"{name}_scale_inv"] = torch.full(scale_shape, 1 / FP8_SCALE)
        tensors[name] = (FP8_SCALE * tensors[name]).to(torch.float8_e4m3fn)
    save_file(tensors, tmp_path / "model.safetensors")
    set_quantization_method(tmp_path, "fp8")
    # This simulates a recent GPU, on which transformers does not dequantize the weights by default.
    monkeypatch.setattr(FineGrainedFP8HfQuantizer, "validate_environment", lambda *_, **__: None)
    assert compute_test_logprob(tmp_path) == pytest.approx(expected_logprob, abs=0.05)


def test_error_for_a_missing_quantization_library_names_the_format(tmp_path):
    set_quantization_method(write_random_llama(tmp_path, TINY_CONFIG), "aqlm")
    with pytest.raises(InputError, match="aqlm"):
        load_causal_lm(tmp_path, "float32", "cpu")
