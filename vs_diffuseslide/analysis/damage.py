"""Blank frames, and how far a new frame can be relied on."""

import math

import torch
from torch import Tensor

from ..ops.filters import ramp, resize, size_of
from ..ops.pairs import sides

_HALF_CONFIDENCE = 0.05
"""The disagreement, as a share of the full range, that halves confidence."""


def is_blank(lumas: Tensor) -> Tensor:
    """(N, 1, 1, 1): 1 if both frames of a pair are plain, and so have nothing to follow."""
    spread = lumas.amax((2, 3), True) - lumas.amin((2, 3), True)
    return ramp(torch.maximum(*sides(spread)), 0.02, 0.01)


def confidence(aligned: Tensor, mask: Tensor, area: Tensor | float = 1.0) -> Tensor:
    """(N, 1, 1, 1): from 1 down to 0, the more two warped lumas disagree where both are used.

    `area` is the share of the frame that holds any picture.
    """
    share = resize(mask, size_of(aligned))
    errors = 4 * share * (1 - share) * torch.sub(*sides(aligned)).square()
    return ((errors.mean((2, 3), True) / area).sqrt() * (math.log(0.5) / _HALF_CONFIDENCE)).exp()
