"""Where the search lost a large thing, all of it moves as one smooth sheet, in front of the rest.

What turns or rushes at the camera is matched only here and there. Followed cell by cell it would
dissolve. A sheet through the matches that hold puts it nearly in the right place, and whole.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from .paths import Alignment, Paths, readable
from .smooth import smooth_flow, tightened
from .trust import lost_cells, unsure_cells
from .warp import (
    box_blur,
    fit,
    inside,
    nothing,
    per_axis,
    per_keyframe,
    pixel_grid,
    ramp,
    reached,
    resize,
    resize_flow,
    size_of,
    warp,
)

_CELLS = 1600
"""The sheet has about this many, whatever the picture's size."""
_LOST = (0.15, 0.3)
"""The shares of lost cells round about at which the sheet begins to cover, and takes over."""
_AREA, _DETAIL = (0.07, 0.1), (0.17, 0.21)
"""The shares of the whole picture, and of its detail, that must be lost for there to be a sheet.

With less, it drags more of what was followed well than it saves.
"""
_HOLDS = (0.003, 0.006)
"""The support that matches give it. Between unrelated pictures, chance gives up to the first."""


@dataclass(frozen=True)
class Sheet:
    """As it lies halfway between two keyframes."""

    chord: Tensor
    cover: Tensor
    """How much of the frame under it it hides."""
    holds: Tensor
    """From 0 to 1, for the whole of it."""

    def at(self, t: float, paths: Paths) -> tuple[Alignment, Tensor]:
        """Its alignment and its cover, at the paths' size."""
        chord, size = self.chord, size_of(paths.chord)
        for _ in range(3):
            chord = warp(self.chord, chord * (0.5 - t))
        flows = resize_flow(chord * per_keyframe(-t, 1 - t, chord), size)
        seen = box_blur(box_blur(readable(paths, flows), 2), 1)
        near = (per_keyframe(1 - t, t, seen) * (seen**2 + 1e-3)).log()
        cover = resize(warp(self.cover, chord * (0.5 - t)), size)
        return Alignment(flows, near[1:] - near[:1]), cover


def fit_sheet(quarter: Tensor, paths: Paths) -> Sheet | None:
    """From the keyframes at the paths' size. None if it would not hold at all."""
    height, width = size_of(quarter)
    size = fit((height, width), _CELLS, _CELLS, multiple=2)
    scale = per_axis(size[1] / width, size[0] / height, quarter)
    lost, astray = lost_cells(paths)
    large = ramp(lost.mean(), *_AREA)
    if nothing(large):
        return None
    detail, alike = _likeness(quarter, paths.chord)
    large = large * ramp((lost * detail**2).sum() / ((detail**2).sum() + 1e-6), *_DETAIL)
    if nothing(large):
        return None
    lost = box_blur(resize(lost * ramp(detail, 0.002, 0.008), size), 4)

    # What was followed well needs no sheet, and must not pull on it.
    unsure = box_blur(resize(unsure_cells(paths), size), 1)
    doubted = resize(unsure, (height, width))
    stake = ((doubted * warp(doubted.flip(0), paths.chord) + 0.01) * (detail + 0.005)) ** 2
    sound = alike.clamp_min(0.05) ** 2 * ((astray / -0.75).exp() + 1e-3)
    weight = resize(stake * sound, size)
    middles, chords = (
        resize(x * scale * stake * sound, size) / weight
        for x in (pixel_grid(stake) + 0.5 + paths.chord / 2, paths.chord)
    )
    chords = chords * per_keyframe(1, -1, chords)
    chord, kept = smooth_flow(middles - 0.5, chords, weight)
    support = (stake * sound**2 * resize(kept, (height, width))).sum() / stake.sum()
    holds = ramp(support, *_HOLDS) * large
    if nothing(holds):
        return None

    chord = tightened(chord, resize(quarter, size))
    flows = chord * per_keyframe(-0.5, 0.5, chord)
    unsure = torch.maximum(warp(unsure, flows), 1 - inside(reached(flows))).amin(0, keepdim=True)
    cover = ramp(box_blur(warp(lost, flows).mean(0, keepdim=True), 1), *_LOST)
    cover = cover * ramp(box_blur(unsure, 1), 0.15, 0.5)
    return Sheet(chord, cover * holds, holds)


def _likeness(quarter: Tensor, chords: Tensor) -> tuple[Tensor, Tensor]:
    """How much detail is round each cell, and its correlation with that at the flow's other end."""
    here, there = (x - box_blur(x, 3) for x in (quarter, warp(quarter.flip(0), chords)))
    products = torch.stack([here * there, here * here, there * there], 1).sum(2)
    shared, own, other = box_blur(products, 2).split(1, 1)
    return own.clamp_min(0).sqrt(), 2 * shared / (own + other + 3e-4)
