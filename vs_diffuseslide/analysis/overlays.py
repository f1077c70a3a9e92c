"""Text, logos and game displays: what stays fixed to the frame while the picture moves."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.filters import CROSS, dilate, shifted, size_of
from ..ops.pairs import paired, sides, swapped, twice
from ..ops.warp import inside, length, resize_flow, warp
from .letterbox import bars
from .windows import (
    EDGE,
    REACH,
    Static,
    changes_less,
    enough_edges,
    grid_points,
    grid_step,
    static_in,
)

_STANDING = 0.75  # Grid points: a shorter flow counts as zero.
_MOST_STANDING = 0.3  # A moving picture has zero flow in less than this fraction of its area.
_MARGIN = 3  # Grid points by which the static pixels that flow does not explain are dilated.
_BAR_EDGE = 8  # Pixels inside a letterbox bar's edge, in which no overlay is looked for.
_INSIDE = 0.99  # The value of `inside`, from 0 to 1, above which a flow ends in the frame.

type FindSwitches = Callable[[Tensor, Tensor, Tensor], Tensor]
"""A `SwitchNet`, from the models."""


class Overlays(NamedTuple):
    """Of a batch of pairs, as full-size masks of 0 and 1."""

    steady: Tensor
    """(N, 1, H, W): what both frames show."""
    switching: Tensor
    """(2N, 1, H, W): what goes after the first frame, and what comes with the second."""


def find_overlays(
    lumas: Tensor,
    windows: Sequence[Static],
    insets: Tensor,
    flows: Tensor,
    switch_net: FindSwitches,
) -> Overlays:
    """The overlays of pairs, from the four `windows` that hold either of their frames."""
    points = grid_points(lumas)
    # The edge of a letterbox bar stays put too, but is no overlay.
    margins = (insets + _BAR_EDGE * (insets > 0)) / grid_step(lumas)
    lit = twice(bars(margins, points) == 0)
    flows = resize_flow(flows, size_of(points))
    standing = (length(flows) < _STANDING) & lit
    # Where much of the frame is static, its background would pass for an overlay wherever a subject
    # covers it, or a subject's flow spills onto it.
    stands, area = (x.float().mean((2, 3), True) for x in (standing, lit))
    moving = lit & (stands < _MOST_STANDING * area)
    warped = warp(swapped(points), flows)
    lost = (_absent(points, warped, flows) | standing) & moving
    before, first, second, after = windows
    inner = Static(first.change.minimum(second.change), first.points.maximum(second.points))
    change = paired(before.change, after.change)
    switching = changes_less(change, switch_net(points, warped, grid_points(change)))
    return Overlays(static_in(_steady_zone(inner, lost), inner), switching)


def _steady_zone(inner: Static, lost: Tensor) -> Tensor:
    """The points round edges that are static in a window that holds the pair, and are `lost`.

    Points are lost if the other frame lacks them along the flow or, as the network is inexact, if
    their flow is zero. The rest are left to it: a tracked subject, a rail or a ticker.
    """
    fixed, lasting, passing = map(twice, inner.parts())
    # Moving text leaves a few edges in place by chance, among many more that pass.
    found = enough_edges((lasting & lost).float() - passing.float())
    found, strays = (torch.maximum(*sides(x.byte())) for x in (found, fixed & lost))
    return dilate(found, REACH) * dilate(strays, _MARGIN)


def _absent(points: Tensor, warped: Tensor, flows: Tensor) -> Tensor:
    """(2N, 1, H, W): the grid points that do not match the other frame, warped by their flow."""
    # Points are sparse, so a match may lie anywhere between neighbours.
    around = shifted(warped, CROSS)
    darkest, brightest = reduce(torch.minimum, around), reduce(torch.maximum, around)
    return ((darkest - points).maximum(points - brightest) > EDGE) & (inside(flows) > _INSIDE)
