"""Which runtime a job gets, and how many pairs it takes at once."""

from math import prod

import torch

from ..ops.filters import Size
from .captured import Captured
from .eager import Eager
from .exported import Exported, openvino

_BATCHES = (4, 2)
_SHARE_OF_THE_CARD = 0.6
"""The rest is for CUDA itself, the desktop and the editing program."""
_BYTES_PER_PIXEL = 400
"""For each pair in a batch, in the hungriest format: floating-point RGB with alpha."""
_BYTES_PER_SQUARED_WORKING_PIXEL = 0.003
"""For the all-pairs correlation volume, which grows with the square of the working area."""
_MOST_PIXELS_ON_CPU = 2048 * 1200
"""Of a frame that a CPU takes in batches."""


def fastest_runtime(device: torch.device) -> type[Eager]:
    if device.type == "cuda":
        return Captured
    return Exported if device.type == "cpu" and openvino() else Eager


def batch_for(memory: int, frame: Size, working: Size) -> int:
    """The batch size, in pairs, for a GPU with `memory` bytes in total.

    The batch size affects rounding, so it never depends on how much memory happens to be free.
    """
    volume = prod(working) ** 2 * _BYTES_PER_SQUARED_WORKING_PIXEL
    each = prod(frame) * _BYTES_PER_PIXEL + volume
    return next((n for n in _BATCHES if n * each <= memory * _SHARE_OF_THE_CARD), 1)


def batch_on_cpu(threads: int, frame: Size) -> int:
    """Two pairs at once take twice the memory, which is too much above HD."""
    return 2 if threads > 1 and prod(frame) <= _MOST_PIXELS_ON_CPU else 1
