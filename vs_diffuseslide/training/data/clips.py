"""The form in which training takes real footage."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ...ops.filters import Size, enlarge, size_of
from ...ops.layout import Layout, Planes

type Clip = Tensor
"""Part of one shot, as (frames, 3, height, width) 8-bit Y, U and V at full size."""

LONGEST = 41
"""The most frames in a clip."""
LARGEST = (432, 768)
"""Footage is shrunk to about this many pixels, and cropped to this size."""
HD_TILE = (576, 1024)
"""HD footage is also kept at its own scale, cropped to this size."""
HD_LINES, HD_PIXELS = 720, 2048 * 1088
"""The shorter side from which footage is HD, and the area that larger frames are shrunk to."""
STORED = Layout("yuv", 8, limited=True)
PLANES = Layout("yuv", None)
"""The layout of `to_planes`' results and of synthetic scenes."""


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


def on_its_side(clip: Clip) -> Clip:
    """Transpose a portrait clip to landscape."""
    return clip.mT if clip.shape[2] > clip.shape[3] else clip


def busiest_tile(clip: Clip) -> Clip:
    """The part of an HD clip that changes most."""
    clip, cell = on_its_side(clip), 8
    change = clip[:, :1, ::cell, ::cell].float().diff(dim=0).abs().mean(0)
    window = [min(n, m) // cell for n, m in zip(size_of(clip), HD_TILE, strict=True)]
    busy = F.avg_pool2d(change, window, 1)[0]
    top, left = divmod(int(busy.argmax()), busy.shape[1])
    return clip[..., cell * top :, cell * left :][..., : HD_TILE[0], : HD_TILE[1]].contiguous()
