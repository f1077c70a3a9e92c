"""A limb that the search lost is taken from the nearer keyframe, if the frame has gone without it.

It is then a little out of place, which shows far less than its vanishing for a frame.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from .paths import Alignment, Paths, readable, travel
from .trust import lost_cells
from .warp import box_blur, neighbours, nothing, ramp, splat, warp

_MIDDLE = (0.02, 0.1)
"""Halfway, neither keyframe is nearer. At these distances one begins to count, and takes over."""


def find_missing(
    made: Callable[[], Tensor], keyframes: Tensor, paths: Paths, t: float
) -> tuple[Alignment, Tensor] | None:
    """From quarter-size pictures: a smooth way to the nearer keyframe, and where to take it."""
    strength = min((abs(t - 0.5) - _MIDDLE[0]) / (_MIDDLE[1] - _MIDDLE[0]), 1)
    if strength <= 0:
        return None
    near = slice(1, 2) if t > 0.5 else slice(1)
    lost = ramp(box_blur(lost_cells(paths)[0][near], 2), 0.1, 0.5)
    if nothing(lost):
        return None
    travelled, claim = travel(paths, t)[0][near], paths.claim[near]
    sums = splat(torch.cat([-travelled * claim, claim], 1), travelled)
    sums = box_blur(box_blur(box_blur(sums, 3), 3), 3)
    home = sums[:, :2] / (sums[:, 2:] + 1e-4)
    carried, lost = warp(torch.cat([keyframes[near], lost], 1), home).split([3, 1], 1)
    # What is in the frame a few cells away is not missing.
    around = neighbours(frame := made(), (2, 4), frame[:, None]).sub_(carried[:, None])
    absent = ramp(box_blur(around.abs_().sum(2), 2).amin(1, keepdim=True), 0.04, 0.12)
    flows = torch.cat([home, home])
    seen = readable(paths, flows)[near]
    cover = ramp(box_blur(box_blur(lost * absent, 3), 2), 0.25, 0.5) * seen * strength
    alignment = Alignment(flows, torch.full_like(cover, 20 if t > 0.5 else -20))
    return None if nothing(cover) else (alignment, cover)
