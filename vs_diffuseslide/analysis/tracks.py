"""Cutting a tracked thing out of its background, in both frames of a pair."""

import torch
from torch import Tensor

from ..ops.filters import blur, dilate, ramp, size_of
from ..ops.pairs import swapped
from ..ops.warp import length, resize_flow, warp
from .layers import camera_flow

_LEAST_ERROR = 0.04  # Intensity, summed over Y, U and V: a smaller mismatch is never the thing.
_NOISE_MARGIN = 3  # How many times the picture's median mismatch the thing's must be.
_THIN = 0.03  # In radii: half the width of the thinnest part that is kept.
_RING = 1.3  # In radii from the track's point: where the background's flow is read.


def track_mattes(pictures: Tensor, beyond: Tensor, flow: Tensor, offsets: Tensor) -> Tensor:
    """(2, 1, H, W): what lies within the track's circle, and does not move as its surroundings do.

    `pictures` are the pair's, in YUV, and `beyond` the frame on the far side of each. `offsets`
    lead from the track's point to each pixel, in radii.
    """
    size, distance = size_of(pictures), length(offsets)
    flow = resize_flow(flow, size)
    radius = 1 / (offsets[:, :, 1:2, 1:2] - offsets[:, :, :1, :1])
    around = warp(flow, offsets * radius * (_RING / distance - 1).clamp_min(0))
    camera = resize_flow(torch.cat([camera_flow(x[None]) for x in flow]), size)
    errors = []
    for background in around, camera:
        error = _mismatch(pictures, swapped(pictures), background)
        # The thing may cover this background in the other frame. The frame beyond then shows it.
        covered = warp(swapped(distance), background) < 1
        second = _mismatch(pictures, beyond, -background)
        errors.append(torch.where(covered, error.minimum(second), error))
    error = torch.minimum(*errors)
    least = (_NOISE_MARGIN * error.median()).clamp_min(_LEAST_ERROR)
    found = (blur(error) > least).byte()
    # Opening removes the outlines of things that moved only a little. Closing fills holes.
    thin = max(round(float(radius.max()) * _THIN), 1)
    solid = _erode(dilate(_erode(found, thin), thin + 3), 3)
    return blur(solid.float()) * ramp(distance, 1.1, 1)


def _erode(mask: Tensor, radius: int) -> Tensor:
    return 1 - dilate(1 - mask, radius)


def _mismatch(pictures: Tensor, others: Tensor, flow: Tensor) -> Tensor:
    return (pictures - warp(others, flow)).abs().sum(1, True)
