"""What is the same in two source frames, and is copied exactly unless something crosses it."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops.filters import blur, dilate, enlarge, halve, size_of
from ..ops.layout import Planes
from ..ops.pairs import sides

_NEW_CONTENT = 0.03  # Intensity: the two warps' summed difference from the first frame.
_DISAGREEMENT = 8  # The multiple of the warps' difference from each other that is deducted from it.
_GAP = 10  # Blocks of 2x2: half the widest gap between changes that belong to one moving thing.
_SOLID = 0.9  # The fraction of a 2x2 block that a mask must cover.
_NEAR_SOLID = 0.15  # The fraction of a 3x3 neighbourhood of blocks that must be crossed.


def same_regions(pairs: Planes) -> Tensor:
    """(N, 1, H, W). Pixels also match by chance, so only those in a matching patch of 5x5 count."""
    size = size_of(pairs[0])
    by_size: dict[tuple[int, int], list[Tensor]] = {}
    for plane in pairs:
        by_size.setdefault(size_of(plane), []).append(torch.ne(*sides(plane)).byte())
    masks = [reduce(torch.maximum, each) for each in by_size.values()]
    masks = [x if size_of(x) == size else F.interpolate(x.float(), size).byte() for x in masks]
    return dilate(1 - dilate(reduce(torch.maximum, masks), 2), 2)


def crossings(lumas: Tensor, aligned: Tensor, read_changed: Tensor, same: Tensor) -> Tensor:
    """(N, 1, H, W): where an object passes between a pair's frames without being there in either.

    Both flows sample changed pixels there, or both warps show the same new content amid changed
    pixels, as with the rules of a scrolling table. Elsewhere that is a still pattern that repeats.
    `lumas` and `aligned` have half the size of the result, `read_changed` and `same`.
    """
    first, second = sides(aligned)
    novelty = (first + second - 2 * sides(lumas)[0]).abs()
    agreed = novelty - (first - second).abs() * _DISAGREEMENT > _NEW_CONTENT
    near_change = blur(halve(torch.logical_or(*sides(read_changed)).float()), _GAP) > 0
    agreed = agreed & (blur(near_change.float(), _GAP) > 0.999)  # A morphological closing.
    crossing = torch.logical_and(*sides(read_changed))
    # Flow is inexact at an object's outline, so solid regions are widened by a few pixels.
    # A picture that moves beside a still region does not cross it.
    solid = ((halve(crossing.float()) > _SOLID) | agreed) & (halve(same.float()) > _SOLID)
    return crossing | (enlarge(blur(solid.float())) > _NEAR_SOLID)
