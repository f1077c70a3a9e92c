"""Converting samples to and from linear light, in which motion blur is accumulated."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .filters import Size, size_of, subsample
from .layout import Layout

_LINEAR, _PQ, _HLG = 8, 16, 18
"""Transfers, by their numbers in ITU-T H.273. Any other is taken for a gamma of 2.2."""
_M1, _M2, _C1, _C2, _C3 = 2610 / 16384, 2523 / 32, 107 / 128, 2413 / 128, 299 / 16
_A, _B, _C = 0.17883277, 0.28466892, 0.55991073


@dataclass(frozen=True)
class Light:
    layout: Layout
    transfer: int
    sizes: tuple[Size, ...]
    """The height and width of each plane."""

    def linear(self, samples: list[Tensor]) -> list[Tensor]:
        """Linear RGB as one (N, 3, H, W) tensor, followed by any alpha plane."""
        planes, count = self.layout.to_planes(samples), self.layout.colours
        # Chroma is repeated here and averaged on the way back, so what is still stays exact.
        size = size_of(planes[0])
        full = [x if size_of(x) == size else F.interpolate(x, size) for x in planes[:count]]
        coded = self.layout.to_rgb(torch.cat(full, 1))
        return [coded.sign() * self._decoded(coded.abs()), *planes[count:]]

    def samples(self, sums: list[Tensor], count: Tensor) -> list[Tensor]:
        """The samples of the mean frame, given linear-light sums over `count` frames."""
        light, *alpha = (x / count for x in sums)
        colours = self.layout.from_rgb(light.sign() * self._coded(light.abs())).split(1, 1)
        planes = [subsample(x, size) for x, size in zip(colours, self.sizes, strict=False)]
        return self.layout.to_samples([*planes, *alpha])

    def _decoded(self, x: Tensor) -> Tensor:
        if self.transfer == _PQ:
            root = x.clamp_max(1.5) ** (1 / _M2)
            return ((root - _C1).clamp_min(0) / (_C2 - _C3 * root)) ** (1 / _M1)
        if self.transfer == _HLG:
            return torch.where(x <= 0.5, x * x / 3, (((x.clamp_max(4) - _C) / _A).exp() + _B) / 12)
        return x if self.transfer == _LINEAR else x.clamp_max(1e15) ** 2.2

    def _coded(self, x: Tensor) -> Tensor:
        if self.transfer == _PQ:
            return ((_C1 + _C2 * x**_M1) / (1 + _C3 * x**_M1)) ** _M2
        if self.transfer == _HLG:
            logarithmic = _A * (12 * x - _B).clamp_min(1e-6).log() + _C
            return torch.where(x <= 1 / 12, (3 * x).sqrt(), logarithmic)
        return x if self.transfer == _LINEAR else x ** (1 / 2.2)
