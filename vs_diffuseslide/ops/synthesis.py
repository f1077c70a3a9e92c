"""Synthesis fields (flows, blend mask and residual), and applying them to planes of any size."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from . import alpha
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
    """The blend weight of the second warped frame."""
    still: Tensor
    """The blend weight of the unwarped cross-fade."""
    residual: Picture | None = None


def compose(
    synthesis: Synthesis,
    pairs: Planes,
    t: Tensor,
    layout: Layout,
    faded: Tensor | None = None,
    insets: Tensor | None = None,
    restore: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> Planes:
    """Warp both frames, blend them, mix in the cross-fade, and add the residual.

    `faded` pixels get the cross-fade alone. Sampling is clamped to the area inside the `insets`.
    `restore` maps the blend's luma and the warped frames' difference to a luma correction.
    """
    count, weighted = len(pairs), alpha.weighted(pairs, layout)
    blends, moved, stills = _blended(synthesis, [*pairs, *weighted], t, faded, insets)
    frame = alpha.unweighted(blends[:count], blends[count:])
    # The networks cannot tell colour from alpha, so their corrections are masked at matte edges.
    even = alpha.evenness(frame[-1]) if count > layout.colours else None

    def add(changes: Planes) -> Planes:
        if even is not None:
            changes = [x * subsample(even, size_of(x)) for x in changes]
        return [x + y for x, y in zip(frame, changes, strict=False)] + frame[len(changes) :]

    if synthesis.residual:
        residuals = zip(_residuals(synthesis.residual, layout), stills, strict=False)
        frame = add([resize(x, size_of(still), "bicubic") * (1 - still) for x, still in residuals])
    if restore is not None:
        first, second = sides(layout.luma_of(moved))
        change = restore(layout.luma_of(frame), second - first)
        change = change if faded is None else change * (1 - faded)
        frame = add([change] * (3 if layout.family == "rgb" else 1))
    return frame


def _blended(
    synthesis: Synthesis, pairs: Planes, t: Tensor, faded: Tensor | None, insets: Tensor | None
) -> tuple[Planes, Planes, Planes]:
    """For each plane: its blend, its two warped frames, and the cross-fade's weight."""
    results: dict[int, tuple[Tensor, Tensor, Tensor]] = {}
    for size in dict.fromkeys(map(size_of, pairs)):
        grid = sampling_grid(synthesis.flows, size, None if insets is None else twice(insets))
        mask, still = resize(synthesis.mask, size), resize(synthesis.still, size)
        still = still if faded is None else still.maximum(subsample(faded.float(), size))
        # Subsampled chroma is smooth enough for bilinear sampling.
        mode = "bicubic" if size == size_of(pairs[0]) else "bilinear"
        alike = {n: plane for n, plane in enumerate(pairs) if size_of(plane) == size}
        warped = sample(torch.cat(list(alike.values()), 1), grid, mode).split(1, 1)
        for (n, plane), aligned in zip(alike.items(), warped, strict=True):
            blend = torch.lerp(*sides(aligned), mask).lerp(torch.lerp(*sides(plane), t), still)
            results[n] = blend, aligned, still
    blends, moved, stills = zip(*(results[n] for n in range(len(pairs))), strict=True)
    return list(blends), list(moved), list(stills)


def _residuals(residual: Picture, layout: Layout) -> Planes:
    if layout.family == "rgb":
        yuv = torch.cat([residual.luma, enlarge(residual.chroma)], 1)
        return list(layout.combine(yuv).split(1, 1))
    return [residual.luma, *residual.chroma.split(1, 1)][: layout.colours]
