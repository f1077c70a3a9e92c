"""Text, logos and game displays: what stays fixed to the frame while the picture moves."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise

import torch
from torch import Tensor

from ..layout import Planes
from ..motion.canvas import Canvas
from ..motion.paths import Alignment
from ..motion.polish import CELL
from ..motion.warp import Size, box_blur, halve, length, per_keyframe, sample, size_of, warp
from .masks import differ, grow, is_set, mean_at, to_size

_STEADY = 2.5 / 255
"""The coding noise that a fixed pixel may have."""
_EDGE = 0.12
_FRINGE = 2
"""Pixels round an overlay that anti-aliasing and resampling mix with it."""


def steady_pixels(first: Tensor, second: Tensor) -> Tensor:
    return ~differ(first, second, _STEADY)


def followed(lumas: Tensor, flows: Tensor) -> Tensor:
    """Above 0 in the cells of two pictures that move, and that their flows explain.

    A subject that the camera tracks keeps many pixels steady, and so does a rail along its length.
    """
    others = warp(lumas.flip(0), flows), lumas.flip(0), box_blur(lumas, 4)
    moved, rested, detail = (box_blur(halve(halve((x - lumas).abs_())), 1) for x in others)
    allowed = 0.02 + 0.5 * detail
    slow = length(flows) * CELL < 1
    return torch.where(slow, allowed.minimum(0.7 * rested - 0.002), allowed) - moved


def find_overlays(
    lumas: Sequence[Tensor],
    steady: Sequence[Tensor],
    at: int,
    pan: tuple[int, int],
    moving: Callable[[], Tensor],
) -> Tensor | None:
    """Each keyframe's mask, given the picture's main motion.

    `steady` has the steady pixels from each frame round about to the next, with this pair's `at`.
    An overlay has strong edges that stay put for three frames, though the motion says that they
    should not. The frames may lie to one side, so a subtitle is found as it comes or goes.
    `moving` gives each keyframe's parts that have a motion of their own, however slow.
    """
    runs = [first & second for first, second in pairwise(steady)]
    # While the camera is at rest, everything is fixed.
    telling = [bool(run.count_nonzero() < 0.7 * run.numel()) for run in runs]
    masks = []
    for key, (own, other), sign in ((at, lumas, 1), (at + 1, lumas[::-1], -1)):
        fixed = torch.zeros_like(own, dtype=torch.bool)
        for i in range(max(key - 2, 0), min(key + 1, len(runs))):
            if telling[i]:
                fixed |= runs[i]
        # What leaves the frame is no evidence.
        (height, width), x, y = size_of(own), sign * pan[0], sign * pan[1]
        here = ..., slice(max(-y, 0), height - max(y, 0)), slice(max(-x, 0), width - max(x, 0))
        there = ..., slice(max(y, 0), height + min(y, 0)), slice(max(x, 0), width + min(x, 0))
        seeds = torch.zeros_like(fixed)
        seeds[here] = fixed[here] & differ(own[here], other[there], 2 * _EDGE)
        if is_set(seeds):
            seeds &= differ(own, mean_at(seeds, own, 2), _EDGE)
        if is_set(seeds):
            seeds = mean_at(seeds, seeds.view(torch.uint8).float(), 3) > 0.12
        if is_set(seeds):
            votes = seeds * torch.where(moving()[key - at], -4.0, 1.0)
            seeds = mean_at(seeds, votes, 12) > 0.005
        if is_set(seeds):
            edges = fixed & differ(own, box_blur(own, 2), _EDGE)
            # Edges that motion happens to explain belong too, if they are joined to the rest.
            for _ in range(6):
                seeds = grow(seeds, 8) & edges
            seeds = grow(seeds, 4) & fixed
        masks.append(seeds)
    return both if is_set(both := torch.cat(masks)) else None


class Overlays:
    def __init__(self, masks: Tensor, canvas: Canvas) -> None:
        """`masks` are those of a pair of keyframes."""
        self.masks, self._canvas = masks, canvas
        wide = grow(masks, _FRINGE)
        self._zones = torch.cat([masks, grow(masks, 1), wide, grow(wide, 2 * _FRINGE)], 1)
        self._cells = box_blur(halve(halve(canvas.shrink(self._zones[:, 3:].float()))), 1)
        self._sized = cache(lambda size: to_size(self._zones, size)[:, 2:].float())

    def pin(self, made: Planes, keyframes: Planes, alignment: Alignment, t: float) -> Planes:
        """Keep the first keyframe's overlay in place, and read neither along the motion."""
        canvas, pinned = self._canvas, []
        touched = box_blur((warp(self._cells, alignment.flows) + self._cells).sum(0, True), 1)

        @cache
        def fields(size: Size) -> tuple[Tensor | slice, list[Tensor]]:
            """The few pixels that matter, if picking them out pays, and what holds at each."""
            reach = canvas.spread(touched, size).flatten()
            pixels = reach.nonzero()[:, 0] if reach.is_cpu else slice(None)
            whole = (
                to_size(self._zones, size),
                canvas.positions(alignment.flows, size),
                canvas.spread(alignment.mix.sigmoid(), size),
            )
            return pixels, [x.flatten(2)[:, :, None, pixels] for x in whole]

        for plane, keys in zip(made, keyframes, strict=True):
            pixels, (zones, positions, share) = fields(size_of(plane))
            core, rim, dirty, near = zones.split(1, 1)
            under, close = (sample(self._sized(size_of(plane)), positions) > 0).split(1, 1)
            own, unmoved = (x.flatten(2)[:, :, None, pixels] for x in (plane, keys))
            weights = torch.cat([1 - share, share]).clamp(0.01, 0.99) * ~under
            # Where both would be read under an overlay, the picture is taken from right here.
            here = ~dirty * per_keyframe(1 - t, t, keys) * 1e-4
            here[0] += 1e-9
            total = (sample(keys, positions, "bicubic") * weights + unmoved * here).sum(0, True)
            picture = total / (weights + here).sum(0, True)
            fixed = unmoved[:1].lerp(unmoved[1:], t * (dirty[1:] & ~(core[:1] ^ core[1:])))
            # The model's own picture stands, except where it may have read an overlay.
            around = torch.where((near | close).any(0, True), picture, own)
            pinned.append(result := plane.clone(memory_format=torch.contiguous_format))
            result.view(-1)[pixels] = torch.where(rim[:1], fixed, around).flatten()
        return pinned
