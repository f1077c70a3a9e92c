"""How far the motion to a new frame can be relied on."""

import torch
from torch import Tensor

from .matcher import disagreement
from .paths import Alignment, Paths
from .warp import box_blur, detail, fit, halve, inside, length, ramp, reached, resize, size_of, warp

_HALF_CONFIDENCE = 0.05
"""The disagreement, as a share of the full range, that halves confidence."""


def doubt(quarter: Tensor, paths: Paths, alignment: Alignment) -> Tensor:
    """1 in wide regions where motion was not found at all, falling smoothly to 0 outside them.

    There the estimator is unsure, and the aligned keyframes' details are unrelated. Either alone
    is common: over a flat sky, and round an object that hides what is behind it. It is also 1
    all over blank frames, which have nothing to follow.
    """
    aligned = warp(quarter[:, :1], alignment.flows)
    first, second = (aligned - box_blur(aligned, 3)).split(1)
    share = alignment.mix.sigmoid()
    both = 4 * share * (1 - share)
    sure = warp(paths.sure, alignment.flows).amax(0, keepdim=True)
    cells = torch.cat([both * (first - second) ** 2, both * (first**2 + second**2), sure])
    regions = box_blur(resize(cells, fit(size_of(cells), 0, 300, multiple=1)), 2)
    miss, energy, sure = regions.split(1)
    lost = ramp(miss / (energy + 2e-4), 0.5, 0.7) * ramp(sure, 0.45, 0.25)
    return lost.maximum(ramp(detail(quarter).amax(), 0.01, 0.005))


def unsure_cells(paths: Paths) -> Tensor:
    return ramp(paths.sure, 0.8, 0.3) * (1 if paths.clear is None else paths.clear)


def lost_cells(paths: Paths) -> tuple[Tensor, Tensor]:
    """1 where a cell is unsure and ends far from its start, there and back. Then how far that is.

    It is in fortieths of the picture's size.
    """
    height, width = size_of(paths.chord)
    astray = length(disagreement(paths.chord)) * (40 / (height * width) ** 0.5)
    lost = ramp(unsure_cells(paths), 0.4, 1) * ramp(astray, 0.4, 1.25)
    return lost * inside(reached(paths.chord)), astray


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
