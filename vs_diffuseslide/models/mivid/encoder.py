"""The stage that runs once for each source frame."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...ops.canvas import Picture
from ...ops.filters import blur, halve
from .layers import Conv, Level, Residual, deviation, rms_norm


class Features(NamedTuple):
    quarter: Tensor
    """16 channels at 1/4 size, and 32 at 1/8, for checking an alignment."""
    eighth: Tensor
    context: Tensor
    queries: Tensor
    """Descriptors at 1/8 size, to be matched against another frame's keys at 1/16."""
    keys: Tensor


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.read, self.quarter = Conv(32, 32), Residual(32)
        self.eighth = nn.Sequential(
            Conv(32, 64, 4, 2),
            Residual(64),
            Level(64, 96, Residual(96), Residual(96)),
            Conv(64, 64),
            nn.SiLU(),
        )
        self.quarter_out, self.eighth_out = Conv(32, 16, 1), Conv(64, 32 + 64 + 48, 1)
        self.key_out = Conv(64, 48, 2, 2)

    def forward(self, picture: Picture) -> Features:
        half = halve(picture.luma)
        spread = deviation(half) + 0.03
        detail = (half - blur(half, 2)) / spread
        local_contrast = detail / (blur(detail.abs(), 2) + 0.05)
        luma = (picture.luma - half.mean((2, 3), keepdim=True)) / spread
        rest = torch.cat([picture.chroma * 2 / spread, local_contrast, detail * 3], 1)
        x = F.silu(self.read(F.pixel_unshuffle(luma, 4), F.pixel_unshuffle(rest, 2)))
        quarter = self.quarter(x)
        x = self.eighth(quarter)
        eighth, context, queries = self.eighth_out(x).split([32, 64, 48], 1)
        keys = halve(queries) + 0.3 * self.key_out(x)
        return Features(
            *[rms_norm(x) for x in (self.quarter_out(quarter), eighth, context, queries, keys)]
        )
