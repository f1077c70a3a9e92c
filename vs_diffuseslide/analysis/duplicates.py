"""Telling a repeated frame from a slow change, through compression noise."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F

from ..ops.canvas import Picture

_NOISE = 0.035  # Intensity, summed over Y, U and V: the largest change that may be coding noise.
_STEP = 0.012  # Likewise: the least change that is motion, and not one step of a slow fade.
REPEAT_RATIO = 4  # A repeat changes this many times less than the frames around it.


def change(first: Picture, second: Picture) -> Tensor:
    """(N,): the difference in the 16x16 block where it is largest, so a moving mouth counts."""
    difference = (second.at_half() - first.at_half()).abs().sum(1, True)
    return F.avg_pool2d(difference, 8).amax((1, 2, 3))


def is_repeat(own: float, around: Sequence[float]) -> bool:
    """A repeat changes far less than the frames around it do."""
    largest = max(around, default=0)
    return largest > _STEP and own < min(_NOISE, largest / REPEAT_RATIO)
