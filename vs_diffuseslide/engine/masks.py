"""Operations on (frames, 1, height, width) masks of single pixels."""

from functools import reduce

import torch
from torch import Tensor

from ..motion.warp import Size, size_of


def is_set(mask: Tensor) -> bool:
    """Anywhere. On a CPU, this is many times faster than `any`."""
    return bool(mask.view(torch.uint8).amax())


def grow(mask: Tensor, radius: int) -> Tensor:
    """Dilate by a square, in steps that double."""
    for axis in (2, 3):
        reach = 0
        while reach < radius and (rest := mask.shape[axis] - 1) > 0:
            # Each pixel joins its neighbours both ways. At the border, too long a step skips some.
            step, source, mask = min(reach + 1, radius - reach, rest), mask, mask.clone()
            kept, bytes_, source = rest + 1 - step, mask.view(torch.uint8), source.view(torch.uint8)
            bytes_.narrow(axis, step, kept).bitwise_or_(source.narrow(axis, 0, kept))
            bytes_.narrow(axis, 0, kept).bitwise_or_(source.narrow(axis, step, kept))
            reach += step
    return mask


def to_size(mask: Tensor, size: Size) -> Tensor:
    """Between luma and chroma sizes. A chroma sample is set if any pixel under it is."""
    height, width = size_of(mask)
    if (height, width) == size:
        return mask
    if height * width < size[0] * size[1]:
        wide = torch.stack([mask] * (size[1] // width), 4).flatten(3)
        return torch.stack([wide] * (size[0] // height), 3).flatten(2, 3)
    rows = reduce(torch.bitwise_or, mask.unflatten(2, (size[0], -1)).unbind(3))
    return reduce(torch.bitwise_or, rows.unflatten(3, (size[1], -1)).unbind(4))
