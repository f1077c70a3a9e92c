"""Choosing where to run, through torch's own interface, and how."""

import torch

from ..errors import Refusal
from .captured import Captured
from .eager import Eager
from .exported import Exported, openvino


def choose_device(name: str | None) -> torch.device:
    """The device asked for, or else the best one present."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name is None:
        return _numbered(accelerator) if accelerator else torch.device("cpu")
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
    return _numbered(device)


def _numbered(device: torch.device) -> torch.device:
    """Without a number it would mean each thread's own current device."""
    index = torch.accelerator.current_device_index() if device.index is None else device.index
    return torch.device(device.type, index)


def choose_runtime(device: torch.device, name: str) -> Eager:
    """The fastest that is installed. `name` tells the weights that it will run from any others."""
    if device.type == "cuda":
        return Captured(device)
    return Exported(name) if device.type == "cpu" and openvino() else Eager(device)
