"""Text, logos and game displays: what stays fixed to the frame while the picture moves."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops.filters import CROSS, blur, dilate, shifted, size_of
from ..ops.pairs import mapped, paired, sides, swapped, twice
from ..ops.warp import inside, length, resize_flow, warp
from .letterbox import bars

_STEADY = 2.5  # 8-bit levels: the coding noise that a static pixel may have.
_RINGING = 12.0  # The same beside an edge, where coding and anti-aliasing add most.
_EDGE = 0.12  # Intensity: the least step that counts, between neighbours or along the flow.
_AT_REST = 0.7  # The static fraction of a frame from which the camera is taken to be at rest.
_PATCH = 5  # Grid points along the side of a patch.
_STANDING = 0.75  # Grid points: a shorter flow counts as zero.
_MOST_STANDING = 0.3  # A moving picture has zero flow in less than this fraction of its area.
_FEWEST, _REACH = 2, 5  # An overlay has this many edges on each axis, within this many grid points.
_MARGIN = 3  # Grid points by which the static pixels that flow does not explain are dilated.
_CELLS, _CELLS_ROUND = 30, 4  # Cells along a frame's shorter side, and how many count as nearby.
_TALLEST = 10  # The most rows of cells in which one title gives way to another.
_SOLID = 0.8  # The fraction of 3x3 grid points that the inside of a panel or a bold letter fills.
_BAR_EDGE = 8  # Pixels inside a letterbox bar's edge, in which no overlay is looked for.
_INSIDE = 0.99  # The value of `inside`, from 0 to 1, above which a flow ends in the frame.


class Static(NamedTuple):
    """What stays put through three consecutive frames."""

    change: Tensor
    """(N, 1, H, W), at full size: the most that a pixel changes between frames, in 8-bit levels."""
    points: Tensor
    """(N, 5, H, W) masks, on the grid. The static points come first. Then, for x and for y: static
    edges, and edges that come or go beside a static point."""

    def parts(self) -> tuple[Tensor, ...]:
        return (self.points > 0).split([1, 2, 2], 1)


class Overlays(NamedTuple):
    """Of a batch of pairs, as full-size masks of 0 and 1."""

    steady: Tensor
    """(N, 1, H, W): what both frames show."""
    switching: Tensor
    """(2N, 1, H, W): what goes after the first frame, and what comes with the second."""


def find_static(lumas: Sequence[Tensor]) -> Static:
    """A picture at rest gives no points, as nothing then tells an overlay from it."""
    change = _change(lumas)
    points, grids = _points(change) < _STEADY, [_points(x) for x in lumas]
    # Means of patches are compared, or grain on a repeated frame would pass for motion.
    patches = [F.avg_pool2d(x, min(_PATCH, *size_of(x))) for x in grids]
    telling = (_change(patches) < _STEADY).float().mean((2, 3), True) < _AT_REST
    edges = [torch.cat(shifted(x, CROSS[1:]), 1) - x for x in grids]
    lasting, passing = _lasting_and_passing(edges)
    found = torch.cat([points, lasting & points, passing & points], 1)
    return Static(change.round().clamp_max(255).byte(), (found & telling).byte())


def _change(frames: Sequence[Tensor]) -> Tensor:
    return torch.maximum(*((a - b).abs() for a, b in pairwise(frames))) * 255


def find_overlays(
    lumas: Tensor, windows: Sequence[Static], insets: Tensor, flows: Tensor
) -> Overlays:
    """The overlays of pairs, from the four `windows` that hold either of their frames."""
    points = _points(lumas)
    # The edge of a letterbox bar stays put too, but is no overlay.
    margins = (insets + _BAR_EDGE * (insets > 0)) / _step(lumas)
    lit = twice(bars(margins, points) == 0)
    flows = resize_flow(flows, size_of(points))
    standing = (length(flows) < _STANDING) & lit
    # Where much of the frame is static, its background would pass for an overlay wherever a subject
    # covers it, or a subject's flow spills onto it.
    stands, area = (x.float().mean((2, 3), True) for x in (standing, lit))
    moving = lit & (stands < _MOST_STANDING * area)
    absent, jumps = _absent(points, flows) & moving, (points - swapped(points)).abs() > _EDGE
    before, first, second, after = windows
    inner = Static(first.change.minimum(second.change), first.points.maximum(second.points))
    outer = mapped(paired, before, after)
    return Overlays(
        _static_in(_steady_zone(inner, absent | (standing & moving)), inner),
        _static_in(_switch_zone(outer, absent, jumps), outer),
    )


def _static_in(zone: Tensor, window: Static) -> Tensor:
    """The full-size pixels of a zone of the grid that change by no more than coding noise."""
    _, lasting, _ = window.parts()
    beside_edge = dilate(torch.maximum(*lasting.byte().split(1, 1)), 1).float()
    noise = (_STEADY + (_RINGING - _STEADY) * beside_edge) * zone
    return (window.change < F.interpolate(noise, size_of(window.change))).byte()


def _steady_zone(inner: Static, lost: Tensor) -> Tensor:
    """The points round edges that are static in a window that holds the pair, and are `lost`.

    Points are lost if the other frame lacks them along the flow or, as the network is inexact, if
    their flow is zero. The rest are left to it: a tracked subject, a rail or a ticker.
    """
    fixed, lasting, passing = map(twice, inner.parts())
    # Moving text leaves a few edges in place by chance, among many more that pass.
    found = _enough((lasting & lost).float() - passing.float())
    found, strays = (torch.maximum(*sides(x.byte())) for x in (found, fixed & lost))
    return dilate(found, _REACH) * dilate(strays, _MARGIN)


def _switch_zone(outer: Static, absent: Tensor, jumps: Tensor) -> Tensor:
    """For each frame: the points round what is static in the window beyond it, and then `jumps`.

    A panel or a bold letter has edges only here and there, so its rows are searched for the rest.
    """
    fixed, lasting, _ = outer.parts()
    letters, solid = _enough((lasting & jumps).float()), blur((fixed & jumps).float()) > _SOLID
    rows = F.interpolate(
        blur(_switching_rows(lasting, absent, jumps), _CELLS_ROUND), size_of(jumps)
    )
    redrawn = _is_redrawn(lasting & jumps & letters)
    return dilate(((letters | solid) & (rows > 0) & ~redrawn).byte(), _REACH)


def _switching_rows(lasting: Tensor, absent: Tensor, jumps: Tensor) -> Tensor:
    """The rows of cells in which edges that were `lasting` jump between the pair's frames.

    Some must also be `absent` along the flow, or they merely start to move. Not all are, as flow
    matches like letters of two subtitles.
    """
    gone = _enough((lasting & jumps & absent).float()).float()
    # An overlay switches as a whole. Round a still thing that a subject covers, most edges stay.
    balance = (2 * jumps.float() - 1) * lasting.float().sum(1, True)
    cells = _cells(torch.cat([gone, balance], 1))
    return _rows(torch.cat([cells, blur(cells, _CELLS_ROUND)], 1).amin(1, True))


def _is_redrawn(edges: Tensor) -> Tensor:
    """(2N, 1, 1, 1): whether the edges that jump are a cartoon figure's, which holding would tear.

    On threes, it stays put over a pan and is then replaced, as a subtitle is. But it is taller.
    """
    return twice(torch.minimum(*sides(_rows(_cells(edges.float())))).sum(2, True) > _TALLEST)


def _cells(points: Tensor) -> Tensor:
    return F.avg_pool2d(points, max(min(size_of(points)) // _CELLS, 1))


def _rows(cells: Tensor) -> Tensor:
    """(N, 1, H, 1): 1 for each row that has a value above 0."""
    return (cells.amax((1, 3), True) > 0).float()


def _enough(votes: Tensor) -> Tensor:
    """The points that have an overlay's count of edges round them, on both axes."""
    across, down = (blur(x, _REACH) * (2 * _REACH + 1) ** 2 for x in votes.split(1, 1))
    return across.minimum(down) > _FEWEST - 0.5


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


def _absent(points: Tensor, flows: Tensor) -> Tensor:
    """(2N, 1, H, W): the grid points that do not match the other frame, warped by their flow."""
    # Points are sparse, so a match may lie anywhere between neighbours.
    around = shifted(warp(swapped(points), flows), CROSS)
    darkest, brightest = reduce(torch.minimum, around), reduce(torch.maximum, around)
    return ((darkest - points).maximum(points - brightest) > _EDGE) & (inside(flows) > _INSIDE)
