"""The installed backend libraries and the devices. Importing them is slow, so only `workbench doctor` calls this."""

import shutil
from typing import NamedTuple

lazy import torch


class BackendAvailability(NamedTuple):
    torch_version: str
    torch_has_cuda: bool
    """Whether PyTorch was built with CUDA."""
    devices: list[str]
    has_nvidia_driver: bool
    llama_version: str | None
    """The version of llama-cpp-python, or None if it cannot be imported."""
    llama_has_gpu: bool
    llama_import_error: str | None
    """The error message, if llama-cpp-python is installed but cannot be imported."""


def detect_backends() -> BackendAvailability:
    devices = _list_accelerators()
    llama_version, llama_has_gpu, llama_error = _probe_llama_cpp()
    return BackendAvailability(
        torch_version=torch.__version__,
        torch_has_cuda=torch.version.cuda is not None,
        devices=devices,
        has_nvidia_driver=shutil.which("nvidia-smi") is not None,
        llama_version=llama_version,
        llama_has_gpu=llama_has_gpu,
        llama_import_error=llama_error,
    )


def _list_accelerators() -> list[str]:
    devices = []
    for index in range(torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(index)
        devices.append(f"cuda:{index} ({gpu.name}, {gpu.total_memory / 1e9:.0f} GB)")
    if torch.backends.mps.is_available():
        devices.append("mps")
    return devices


def _probe_llama_cpp() -> tuple[str | None, bool, str | None]:
    """Return the version, whether the build supports GPU offload, and the import error."""
    try:
        import llama_cpp
    except ModuleNotFoundError:
        return None, False, None
    except (ImportError, OSError, RuntimeError) as error:
        return None, False, str(error)
    return llama_cpp.__version__, bool(llama_cpp.llama_supports_gpu_offload()), None
