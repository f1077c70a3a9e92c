"""A frame's planes, in the format they came in, and how the networks see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from numpy.typing import NDArray
from torch import Tensor

type Samples = NDArray[Any] | Tensor
"""A plane as the caller holds it."""
type Planes = list[Tensor]
"""Each plane as (frames, 1, height, width). Alpha, if any, comes last."""

_LARGEST = 1e30
"""Beyond this, sums of floating-point samples could overflow."""


_BT601, _BT709, _BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)
_MATRICES = {1: _BT709, 5: _BT601, 6: _BT601, 9: _BT2020, 10: _BT2020}


def luma_weights(family: str, matrix: int, width: int, height: int) -> tuple[float, float]:
    """Kr and Kb for an ITU-T H.273 matrix code. An unknown one is guessed, as players do."""
    standard_definition = family == "yuv" and width <= 1024 and height <= 576
    return _MATRICES.get(matrix, _BT601 if standard_definition else _BT709)


@dataclass(frozen=True)
class Layout:
    family: Literal["yuv", "rgb", "grey"]
    bits: int | None
    """The depth of integer samples, or None for floating point."""
    luma_weights: tuple[float, float] = _BT709
    """Kr and Kb."""
    limited: bool = False
    packed: bool = False
    """Whether all channels are in one (height, width, channels) array, and not one each."""
    alpha: "Layout | None" = None
    """The layout of the last plane if it is alpha, which may have another depth."""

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

    def to_planes(self, samples: Sequence[Tensor]) -> Planes:
        """Scale batches of samples to 0..1. 16-bit ones come as int16, which every runtime has."""
        planes = samples[0].unbind(3) if self.packed else samples
        return [own._to_unit(x[:, None]) for own, x in zip(self._each, planes, strict=False)]

    def to_samples(self, planes: Planes) -> list[Tensor]:
        samples = [own._from_unit(x)[:, 0] for own, x in zip(self._each, planes, strict=False)]
        return [torch.stack(samples, 3)] if self.packed else samples

    def luma_of(self, planes: Planes) -> Tensor:
        if self.family != "rgb":
            return planes[0]
        kr, kb = self.luma_weights
        return kr * planes[0] + (1 - kr - kb) * planes[1] + kb * planes[2]

    def luma(self, samples: Tensor) -> Tensor:
        """The plane closest to luma, from 0 to 1, given the array of samples that holds it."""
        return self._to_unit((samples[..., self.brightest] if self.packed else samples)[:, None])

    @property
    def _each(self) -> list["Layout"]:
        return [self] * self.colours + ([self.alpha] if self.alpha else [])

    def _to_unit(self, samples: Tensor) -> Tensor:
        x = samples.float()
        if self.bits is None:
            # Infinite and huge values are clamped to the range of the rest of their plane.
            sane = torch.where(x.abs() < _LARGEST, x, 0)
            darkest, brightest = sane.amin((2, 3), True), sane.amax((2, 3), True)
            return torch.where(x.isnan(), 0, x).clamp(darkest, brightest)
        if self.bits == 16:
            x = torch.where(x < 0, x + 2.0**16, x)
        return x * (1 / self.peak)

    def _from_unit(self, x: Tensor) -> Tensor:
        if self.bits is None:
            return x
        whole = (x * self.peak).round().clamp(0, self.peak)
        if self.bits == 8:
            return whole.to(torch.uint8)
        return torch.where(whole < 2**15, whole, whole - 2**16).to(torch.int16)

    def to_rgb(self, colours: Tensor) -> Tensor:
        """The colour planes, stacked at one size, as RGB with black at 0 and white at 1."""
        black, white, chroma = self.levels
        if self.family != "yuv":
            return ((colours - black) / (white - black)).expand(-1, 3, -1, -1)
        y = (colours[:, :1] - black) / (white - black)
        return self.combine(torch.cat([y, (colours[:, 1:] - self.neutral) / chroma], 1))

    def from_rgb(self, rgb: Tensor) -> Tensor:
        black, white, chroma = self.levels
        if self.family == "rgb":
            return black + rgb * (white - black)
        y, uv = self.separate(rgb).split([1, 2], 1)
        planes = torch.cat([black + y * (white - black), self.neutral + uv * chroma], 1)
        return planes[:, : self.colours]

    @property
    def levels(self) -> tuple[float, float, float]:
        """Black, white and the span of chroma, once samples are divided by `peak`."""
        if self.bits is None or not self.limited:
            return 0.0, 1.0, 1.0
        step = 2 ** (self.bits - 8) / self.peak
        return 16 * step, 235 * step, 224 * step

    def combine(self, yuv: Tensor) -> Tensor:
        """Luma and zero-centred chroma to RGB. `separate` is the inverse."""
        kr, kb = self.luma_weights
        y, u, v = yuv.unbind(1)
        r, b = y + (2 - 2 * kr) * v, y + (2 - 2 * kb) * u
        return torch.stack([r, (y - kr * r - kb * b) / (1 - kr - kb), b], 1)

    def separate(self, rgb: Tensor) -> Tensor:
        kr, kb = self.luma_weights
        r, g, b = rgb.unbind(1)
        y = kr * r + (1 - kr - kb) * g + kb * b
        return torch.stack([y, (b - y) / (2 - 2 * kb), (r - y) / (2 - 2 * kr)], 1)
