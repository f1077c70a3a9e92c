"""Between a frame's own planes and the picture that a network works on.

The picture is the frame padded to whole cells or, if it is too large, shrunk. What is found on it
is scaled up and applied to the planes themselves, so they lose no detail.
"""

from dataclasses import dataclass
from math import ceil, sqrt

import torch
from torch import Tensor
from torch.nn import functional as F

from .. import kernels
from ..layout import Layout, Planes
from .warp import Size, displace_, halve, per_axis, resize, sample, size_of


@dataclass(frozen=True)
class Canvas:
    layout: Layout
    frame: Size
    pixels: int = 960 * 540
    """The most that the picture has."""
    cell: int = 4
    """Its sides are multiples of this."""
    small: int = 20_000
    """A frame with fewer pixels is doubled, since whole objects in it would fit in one cell."""

    @property
    def _scale(self) -> float:
        area = self.frame[0] * self.frame[1]
        return 2 if area < self.small else min(1, sqrt(self.pixels / area))

    @property
    def _fits(self) -> bool:
        return self._scale == 1

    @property
    def size(self) -> Size:
        whole = ceil if self._fits else round
        height, width = (self.cell * max(8, whole(n * self._scale / self.cell)) for n in self.frame)
        return height, width

    def filled(self, cell: int) -> tuple[float, float]:
        """The height and width that the frame takes up in the picture, in cells of some pixels."""
        height, width = self.frame if self._fits else self.size
        return height / cell, width / cell

    def padded(self, plane: Size) -> Size:
        """The size of the area that the picture covers, in a plane's pixels."""
        if not self._fits:
            return plane
        return self.size[0] * plane[0] // self.frame[0], self.size[1] * plane[1] // self.frame[1]

    def shrink(self, plane: Tensor) -> Tensor:
        """A plane at the picture's size."""
        (height, width), (rows, columns) = size_of(plane), self.padded(size_of(plane))
        if (rows, columns) != (height, width):
            plane = F.pad(plane, (0, columns - width, 0, rows - height), mode="replicate")
        return _rescale(plane, self.size)

    def spread(self, field: Tensor, plane: Size) -> Tensor:
        """A field that covers the picture, at a plane's size."""
        return _rescale(field, self.padded(plane))[..., : plane[0], : plane[1]]

    def towards(self, made: Planes, other: Planes, share: Tensor) -> Planes:
        """One frame moved towards another, by a share that covers the picture."""
        shares = {size: self.spread(share, size) for size in set(map(size_of, made))}
        both = zip(made, other, strict=True)
        return [own.lerp(theirs, shares[size_of(own)]) for own, theirs in both]

    def picture(self, planes: Planes) -> Tensor:
        return self.layout.opponent(self._colours(planes))

    def rgb(self, planes: Planes) -> Tensor:
        return self.layout.to_rgb(self._colours(planes))

    def _colours(self, planes: Planes) -> Tensor:
        return torch.cat([self.shrink(plane) for plane in planes[: self.layout.colours]], 1)

    def luma(self, planes: Planes) -> Tensor:
        return (
            self.picture(planes)[:, :1] if self.layout.family == "rgb" else self.shrink(planes[0])
        )

    def positions(self, flows: Tensor, plane: Size) -> Tensor:
        """Where in a plane each of its pixels is sent by flows that cover the picture."""
        (height, width), (rows, columns) = size_of(flows), self.padded(plane)
        to_plane = per_axis(2 * columns / width / plane[1], 2 * rows / height / plane[0], flows)
        return displace_(self.spread(flows * to_plane, plane))

    def mix(self, keyframes: Planes, flows: Tensor, share: Tensor) -> Planes:
        """Read two keyframes along a flow each, and mix in `share` of the second."""
        sizes = {size_of(plane) for plane in keyframes}
        if kernels.suit(*keyframes, flows, share):
            alike = {size: [x for x in keyframes if size_of(x) == size] for size in sizes}
            made = {
                size: kernels.warping.mix(alike[size], flows, share, self.padded(size))
                for size in sizes
            }
            return [made[size_of(plane)].pop(0) for plane in keyframes]
        fields = {size: (self.positions(flows, size), self.spread(share, size)) for size in sizes}
        mixed = []
        for plane in keyframes:
            positions, second = fields[size_of(plane)]
            aligned = sample(plane, positions, "bicubic")
            mixed.append(aligned[:1].lerp(aligned[1:], second))
        return mixed


def _rescale(x: Tensor, size: Size) -> Tensor:
    return halve(x) if size_of(x) == (2 * size[0], 2 * size[1]) else resize(x, size)
