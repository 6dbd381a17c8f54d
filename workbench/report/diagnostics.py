"""The checks of `workbench doctor`, each with a shell command that fixes its problem."""

import os
import shlex
import shutil
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from workbench.config.schema import DEFAULT_MODEL
from workbench.errors import InputError
from workbench.inference import catalog
from workbench.inference.environment import BackendAvailability, detect_backends
from workbench.inference.hf.lora import PEFT_INSTALL_COMMAND
from workbench.inference.registry import LLAMA_INSTALL_COMMAND
from workbench.inference.remote.config import load_servers
from workbench.report.formatting import format_count, format_gigabytes
from workbench.store import runs
from workbench.store.database import Store, resolve_store_path
from workbench.utils.paths import get_config_directory

REINSTALL_COMMAND = "pip install --force-reinstall --no-cache-dir"
MIN_FREE_DISK_BYTES = 500_000_000
MAX_LISTED_INTERRUPTED_RUNS = 3


class Diagnostic(NamedTuple):
    subject: str
    state: Literal["good", "optional", "problem"]
    message: str
    fix_command: str | None = None


def run_diagnostics(db_path: Path | None) -> list[Diagnostic]:
    availability = detect_backends()
    return [
        check_devices(availability),
        check_llama_cpp(availability),
        *_check_optional_packages(),
        *_check_store(db_path),
        *_check_cached_models(),
        *_check_servers(),
    ]


def check_devices(availability: BackendAvailability) -> Diagnostic:
    core_count_text = format_count(psutil.cpu_count(logical=False) or 1, "core")
    free_memory = format_gigabytes(psutil.virtual_memory().available)
    devices = [*availability.devices, f"cpu ({core_count_text}, {free_memory} free)"]
    message = f"PyTorch {availability.torch_version} finds {', '.join(devices)}"
    if availability.devices or not availability.has_nvidia_driver:
        return Diagnostic("Devices", "good", message)
    if not availability.torch_has_cuda:
        return Diagnostic("Devices", "problem", f"{message}: it was built without CUDA", f"{REINSTALL_COMMAND} torch")
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return Diagnostic("Devices", "optional", f"{message}, since the GPUs are hidden", "unset CUDA_VISIBLE_DEVICES")
    hint = "so the driver may be older than its CUDA. This shows which CUDA to get PyTorch for"
    return Diagnostic("Devices", "problem", f"{message}, {hint}", "nvidia-smi")


def check_llama_cpp(availability: BackendAvailability) -> Diagnostic:
    has_gpu = availability.has_nvidia_driver or bool(availability.devices)
    gpu_api = "METAL" if "mps" in availability.devices else "CUDA"
    build_flags = f'CMAKE_ARGS="-DGGML_{gpu_api}=on" ' if has_gpu else ""
    reinstall_command = f"{build_flags}{REINSTALL_COMMAND} llama-cpp-python"
    if availability.llama_import_error:
        return Diagnostic(
            "llama.cpp", "problem", f"it does not load: {availability.llama_import_error}", reinstall_command
        )
    if not availability.llama_version:
        install_command = build_flags + LLAMA_INSTALL_COMMAND
        return Diagnostic("llama.cpp", "optional", "not installed; GGUF models need it", install_command)
    build_target = "GPU" if availability.llama_has_gpu else "CPU alone"
    message = f"llama-cpp-python {availability.llama_version}, built for the {build_target}"
    if has_gpu and not availability.llama_has_gpu:
        return Diagnostic("llama.cpp", "problem", message, reinstall_command)
    return Diagnostic("llama.cpp", "good", message)


def _check_optional_packages() -> Iterator[Diagnostic]:
    for subject, module_name, install_command in (
        ("Training", "peft", PEFT_INSTALL_COMMAND),
        ("8 and 4 bits", "bitsandbytes", "pip install bitsandbytes"),
    ):
        if find_spec(module_name):
            yield Diagnostic(subject, "good", f"{module_name} is installed")
        else:
            yield Diagnostic(subject, "optional", f"{module_name} is not installed", install_command)


def _check_store(db_path: Path | None) -> Iterator[Diagnostic]:
    path = resolve_store_path(db_path)
    try:
        stored_runs = runs.list_runs(Store(db_path))
    except InputError as error:
        new_path = shlex.quote(str(Path.cwd() / "new.db"))
        yield Diagnostic("Store", "problem", str(error), f"export WORKBENCH_DB={new_path}")
        return
    db_option = f" --db {shlex.quote(str(db_path))}" if db_path else ""
    free_bytes = shutil.disk_usage(path.parent).free
    message = (
        f"{path}: {format_count(len(stored_runs), 'run')}, {path.stat().st_size / 1e6:,.0f} MB, "
        f"with {format_gigabytes(free_bytes)} free"
    )
    if free_bytes < MIN_FREE_DISK_BYTES:
        yield Diagnostic("Store", "problem", message, f"workbench cache --prune{db_option}")
    else:
        yield Diagnostic("Store", "good", message)
    interrupted_runs = [run for run in stored_runs if run.status == "interrupted"]
    for run in interrupted_runs[:MAX_LISTED_INTERRUPTED_RUNS]:
        yield Diagnostic("Store", "optional", f"run {run.id} was interrupted", f"workbench resume {run.id}{db_option}")


def _check_cached_models() -> Iterator[Diagnostic]:
    sizes_by_model = catalog.list_cached_models()
    for model, byte_count in sizes_by_model.items():
        yield Diagnostic("Models", "good", f"{model}, {format_gigabytes(byte_count)}")
    if DEFAULT_MODEL not in sizes_by_model:
        download_command = "workbench run example:support-triage --limit 1"
        yield Diagnostic("Models", "optional", f"{DEFAULT_MODEL} is downloaded on first use", download_command)


def _check_servers() -> Iterator[Diagnostic]:
    """Check the configuration only. No request is sent to a server."""
    try:
        servers = load_servers()
    except InputError as error:
        config_path = shlex.quote(str(get_config_directory() / "servers.toml"))
        yield Diagnostic("Servers", "problem", str(error), f"$EDITOR {config_path}")
        return
    for name, server in servers.items():
        if server.key_variable and not os.environ.get(server.key_variable):
            yield Diagnostic("Servers", "problem", f"the key of {name} is not set", f"export {server.key_variable}=...")
        else:
            yield Diagnostic("Servers", "good", f"server:{name} at {', '.join(server.addresses)}")
