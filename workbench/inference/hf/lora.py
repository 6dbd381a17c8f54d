"""LoRA adapters. As a `model` setting, an adapter's directory means its base model with the adapter applied."""

import json
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

lazy from peft import PeftModel

from workbench.errors import InputError
from workbench.inference.fingerprints import compute_metadata_digest
from workbench.inference.hf.checkpoints import guard_loading
from workbench.inference.model import ModelSpec
from workbench.inference.weight_files import MALFORMED_JSON_ERRORS
from workbench.utils.hashing import compute_digest

PEFT_INSTALL_COMMAND = "pip install peft"
ADAPTER_CONFIG_NAME = "adapter_config.json"


def is_adapter(path: Path) -> bool:
    return (path / ADAPTER_CONFIG_NAME).is_file() and not (path / "config.json").exists()


def find_local_base(directory: Path) -> Path | None:
    """The base model of the adapter in `directory`, if that is a local path."""
    with suppress(*MALFORMED_JSON_ERRORS):
        config = json.loads((directory / ADAPTER_CONFIG_NAME).read_bytes())
        base_path: Path = directory / config["base_model_name_or_path"]
        if is_adapter(directory) and base_path.exists():
            return base_path
    return None


def compute_metadata_digest_with_base(path: Path) -> str:
    """The metadata digest of `path`. For an adapter, it also covers the files of a local base model."""
    if base_path := find_local_base(path):
        return compute_digest([compute_metadata_digest(path), compute_metadata_digest(base_path)])
    return compute_metadata_digest(path)


def get_base_spec(adapter_spec: ModelSpec, adapter_directory: Path) -> ModelSpec:
    config_path = adapter_directory / ADAPTER_CONFIG_NAME
    try:
        config = json.loads(config_path.read_bytes())
        base_name = str(config["base_model_name_or_path"])
        peft_type = config["peft_type"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{config_path} must define 'base_model_name_or_path' and 'peft_type'.") from error
    if peft_type != "LORA":
        raise InputError(f"{adapter_spec.name} has the 'peft_type' {peft_type}. Only LoRA is supported.")
    if not find_spec("peft"):
        raise InputError(
            f"{adapter_spec.name} is a LoRA adapter, which needs peft. Install it with: {PEFT_INSTALL_COMMAND}"
        )
    base_path = find_local_base(adapter_directory)
    if not base_path and base_name.startswith(("/", ".")):
        raise InputError(f"{adapter_spec.name} is an adapter for {base_name}, which is not on this machine.")
    return replace(
        adapter_spec,
        name=base_name,
        revision=config.get("revision"),
        local_path=base_path,
        metadata_digest=compute_metadata_digest(base_path) if base_path else "",
    )


def apply_adapter(model: Any, adapter_directory: Path, *, is_quantized: bool) -> Any:
    """Merge the adapter into the weights, unless `is_quantized`: requantization would discard most of the update."""
    peft_model = load_adapter(model, adapter_directory)
    return peft_model.get_base_model() if is_quantized else peft_model.merge_and_unload()


def load_adapter(model: Any, adapter_directory: Path) -> Any:
    with guard_loading(adapter_directory, f"peft cannot load the adapter {adapter_directory}"):
        return PeftModel.from_pretrained(model, str(adapter_directory), strict_adapter_check="error")
