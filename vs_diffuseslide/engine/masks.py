"""Operations on (frames, 1, height, width) masks of single pixels."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional as F

from .. import kernels
from ..motion.warp import Size, box_blur, size_of


def is_set(mask: Tensor) -> bool:
    """Anywhere. On a CPU, this is many times faster than `any`."""
    return bool(mask.view(torch.uint8).amax())


def differ(first: Tensor, second: Tensor, limit: float) -> Tensor:
    if kernels.suit(first, second):
        return kernels.masks.differ(first, second, limit)
    return (first - second).abs_() > limit


def mean_at(mask: Tensor, x: Tensor, radius: int) -> Tensor:
    """Of one frame: the mean over a square round each of a few pixels, and 0 elsewhere."""
    if kernels.suit(x):
        return kernels.masks.mean_at(mask, x, radius)
    return box_blur(x, radius) * mask


def grow(mask: Tensor, radius: int) -> Tensor:
    """Dilate by a square."""
    if mask.is_cpu and kernels.suit():
        return kernels.masks.grow(mask, radius)
    side = 2 * radius + 1
    tall = F.max_pool2d(mask.float(), (side, 1), 1, (radius, 0))
    return F.max_pool2d(tall, (1, side), 1, (0, radius)) > 0


def to_size(mask: Tensor, size: Size) -> Tensor:
    """Between luma and chroma sizes. A chroma sample is set if any pixel under it is."""
    height, width = size_of(mask)
    if (height, width) == size:
        return mask
    if height * width < size[0] * size[1]:
        wide = torch.stack([mask] * (size[1] // width), 4).flatten(3)
        return torch.stack([wide] * (size[0] // height), 3).flatten(2, 3)
    rows = reduce(torch.maximum, mask.unflatten(2, (size[0], -1)).unbind(3))
    return reduce(torch.maximum, rows.unflatten(3, (size[1], -1)).unbind(4))
