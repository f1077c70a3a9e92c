"""What stays put through a window of three frames. Overlays are looked for among it."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops.filters import CROSS, blur, dilate, shifted, size_of

_STEADY = 2.5  # 8-bit levels: the coding noise that a static pixel may have.
_RINGING = 12.0  # The same beside an edge, where coding and anti-aliasing add most.
EDGE = 0.12  # Intensity: the least step that counts, between neighbours or along the flow.
_AT_REST = 0.7  # The static fraction of a frame from which the camera is taken to be at rest.
_PATCH = 5  # Grid points along the side of a patch.
_FEWEST, REACH = 2, 5  # An overlay has this many edges on each axis, within this many grid points.


class Static(NamedTuple):
    """What stays put through three consecutive frames."""

    change: Tensor
    """(N, 1, H, W), at full size: the most that a pixel changes between frames, in 8-bit levels."""
    points: Tensor
    """(N, 5, H, W) masks, on the grid. The static points come first. Then, for x and for y: static
    edges, and edges that come or go beside a static point. All are 0 for a picture at rest, where
    nothing tells an overlay from the rest."""

    def parts(self) -> tuple[Tensor, ...]:
        return (self.points > 0).split([1, 2, 2], 1)


def find_static(lumas: Sequence[Tensor]) -> Static:
    change = _change(lumas)
    points, grids = grid_points(change) < _STEADY, [grid_points(x) for x in lumas]
    # Means of patches are compared, or grain on a repeated frame would pass for motion.
    patches = [F.avg_pool2d(x, min(_PATCH, *size_of(x))) for x in grids]
    telling = (_change(patches) < _STEADY).float().mean((2, 3), True) < _AT_REST
    edges = [torch.cat(shifted(x, CROSS[1:]), 1) - x for x in grids]
    lasting, passing = _lasting_and_passing(edges)
    found = torch.cat([points, lasting & points, passing & points], 1)
    return Static(change.round().clamp_max(255).byte(), (found & telling).byte())


def _change(frames: Sequence[Tensor]) -> Tensor:
    return torch.maximum(*((a - b).abs() for a, b in pairwise(frames))) * 255


def static_in(zone: Tensor, window: Static) -> Tensor:
    """The full-size pixels of a zone of the grid that change by no more than coding noise."""
    _, lasting, _ = window.parts()
    beside_edge = dilate(torch.maximum(*lasting.byte().split(1, 1)), 1).float()
    noise = (_STEADY + (_RINGING - _STEADY) * beside_edge) * zone
    return changes_less(window.change, noise)


def changes_less(change: Tensor, tolerance: Tensor) -> Tensor:
    """The full-size pixels whose `change` is under the tolerance of their point on the grid."""
    height, width = size_of(change)
    enlarged = F.interpolate(tolerance, scale_factor=float(grid_step(change)))
    return (change < enlarged[..., :height, :width]).byte()


def enough_edges(votes: Tensor) -> Tensor:
    """The points that have an overlay's count of edges round them, on both axes."""
    across, down = (blur(x, REACH) * (2 * REACH + 1) ** 2 for x in votes.split(1, 1))
    return across.minimum(down) > _FEWEST - 0.5


def grid_step(frame: Tensor) -> int:
    """Edges are looked for on a sparse grid, whose points are this many pixels apart."""
    return 2 + min(size_of(frame)) // 900


def grid_points(frame: Tensor) -> Tensor:
    return frame[..., :: grid_step(frame), :: grid_step(frame)]


def _lasting_and_passing(edges: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Points with an edge in all three frames, and points with one that comes or goes.

    `edges` are each frame's differences to four neighbours. Each result has channels for x and y.
    """
    least, most = reduce(torch.minimum, edges), reduce(torch.maximum, edges)
    weakest, strongest = least.maximum(-most), most.maximum(-least)
    lasting, passing = weakest > EDGE, (strongest > 2 * EDGE) & (weakest < EDGE / 2)
    return lasting[:, ::2] | lasting[:, 1::2], passing[:, ::2] | passing[:, 1::2]
