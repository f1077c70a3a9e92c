"""Text, logos and game displays: what stays fixed to the frame while the picture moves."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops.filters import CROSS, blur, dilate, shifted, size_of
from ..ops.pairs import paired, sides, swapped, twice
from ..ops.warp import inside, length, resize_flow, warp

_STEADY = 2.5 / 255  # Intensity: the coding noise that a static pixel may have.
_EDGE = 0.12  # Intensity: the least step that counts, between neighbours or along the flow.
_AT_REST = 0.7  # The static fraction of a frame from which the camera is taken to be at rest.
_STANDING = 0.75  # Grid points: a shorter flow counts as zero.
_MOST_STANDING = 0.3  # A moving picture has zero flow in less than this fraction of its area.
_FEWEST, _REACH = 2, 5  # An overlay has this many edges on each axis, within this many grid points.
_OPAQUE = 0.2  # More than this fraction of the points on an opaque overlay's outline are static.
_MARGIN = 3  # Grid points by which the static pixels that flow does not explain are dilated.
_INSIDE = 0.99  # The value of `inside`, from 0 to 1, above which a flow ends in the frame.


def find_overlays(lumas: Sequence[Tensor], exist: Tensor, lit: Tensor, flows: Tensor) -> Tensor:
    """The (2N, 1, H, W) masks of the middle two of six consecutive frames, of which some `exist`.

    An overlay has vertical and horizontal edges that are static for three frames, though the flow
    says they should move. What the flow explains is left to the network: a tracked subject, a rail
    along its length, or a ticker. Any three consecutive frames will do, so a subtitle is found as
    it appears or disappears. Only edges inside the `lit` mask count.
    """
    size = size_of(lumas[0])
    step = 2 + min(size) // 900

    def points(x: Tensor) -> Tensor:
        """Edges are looked for on a sparse grid."""
        return x[..., ::step, ::step]

    sparse = [points(luma) for luma in lumas]
    edges = [torch.cat(shifted(x, CROSS[1:]), 1) - x for x in sparse]
    steady = [(a - b).abs() < _STEADY for a, b in pairwise(lumas)]
    runs = []
    for n, (first, second) in enumerate(pairwise(steady)):
        run = first & second
        telling = points(run).float().mean((2, 3), True) < _AT_REST
        telling = telling & (exist[:, n : n + 3].amin(1, True) > 0)
        run, (stay, go) = run & telling, _lasting_and_passing(edges[n : n + 3])
        runs.append((run, stay & telling, stay & points(run), go & points(run)))
    fixed, outline, lasting, passing = (_for_each_frame(each) for each in zip(*runs, strict=True))

    lost = _unexplained(paired(*sparse[2:4]), flows, points(lit))
    # Moving text leaves a few edges in place by chance, among many more that pass.
    votes = (lasting & lost & points(lit)).float() - passing.float()
    across, down = (blur(x, _REACH) * (2 * _REACH + 1) ** 2 for x in votes.split(1, 1))
    # A translucent overlay's outline lasts too, but its pixels are static only by chance.
    opaque = blur((lasting.float() - _OPAQUE * outline.float()).sum(1, True), _REACH) > 0
    found = (across.minimum(down) > _FEWEST - 0.5) & opaque
    strays = torch.maximum(*sides((points(fixed) & lost).byte()))
    zone = dilate(found.byte(), _REACH) * twice(dilate(strays, _MARGIN))
    return (fixed & (F.interpolate(zone.float(), size) > 0)).byte()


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
    both = runs[1] | runs[2]
    return paired(runs[0] | both, both | runs[3])
