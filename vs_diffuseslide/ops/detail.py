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
_AIM, _MOST = 0.97, 1.6
"""The share of the source frames' detail that is restored, and the largest gain."""
_FLOOR = 0.2 / 255
"""Less detail than this is rounding."""


def _high_pass(plane: Tensor) -> Tensor:
    left, right, up, down = shifted(plane, CROSS[1:])
    return plane - (left + right + up + down) * 0.25


def _strength(detail: Tensor) -> Tensor:
    height, width = size_of(detail)
    return F.avg_pool2d(detail.abs(), (min(_CELL, height), min(_CELL, width)))


def detail_of(planes: Planes, layout: Layout) -> Tensor:
    """(N, 1, H/16, W/16): the mean absolute Laplacian."""
    return _strength(_high_pass(planes[layout.brightest]))


def steadied(frame: Planes, layout: Layout, sources: Tensor, synthesis: Synthesis) -> Planes:
    """`sources` is the `detail_of` both source frames. Chroma, alpha and cross-fades are left."""
    details = [_high_pass(x) for x in frame[: 3 if layout.family == "rgb" else 1]]
    own, cells = _strength(details[layout.brightest]), size_of(sources)
    wanted = torch.lerp(*sides(warp(sources, synthesis.flows)), resize(synthesis.mask, cells))
    gain = ((_AIM * blur(wanted) + _FLOOR) / (blur(own) + _FLOOR)).clamp(1, _MOST) - 1
    gain = resize(gain * (1 - resize(synthesis.still, cells)), size_of(frame[0]))
    return [x + detail * gain for x, detail in zip(frame, details, strict=False)] + frame[
        len(details) :
    ]
