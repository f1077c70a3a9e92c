"""Pairs with no motion to estimate, as one of their frames is flat. They are cross-faded."""

import torch
from torch import Tensor

from ..ops.filters import blur, ramp
from ..ops.pairs import sides, twice

_BLANK, _NOT_BLANK = 0.01, 0.02  # Intensity from a frame's darkest pixel to its brightest.
_DIFFERS = 0.003  # Intensity: just under one 8-bit level.
_NOISE = 0.2  # A change below this fraction of the mean is coding noise, as beside a bar.
_LEAST_FADING = 0.3  # A fade changes more than this fraction of the frame.
_FADED, _NOT_FADED = 0.2, 0.3  # One frame's contrast, as a fraction of the other's.


def is_blank(lumas: Tensor) -> Tensor:
    """(N, 1, 1, 1), from 0 to 1."""
    spread = lumas.amax((2, 3), True) - lumas.amin((2, 3), True)
    return ramp(torch.minimum(*sides(spread)), _NOT_BLANK, _BLANK).maximum(_ends_fade(lumas))


def _ends_fade(lumas: Tensor) -> Tensor:
    """1 if one frame is nearly flat where the pair differs. That leaves out a logo, and bars."""
    change = torch.sub(*sides(lumas)).abs()
    differs = (change > (_NOISE * change.mean((2, 3), True)).clamp_min(_DIFFERS)).float()
    interior = (blur(differs) > 0.99).float()
    area = interior.mean((2, 3), True)
    weights = twice(interior / area.clamp_min(_LEAST_FADING))
    mean = (lumas * weights).mean((2, 3), True)
    first, second = sides(((lumas - mean).abs() * weights).mean((2, 3), True))
    ratio = first.minimum(second) / first.maximum(second).clamp_min(1e-6)
    return ramp(ratio, _NOT_FADED, _FADED) * (area > _LEAST_FADING)
