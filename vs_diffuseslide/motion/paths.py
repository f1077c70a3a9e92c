"""Carrying each keyframe's cells along curved paths to a moment between two keyframes."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .. import kernels
from .estimator import Flow
from .polish import CELL
from .warp import Size, box_blur, halve, length, per_keyframe, pixel_grid, resize, size_of, warp

_FIXED_POINT = 2.0**26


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

    @staticmethod
    def still(picture: Size, device: torch.device) -> "Paths":
        """No motion, which makes a draft the plain blend of its keyframes."""
        zeros = torch.zeros(2, 2, picture[0] // CELL, picture[1] // CELL, device=device)
        return Paths(zeros, zeros, zeros[:, :1] + 1, zeros[:, :1] + 1)


def trace_paths(
    forward: Flow,
    backward: Flow,
    before: tuple[Flow, float] | None = None,
    after: tuple[Flow, float] | None = None,
) -> Paths:
    """Fit parabolas through the pair and the keyframes either side of it.

    `before` is the flow from the first keyframe to the one before, with the time between those
    two in units of the pair's own. `after` is the same from the second keyframe to the next.
    Without them, as at the ends of a shot, paths are straight.
    """
    return Paths(
        torch.cat([forward.vectors, backward.vectors]),
        torch.cat([_bend(forward, before), _bend(backward, after)]),
        torch.cat([forward.visible, backward.visible]),
        torch.cat([forward.sure, backward.sure]),
    )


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


def arrive(paths: Paths, t: float) -> Arrival:
    share = per_keyframe(t, 1 - t, paths.chord)
    curve = paths.bend * (t * (t - 1))
    travelled = paths.chord * share + curve
    # Where two things arrive, the one in front wins: what stays in sight, and what moves against
    # the scene. A fast object passes over background that both keyframes can see.
    usual = paths.chord[..., ::4, ::4].flatten(2).median(2).values[..., None, None]
    against = length(paths.chord - usual).clamp_max(10) + 1
    claim = (4 * paths.visible + 2 * paths.sure - 6).exp() * against * against.sqrt()
    carried = torch.cat([paths.chord, curve, paths.visible, paths.sure], 1) * claim
    sums = splat(torch.cat([carried, claim, torch.ones_like(claim)], 1), travelled)
    chord, curve, visible, sure = _fill_holes(sums[:, :7]).split([2, 2, 1, 1], 1)
    home = -(chord * share + curve)
    away = home + chord
    to_first, to_second = torch.stack([home[0], away[1]]), torch.stack([away[0], home[1]])
    return Arrival(to_first, to_second, -curve, visible, sure, sums[:, 7:], sums[:, 6:7], paths)


def observed(to_first: Flow, to_second: Flow) -> Arrival:
    """The arrival that flows measured from a picture of the new frame itself stand for."""
    first, second = (flow.vectors.expand(2, -1, -1, -1) for flow in (to_first, to_second))
    seen = torch.cat([to_first.visible, to_second.visible])
    sure = torch.cat([to_first.sure, to_second.sure])
    return Arrival(first, second, torch.zeros_like(first), seen.flip(0), sure, seen, seen * sure)


def splat(values: Tensor, flow: Tensor) -> Tensor:
    """Move each cell's values along the flow, and share them among the four nearest cells.

    The sums are integers, whose order cannot matter, so a GPU's atomic adds repeat exactly.
    """
    if kernels.suit(values, flow):
        return kernels.warping.splat(values, flow)
    batch, channels, height, width = values.shape
    x, y = (flow + pixel_grid(flow)).unbind(1)
    # A margin of two cells collects whatever leaves the frame.
    x, y = x.clamp(-2, width) + 2, y.clamp(-2, height) + 2
    left, top = x.floor(), y.floor()
    rows, columns = height + 4, width + 4
    frames = torch.arange(batch, device=flow.device).view(-1, 1, 1)
    corner = ((frames * rows + top.long()) * columns + left.long()).flatten()
    right, below = (x - left).flatten(), (y - top).flatten()
    scaled = values.transpose(0, 1).flatten(1) * _FIXED_POINT
    sums = corner.new_zeros(channels, batch * rows * columns)
    for row, tall in ((0, 1 - below), (columns, below)):
        for column, wide in ((0, 1 - right), (1, right)):
            index = (corner + (row + column)).expand(channels, -1)
            sums.scatter_add_(1, index, (scaled * (tall * wide)).long())
    inner = sums.view(channels, batch, rows, columns)[..., 2:-2, 2:-2]
    return inner.transpose(0, 1).float().contiguous() / _FIXED_POINT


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
