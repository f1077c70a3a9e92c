"""One smooth flow through scattered matches, of which many are wrong."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .warp import (
    box_blur,
    inside,
    length,
    per_axis,
    per_keyframe,
    pixel_grid,
    reached,
    resize,
    sample,
    size_of,
    solve,
    warp,
)

_ROUNDS = ((20, 3.0), (20, 1.5), (12, 1.0), (8, 0.75), (6, 0.75))
"""In cells: how far a match reaches, and by how much it then misses to keep a quarter of its say.

The first rounds are nearly rigid, so that a cluster of wrong matches cannot bend the flow to them.
"""
_STEEPEST = 0.7
"""Beyond this, the flow could fold the picture over."""


def smooth_flow(points: Tensor, vectors: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The flow, at the arguments' even size, and the share of its weight that each match keeps.

    This is moving least squares: every second cell gets its own affine map, fitted to the matches
    near it, or else to the nearest that there are.
    """
    height, width = size_of(points)
    nodes, centre = (height // 2, width // 2), per_axis(width - 1, height - 1, points) / 2
    grid = (pixel_grid(points.new_empty(nodes)) * 2 + 0.5 - centre)[0].flatten(1).T
    points, weight = points - centre, weight / weight.amax()
    matches = torch.cat([points, vectors], 1).permute(0, 2, 3, 1).flatten(0, 2)
    products = matches[:, :2, None] * matches[:, None]
    moments = F.pad(torch.cat([matches, products.flatten(1)], 1), (1, 0), value=1)
    apart, kept = torch.cdist(grid, matches[:, :2]).square_(), torch.ones_like(weight)
    for reach, outlier in _ROUNDS:
        nearness = (apart / reach**2).add_(1).reciprocal_().pow_(3)
        sums = nearness @ (moments * (weight * kept).view(-1, 1))
        flow = _affine(grid, sums).T.view(1, 2, *nodes)
        there = sample(flow.expand(len(points), -1, -1, -1), points / (centre + 0.5))
        kept = (1 + (length(there - vectors) / outlier) ** 2) ** -2
    return box_blur(resize(flow, (height, width)), 1), kept


def _affine(places: Tensor, sums: Tensor) -> Tensor:
    """At each place, the value of the map that fits its sums of 1, x, y, u, v, xx ... yv."""
    means, products = (sums[:, 1:] / sums[:, :1]).split([4, 8], 1)
    spread = products.view(-1, 2, 4) - means[:, :2, None] * means[:, None]
    (xx, xy, across), (_, yy, down) = (row.split([1, 1, 2], 2) for row in spread.split(1, 1))
    slopes = solve(xx + 0.25, xy, yy + 0.25, across, down).clamp_(-_STEEPEST, _STEEPEST)
    return means[:, 2:] + ((places - means[:, :2])[..., None] * slopes).sum(1)


def tightened(chord: Tensor, pictures: Tensor) -> Tensor:
    """A flow that lies halfway between two pictures of its size, refitted to their outlines.

    These are Lucas-Kanade steps over windows so wide that the flow stays smooth.
    """
    for level in [box_blur(pictures, 1)] * 3 + [pictures] * 3:
        flows = chord * per_keyframe(-0.5, 0.5, chord)
        first, second = warp(level, flows).split(1)
        (gy, gx), error = torch.gradient((first + second) / 2, dim=(2, 3)), second - first
        error = error - box_blur(error, 6)
        sums = torch.cat([gx * gx, gx * gy, gy * gy, gx * error, gy * error]).sum(1, keepdim=True)
        sums = box_blur(box_blur(sums * inside(reached(flows)).amin(0), 3), 3)
        xx, xy, yy, ex, ey = sums.split(1)
        step = solve(xx + 3e-4, xy, yy + 3e-4, ex, ey)
        chord = chord - box_blur(step.clamp_(-1.5, 1.5), 1)
    return chord
