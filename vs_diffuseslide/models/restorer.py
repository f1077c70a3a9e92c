"""The full-resolution stage that keeps grain and texture as strong as the source's.

Blending two frames averages their grain away, and sub-pixel sampling softens them, both most at
t = 0.5. Four learned 3x3 filters read the blend's high-pass and the warped frames' difference, and
a small network predicts their gains for each 8x8 cell. It synthesises nothing, so flat areas stay
flat, and it works with any motion model.
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..ops.filters import blur, high_pass, ramp, resize, size_of
from ..ops.pairs import sides
from ..ops.synthesis import Synthesis
from ..ops.warp import resize_flow, scaled, warp
from ..stored import Format
from .auxiliary import Auxiliary
from .mivid.layers import Conv, Head, Residual

_CELL, _FILTERS, _WIDTH = 8, 4, 32
_FLOOR = (0.15 / 255) ** 2
"""Less energy than this is rounding."""
_MOST = 4.0
"""The largest gain."""
_LACK = 0.1, 0.35
"""The log ratios of source to blend detail energy at which restoration starts, and is full."""
_GHOST, _UNSEEN = (2.5, 1.25), 2 / 255
"""The low-frequency warping errors at which restoration is off, and is full. Their unit is the
source's RMS detail plus `_UNSEEN`, a level too faint to see."""


def detail_of(luma: Tensor) -> Tensor:
    """(N, 1, H/8, W/8): the mean square of the finest detail."""
    return _cell_means(high_pass(luma).clamp(-1, 1).square())


def _cell_means(x: Tensor) -> Tensor:
    height, width = size_of(x)
    return F.avg_pool2d(x, (min(_CELL, height), min(_CELL, width)))


class Restorer(Auxiliary):
    FORMAT, BUNDLED = Format("restorer", 1), Path(__file__).with_name("restorer.safetensors")

    def __init__(self) -> None:
        super().__init__()
        self.filters = nn.Parameter(torch.empty(_FILTERS, 2, 3, 3))
        self.read, self.head = Conv(16, _WIDTH), Head(_WIDTH, 8)
        self.body = nn.Sequential(
            nn.SiLU(), Residual(_WIDTH, 2), Conv(_WIDTH, _WIDTH, 1), nn.SiLU()
        )
        if not self.filters.is_meta:
            with torch.no_grad():
                self.filters.copy_(_first_filters())

    def forward(
        self, sources: Tensor, synthesis: Synthesis, t: Tensor, luma: Tensor, difference: Tensor
    ) -> Tensor:
        """What to add to a blend's `luma`. `sources` is the `detail_of` both source frames."""
        size, cells = size_of(luma), size_of(sources)
        # The limits are for floating-point highlights, whose squares could overflow.
        detail, difference = high_pass(luma).clamp(-1, 1), difference.clamp(-1, 1)
        both = torch.cat([detail, difference], 1)
        filtered = F.conv2d(both, self.filters, padding=1)
        mask, still = (resize(x, cells) for x in (synthesis.mask, synthesis.still))
        wanted = torch.lerp(*sides(warp(sources, synthesis.flows)), mask)
        energies = torch.cat([*(_cell_means(x * x) for x in (both, filtered)), wanted], 1)
        own, *others = (energies + _FLOOR).log().split(1, 1)
        # 1 where a frame is read on whole pixels, and -1 halfway between them.
        flows = resize_flow(synthesis.flows, cells)
        phases = scaled(flows, size[1] / cells[1], size[0] / cells[0]).mul(2 * torch.pi).cos()
        cues = own / 3 + 3, *[(x - own) * 0.7 for x in others], 8 * mask * (1 - mask) - 1, still * 2
        # The inputs are symmetric in the two frames, so t and 1 - t are treated alike.
        first, second = sides(phases)
        x = self.read(*cues, first.lerp(second, mask), (first + second) / 2)
        gains = _MOST * (self.head(self.body(x))[:, :_FILTERS] / _MOST).tanh()
        # Leave source frames, plain cross-fades and cells that lost no detail unchanged.
        lack = ramp(blur(others[-1] - own), *_LACK)
        needed = lack * (still < 0.999) * (16 * t * (1 - t)).clamp_max(1)
        gains = gains * (needed * _agreement(difference, wanted))
        return (filtered * resize(gains, size)).sum(1, True)


def _agreement(difference: Tensor, detail: Tensor) -> Tensor:
    """For each cell: 1 where the warped frames differ only in fine detail, and 0 in ghosting."""
    coarse = _cell_means(difference)
    coarse = coarse - coarse.mean((2, 3), True)  # A fade is no disagreement.
    return ramp(blur(coarse.abs()) / (blur(detail).sqrt() + _UNSEEN), *_GHOST)


def _first_filters() -> Tensor:
    """Initial filters: the detail, its second derivatives in x and y, the difference's gradient."""
    filters, curve = torch.zeros(_FILTERS, 2, 3, 3), torch.tensor([-0.25, 0.5, -0.25])
    filters[0, 0, 1, 1], filters[1, 0, 1], filters[2, 0, :, 1] = 1, curve, curve
    filters[3, 1] = torch.tensor([[0, -1, 0], [-1, 0, 1], [0, 1, 0]]) / 4
    return filters
