"""Choosing a device and a precision."""

import os
from typing import TypeAlias

import torch

from vqakit.errors import InputError, require_choice

AnyDevice: TypeAlias = str | torch.device | None

_LARGEST_BATCH = 256


def choose_device(device: AnyDevice) -> torch.device:
    """None picks CUDA, then MPS, then the CPU. Under torchrun each process takes a GPU of its own."""
    if device is None:
        device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError):
        raise InputError(f"device must be a name such as 'cpu', 'cuda:1' or 'mps'; got {device!r}") from None
    if chosen.type == "cuda":
        count = torch.cuda.device_count()
        index = int(os.environ.get("LOCAL_RANK", 0)) % max(count, 1) if chosen.index is None else chosen.index
        if index >= count:
            raise InputError(f"device {str(device)!r} is not available: torch sees {count} CUDA devices")
        return torch.device("cuda", index)
    if chosen.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("device 'mps' is not available on this machine")
    return chosen


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """MPS has no float64, which is NumPy's default."""
    narrows = device.type == "mps" and tensor.dtype == torch.float64
    return (tensor.float() if narrows else tensor).to(device)


def pinned_for(device: torch.device, tensor: torch.Tensor) -> torch.Tensor:
    """Only from pinned memory can a GPU fetch a tensor while it computes."""
    if device.type != "cuda":
        return tensor
    with torch.cuda.device(device):
        return tensor.pin_memory()


def choose_dtype(dtype: str | torch.dtype | None) -> torch.dtype | None:
    if dtype is None:
        return None
    name = str(dtype).removeprefix("torch.")
    require_choice("dtype", name, ("float32", "bfloat16", "float16", "float64"))
    return getattr(torch, name)


def questions_that_fit(device: torch.device, bytes_each: int) -> int | None:
    """A batch size for a GPU's free memory, or None for another device. It is a power of two, so it seldom varies."""
    if device.type != "cuda":
        return None
    free = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return min(1 << max(int(0.8 * free / bytes_each).bit_length() - 1, 0), _LARGEST_BATCH)
