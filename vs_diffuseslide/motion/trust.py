"""How far the motion to a new frame can be relied on."""

import torch
from torch import Tensor

from .paths import Alignment, Paths
from .warp import box_blur, fit, halve, ramp, resize, size_of, warp

_HALF_CONFIDENCE = 0.05
"""The disagreement, as a share of the full range, that halves confidence."""


def doubt(pictures: Tensor, paths: Paths, alignment: Alignment) -> Tensor:
    """1 in wide regions where motion was not found at all, falling smoothly to 0 outside them.

    There the estimator is unsure, and the aligned keyframes' details are unrelated. Either alone
    is common: over a flat sky, and round an object that hides what is behind it.
    """
    aligned = warp(halve(halve(pictures[:, :1])), alignment.flows)
    first, second = (aligned - box_blur(aligned, 3)).split(1)
    share = alignment.mix.sigmoid()
    both = 4 * share * (1 - share)
    sure = warp(paths.sure, alignment.flows).amax(0, keepdim=True)
    cells = torch.cat([both * (first - second) ** 2, both * (first**2 + second**2), sure])
    regions = box_blur(resize(cells, fit(size_of(cells), 0, 300, multiple=1)), 2)
    miss, detail, sure = regions.split(1)
    return ramp(miss / (detail + 2e-4), 0.5, 0.7) * ramp(sure, 0.45, 0.25)


def confidence(pictures: Tensor, alignment: Alignment, clear: Tensor | None = None) -> Tensor:
    """From 1 down to 0, the more the aligned keyframes disagree where both of them are used.

    Only the cells that are `clear` of borders count.
    """
    half = halve(pictures[:, :1])
    first, second = warp(half, alignment.flows)
    share = resize(alignment.mix.sigmoid(), size_of(half))
    misses = 4 * share * (1 - share) * (first - second) ** 2
    if clear is not None:
        misses = halve(misses) * clear / clear.mean()
    return 0.5 ** (misses.mean().sqrt() / _HALF_CONFIDENCE)
