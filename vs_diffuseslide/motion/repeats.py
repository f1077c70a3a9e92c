"""Telling a repeated frame from a slow change, through compression noise."""

from collections.abc import Sequence

from torch import Tensor

from .warp import halve

_NOISE = 0.035
"""The largest change that may be no more than coding noise."""
_STEP = 0.012
"""The least change that counts as a move, and not as a slow fade reaching its next level."""


def change(first: Tensor, second: Tensor) -> float:
    """The difference in the 16x16 block where it is largest, so that a moving mouth counts."""
    difference = halve(second - first).abs_().sum(1, keepdim=True)
    rows, columns = (n // 8 * 8 for n in difference.shape[2:])
    return float(halve(halve(halve(difference[..., :rows, :columns]))).max())


def is_repeat(own: float, around: Sequence[float]) -> bool:
    """A repeat changes far less than the frames around it do."""
    largest = max(around, default=0)
    return largest > _STEP and own < min(_NOISE, largest / 4)
