"""The form in which training takes real footage."""

import torch
from torch import Tensor

from ..ops.filters import Size, enlarge, size_of
from ..ops.layout import Layout, Planes

type Clip = Tensor
"""Part of one shot, as (frames, 3, height, width) 8-bit Y, U and V at full size."""

LONGEST = 41
"""The most frames in a clip."""
LARGEST = (432, 768)
"""Footage is shrunk to about this many pixels, and cropped to this size."""
STORED = Layout("yuv", 8, limited=True)


def to_rgb(planes: Planes) -> Tensor:
    """Limited-range BT.709 with its chroma around 0, at full or half size, as RGB from -1 to 1."""
    luma, *chroma = planes
    u, v = (x if size_of(x) == size_of(luma) else enlarge(x) for x in chroma)
    return STORED.to_rgb(torch.cat([luma, u + STORED.neutral, v + STORED.neutral], 1)) * 2 - 1


def to_planes(frames: Tensor) -> Planes:
    """A clip's frames from 0 to 1, with chroma around 0."""
    luma, u, v = (frames.float() / 255).split(1, 1)
    return [luma, u - STORED.neutral, v - STORED.neutral]


def centre(x: Tensor, size: Size) -> Tensor:
    """The middle of a picture, or as much of it as there is."""
    top, left = (max(0, n - m) // 2 for n, m in zip(size_of(x), size, strict=True))
    return x[..., top : top + size[0], left : left + size[1]]
