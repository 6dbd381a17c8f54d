"""The loader of the llama.cpp backend: finds a GGUF file and assigns its layers to devices."""

from pathlib import Path

import llama_cpp as llama

from workbench.errors import InputError
from workbench.inference.engine.base import Engine
from workbench.inference.fingerprints import compute_content_hash
from workbench.inference.llamacpp.engine import LlamaEngine
from workbench.inference.llamacpp.gguf_file import GgufFile
from workbench.inference.llamacpp.tokenizer import GgufTokenizer
from workbench.inference.model import Model, ModelIdentity, ModelSpec, ProgressCallback, get_shard_pattern
lazy from workbench.inference import hub


def open_gguf_model(spec: ModelSpec, on_progress: ProgressCallback) -> Model:
    if spec.quantization != "none":
        raise InputError("A GGUF file has its own quantization, so do not set 'quantization'.")
    if spec.local_path:
        weights_id = compute_content_hash(spec.local_path, on_progress)
        return open_gguf_file(spec.local_path, weights_id, spec.gpu_layers, spec.device)
    repository, file_name = hub.split_gguf_name(spec.name)
    directory = hub.fetch_files(repository, spec.revision, [get_shard_pattern(file_name)], on_progress)
    if not (directory / file_name).exists():
        raise InputError(f"{repository} has no file {file_name}.")
    return open_gguf_file(directory / file_name, f"{spec.name}@{directory.name}", spec.gpu_layers, spec.device)


def open_gguf_file(path: Path, weights_id: str, gpu_layers: int, device: str) -> Model:
    supports_gpu = llama.llama_supports_gpu_offload()
    if device not in ("auto", "cpu") and not supports_gpu:
        raise InputError(f"There is no device '{device}' for this build of llama-cpp-python, which runs on the CPU.")
    offloaded_layer_count = gpu_layers if supports_gpu and device != "cpu" else 0
    options = {"n_gpu_layers": offloaded_layer_count}
    if gpu_index := device.partition(":")[2]:
        options |= {"main_gpu": int(gpu_index), "split_mode": llama.LLAMA_SPLIT_MODE_NONE}
    header = GgufFile(path, vocab_only=True)

    def load_engine(on_progress: ProgressCallback) -> Engine:
        on_progress("Loading the model")
        return LlamaEngine(GgufFile(path, **options), is_on_gpu=offloaded_layer_count != 0)

    backend = f"llama-cpp-python {llama.__version__}"
    identity = ModelIdentity(weights_id, backend, header.dtype, _format_device(offloaded_layer_count))
    return Model(identity, GgufTokenizer(header), load_engine, llama.llama_model_n_params(header.handle))


def _format_device(offloaded_layer_count: int) -> str:
    """The value of `ModelIdentity.device`, which is part of every cache key. A count of -1 means all layers."""
    if offloaded_layer_count == 0:
        return "cpu"
    if offloaded_layer_count == -1:
        return "gpu"
    return f"gpu ({offloaded_layer_count} layers)"
