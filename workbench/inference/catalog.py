"""The models in the hub's local cache, and the download size and memory use of other models."""

from collections.abc import Iterator
from contextlib import suppress
from pkgutil import resolve_name
from typing import NamedTuple

import psutil
lazy from huggingface_hub import CachedRevisionInfo, errors, scan_cache_dir

from workbench.config.schema import DEFAULT_MODEL
from workbench.inference.registry import get_backend

SUGGESTED_MODELS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "any CPU, fastest",
    DEFAULT_MODEL: "any CPU",
    "Qwen/Qwen2.5-1.5B-Instruct": "a good CPU or a small GPU",
    "Qwen/Qwen3-4B-Instruct-2507": "a 12 GB GPU",
    "Qwen/Qwen2.5-7B-Instruct": "a 24 GB GPU",
    "Qwen/Qwen2.5-32B-Instruct": "an 80 GB GPU",
}
MEMORY_OVERHEAD_FACTOR = 1.2  # total memory (weights, KV cache and activations) divided by the size of the weights


class DownloadEstimate(NamedTuple):
    """The size of a model's files, its estimated memory use on each device type, and the available main memory."""

    download_bytes: int
    cpu_memory_bytes: float
    gpu_memory_bytes: float
    free_memory_bytes: int


def list_cached_models() -> dict[str, int]:
    """The language models and GGUF files in the hub's cache, with their sizes in bytes."""
    return dict(sorted(_iter_cached_models()))


def estimate_download(model_name: str) -> DownloadEstimate:
    backend = get_backend(model_name)
    download_bytes = 0
    if backend.download_size_function:
        download_bytes = resolve_name(backend.download_size_function)(model_name)
    gpu_memory_bytes = MEMORY_OVERHEAD_FACTOR * download_bytes
    cpu_memory_bytes = gpu_memory_bytes * backend.cpu_memory_factor
    return DownloadEstimate(download_bytes, cpu_memory_bytes, gpu_memory_bytes, psutil.virtual_memory().available)


def _iter_cached_models() -> Iterator[tuple[str, int]]:
    with suppress(errors.CacheNotFound):
        for repository in scan_cache_dir().repos:
            if repository.repo_type == "model":
                for revision in repository.revisions:
                    yield from _iter_revision_models(repository.repo_id, revision)


def _iter_revision_models(repository_id: str, revision: CachedRevisionInfo) -> Iterator[tuple[str, int]]:
    file_sizes = {
        file.file_path.relative_to(revision.snapshot_path).as_posix(): file.size_on_disk for file in revision.files
    }
    for file_name, size in file_sizes.items():
        if get_backend(file_name).has_file_in_hub_name:
            yield f"{repository_id}/{file_name}", size
    weight_bytes = sum(size for file_name, size in file_sizes.items() if file_name.endswith((".safetensors", ".bin")))
    if weight_bytes and "config.json" in file_sizes:
        config_text = (revision.snapshot_path / "config.json").read_text("utf-8")
        if "ForCausalLM" in config_text or "LMHeadModel" in config_text:
            yield repository_id, weight_bytes
