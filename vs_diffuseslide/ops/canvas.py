"""Between a frame's own planes and the picture that a network works on.

The picture is the whole frame at a working size. What is found on it is scaled up and applied to
the planes themselves, so they lose no detail.
"""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import torch
from torch import Tensor

from .filters import Size, fit, halve, resize, squash
from .layout import Layout, Planes

_LEAST = 20_000
"""A frame with fewer pixels is upscaled 2x, or whole objects would fit in one flow cell."""
_BELOW_BLACK, _HIDDEN_CONTRAST = 0.4, 0.25
"""The luma offset and the contrast of transparent pixels. They keep some contrast, so that flow
still tracks them: some files have a whole picture under an empty alpha."""


class Picture(NamedTuple):
    """4:2:0, with luma from 0 to 1 and two chroma channels around 0."""

    luma: Tensor
    chroma: Tensor

    def at_half(self) -> Tensor:
        """All three channels, at chroma's size."""
        return torch.cat([halve(self.luma), self.chroma], 1)


def working_size(frame: Size, pixels: int, multiple: int) -> Size:
    """The frame's own size rounded up or, if it has more than `pixels`, shrunk to about that."""
    if frame[0] * frame[1] > pixels:
        return fit(frame, pixels, multiple)
    height, width = (max(2, ceil(n / multiple)) * multiple for n in frame)
    return height, width


def motion_size(frame: Size, pixels: int, zoom: float = 1) -> Size:
    zoom = 2 if frame[0] * frame[1] < _LEAST else zoom
    return working_size((round(frame[0] * zoom), round(frame[1] * zoom)), pixels, 32)


@dataclass(frozen=True)
class Canvas:
    layout: Layout
    size: Size

    def picture(self, planes: Planes) -> Picture:
        """Transparency maps to below black, so that any matte has an outline for flow to track."""
        luma, chroma = self._opaque(planes[: self.layout.colours])
        if len(planes) == self.layout.colours:
            return Picture(luma, chroma)
        clear = 1 - self._stacked([planes[-1].clamp(0, 1)], self.size)
        seen = 1 - (1 - _HIDDEN_CONTRAST) * clear
        return Picture(luma * seen - _BELOW_BLACK * clear, chroma * halve(seen))

    def _opaque(self, colours: Planes) -> Picture:
        layout, half = self.layout, (self.size[0] // 2, self.size[1] // 2)
        if layout.bits is None:
            colours = [_tone_mapped(plane) for plane in colours]
        if layout.family == "rgb":
            luma, chroma = layout.separate(self._stacked(colours, self.size)).split([1, 2], 1)
            return Picture(luma, halve(chroma))
        luma = self._stacked(colours[:1], self.size)
        if layout.family == "grey":
            return Picture(luma, luma.new_zeros(luma.shape[0], 2, *half))
        return Picture(luma, self._stacked(colours[1:], half) - layout.neutral)

    def rgb(self, planes: Planes) -> Tensor:
        return self.layout.to_rgb(self._stacked(planes[: self.layout.colours], self.size))

    @staticmethod
    def _stacked(planes: Planes, size: Size) -> Tensor:
        return torch.cat([resize(plane, size, "bicubic") for plane in planes], 1)


def _tone_mapped(plane: Tensor) -> Tensor:
    """Logarithmic beyond 1 either way, so that highlights neither vanish nor swamp the rest."""
    usual = plane.clamp(-1, 1)
    return usual + squash(plane - usual, 4) / 4
