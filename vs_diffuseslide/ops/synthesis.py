"""The fields that say how to make a new frame, and applying them to planes of any size."""

from typing import NamedTuple

import torch
from torch import Tensor

from .canvas import Picture
from .filters import Size, enlarge, resize, size_of, subsample
from .layout import Layout, Planes
from .pairs import sides
from .warp import sample, sampling_grid


class Synthesis(NamedTuple):
    """Each field covers the whole frame, at a size of its own."""

    flows: Tensor
    """(2N, 2, H, W): from the new frame to each of its source frames."""
    mask: Tensor
    """The second warped frame's share."""
    still: Tensor
    """The share of the plain cross-fade."""
    residual: Picture | None = None
    keep: Tensor | None = None
    """The noisy frame's share, in a step of the sampler."""


class Blend(NamedTuple):
    """A synthesis's masks at the frame's size."""

    mask: Tensor
    still: Tensor
    residual_gain: Tensor | float = 1.0

    @staticmethod
    def of(synthesis: Synthesis, size: Size) -> "Blend":
        return Blend(resize(synthesis.mask, size), resize(synthesis.still, size))


def align(pairs: Planes, flows: Tensor, insets: Tensor | None = None) -> tuple[Planes, Tensor]:
    """The warped planes, and the first's sampling grid. Subsampled chroma is read bilinearly.

    Whatever would be read under `insets`, as in `sampling_grid`, is the picture's own edge.
    """
    sizes, grids, aligned = [size_of(plane) for plane in pairs], [], {}
    for size in dict.fromkeys(sizes):
        alike = torch.cat([plane for plane in pairs if size_of(plane) == size], 1)
        grids.append(sampling_grid(flows, size, insets))
        mode = "bicubic" if size == sizes[0] else "bilinear"
        aligned[size] = list(sample(alike, grids[-1], mode).split(1, 1))
    return [aligned[size].pop(0) for size in sizes], grids[0]


def compose(
    pairs: Planes,
    aligned: Planes,
    blend: Blend,
    residual: Picture | None,
    t: Tensor,
    layout: Layout,
) -> Planes:
    """Blend the aligned frames, add the residual, and mix in the cross-fade."""
    residuals, frame = _residuals(residual, layout) if residual else [], []
    for n, (plane, warped) in enumerate(zip(pairs, aligned, strict=True)):
        size = size_of(plane)
        mask, still, gain = (subsample(x, size) if torch.is_tensor(x) else x for x in blend)
        mixed = torch.lerp(*sides(warped), mask)
        if n < len(residuals):
            mixed = mixed + resize(residuals[n], size, "bicubic") * gain
        frame.append(mixed.lerp(torch.lerp(*sides(plane), t), still))
    return frame


def _residuals(residual: Picture, layout: Layout) -> Planes:
    if layout.family == "rgb":
        yuv = torch.cat([residual.luma, enlarge(residual.chroma)], 1)
        return list(layout.combine(yuv).split(1, 1))
    return [residual.luma, *residual.chroma.split(1, 1)][: layout.colours]
