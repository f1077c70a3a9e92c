"""Keeping grain and texture as strong in a new frame as in its source frames.

Blending two frames averages their grain away, and reading between pixels softens them, both most at
t = 0.5. So a frame's own finest detail is scaled back up. That moves with the picture.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from .filters import CROSS, blur, resize, shifted, size_of
from .layout import Layout, Planes
from .pairs import sides
from .synthesis import Synthesis
from .warp import warp

_CELL = 16
_AIM, _MOST = 0.95, 1
"""The share of the source frames' detail that is restored, and the most times that it is added."""
_FLOOR = (0.2 / 255) ** 2
"""Less energy than this is rounding."""


def _high_pass(plane: Tensor) -> Tensor:
    """Less its 3x3 mean."""
    left, right = shifted(plane, CROSS[1:3])
    up, down = shifted(rows := left + plane + right, CROSS[3:])
    return plane - (up + rows + down) / 9


def _cell_means(x: Tensor) -> Tensor:
    height, width = size_of(x)
    return F.avg_pool2d(x, (min(_CELL, height), min(_CELL, width)))


def detail_of(planes: Planes, layout: Layout) -> Tensor:
    """(N, 1, H/16, W/16): the mean square of the finest detail."""
    return _cell_means(_high_pass(planes[layout.brightest]).square())


def _gain(detail: Tensor, wanted: Tensor) -> Tensor:
    """How much of its `detail` to add to a plane, for that detail to have the `wanted` energy.

    Adding it strengthens grain much more than a soft edge, so the quadratic is solved.
    """
    change = _high_pass(detail)
    products = detail * detail, detail * change, change * change
    own, linear, square = (blur(_cell_means(x)) for x in products)
    lack, linear = (blur(wanted) - own).clamp_min(0), linear.clamp_min(0) + _FLOOR
    return (lack / (linear + (linear * linear + square * lack).sqrt())).clamp(0, _MOST)


def steadied(frame: Planes, layout: Layout, sources: Tensor, synthesis: Synthesis) -> Planes:
    """`sources` is the `detail_of` both source frames.

    Chroma, alpha and a plain cross-fade are left as they are.
    """
    details = [_high_pass(x) for x in frame[: 3 if layout.family == "rgb" else 1]]
    cells = size_of(sources)
    theirs = torch.lerp(*sides(warp(sources, synthesis.flows)), resize(synthesis.mask, cells))
    gain = _gain(details[layout.brightest], _AIM**2 * theirs)
    gain = resize(gain * (resize(synthesis.still, cells) < 0.999), size_of(frame[0]))
    return [x + detail * gain for x, detail in zip(frame, details, strict=False)] + frame[
        len(details) :
    ]
