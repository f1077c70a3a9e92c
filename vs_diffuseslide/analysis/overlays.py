"""Text, logos and game displays: what stays fixed to the frame while the picture moves."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops.filters import blur, resize, shifted, size_of
from ..ops.pairs import paired, swapped
from ..ops.warp import axis

_STEADY = 2.5 / 255
"""The coding noise that a fixed pixel may have."""
_EDGE = 0.12
_CELLS = 120
"""Evidence is pooled in about this many rows of cells."""


def find_overlays(lumas: Sequence[Tensor], exist: Tensor, flows: Tensor) -> Tensor:
    """The (2N, 1, H, W) masks of the middle two of six consecutive frames, of which some `exist`.

    An overlay has strong edges that stay put for three frames, though the picture's motion says
    that they should not. The frames may lie to one side, so a subtitle is found as it comes or goes.
    """
    steady = [(a - b).abs() < _STEADY for a, b in pairwise(lumas)]
    runs = []
    for n, (first, second) in enumerate(pairwise(steady)):
        run = first & second
        # While the camera is at rest, everything is fixed.
        telling = run[..., ::4, :].float().mean((2, 3), True) < 0.7
        runs.append(run & (telling & (exist[:, n : n + 3].amin(1, True) > 0)))
    both = runs[1] | runs[2]
    fixed, own = paired(runs[0] | both, both | runs[3]), paired(lumas[2], lumas[3])

    height, width = size_of(own)
    cell, reach = max(4, min(height, width) // _CELLS), 2 + min(height, width) // 720
    around = shifted(own, [(-reach, 0), (reach, 0), (0, -reach), (0, reach)])
    edges = fixed & (reduce(torch.maximum, [(own - x).abs() for x in around]) > 2 * _EDGE)
    x, y = (
        _median(each) * scale / n
        for each, scale, n in zip(
            flows.split(1, 1), (width, height), size_of(flows)[::-1], strict=True
        )
    )
    seeds = edges & ((own - _panned(swapped(own), x, y)).abs() > 2 * _EDGE)
    density = blur(F.avg_pool2d(seeds.float(), cell), 1)
    zone = F.max_pool2d((density > 0.1).float(), 9, 1, 4)
    return (fixed & (resize(zone, (height, width)) > 0.5)).byte()


def _median(x: Tensor) -> Tensor:
    ordered = x[..., ::3, ::3].flatten(1).sort(1).values
    return ordered[:, int(ordered.shape[1]) // 2].view(-1, 1, 1, 1)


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
