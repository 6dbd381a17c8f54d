"""Loading a transformers language model: its device, dtype, quantization and engine."""

import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, BitsAndBytesConfig

from workbench.errors import InputError, get_first_line
from workbench.inference.engine.base import Engine
from workbench.inference.fingerprints import compute_metadata_digest
from workbench.inference.hf import checkpoints
from workbench.inference.hf.cpu_tuning import keep_freed_memory, pack_linear_layers
from workbench.inference.hf.engines import CopyingEngine, PackedEngine
from workbench.inference.hf.lora import apply_adapter, load_adapter
from workbench.inference.hf.tokenizer import HFTokenizer
from workbench.inference.model import Model, ModelIdentity, ModelSpec, ProgressCallback
from workbench.inference.weight_files import list_checkpoint_files

# Architectures that mix tokens only in full or sliding-window attention. Each is tested against unbatched passes.
PACKED_MODEL_TYPES = {
    "gemma",
    "gemma3_text",
    "gpt2",
    "granite",
    "llama",
    "mistral",
    "olmo2",
    "phi3",
    "qwen2",
    "qwen3",
}
# A checkpoint with one of these `quant_method` values is dequantized, since it would otherwise need a hub kernel.
DEQUANTIZED_METHODS = {"fp8", "mxfp8"}
QUANTIZED_BYTES_PER_PARAMETER = {"8bit": 1, "4bit": 0.6}
MAX_SINGLE_GPU_MEMORY_FRACTION = 0.7

transformers.logging.disable_progress_bar()


def open_model_directory(
    directory: Path,
    weights_id: str,
    spec: ModelSpec,
    fetch_weights: Callable[[ProgressCallback], None] | None,
    adapter_directory: Path | None,
) -> Model:
    """`fetch_weights` downloads the weight files into `directory`. It is None for a local model."""
    device = _resolve_device(spec.device)
    dtype = _get_default_dtype(device) if spec.dtype == "auto" else spec.dtype
    is_quantized = spec.quantization != "none"
    if is_quantized and not find_spec("bitsandbytes"):
        raise InputError(
            f"Loading in {spec.quantization} needs bitsandbytes. Install it with: pip install bitsandbytes"
        )
    try:
        tokenizer = HFTokenizer(directory)
        parameter_count = _count_parameters(directory)
    except (OSError, ValueError) as error:
        reason = get_first_line(error)
        raise InputError(f"transformers cannot load {spec.name} as a language model: {reason}") from error
    _verify_tensors(directory, weights_id, adapter_directory)

    def load_engine(on_progress: ProgressCallback) -> Engine:
        if fetch_weights:
            fetch_weights(on_progress)
        on_progress("Loading the model")
        bytes_per_parameter = QUANTIZED_BYTES_PER_PARAMETER.get(spec.quantization) or getattr(torch, dtype).itemsize
        options = {}
        if is_quantized:
            options["quantization_config"] = _create_quantization_config(spec.quantization, dtype)
        device_map = _select_device_map(device, parameter_count * bytes_per_parameter)
        model = load_causal_lm(directory, dtype, device_map, **options)
        if adapter_directory:
            model = apply_adapter(model, adapter_directory, is_quantized=is_quantized)
        return create_engine(model)

    precision = f"{spec.quantization} {dtype}" if is_quantized else dtype
    identity = ModelIdentity(weights_id, f"transformers {transformers.__version__}", precision, device)
    return Model(identity, tokenizer, load_engine, parameter_count, release_memory=torch.cuda.empty_cache)


def load_causal_lm(directory: Path, dtype: str, device_map: str | None, **options: Any) -> Any:
    with checkpoints.guard_loading(directory, f"transformers cannot load {directory} as a language model"):
        config = AutoConfig.from_pretrained(directory, trust_remote_code=False)
        stored_quantization = getattr(config, "quantization_config", None)
        if stored_quantization and stored_quantization.get("quant_method") in DEQUANTIZED_METHODS:
            stored_quantization["dequantize"] = True
        options |= {"output_loading_info": True, "ignore_mismatched_sizes": True}
        model_and_info: Any = AutoModelForCausalLM.from_pretrained(
            directory, config=config, dtype=dtype, device_map=device_map, trust_remote_code=False, **options
        )
    model, loading_info = model_and_info
    checkpoints.require_all_tensors(directory, loading_info)
    # If `directory` also contains an adapter, `loading_info` describes only the adapter.
    if hasattr(model, "peft_config") and not hasattr(model, "hf_quantizer"):
        checkpoints.require_loaded_parameters(directory, model)
    return model


def create_engine(model: Any) -> Engine:
    model.eval()
    supports_packed_batches = model.config.model_type in PACKED_MODEL_TYPES
    if supports_packed_batches:
        pack_linear_layers(model)
    keep_freed_memory()
    return PackedEngine(model) if supports_packed_batches else CopyingEngine(model)


def _verify_tensors(directory: Path, weights_id: str, adapter_directory: Path | None) -> None:
    """Check the tensors on the meta device, once per identity: a fully cached run never loads the weights."""
    identity = [weights_id, compute_metadata_digest(adapter_directory) if adapter_directory else None]
    if checkpoints.is_verified(identity):
        return
    files = list_checkpoint_files(directory)
    is_complete = bool(files) and all(file.exists() for file in files)
    config = AutoConfig.from_pretrained(directory, trust_remote_code=False)
    # Incomplete downloads and quantized checkpoints cannot load on the meta device. `load_causal_lm` checks them later.
    if not is_complete or getattr(config, "quantization_config", None):
        return
    model = load_causal_lm(directory, "auto", "meta")
    if adapter_directory:
        with warnings.catch_warnings(action="ignore"):  # torch warns that copying to the meta device has no effect
            load_adapter(model, adapter_directory)
    checkpoints.mark_verified(identity)


def _create_quantization_config(quantization: str, dtype: str) -> BitsAndBytesConfig:
    if quantization == "8bit":
        return BitsAndBytesConfig(load_in_8bit=True)
    return BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype)


def _list_devices() -> list[str]:
    """The available devices. The first is the one that "auto" selects."""
    devices = []
    if gpu_count := torch.cuda.device_count():
        devices.append("cuda")
        devices += [f"cuda:{index}" for index in range(gpu_count)]
    if torch.backends.mps.is_available():
        devices.append("mps")
    return [*devices, "cpu"]


def _resolve_device(requested_device: str) -> str:
    devices = _list_devices()
    if requested_device == "auto":
        return devices[0]
    if requested_device not in devices:
        raise InputError(f"There is no device '{requested_device}'. PyTorch finds: {', '.join(devices)}.")
    return requested_device


def _get_default_dtype(device: str) -> str:
    if device.startswith("cuda") and torch.cuda.is_bf16_supported(including_emulation=False):
        return "bfloat16"
    if device == "mps" and torch.backends.mps.is_macos_or_newer(14, 0):
        return "bfloat16"
    return "float32"


def _count_parameters(directory: Path) -> int:
    with torch.device("meta"):
        config = AutoConfig.from_pretrained(directory, trust_remote_code=False)
        return int(AutoModelForCausalLM.from_config(config, trust_remote_code=False).num_parameters())


def _select_device_map(device: str, weight_bytes: float) -> str:
    """Sharding is slower, so it is used only if `weight_bytes` reaches `MAX_SINGLE_GPU_MEMORY_FRACTION` of GPU 0."""
    if device != "cuda":
        return device
    free_bytes, _ = torch.cuda.mem_get_info(0)
    return "cuda:0" if weight_bytes < MAX_SINGLE_GPU_MEMORY_FRACTION * free_bytes else "auto"
