"""One smooth flow through scattered matches, of which many are wrong."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .warp import box_blur, length, per_axis, pixel_grid, resize, sample, size_of

_ROUNDS = 4
_OUTLIER = 0.75
"""A match that misses the flow by this many cells counts a quarter."""
_STEEPEST = 0.7
"""Beyond this, the flow could fold the picture over."""


def smooth_flow(
    points: Tensor, vectors: Tensor, weight: Tensor, reach: float
) -> tuple[Tensor, Tensor]:
    """The flow, at the arguments' even size, and the share of its weight that each match keeps.

    This is moving least squares: every second cell gets its own affine map, fitted to the matches
    within about `reach` of it, or else to the nearest that there are.
    """
    height, width = size_of(points)
    nodes, centre = (height // 2, width // 2), per_axis(width - 1, height - 1, points) / 2
    grid = (pixel_grid(points.new_empty(nodes)) * 2 + 0.5 - centre)[0].flatten(1).T
    points, weight = points - centre, weight / weight.amax()
    matches = torch.cat([points, vectors], 1).permute(0, 2, 3, 1).flatten(0, 2)
    products = matches[:, :2, None] * matches[:, None]
    moments = F.pad(torch.cat([matches, products.flatten(1)], 1), (1, 0), value=1)
    nearness = torch.cdist(grid, matches[:, :2]).div_(reach).square_().add_(1).reciprocal_().pow_(3)
    kept = torch.ones_like(weight)
    for _ in range(_ROUNDS):
        flow = _affine(grid, nearness @ (moments * (weight * kept).view(-1, 1))).T.view(
            1, 2, *nodes
        )
        there = sample(flow.expand(len(points), -1, -1, -1), points / (centre + 0.5))
        kept = (1 + (length(there - vectors) / _OUTLIER) ** 2) ** -2
    return box_blur(resize(flow, (height, width)), 1), kept


def _affine(places: Tensor, sums: Tensor) -> Tensor:
    """At each place, the value of the map that fits its sums of 1, x, y, u, v, xx ... yv."""
    means, products = (sums[:, 1:] / sums[:, :1]).split([4, 8], 1)
    spread = products.view(-1, 2, 4) - means[:, :2, None] * means[:, None]
    xx, xy, yy = spread[:, 0, :1] + 0.25, spread[:, 0, 1:2], spread[:, 1, 1:2] + 0.25
    across, down = spread[..., 2:].unbind(1)
    slopes = torch.stack([yy * across - xy * down, xx * down - xy * across], 1)
    slopes = (slopes / (xx * yy - xy * xy)[:, None]).clamp_(-_STEEPEST, _STEEPEST)
    return means[:, 2:] + ((places - means[:, :2])[..., None] * slopes).sum(1)
