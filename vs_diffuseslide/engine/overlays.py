"""Text, logos and game displays: what stays fixed to the frame while the picture moves."""

from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

from ..layout import Planes
from ..motion.canvas import Canvas
from ..motion.paths import Alignment
from ..motion.warp import box_blur, sample, size_of
from .keyframes import Pair
from .masks import grow, to_size

_STEADY = 2.5 / 255
"""The coding noise that a fixed pixel may have."""
_EDGE = 0.12
_FRINGE = 2
"""Pixels round an overlay that anti-aliasing and resampling mix with it."""


def find_overlays(lumas: Mapping[int, Tensor], pair: Pair, pan: tuple[int, int]) -> Tensor | None:
    """Each keyframe's mask, given the frames around them and the picture's main motion.

    An overlay has strong edges that stay put for three frames, though the motion says that they
    should not. The frames may lie to one side, so a subtitle is found as it comes or goes.
    """
    keys = sorted(lumas)
    steady = [(lumas[a] - lumas[b]).abs_() < _STEADY for a, b in pairwise(keys)]
    masks = []
    for own, other, sign in ((*pair, 1), (*pair[::-1], -1)):
        fixed = torch.zeros_like(lumas[own], dtype=torch.bool)
        for i in range(max(keys.index(own) - 2, 0), min(keys.index(own) + 1, len(keys) - 2)):
            run = steady[i] & steady[i + 1]
            # While the camera is at rest, everything is fixed.
            if run.count_nonzero() < 0.7 * run.numel():
                fixed |= run
        edges = fixed & ((lumas[own] - box_blur(lumas[own], 2)).abs_() > _EDGE)
        # What leaves the frame is compared with NaN, and so is no evidence.
        x, y = sign * pan[0], sign * pan[1]
        moved = F.pad(lumas[other], (-x, x, -y, y), value=torch.nan)
        seeds = edges & ((lumas[own] - moved).abs_() > 2 * _EDGE)
        if seeds.any():
            seeds &= box_blur(seeds.float(), 3) > 0.12
        if seeds.any():
            # Edges that motion happens to explain belong too, if they are joined to the rest.
            for _ in range(3):
                seeds = grow(seeds, 8) & edges
            seeds = grow(seeds, 4) & fixed
        masks.append(seeds)
    return both if (both := torch.cat(masks)).any() else None


def pin(
    made: Planes,
    keyframes: Planes,
    canvas: Canvas,
    masks: Tensor,
    alignment: Alignment,
    t: float,
) -> Planes:
    """Keep the first keyframe's overlay in place, and read nothing of either along the motion."""
    wide = grow(masks, _FRINGE)
    pinned = []
    for plane, keys in zip(made, keyframes, strict=True):
        size = size_of(plane)
        core, dirty = to_size(masks, size), to_size(wide, size)
        positions = canvas.positions(alignment.flows, size)
        share = canvas.spread(alignment.mix.sigmoid(), size).clamp(0.01, 0.99)
        clean = sample(dirty.float(), positions) == 0
        weights = torch.cat([1 - share, share]) * clean
        # Where both would be read under an overlay, the picture is taken from right here.
        here = ~dirty * keys.new_tensor([1 - t, t]).view(2, 1, 1, 1) * 1e-4
        here[0] += 1e-9
        total = (sample(keys, positions, "bicubic") * weights + keys * here).sum(0, keepdim=True)
        picture = total / (weights + here).sum(0, keepdim=True)
        fixed = keys[:1].lerp(keys[1:], t * (dirty[1:] & ~(core[:1] ^ core[1:])))
        rim = to_size(grow(masks[:1], 1), size)
        # The model's own picture stands, except where it may have read an overlay.
        around = torch.where(
            grow((dirty | ~clean).any(0, keepdim=True), 2 * _FRINGE), picture, plane
        )
        pinned.append(torch.where(rim, fixed, around))
    return pinned
