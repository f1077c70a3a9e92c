"""Text, logos and game displays: what stays fixed to the frame while the picture moves."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops.filters import CROSS, blur, dilate, resize, shifted, size_of
from ..ops.pairs import paired, swapped
from ..ops.warp import axis, scaled, warp

_STEADY = 2.5 / 255
"""The coding noise that a fixed pixel may have."""
_EDGE = 0.24


def find_overlays(
    lumas: Sequence[Tensor], exist: Tensor, inside: Tensor, small: Tensor, flows: Tensor
) -> Tensor:
    """The (2N, 1, H, W) masks of the middle two of six consecutive frames, of which some `exist`.

    An overlay has strong edges that stay put for three frames, though the picture's motion says
    that they should not. The frames may lie to one side, so a subtitle is found as it comes or
    goes. Only edges `inside` count. `small` is the two frames' luma at half the working size.
    """
    steady = [(a - b).abs() < _STEADY for a, b in pairwise(lumas)]
    runs = []
    for n, (first, second) in enumerate(pairwise(steady)):
        run = first & second
        # While the camera is at rest, everything is fixed.
        telling = run[..., ::4, :].float().mean((2, 3), True) < 0.7
        runs.append(run & (telling & (exist[:, n : n + 3].amin(1, True) > 0)))
    both = runs[1] | runs[2]
    fixed = paired(runs[0] | both, both | runs[3])

    # Edges are looked for in every second row, or more seldom in a large frame.
    height, width = size_of(fixed)
    reach = 2 + min(height, width) // 900
    own = paired(lumas[2][:, :, ::reach], lumas[3][:, :, ::reach])
    around = shifted(own, [(-reach, 0), (reach, 0), (0, -1), (0, 1)])
    contrast = reduce(torch.maximum, [(own - x).abs() for x in around])
    x, y = scaled(_median(flows), width / int(flows.shape[3]), height / int(flows.shape[2])).split(
        1, 1
    )
    moved = (own - _panned(swapped(own), x, y / reach)).abs()
    pans = x.abs().maximum(y.abs()) >= 1
    seeds = (fixed & inside)[:, :, ::reach] & (contrast.minimum(moved) > _EDGE) & pans
    density = blur(F.avg_pool2d(seeds.float(), (2, 2 * reach), ceil_mode=True))
    votes = density * (1 - 5 * resize(_followed(small, flows), size_of(density)))
    zone = dilate(((density > 0.1) & (blur(votes, 3) > 0.005)).byte(), 4).float()
    return (fixed & (resize(zone, (height, width)) > 0.5)).byte()


def _followed(lumas: Tensor, flows: Tensor) -> Tensor:
    """1 in the cells whose change is explained by their flows, or else by a sub-pixel shift.

    A subject that the camera tracks keeps many pixels steady, and so does a rail along its length.
    """
    cell, other = int(lumas.shape[2]) // int(flows.shape[2]), swapped(lumas)
    change, (_, left, right, up, down) = other - lumas, shifted(other + lumas, CROSS)

    def mean(x: Tensor) -> Tensor:
        return blur(F.avg_pool2d(x, cell))

    residue = mean((warp(other, flows) - lumas).abs())
    warps = (residue < 0.6 * mean(change.abs()) - 0.002) & (residue < 0.04)
    # The share of the change that a Lucas-Kanade step along each axis accounts for.
    x, y = (mean(g * change).square() / (mean(g * g) + 1e-4) for g in (right - left, down - up))
    return (warps | (x + y > 0.3 * mean(change * change) + 1e-6)).float()


def _median(x: Tensor) -> Tensor:
    ordered = x[..., ::3, ::3].flatten(2).sort(2).values
    return ordered[:, :, int(ordered.shape[2]) // 2, None, None]


def _panned(x: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """Each picture, read at a whole-pixel offset of its own."""
    moved = []
    for n, picture in enumerate(x.split(1)):
        for dim, offset in ((2, down), (3, across)):
            count = int(x.shape[dim])
            places = (axis(count, x) + offset[n, 0, 0]).round().long().clamp(0, count - 1)
            picture = picture.index_select(dim, places)
        moved.append(picture)
    return torch.cat(moved)
