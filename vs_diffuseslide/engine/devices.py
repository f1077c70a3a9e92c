"""Choosing where to run, through torch's own interface, and moving frames there and back."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..errors import Refusal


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


def send(x: Tensor, device: torch.device) -> Tensor:
    """From pinned memory, CUDA copies it without making the host wait."""
    return x.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else x.to(device)


class Download:
    """Tensors on their way to the host. Another thread may wait for them, while this one works."""

    def __init__(self, tensors: Sequence[Tensor], device: torch.device) -> None:
        early = device.type == "cuda"
        self._tensors = [x.to("cpu", non_blocking=early) for x in tensors]
        self._arrival = torch.accelerator.current_stream(device).record_event() if early else None

    def wait(self) -> list[Tensor]:
        if self._arrival:
            self._arrival.synchronize()
        return self._tensors
