"""What is the same in two source frames, and is copied exactly unless something crosses it."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops.filters import blur, dilate, enlarge, halve, size_of
from ..ops.layout import Planes
from ..ops.pairs import sides


def same_regions(pairs: Planes) -> Tensor:
    """(N, 1, H, W). Pixels also match by chance, so only those in a matching patch of 5x5 count."""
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
    return dilate(1 - dilate(reduce(torch.maximum, masks), 2), 2)


def crossings(lumas: Tensor, aligned: Tensor, read_changed: Tensor, same: Tensor) -> Tensor:
    """Where something passes between a pair's frames without being there in either.

    It leaves one place and arrives at another, or at least both warps show the same new thing.
    The lumas have half the size of the mask, and of `read_changed` and `same`.
    """
    first, second = sides(aligned)
    agreed = (first + second - 2 * sides(lumas)[0]).abs() - (first - second).abs() * 8 > 0.03
    crossing = torch.logical_and(*sides(read_changed))
    # The flow is a little unsure of an object's outline, so a few pixels round solid parts count.
    # A picture that moves beside a still region does not cross it.
    solid = (((halve(crossing.float()) > 0.9) | agreed) & (halve(same.float()) > 0.9)).float()
    return crossing | (enlarge(blur(solid)) > 0.15)
