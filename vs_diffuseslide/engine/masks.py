"""Operations on (frames, 1, height, width) masks of single pixels."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..motion.warp import Size, size_of


def grow(mask: Tensor, radius: int) -> Tensor:
    """Dilate by a square, in steps that double."""
    reach = 0
    while reach < radius:
        step, (height, width) = min(2 * reach + 1, radius - reach), size_of(mask)
        padded = F.pad(mask, (step,) * 4)
        rows = padded[..., :height, :] | padded[..., step:-step, :] | padded[..., -height:, :]
        mask = rows[..., :width] | rows[..., step:-step] | rows[..., -width:]
        reach += step
    return mask


def to_size(mask: Tensor, size: Size) -> Tensor:
    """Between luma and chroma sizes. A chroma sample is set if any pixel under it is."""
    height, width = size_of(mask)
    if (height, width) == size:
        return mask
    if height * width < size[0] * size[1]:
        return mask.repeat_interleave(size[1] // width, 3).repeat_interleave(size[0] // height, 2)
    tall, wide = height // size[0], width // size[1]
    blocks = [mask[..., y::tall, x::wide] for y in range(tall) for x in range(wide)]
    return torch.stack(blocks).amax(0)
