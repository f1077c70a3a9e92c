"""Choosing where to run, through torch's own interface, and in which precision."""

import logging
import re
from functools import cache

import torch

from ..errors import Refusal

log = logging.getLogger("vs_diffuseslide")

_NO_HALF_PRECISION = re.compile(r"GTX 16\d\d|MX[45]50|\bT(4|5|6|10|12|20)[05]0\b")
"""NVIDIA's Turing chips without tensor cores. Their float16 convolutions can give NaN."""


def choose_device(name: str | None) -> torch.device:
    """The device asked for, or else the best one present."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name is None:
        return _default(_numbered(accelerator)) if accelerator else torch.device("cpu")
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise Refusal(f"device must be cpu, cuda, cuda:1 or the like, not {name!r}") from None
    if device.type == "cpu":
        return device
    if accelerator is None or accelerator.type != device.type:
        raise Refusal(
            f"device {name} is not available to torch {torch.__version__}: install a torch build "
            "and a driver that support it, or use device cpu"
        )
    if (device.index or 0) >= (count := torch.accelerator.device_count()):
        raise Refusal(f"device {name} is absent: there are {count}, numbered from 0")
    if not _has_kernels(device := _numbered(device)):
        raise Refusal(f"{_unsupported(device)}, or use device cpu")
    return device


def _numbered(device: torch.device) -> torch.device:
    """Add the index. Without one, each thread would use its own current device."""
    index = torch.accelerator.current_device_index() if device.index is None else device.index
    return torch.device(device.type, index)


@cache
def _default(accelerator: torch.device) -> torch.device:
    if _has_kernels(accelerator):
        return accelerator
    log.warning("vs-diffuseslide: %s. Until then, the CPU is used", _unsupported(accelerator))
    return torch.device("cpu")


def _has_kernels(device: torch.device) -> bool:
    """torch lists every card that the driver knows, even one that it was not built for."""
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        if "no kernel image" in str(error):
            return False
        raise Refusal(f"{device} cannot be used: {str(error).splitlines()[0]}") from None
    return True


def _unsupported(device: torch.device) -> str:
    return f"torch {torch.__version__} was not built for {device}: install a build that supports it"


def precision_on(device: torch.device, float32: bool = False) -> torch.dtype:
    """The dtype that a network's layers compute in under torch."""
    unsafe = device.type == "cuda" and _NO_HALF_PRECISION.search(torch.cuda.get_device_name(device))
    return torch.float32 if float32 or unsafe or device.type == "cpu" else torch.float16


def is_out_of_memory(error: Exception) -> bool:
    """Only CUDA's allocator raises a specific exception, so others are told by their message."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    signs = "out of memory", "DefaultCPUAllocator"
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
