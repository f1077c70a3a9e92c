"""Where the keyframes could not be aligned, a frame is laid anew from whole patches of them.

Flows that vary from pixel to pixel shred what they get wrong, and a mix of two keyframes shows it
twice. A patch moves rigidly and comes from one keyframe, so it can do neither. Each one takes the
flow near by that makes it most like the frame, and those that are most like it count most. A wider
search would find still closer patches, of plain background, and so rub objects out.
"""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from .. import kernels
from ..layout import Planes
from .canvas import Canvas
from .polish import CELL
from .warp import (
    box_blur,
    constant,
    detail,
    length,
    neighbours,
    per_axis,
    per_keyframe,
    pixel_grid,
    ramp,
    sample,
    size_of,
    to_unit,
    warp,
)

_PITCH = 3
"""Cells from one patch to the next. Each is twice as wide, and fades out towards its edges."""
_COLOURS = (1.0, 1.5, 1.5)
_SLIGHT, _CLEAR, _GROSS = (0.005, 0.018), (0.015, 0.07), (0.12, 0.25)
"""By how much more than usual the aligned keyframes differ: where each begins, and is full."""


@dataclass(frozen=True)
class Patches:
    """Fields over a grid that starts at the picture's corner. Batches are the two keyframes."""

    flows: Tensor
    weights: Tensor
    levels: Tensor
    """Added to each, so that the frame keeps its brightness and colour through a fade or flash."""
    amount: Tensor
    """How far they replace the frame."""


def choose_patches(made: Tensor, keyframes: Tensor, flows: Tensor, t: float) -> Patches:
    """From quarter-size pictures, and one or more alignments as (count, 2, 2, height, width)."""
    colours = constant(_COLOURS, made.device).view(3, 1, 1)
    # Linear light can run far above 1.
    colours = colours / (keyframes[:, 0].std() * 3).clamp_min(1)
    made, keyframes = made * colours, keyframes * colours
    amount = _need(made, keyframes, flows)
    around = neighbours(_at_grid(flows[0]), (1,))
    candidates = torch.cat([_at_grid(flows).transpose(0, 1), around], 1)
    means, squares = _moments(made, keyframes, candidates, amount).split([3, 1], 2)
    level = means.square().sum(2, keepdim=True)
    error, best = (squares - level / 2).min(1, keepdim=True)
    # A difference in level is a change of light only as far as nothing else differs.
    levels = means * level / (squares + 1e-8) / colours
    chosen = torch.take_along_dim(torch.cat([candidates, levels], 2), best, 1)[:, 0]
    weights = per_keyframe(1 - t, t, made) / (1 + error[:, 0].clamp(0, 1) / 2e-5) ** 2
    return Patches(chosen[:, :2], weights * amount, chosen[:, 2:], amount)


def _need(made: Tensor, keyframes: Tensor, flows: Tensor) -> Tensor:
    """Fine detail that moves evenly differs too, but the frame has it better than patches would."""
    change = torch.cat([warp(keyframes, flow).diff(dim=0) for flow in flows])
    chords = flows[:, 1] - flows[:, 0]
    signs = (
        (change - box_blur(change, 8)).abs_().sum(1, keepdim=True).mean(0, keepdim=True),
        length(chords - box_blur(chords, 2)).mean(0, keepdim=True),
        detail(made),
    )
    miss, uneven, fine = _at_grid(box_blur(torch.cat(signs), 2)).split(1)
    # Grain and dissolves differ everywhere, and the mix is right for them.
    miss = (miss - miss.median()).clamp_min_(0)
    # A soft dissolve under a plain sky differs slightly too, but its flow is even.
    differs = (ramp(miss, *_SLIGHT) * ramp(uneven, 0.1, 0.3)).maximum(ramp(miss, *_CLEAR))
    spoilt = (1 + uneven / 0.3) * (1 + miss / 0.015) ** 0.35 / (1 + fine / 0.01)
    return (differs * ramp(spoilt, 0.3, 1.2)).maximum(ramp(miss, *_GROSS))


def _at_grid(x: Tensor) -> Tensor:
    """The grid runs on to the first point beyond the picture."""
    rows, columns = (
        torch.arange(0, n + _PITCH, _PITCH, device=x.device).clamp_max_(n - 1) for n in size_of(x)
    )
    return x[..., rows[:, None], columns]


def _moments(made: Tensor, keyframes: Tensor, candidates: Tensor, amount: Tensor) -> Tensor:
    """Of a frame less each candidate patch: three means and a mean square. 0 if not needed."""
    if kernels.suit(made, keyframes, candidates):
        return kernels.patches.moments(made, keyframes, candidates, amount, _PITCH)
    side = 2 * _PITCH

    def enlarged(x: Tensor) -> Tensor:
        return F.interpolate(x, scale_factor=side)

    within = pixel_grid(enlarged(amount)) % side - _PITCH
    points = enlarged(pixel_grid(amount) * _PITCH) + within
    own, moments = sample(made, to_unit(points, size_of(made))), []
    for flows in candidates.unbind(1):
        miss = own - sample(keyframes, to_unit(points + enlarged(flows), size_of(made)))
        moments.append(F.avg_pool2d(torch.cat([miss, miss.square().sum(1, True)], 1), side))
    return torch.stack(moments, 1) * (amount > 0)


def lay_patches(patches: Patches, made: Planes, keyframes: Planes, canvas: Canvas) -> Planes:
    levels = [*canvas.layout.plane_changes(patches.levels).split(1, 1), 0 * patches.weights]
    laid = []
    for plane, keys, level in zip(made, keyframes, levels, strict=False):
        covered = zip(canvas.padded(size_of(plane)), canvas.size, strict=True)
        tall, wide = (CELL * n / whole for n, whole in covered)
        rows = _between(plane.shape[2], tall * _PITCH, plane.device)
        columns = _between(plane.shape[3], wide * _PITCH, plane.device)
        flows = patches.flows * per_axis(wide, tall, plane)
        fields = torch.cat([flows, patches.weights, level, patches.amount.expand_as(level)], 1)
        laid.append(_lay(plane, keys, fields, rows, columns))
    return laid


@lru_cache(32)
@torch.inference_mode(False)
def _between(count: int, pitch: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """Along one axis: the patch before each pixel, and the share of the one after."""
    places = (torch.arange(count, device=device) + 0.5) / pitch
    return places.long(), (places.frac() * torch.pi / 2).sin() ** 2


def _lay(
    plane: Tensor,
    keys: Tensor,
    fields: Tensor,
    rows: tuple[Tensor, Tensor],
    columns: tuple[Tensor, Tensor],
) -> Tensor:
    if kernels.suit(plane, keys, fields):
        return kernels.patches.lay(plane, keys, fields, rows, columns)
    change, total, covered = (torch.zeros_like(plane) for _ in range(3))
    for row, tall in ((rows[0], 1 - rows[1]), (rows[0] + 1, rows[1])):
        for column, wide in ((columns[0], 1 - columns[1]), (columns[0] + 1, columns[1])):
            flow, weight, level, amount = fields[..., row[:, None], column].split([2, 1, 1, 1], 1)
            read = sample(keys, to_unit(flow + pixel_grid(flow), size_of(keys)), "bicubic")
            window = tall[:, None] * wide
            change += ((read + level - plane) * weight).sum(0) * window
            total += weight.sum(0) * window
            covered += amount[0] * window
    return plane + change * covered / (total + 1e-30)
