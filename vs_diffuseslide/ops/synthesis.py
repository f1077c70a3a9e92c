"""The fields that say how to make a new frame, and applying them to planes of any size."""

from typing import NamedTuple

import torch
from torch import Tensor

from .canvas import Picture
from .filters import enlarge, resize, size_of, subsample
from .layout import Layout, Planes
from .pairs import sides, twice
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


def compose(
    synthesis: Synthesis,
    pairs: Planes,
    t: Tensor,
    layout: Layout,
    faded: Tensor | None = None,
    insets: Tensor | None = None,
) -> Planes:
    """Warp both frames, blend them, add the residual, and mix in the cross-fade.

    Pixels that are `faded` get the cross-fade alone. Nothing is read beyond the `insets`.
    """
    residuals = _residuals(synthesis.residual, layout) if synthesis.residual else []
    frame: dict[int, Tensor] = {}
    for size in dict.fromkeys(map(size_of, pairs)):
        grid = sampling_grid(synthesis.flows, size, None if insets is None else twice(insets))
        mask, still = resize(synthesis.mask, size), resize(synthesis.still, size)
        still = still if faded is None else still.maximum(subsample(faded.float(), size))
        # Subsampled chroma is smooth enough for bilinear sampling.
        mode = "bicubic" if size == size_of(pairs[0]) else "bilinear"
        alike = {n: plane for n, plane in enumerate(pairs) if size_of(plane) == size}
        warped = sample(torch.cat(list(alike.values()), 1), grid, mode).split(1, 1)
        for (n, plane), aligned in zip(alike.items(), warped, strict=True):
            blend = torch.lerp(*sides(aligned), mask)
            blend = blend + resize(residuals[n], size, "bicubic") if n < len(residuals) else blend
            frame[n] = blend.lerp(torch.lerp(*sides(plane), t), still)
    return [frame[n] for n in range(len(pairs))]


def _residuals(residual: Picture, layout: Layout) -> Planes:
    if layout.family == "rgb":
        yuv = torch.cat([residual.luma, enlarge(residual.chroma)], 1)
        return list(layout.combine(yuv).split(1, 1))
    return [residual.luma, *residual.chroma.split(1, 1)][: layout.colours]
