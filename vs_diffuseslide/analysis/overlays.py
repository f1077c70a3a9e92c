"""Text, logos and game displays: what stays fixed to the frame while the picture moves."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops.filters import CROSS, blur, dilate, shifted, size_of
from ..ops.pairs import paired, sides, swapped, twice
from ..ops.warp import inside, length, resize_flow, warp
from .letterbox import bars

_STEADY = 2.5 / 255  # Intensity: the coding noise that a static pixel may have.
_EDGE = 0.12  # Intensity: the least step that counts, between neighbours or along the flow.
_AT_REST = 0.7  # The static fraction of a frame from which the camera is taken to be at rest.
_STANDING = 0.75  # Grid points: a shorter flow counts as zero.
_MOST_STANDING = 0.3  # A moving picture has zero flow in less than this fraction of its area.
_FEWEST, _REACH = 2, 5  # An overlay has this many edges on each axis, within this many grid points.
_OPAQUE = 0.2  # More than this fraction of the points on an opaque overlay's outline are static.
_MARGIN = 3  # Grid points by which the static pixels that flow does not explain are dilated.
_BAR_EDGE = 8  # Pixels inside a letterbox bar's edge, in which no overlay is looked for.
_INSIDE = 0.99  # The value of `inside`, from 0 to 1, above which a flow ends in the frame.


class Static(NamedTuple):
    """What stays put through three consecutive frames, as masks of 0 and 1."""

    pixels: Tensor
    """(N, 1, H, W), at full size."""
    points: Tensor
    """(N, 7, H, W), on the grid. The static points come first. Then, for x and for y: edges that
    last, those of them that are static, and edges that come or go beside a static point."""


def find_static(lumas: Sequence[Tensor]) -> Static:
    """Empty if the camera is at rest, as nothing then tells an overlay from the picture."""
    first, second = ((a - b).abs() < _STEADY for a, b in pairwise(lumas))
    points = _points(pixels := first & second)
    telling = points.float().mean((2, 3), True) < _AT_REST
    edges = [torch.cat(shifted(x, CROSS[1:]), 1) - x for x in map(_points, lumas)]
    lasting, passing = _lasting_and_passing(edges)
    found = torch.cat([points, lasting, lasting & points, passing & points], 1)
    return Static((pixels & telling).byte(), (found & telling).byte())


def find_overlays(
    lumas: Tensor, windows: Sequence[Static], insets: Tensor, flows: Tensor
) -> Tensor:
    """The (2N, 1, H, W) masks of pairs, from the four `windows` that hold either of their frames.

    An overlay has vertical and horizontal edges that are static for three frames, though the flow
    says they should move. What the flow explains is left to the network: a tracked subject, a rail
    along its length, or a ticker. Any three consecutive frames will do, so a subtitle is found as
    it appears or disappears.
    """
    pixels, points = (_for_each_frame(each) > 0 for each in zip(*windows, strict=True))
    fixed, outline, lasting, passing = points.split([1, 2, 2, 2], 1)
    # The edge of a letterbox bar stays put too, but is no overlay.
    margins = (insets + _BAR_EDGE * (insets > 0)) / _step(lumas)
    lit = twice(bars(margins, fixed) == 0)
    lost = _unexplained(_points(lumas), flows, lit)
    # Moving text leaves a few edges in place by chance, among many more that pass.
    votes = (lasting & lost & lit).float() - passing.float()
    across, down = (blur(x, _REACH) * (2 * _REACH + 1) ** 2 for x in votes.split(1, 1))
    # A translucent overlay's outline lasts too, but its pixels are static only by chance.
    opaque = blur((lasting.float() - _OPAQUE * outline.float()).sum(1, True), _REACH) > 0
    found = (across.minimum(down) > _FEWEST - 0.5) & opaque
    strays = torch.maximum(*sides((fixed & lost).byte()))
    zone = dilate(found.byte(), _REACH) * twice(dilate(strays, _MARGIN))
    return (pixels & (F.interpolate(zone.float(), size_of(lumas)) > 0)).byte()


def _step(frame: Tensor) -> int:
    """Edges are looked for on a sparse grid, whose points are this many pixels apart."""
    return 2 + min(size_of(frame)) // 900


def _points(frame: Tensor) -> Tensor:
    return frame[..., :: _step(frame), :: _step(frame)]


def _lasting_and_passing(edges: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Points with an edge in all three frames, and points with one that comes or goes.

    `edges` are each frame's differences to four neighbours. Each result has channels for x and y.
    """
    least, most = reduce(torch.minimum, edges), reduce(torch.maximum, edges)
    weakest, strongest = least.maximum(-most), most.maximum(-least)
    lasting, passing = weakest > _EDGE, (strongest > 2 * _EDGE) & (weakest < _EDGE / 2)
    return lasting[:, ::2] | lasting[:, 1::2], passing[:, ::2] | passing[:, 1::2]


def _unexplained(points: Tensor, flows: Tensor, lit: Tensor) -> Tensor:
    """(2N, 1, H, W): the grid points that do not match the other frame, warped by their flow.

    Points with zero flow count too, as the network is inexact. None counts if much of the frame is
    static: its background would pass for an overlay wherever a subject's flow spills onto it.
    """
    flows = resize_flow(flows, size_of(points))
    # Points are sparse, so a match may lie anywhere between neighbours.
    around = shifted(warp(swapped(points), flows), CROSS)
    darkest, brightest = reduce(torch.minimum, around), reduce(torch.maximum, around)
    absent = ((darkest - points).maximum(points - brightest) > _EDGE) & (inside(flows) > _INSIDE)
    standing = length(flows) < _STANDING
    stands, area = (x.float().mean((2, 3), True) for x in (standing & lit, lit))
    return (absent | standing) & (stands < _MOST_STANDING * area)


def _for_each_frame(runs: Sequence[Tensor]) -> Tensor:
    """From masks for the four windows of three frames, their union for each middle frame."""
    both = runs[1].maximum(runs[2])
    return paired(runs[0].maximum(both), both.maximum(runs[3]))
