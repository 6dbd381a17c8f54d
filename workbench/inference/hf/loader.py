"""The loader of the transformers backend: finds a model's files and checks them before torch is imported."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from workbench.errors import InputError
from workbench.inference.fingerprints import compute_content_hash
from workbench.inference.hf.lora import get_base_spec, is_adapter
from workbench.inference.model import Model, ModelSpec, ProgressCallback
lazy from workbench.inference import hub
lazy from workbench.inference.hf.causal_lm import open_model_directory

# A setting such as `attn_implementation` whose value contains a slash names a kernel repository on the hub.
HUB_KERNEL_SETTING_PATTERN = re.compile(r'_implementation\w*"\s*:\s*(?:\{[^}]*)?"[^"]*/')


def open_transformers_model(spec: ModelSpec, on_progress: ProgressCallback) -> Model:
    if not spec.local_path or not is_adapter(spec.local_path):
        return _open_base_model(spec, on_progress, adapter_directory=None)
    base_spec = get_base_spec(spec, spec.local_path)
    model = _open_base_model(base_spec, on_progress, adapter_directory=spec.local_path)
    weights_id = f"{model.identity.weights_id}+{compute_content_hash(spec.local_path, on_progress)}"
    return replace(model, identity=replace(model.identity, weights_id=weights_id))


def _open_base_model(spec: ModelSpec, on_progress: ProgressCallback, adapter_directory: Path | None) -> Model:
    directory = spec.local_path or hub.fetch_tokenizer(spec.name, spec.revision, on_progress)
    config_path = directory / "config.json"
    if not config_path.exists():
        raise InputError(f"{spec.name} has no config.json. For a GGUF model, set 'model' to the .gguf file.")
    if HUB_KERNEL_SETTING_PATTERN.search(config_path.read_text("utf-8", "replace")):
        raise InputError(f"{spec.name} requires hub kernels, which execute remote code, so it is not loaded.")
    if spec.local_path:
        weights_id = compute_content_hash(directory, on_progress)
        fetch_weights = None
    else:
        commit = directory.name
        weights_id = f"{spec.name}@{commit}"
        fetch_weights = partial(hub.fetch_weights, spec.name, commit)
    return open_model_directory(directory, weights_id, spec, fetch_weights, adapter_directory)
