"""Where the search lost a large thing, all of it moves as one smooth sheet, in front of the rest.

What turns or rushes at the camera is matched only here and there. Followed cell by cell it would
dissolve. A sheet through the matches that hold puts it nearly in the right place, and whole.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from .matcher import disagreement
from .paths import Alignment, Paths, align, arrive, in_sight
from .smooth import smooth_flow
from .warp import (
    box_blur,
    fit,
    inside,
    length,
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
"""The sheet has about this many, whatever the picture's size. Lengths below are in them."""
_ASTRAY = (0.4, 1.25)
"""How far from its start a cell ends, there and back, as it begins to count as lost, and is."""
_LOST = (0.15, 0.3)
"""The shares of lost cells round about at which the sheet begins to cover, and takes over."""
_LARGE = (0.5, 0.7)
"""The same shares, in the worst place, for there to be a sheet at all."""
_HOLDS = (0.003, 0.006)
"""The support that matches give it. Between unrelated pictures, chance gives up to the first."""
_VETO = (-0.7, -0.35)
_REACH = 6.0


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
        seen = box_blur(box_blur(inside(reached(flows)) * in_sight(paths, flows), 2), 1)
        near = (per_keyframe(1 - t, t, seen) * (seen**2 + 1e-3)).log()
        cover = resize(warp(self.cover, chord * (0.5 - t)), size)
        return Alignment(flows, near[1:] - near[:1]), cover


def fit_sheet(quarter: Tensor, paths: Paths) -> Sheet | None:
    """From the keyframes at the paths' size. None if nothing large is lost.

    A GPU is not stopped to ask, and gets a sheet that does not hold.
    """
    height, width = size_of(quarter)
    size = fit((height, width), _CELLS, _CELLS, multiple=2)
    scale = per_axis(size[1] / width, size[0] / height, quarter)
    unsure = ramp(paths.sure, 0.8, 0.3) * (1 if paths.clear is None else paths.clear)
    astray = length(disagreement(paths.chord) * scale)
    lost = ramp(unsure, 0.4, 1) * ramp(astray, *_ASTRAY) * inside(reached(paths.chord))
    if lost.is_cpu and box_blur(resize(lost, size), 4).amax() <= _LARGE[0]:
        return None
    detail, alike = _likeness(quarter, paths.chord)
    lost = box_blur(resize(lost * ramp(detail, 0.002, 0.008), size), 4)

    # What was followed well needs no sheet, and must not pull on it.
    unsure = box_blur(resize(unsure, size), 1)
    doubted = resize(unsure, (height, width))
    stake = ((doubted * warp(doubted.flip(0), paths.chord) + 0.01) * (detail + 0.005)) ** 2
    sound = alike.clamp_min(0.05) ** 2 * ((astray / -0.75).exp() + 1e-3)
    weight = resize(stake * sound, size)
    middles, chords = (
        resize(x * scale * stake * sound, size) / weight
        for x in (pixel_grid(stake) + 0.5 + paths.chord / 2, paths.chord)
    )
    chord, kept = smooth_flow(middles - 0.5, chords * per_keyframe(1, -1, chords), weight, _REACH)
    support = (stake * sound**2 * resize(kept, (height, width))).sum() / stake.sum()
    holds = ramp(support, *_HOLDS) * ramp(lost.amax(), *_LARGE)

    flows = chord * per_keyframe(-0.5, 0.5, chord)
    unsure = torch.maximum(warp(unsure, flows), 1 - inside(reached(flows))).amin(0, keepdim=True)
    cover = ramp(box_blur(warp(lost, flows).mean(0, keepdim=True), 1), *_LOST)
    lead = _lead(quarter, resize_flow(flows, (height, width)), align(arrive(paths, 0.5), 0.5).flows)
    cover = cover * ramp(box_blur(unsure, 1), 0.15, 0.5) * resize(ramp(lead, *_VETO), size)
    return Sheet(chord, cover * holds, holds)


def _likeness(quarter: Tensor, chords: Tensor) -> tuple[Tensor, Tensor]:
    """How much detail is round each cell, and its correlation with that at the flow's other end."""
    here, there = (x - box_blur(x, 3) for x in (quarter, warp(quarter.flip(0), chords)))
    products = torch.stack([here * there, here * here, there * there], 1).sum(2)
    shared, own, other = box_blur(products, 2).split(1, 1)
    return own.clamp_min(0).sqrt(), 2 * shared / (own + other + 3e-4)


def _lead(quarter: Tensor, flows: Tensor, rival: Tensor) -> Tensor:
    """Far below 0 where the rival's flows bring the keyframes' shapes together, and these don't."""
    eighth = fit(size_of(quarter), 4 * _CELLS, 4 * _CELLS, multiple=1)
    both = resize(torch.stack([warp(quarter, flows), warp(quarter, rival)]), eighth)
    first, second = (both - box_blur(both, 4)).unbind(1)
    sums = torch.stack([first + second, first - second]).square_().sum(2, keepdim=True)
    shared, unshared = box_blur(box_blur(sums, 4), 4)
    own, other = (shared - 1.5 * unshared).split(1)
    return 2 * (own - other.clamp_min(0)) / ((shared + unshared).sum(0) + 1e-4)
