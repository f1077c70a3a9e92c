"""What is the same in two source frames, and is copied exactly unless something crosses it."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops.filters import dilate, erode, size_of
from ..ops.layout import Planes
from ..ops.pairs import sides

_MARGIN = 3
"""The flow is a little unsure of an object's outline, so this much round solid parts counts."""


def changed_pixels(pairs: Planes) -> Tensor:
    """(N, 1, H, W): where any plane differs."""
    height, width = size_of(pairs[0])
    by_size: dict[tuple[int, int], list[Tensor]] = {}
    for plane in pairs:
        by_size.setdefault(size_of(plane), []).append(torch.ne(*sides(plane)).byte())
    masks = []
    for (rows, columns), each in by_size.items():
        mask = reduce(torch.maximum, each)
        masks.append(
            mask
            if (rows, columns) == (height, width)
            else F.interpolate(mask.float(), (height, width)).byte()
        )
    return reduce(torch.maximum, masks)


def same_regions(changed: Tensor) -> Tensor:
    """Pixels also match by chance, so only those in a matching patch of 5x5 count."""
    return dilate(1 - dilate(changed, 2), 2)


def crossings(luma: Tensor, aligned: Tensor, read_changed: Tensor) -> Tensor:
    """Where something passes between a pair's frames without being there in either.

    It leaves one place and arrives at another, or at least both warps show the same new thing.
    """
    (first, second), (left, arrived) = sides(aligned), sides(read_changed)
    agreed = (first - second).abs() * 8 + 0.004 < (first + second - 2 * sides(luma)[0]).abs()
    crossing = ((left & arrived) | agreed).byte()
    return crossing.maximum(dilate(erode(crossing, 1), _MARGIN))
