"""Resizing, blurring and morphology."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional as F

type Size = tuple[int, int]
"""Height and width."""

SQUARE = tuple((x, y) for y in (-1, 0, 1) for x in (-1, 0, 1))
CROSS = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))


def size_of(x: Tensor) -> Size:
    return int(x.shape[-2]), int(x.shape[-1])


def fit(size: Size, pixels: int, multiple: int) -> Size:
    """A size of about this aspect ratio and pixel count, with sides that are multiples."""
    scale = (pixels / size[0] / size[1]) ** 0.5
    height, width = (max(2, round(n * scale / multiple)) * multiple for n in size)
    return height, width


def resize(x: Tensor, size: Size, mode: str = "bilinear") -> Tensor:
    """With antialiasing, where it shrinks."""
    height, width = size_of(x)
    if (height, width) == size:
        return x
    return F.interpolate(x, size, mode=mode, antialias=size[0] < height or size[1] < width)


def halve(x: Tensor) -> Tensor:
    return F.avg_pool2d(x, 2)


def enlarge(x: Tensor, factor: int = 2) -> Tensor:
    height, width = size_of(x)
    return resize(x, (height * factor, width * factor))


def subsample(x: Tensor, size: Size) -> Tensor:
    """From a frame's size to a chroma plane's, by the mean of each block."""
    block = size_of(x)[0] // size[0], size_of(x)[1] // size[1]
    return x if block == (1, 1) else F.avg_pool2d(x, block)


def blur(x: Tensor, radius: int = 1) -> Tensor:
    """A box filter."""
    side = 2 * radius + 1
    tall = F.avg_pool2d(x, (side, 1), 1, (radius, 0), count_include_pad=False)
    return F.avg_pool2d(tall, (1, side), 1, (0, radius), count_include_pad=False)


def shifted(x: Tensor, offsets: Sequence[tuple[int, int]]) -> list[Tensor]:
    """Each pixel's neighbour at each (x, y) offset, with the border repeated."""
    across, down = (max([abs(offset[axis]) for offset in offsets]) for axis in (0, 1))
    height, width = size_of(x)
    x = F.pad(x, (across, across, down, down), mode="replicate")
    return [x.narrow(2, down + dy, height).narrow(3, across + dx, width) for dx, dy in offsets]


def high_pass(plane: Tensor) -> Tensor:
    """The plane minus its 3x3 mean."""
    left, right = shifted(plane, CROSS[1:3])
    up, down = shifted(rows := left + plane + right, CROSS[3:])
    return plane - (up + rows + down) / 9


def dilate(mask: Tensor, radius: int) -> Tensor:
    """Dilate a uint8 mask of 0 and 1 with a square."""
    reach = range(-radius, radius + 1)
    tall = reduce(torch.maximum, shifted(mask, [(0, n) for n in reach]))
    return reduce(torch.maximum, shifted(tall, [(n, 0) for n in reach]))


def ramp(x: Tensor, zero: float, one: float) -> Tensor:
    return ((x - zero) / (one - zero)).clamp(0, 1)


def squash(x: Tensor, gain: float = 1.0) -> Tensor:
    """A signed logarithm, which compresses a network's unbounded inputs."""
    return x.sign() * (x.abs() * gain).log1p()
