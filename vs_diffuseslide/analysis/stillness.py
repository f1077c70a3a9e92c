"""What is the same in two source frames, and is copied exactly unless something crosses it."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops.filters import blur, dilate, resize, size_of
from ..ops.layout import Planes
from ..ops.pairs import sides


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
    crossing = (left & arrived) | agreed
    # The flow is a little unsure of an object's outline, so a few pixels round solid parts count.
    solid = (F.avg_pool2d(crossing.float(), 2, ceil_mode=True) > 0.9).float()
    return crossing | (resize(blur(solid), size_of(luma)) > 0.04)
