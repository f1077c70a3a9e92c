"""The small network that finds titles which come, go or give way to another within a pair.

It reads a sparse grid of the frame. For each point it predicts a tolerance: a pixel there belongs
to such a title if it changes by less than that in the three frames on its own side of the pair.
So the mask is as sharp as the frame where coding is clean, and closes up where noise hides the ink.
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..ops.filters import enlarge, size_of, squash
from ..ops.pairs import swapped
from ..stored import Format
from .auxiliary import Auxiliary
from .mivid.layers import Conv, Head, Level, Residual

_COARSEST = 32
"""The grid points along the side of the deepest level's cell."""
_SURE, _LIKELY = 2.5, -1.0
"""Hysteresis thresholds, on the log of a tolerance over a change. A pair has a switch if one point
is sure, and then all that is likely is masked. A title that is held only in part would be torn."""


class SwitchNet(Auxiliary):
    FORMAT, BUNDLED = Format("switches", 1), Path(__file__).with_name("switches.safetensors")

    def __init__(self) -> None:
        super().__init__()
        deepest = Level(48, 48, Residual(48), Residual(48, 2))
        self.read, self.fine = Conv(32, 16, 1), Conv(16, 16)
        self.down = nn.Sequential(Conv(16, 24, 2, 2), nn.SiLU(), Conv(24, 32, 2, 2), Residual(32))
        self.context = nn.Sequential(Level(32, 48, Residual(48), deepest), Residual(32))
        # The heads have spare channels, as eight suit tensor cores.
        self.up, self.head, self.zone = Conv(32, 16, 1), Head(16, 8), Head(32, 8)

    def forward(self, points: Tensor, warped: Tensor, change: Tensor) -> Tensor:
        """The tolerance, in 8-bit levels. It and the inputs are (2N, 1, H, W), on the grid.

        `points` is each frame's luma, where white is 1, and `warped` is the other frame's, brought
        to it along the flow. `change` is that of the window beyond each frame, in 8-bit levels.
        """
        tolerance = self.logarithmic(points, warped, change)
        surest = (tolerance - change.float().log1p()).amax((2, 3), True)
        switches = surest.maximum(swapped(surest)) > _SURE
        return torch.where(switches, (tolerance - _LIKELY).exp() - 1, 0)

    def logarithmic(self, points: Tensor, warped: Tensor, change: Tensor) -> Tensor:
        """log(1 + the tolerance), which training compares with log(1 + a pixel's change)."""
        # Differences are taken before clamping, so that a title over highlights is seen.
        jump, error = (squash((points - x).clamp(-1, 1), 24) for x in (swapped(points), warped))
        (height, width), own = size_of(points), points.clamp(0, 1)
        static = 6 / (change.float() + 6)
        both = static * swapped(static)
        suspect = 2 * static * jump.abs().minimum(error.abs())
        cues = own * 4 - 2, jump, error, static * 3 - 1, swapped(static) * 3 - 1
        x = torch.cat([*cues, static * jump * 2, both * jump.abs() * 2, suspect], 1)
        x = F.pad(x, (0, -width % _COARSEST, 0, -height % _COARSEST))
        x = F.silu(self.read(F.pixel_unshuffle(x, 2)))
        # The coarse levels say whether a title switches nearby, and the fine one where its ink is.
        context = self.context(self.down(x))
        x = F.silu(self.fine(x) + F.interpolate(self.up(context), scale_factor=4.0))
        x = self.head(x)[:, :4] + enlarge(self.zone(context)[:, :1], 4)
        # The offset makes an untrained network mask nothing.
        return F.pixel_shuffle(x, 2)[..., :height, :width] * 3 - 1
