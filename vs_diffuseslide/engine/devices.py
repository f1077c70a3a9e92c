"""Choosing where to run, through torch's own interface to accelerators."""

import torch

from ..errors import Refusal


def choose_device(name: str | None) -> torch.device:
    """The device asked for, or else the best one present."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name is None:
        return accelerator or torch.device("cpu")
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
    return device
