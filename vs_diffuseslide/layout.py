"""A frame's planes, in the format they came in, and how the networks see them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

type Samples = NDArray[np.generic]
"""A plane as the host holds it."""
type Planes = list[Tensor]
"""Each plane as (frames, 1, height, width). Alpha, if any, comes last."""


@dataclass(frozen=True)
class Layout:
    family: Literal["yuv", "rgb", "grey"]
    bits: int | None
    """The depth of integer samples, or None for floating point."""
    luma_weights: tuple[float, float] = (0.2126, 0.0722)
    """Of red and blue."""
    limited: bool = False

    @property
    def colours(self) -> int:
        return 1 if self.family == "grey" else 3

    @property
    def brightest(self) -> int:
        """The plane that comes closest to luma."""
        return 1 if self.family == "rgb" else 0

    @property
    def peak(self) -> float:
        return 1.0 if self.bits is None else 2.0**self.bits - 1

    @property
    def neutral(self) -> float:
        """The chroma of grey, once samples are divided by `peak`."""
        return 0.0 if self.bits is None else 2 ** (self.bits - 1) / self.peak

    def to_unit(self, samples: Tensor) -> Tensor:
        unit = samples.float()
        return unit.nan_to_num(0, 1, 0) if self.bits is None else unit.div_(self.peak)

    def to_samples(self, unit: Tensor) -> Tensor:
        if self.bits is None:
            return unit
        whole = (unit * self.peak).round_().clamp_(0, self.peak)
        return whole.to(torch.uint8 if self.bits == 8 else torch.uint16)

    def to_rgb(self, colours: Tensor) -> Tensor:
        """The colour planes, stacked at one size, as RGB with black at 0 and white at 1."""
        black, white, chroma = self.levels
        if self.family != "yuv":
            return ((colours - black) / (white - black)).expand(-1, 3, -1, -1)
        y = (colours[:, 0] - black) / (white - black)
        return self._combine(y, *((colours[:, 1:] - self.neutral) / chroma).unbind(1))

    def from_rgb(self, rgb: Tensor) -> Tensor:
        black, white, chroma = self.levels
        if self.family == "rgb":
            return black + rgb * (white - black)
        y, uv = self._separate(rgb).split([1, 2], 1)
        planes = torch.cat([black + y * (white - black), self.neutral + uv * chroma], 1)
        return planes[:, : self.colours]

    @property
    def levels(self) -> tuple[float, float, float]:
        """Black, white and the span of chroma, once samples are divided by `peak`."""
        if self.bits is None or not self.limited:
            return 0.0, 1.0, 1.0
        step = 2 ** (self.bits - 8) / self.peak
        return 16 * step, 235 * step, 224 * step

    def opponent(self, colours: Tensor) -> Tensor:
        """Luma and two centred chroma channels, from stacked colour planes, which it may reuse."""
        if self.family == "grey":
            return torch.cat([colours, torch.zeros_like(colours).expand(-1, 2, -1, -1)], 1)
        if self.family == "yuv":
            colours[:, 1:] -= self.neutral
            return colours
        return self._separate(colours)

    def plane_changes(self, changes: Tensor) -> Tensor:
        """What changes to the channels of `opponent` amount to in the colour planes."""
        rgb = self.family == "rgb"
        return self._combine(*changes.unbind(1)) if rgb else changes[:, : self.colours]

    def _combine(self, y: Tensor, u: Tensor, v: Tensor) -> Tensor:
        kr, kb = self.luma_weights
        r, b = y + (2 - 2 * kr) * v, y + (2 - 2 * kb) * u
        return torch.stack([r, (y - kr * r - kb * b) / (1 - kr - kb), b], 1)

    def _separate(self, rgb: Tensor) -> Tensor:
        kr, kb = self.luma_weights
        r, g, b = rgb.unbind(1)
        y = kr * r + (1 - kr - kb) * g + kb * b
        return torch.stack([y, (b - y) / (2 - 2 * kb), (r - y) / (2 - 2 * kr)], 1)
