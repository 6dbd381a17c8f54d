"""Checks that a checkpoint supplies every tensor. The libraries initialize a missing one randomly, and only warn."""

import logging
import pickle
import threading
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy import torch
lazy from safetensors import SafetensorError, safe_open

from workbench.errors import InputError
from workbench.inference.memo import read_memo, write_memo
from workbench.inference.weight_files import list_model_files
from workbench.utils.hashing import compute_digest

MAX_LISTED_TENSORS = 5
MAX_REASON_LENGTH = 500
LOAD_ERRORS = (EOFError, ImportError, LookupError, OSError, RuntimeError, ValueError, pickle.UnpicklingError)
# Serializes model loading, because transformers patches global state while it builds a model.
LOAD_LOCK = threading.RLock()

# Suppress transformers' log of missing and unused tensors, which `require_all_tensors` reports instead.
logging.getLogger("transformers.modeling_utils").addFilter(lambda record: "LOAD REPORT" not in record.getMessage())


@contextmanager
def guard_loading(directory: Path, message_prefix: str) -> Iterator[None]:
    """Serialize loading, and convert a library's error to an `InputError` that begins with `message_prefix`."""
    try:
        with LOAD_LOCK:
            yield
    except torch.OutOfMemoryError:
        raise
    except (*LOAD_ERRORS, SafetensorError) as error:
        _require_readable_files(directory)
        if names := _find_unconverted_tensors(error):
            raise InputError(
                f"{message_prefix}: tensors are missing or have the wrong shape in {_format_names(names)}."
            ) from error
        reason = " ".join(str(error).split()) or type(error).__name__
        ellipsis = "…" if len(reason) > MAX_REASON_LENGTH else ""
        raise InputError(f"{message_prefix}: {reason[:MAX_REASON_LENGTH]}{ellipsis}") from error


def require_all_tensors(directory: Path, loading_info: dict[str, Any]) -> None:
    """`loading_info` is from `from_pretrained`. Unused tensors alone, such as another task's head, are accepted."""
    problems = []
    if missing_names := loading_info["missing_keys"]:
        problems.append(f"Missing: {_format_names(missing_names)}.")
        if unexpected_names := loading_info["unexpected_keys"]:
            problems.append(f"Unused, and possibly misnamed: {_format_names(unexpected_names)}.")
    if mismatches := loading_info["mismatched_keys"]:
        shapes = [f"{name} is {list(actual)}, expected {list(expected)}" for name, actual, expected in mismatches]
        problems.append(f"Wrong shape: {_format_names(shapes)}.")
    if problems:
        raise InputError(f"The tensors in {directory} do not match its config.json. {' '.join(problems)}")


def require_loaded_parameters(directory: Path, model: Any) -> None:
    """Raise InputError if a parameter of `model` was not loaded, except the pooler, which encoders never use."""
    unloaded_names = [
        name
        for name, parameter in model.named_parameters()
        if not getattr(parameter, "_is_hf_initialized", False) and "pooler" not in name.split(".")
    ]
    if unloaded_names:
        raise InputError(
            f"The tensors in {directory} do not match its config.json. "
            f"Missing, misnamed or of the wrong shape: {_format_names(unloaded_names)}."
        )


def is_verified(identity: object) -> bool:
    """Whether `mark_verified(identity)` was called. Cached results of unverified weights must not be used."""
    return read_memo("verified", compute_digest(identity)) is not None


def mark_verified(identity: object) -> None:
    write_memo("verified", compute_digest(identity), "")


def _require_readable_files(directory: Path) -> None:
    """Open each safetensors file to find the corrupt one, because the errors of safetensors do not name it."""
    for file in list_model_files(directory):
        if file.suffix == ".safetensors":
            try:
                safe_open(file, "numpy")
            except (OSError, SafetensorError) as error:
                raise InputError(f"{file} is truncated or corrupt: {error}") from error


def _find_unconverted_tensors(error: Exception) -> Collection[str]:
    """transformers merges some tensors, such as a layer's experts. Its error for a failed merge does not name them."""
    frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    return getattr(frame.f_locals.get("loading_info"), "conversion_errors", ())


def _format_names(names: Collection[str]) -> str:
    text = "; ".join(sorted(names)[:MAX_LISTED_TENSORS])
    omitted_count = len(names) - MAX_LISTED_TENSORS
    return f"{text}; and {omitted_count:,} more" if omitted_count > 0 else text
