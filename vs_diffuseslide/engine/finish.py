"""The last stage: whatever is still, and is not crossed, is put back exactly."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..layout import Planes
from ..motion.canvas import Canvas
from ..motion.warp import Size, sample, size_of


def finish(made: Planes, keyframes: Planes, canvas: Canvas, flows: Tensor) -> Planes:
    """`flows` lead from the new frame to each of its two keyframes."""
    changed = torch.zeros_like(keyframes[0][:1], dtype=torch.bool)
    for plane in keyframes:
        changed |= _to_size(plane[:1] != plane[1:], canvas.frame)
    # Pixels also match by chance, so only those in a matching patch of 5x5 count.
    same = _grow(~_grow(changed, 2), 2)
    still = None
    if same.any():
        still = same & (_bars(changed) | ~_crossed(keyframes, changed, canvas, flows))
    finished = []
    for plane, keys in zip(made, keyframes, strict=True):
        # Sharp resampling overshoots, and must not make levels that neither keyframe has.
        plane = plane.clamp(*keys.aminmax())
        if still is not None:
            plane = torch.where(~_to_size(~still, size_of(plane)), keys[:1], plane)
        finished.append(plane)
    return finished


def _crossed(keyframes: Planes, changed: Tensor, canvas: Canvas, flows: Tensor) -> Tensor:
    """Where something passes between the keyframes without being there in either."""
    positions = canvas.positions(flows, canvas.frame)
    luma = keyframes[1 if canvas.layout.family == "rgb" else 0]
    seen = sample(torch.cat([luma, changed.expand_as(luma)], 1), positions, "nearest")
    (first, left), (second, arrived) = seen
    # It leaves one place and arrives at another, or at least both show the same new thing here.
    agreed = (first - second).abs() * 8 < (first + second - 2 * luma[:1]).abs()
    crossing = (left * arrived > 0) | agreed
    # The flow is a little unsure of the object's outline, so allow a margin round solid parts.
    return crossing | _grow(~_grow(~crossing, 1), 3)


def _bars(changed: Tensor) -> Tensor:
    """Unchanged rows or columns between an edge of the frame and a picture that changes."""
    bars = torch.zeros_like(changed)
    for along, across in ((2, 3), (3, 2)):
        share = changed.sum(across, keepdim=True) / changed.shape[across]
        for turn in ([], [along]):
            ordered = share.flip(turn)
            lines = (ordered > 0).cumsum(along)
            bounded = (ordered * (lines <= 4)).amax() > 0.3
            bars |= ((lines == 0) & bounded).flip(turn)
    return bars


def _grow(mask: Tensor, radius: int) -> Tensor:
    height, width = size_of(mask)
    padded = F.pad(mask, (radius,) * 4)
    rows = padded[..., :height, :].clone()
    for i in range(1, 2 * radius + 1):
        rows |= padded[..., i : i + height, :]
    grown = rows[..., :width].clone()
    for i in range(1, 2 * radius + 1):
        grown |= rows[..., i : i + width]
    return grown


def _to_size(mask: Tensor, size: Size) -> Tensor:
    """Between luma and chroma sizes. A chroma sample is set if any pixel under it is."""
    height, width = size_of(mask)
    if (height, width) == size:
        return mask
    if height * width < size[0] * size[1]:
        return mask.repeat_interleave(size[1] // width, 3).repeat_interleave(size[0] // height, 2)
    tall, wide = height // size[0], width // size[1]
    blocks = [mask[..., y::tall, x::wide] for y in range(tall) for x in range(wide)]
    return torch.stack(blocks).amax(0)
