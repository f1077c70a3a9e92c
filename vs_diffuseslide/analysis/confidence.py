"""Confidence scores for an interpolated frame."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops.filters import blur, halve, ramp, resize, size_of
from ..ops.pairs import paired, sides
from ..ops.warp import inside, resize_flow, splat, warp

_HALF_CONFIDENCE = 0.05  # Intensity: the RMS error between warped frames that halves confidence.
_HALF_LOST = 0.18  # Intensity: the contrast of one small lost object that halves confidence.
_SAMPLED = 0.25  # The total blend weight from which a source pixel counts as fully used.


def agreement(aligned: Tensor, mask: Tensor, area: Tensor | float = 1.0) -> Tensor:
    """(N, 1, 1, 1) confidence from the RMS error between the warped lumas, where both are blended.

    `area` is the fraction of the frame inside any letterbox bars.
    """
    share = resize(mask, size_of(aligned))
    errors = 4 * share * (1 - share) * torch.sub(*sides(aligned)).square()
    return ((errors.mean((2, 3), True) / area).sqrt() * (math.log(0.5) / _HALF_CONFIDENCE)).exp()


def nothing_lost(aligned: Tensor, flows: Tensor, mask: Tensor) -> Tensor:
    """(N, 1, 1, 1) confidence, which falls with the contrast of a small object that was dropped.

    Such an object is a spot where the warped lumas differ, at source pixels that no flow samples.
    A tracked object leaves the same spot, but is sampled for its new position.
    """
    disagreement = torch.sub(*sides(aligned)).abs()
    spots = F.max_pool2d(blur(disagreement), 2) - 3 * blur(halve(disagreement), 4)
    # Average pooling: a wider filter would mix a small object's flow with its background's.
    flows = halve(resize_flow(flows, size_of(aligned))) / 2
    share = halve(resize(mask, size_of(aligned)))
    read = warp(splat(paired(1 - share, share), flows), flows)
    unread = torch.maximum(*sides(ramp(read, _SAMPLED, 0))) * torch.minimum(*sides(inside(flows)))
    boldest = (spots.clamp_min(0) * unread).amax((2, 3), True)
    return ((boldest / _HALF_LOST).square() * math.log(0.5)).exp()
