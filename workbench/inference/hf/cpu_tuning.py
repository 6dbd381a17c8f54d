"""CPU optimizations for cases in which PyTorch's defaults are slow."""

import ctypes
import platform

import torch
from torch import Tensor, nn

# Parameters of `mallopt`, from malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3


def keep_freed_memory() -> None:
    """Stop glibc from unmapping each large tensor when it is freed, which causes page faults in the next layer.

    Memory that is free after loading this model, or after unloading the previous one, is released first.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.malloc_trim(0)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, 512 << 20)


class PackedLinear(nn.Module):
    """A linear layer that runs on oneDNN, with its weights converted to oneDNN's layout once."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 256)
        self.bias = layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")
        return outputs


def pack_linear_layers(model: nn.Module) -> None:
    if not torch.backends.mkldnn.is_available() or platform.machine() not in ("x86_64", "AMD64"):
        return
    supported_dtypes = [torch.float32]
    if torch.ops.mkldnn._is_mkldnn_bf16_supported():
        supported_dtypes.append(torch.bfloat16)
    # `layer_names` contains no references to the modules, so that each layer is freed as soon as it is replaced.
    layer_names = [name for name, module in model.named_modules() if type(module) is nn.Linear and "lora_" not in name]
    for name in layer_names:
        layer = model.get_submodule(name)
        if isinstance(layer, nn.Linear) and layer.weight.is_cpu and layer.weight.dtype in supported_dtypes:
            model.set_submodule(name, PackedLinear(layer))
