"""Carrying each keyframe's cells along curved paths to a moment between two keyframes."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .depth import claims
from .estimator import Flow
from .polish import CELL
from .warp import (
    Size,
    box_blur,
    halve,
    inside,
    length,
    per_keyframe,
    reached,
    resize,
    size_of,
    splat,
    warp,
)


@dataclass(frozen=True)
class Paths:
    """The paths that leave two keyframes. Every tensor holds the first keyframe, then the second.

    Having gone a share s of the time to the other keyframe, a cell has moved by
    s * chord + s * (s - 1) * bend.
    """

    chord: Tensor
    bend: Tensor
    visible: Tensor
    sure: Tensor
    claim: Tensor
    """Where two cells arrive at one place, the stronger claim wins."""
    clear: Tensor | None = None
    """0 in the cells under a frame's borders, if it has any."""

    @staticmethod
    def still(picture: Size, device: torch.device) -> "Paths":
        """No motion, which makes a draft the plain blend of its keyframes."""
        zeros = torch.zeros(2, 2, picture[0] // CELL, picture[1] // CELL, device=device)
        ones = zeros[:, :1] + 1
        return Paths(zeros, zeros, ones, ones, ones)


def trace_paths(
    quarter: Tensor,
    forward: Flow,
    backward: Flow,
    before: tuple[Flow, float] | None = None,
    after: tuple[Flow, float] | None = None,
) -> Paths:
    """Fit parabolas through a pair, pictured at its flows' size, and the keyframes either side.

    `before` is the flow from the first keyframe to the one before, with the time between those
    two in units of the pair's own. `after` is the same from the second keyframe to the next.
    Without either, paths are straight. With one, as at the end of a shot, they bend half as much.
    """
    chord = torch.cat([forward.vectors, backward.vectors])
    bend = torch.cat([_bend(forward, before), _bend(backward, after)])
    if (before is None) != (after is None):
        # Both keyframes' cells must bend alike, or a thing would arrive in two places.
        bend = (bend + warp(bend.flip(0), chord)) / 2
    visible = torch.cat([forward.visible, backward.visible])
    sure = torch.cat([forward.sure, backward.sure])
    return Paths(chord, bend, visible, sure, claims(quarter, chord, visible, sure))


def _bend(inward: Flow, outside: tuple[Flow, float] | None) -> Tensor:
    if outside is None:
        return torch.zeros_like(inward.vectors)
    outward, gap = outside
    bend = (inward.vectors + outward.vectors / gap) / (1 + gap)
    # Where either flow is doubtful, the bend comes from trusted cells near by, or fades away.
    trust = inward.sure * outward.sure
    own = trust * inward.visible * outward.visible
    sums = torch.cat([bend * own, own], 1)
    sums = sums + 0.1 * box_blur(sums, 4) + torch.cat([bend * trust, trust], 1) * 0.05
    return sums[:, :2] / (sums[:, 2:] + 0.02)


@dataclass(frozen=True)
class Arrival:
    """What has arrived at each cell of a new frame from the first keyframe, and from the second."""

    to_first: Tensor
    to_second: Tensor
    bend: Tensor
    """The part of both flows that is due to curvature."""
    visible: Tensor
    sure: Tensor
    cover: Tensor
    """How many cells arrived: 0 in a hole, above 1 where one thing passes over another."""
    weight: Tensor
    """The strength of their claim."""
    paths: Paths | None = None


def travel(paths: Paths, t: float) -> tuple[Tensor, Tensor]:
    """How far each keyframe's cells have gone at a moment, and the part of that due to the bend."""
    curve = paths.bend * (t * (t - 1))
    return paths.chord * per_keyframe(t, 1 - t, curve) + curve, curve


def arrive(paths: Paths, t: float) -> Arrival:
    share, claim = per_keyframe(t, 1 - t, paths.chord), paths.claim
    travelled, curve = travel(paths, t)
    carried = torch.cat([paths.chord, curve, paths.visible, paths.sure], 1) * claim
    sums = splat(torch.cat([carried, claim, torch.ones_like(claim)], 1), travelled)
    chord, curve, visible, sure = _fill_holes(sums[:, :7]).split([2, 2, 1, 1], 1)
    home = -(chord * share + curve)
    away = home + chord
    to_first, to_second = torch.stack([home[0], away[1]]), torch.stack([away[0], home[1]])
    weight, cover = (sums[:, 6:] * in_sight(paths, home)).split(1, 1)
    return Arrival(to_first, to_second, -curve, visible, sure, cover, weight, paths)


def in_sight(paths: Paths | None, flows: Tensor) -> Tensor | float:
    """0 where a flow leads from the picture into a border."""
    if paths is None or paths.clear is None:
        return 1.0
    return 1 - (paths.clear - warp(paths.clear.expand(2, -1, -1, -1), flows)).clamp_min(0)


def readable(paths: Paths | None, flows: Tensor) -> Tensor:
    """0 where a flow leads into a border, or out of the frame."""
    return inside(reached(flows)) * in_sight(paths, flows)


def observed(to_first: Flow, to_second: Flow) -> Arrival:
    """The arrival that flows measured from a picture of the new frame itself stand for."""
    first, second = (flow.vectors.expand(2, -1, -1, -1) for flow in (to_first, to_second))
    seen = torch.cat([to_first.visible, to_second.visible])
    sure = torch.cat([to_first.sure, to_second.sure])
    return Arrival(first, second, torch.zeros_like(first), seen.flip(0), sure, seen, seen * sure)


def _fill_holes(sums: Tensor, levels: int = 3) -> Tensor:
    """Divide weighted sums by their last channel. Holes take the mean of ever wider surrounds."""
    wider: Tensor | float = 0.0
    if levels:
        height, width = size_of(sums)
        even = F.pad(sums, (0, -width % 4, 0, -height % 4), mode="replicate")
        wider = resize(_fill_holes(halve(halve(even)), levels - 1), (height, width))
    return (sums[:, :-1] + 1e-4 * wider) / (sums[:, -1:] + 1e-4)


@dataclass(frozen=True)
class Alignment:
    """How to make a new frame from two keyframes: where to read each, and how to mix them."""

    flows: Tensor
    """To the first keyframe, then to the second."""
    mix: Tensor
    """The logit of the second keyframe's share."""


def align(arrival: Arrival, t: float) -> Alignment:
    """Settle the two keyframes' claims on each cell."""
    nearness = per_keyframe(1 - t, t, arrival.weight)
    claim = (arrival.weight + 1e-5) * nearness
    claim = claim / claim.sum(0, keepdim=True)
    to_first, to_second = (
        (flow * claim).sum(0, keepdim=True) for flow in (arrival.to_first, arrival.to_second)
    )
    # A keyframe whose own cells did not arrive here cannot see what is here.
    agrees = (-length(arrival.to_first - to_first) / (2 + length(to_first) / 2)).exp()
    seen = ((arrival.cover.clamp_max(1) * agrees + 0.03) * nearness).log()
    return Alignment(torch.cat([to_first, to_second]), seen[1:] - seen[:1])


def found_there(arrival: Arrival, flows: Tensor) -> tuple[Tensor, Tensor]:
    """Of the cell that each flow reads: how its own motion differs, and whether it stays in sight.

    Where the motion differs, that keyframe shows something else, which hides what is wanted.
    """
    if arrival.paths is None:
        return torch.zeros_like(flows), arrival.visible
    there = warp(torch.cat([arrival.paths.chord, arrival.paths.visible], 1), flows)
    return there[:, :2] - (flows.flip(0) - flows), there[:, 2:]


def extend(backward: Flow, t: float) -> Alignment:
    """Carry a keyframe on for `t` times the interval that `backward` spans. It is read twice."""
    travelled, claim = backward.vectors * -t, backward.sure + 0.1
    home = -_fill_holes(splat(torch.cat([travelled * claim, claim], 1), travelled))
    return Alignment(torch.cat([home, home]), torch.zeros_like(claim))
