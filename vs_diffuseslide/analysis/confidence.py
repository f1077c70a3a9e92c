"""Blank frames, and how far a new frame can be relied on."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops.filters import blur, halve, ramp, resize, size_of
from ..ops.pairs import paired, sides
from ..ops.warp import inside, resize_flow, splat, warp

_HALF_CONFIDENCE = 0.05
"""The disagreement, as a share of the full range, that halves confidence."""
_HALF_LOST = 0.18
"""The contrast of one small lost thing that brings confidence down to a half."""


def is_blank(lumas: Tensor) -> Tensor:
    """(N, 1, 1, 1): 1 if both frames of a pair are plain, and so have nothing to follow."""
    spread = lumas.amax((2, 3), True) - lumas.amin((2, 3), True)
    return ramp(torch.maximum(*sides(spread)), 0.02, 0.01)


def agreement(aligned: Tensor, mask: Tensor, area: Tensor | float = 1.0) -> Tensor:
    """(N, 1, 1, 1): from 1 down to 0, the more two warped lumas disagree where both are used.

    `area` is the share of the frame that holds any picture.
    """
    share = resize(mask, size_of(aligned))
    errors = 4 * share * (1 - share) * torch.sub(*sides(aligned)).square()
    return ((errors.mean((2, 3), True) / area).sqrt() * (math.log(0.5) / _HALF_CONFIDENCE)).exp()


def nothing_lost(aligned: Tensor, flows: Tensor, mask: Tensor) -> Tensor:
    """(N, 1, 1, 1): from 1 down to 0, the bolder a small thing that the new frame leaves out.

    It shows as a spot where the warped lumas disagree, in a source frame that is not read there.
    A thing that was followed leaves the same spot behind, but is read from its new place.
    """
    disagreement = torch.sub(*sides(aligned)).abs()
    spots = F.max_pool2d(blur(disagreement), 2) - 3 * blur(halve(disagreement), 4)
    # By halving, as a smoother filter would mix a small thing's flow with its background's.
    flows = halve(resize_flow(flows, size_of(aligned))) / 2
    share = halve(resize(mask, size_of(aligned)))
    read = warp(splat(paired(1 - share, share), flows), flows)
    unread = torch.maximum(*sides(ramp(read, 0.25, 0))) * torch.minimum(*sides(inside(flows)))
    boldest = (spots.clamp_min(0) * unread).amax((2, 3), True)
    return ((boldest / _HALF_LOST).square() * math.log(0.5)).exp()
