"""What must not move: still regions, bars, overlays and protected regions.

They are masked once for each pair, kept out of what is read along the motion, and put back exactly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..analysis import letterbox, stillness
from ..analysis.overlays import find_overlays
from ..ops.filters import dilate, size_of, subsample
from ..ops.layout import Layout, Planes
from ..ops.pairs import sides, twice
from ..ops.synthesis import Blend
from ..ops.warp import sample

_FRINGE = 2
"""Pixels round an overlay that anti-aliasing and resampling mix with it."""


class Masks(NamedTuple):
    """Of a batch of pairs, at the frame's size."""

    labels: Tensor
    """For each frame: 1 where the pair differs, plus 2 where an overlay covers the scene."""
    same: Tensor
    held: Tensor
    """Where the first frame's overlay is shown."""
    faded: Tensor
    """Bars, and the rims of overlays that both frames have."""
    switching: Tensor
    """Round the second frame's overlays, where a cross-fade could show them early."""
    insets: Tensor
    """(N, 4): the shares of the frame that bars take at its left, right, top and bottom."""

    @property
    def area(self) -> Tensor:
        """The share that lies inside the bars."""
        left, right, top, bottom = self.insets[..., None, None].split(1, 1)
        return (1 - left - right) * (1 - top - bottom)


def find_masks(
    pairs: Planes,
    layout: Layout,
    outer_lumas: Sequence[Tensor],
    exist: Tensor,
    small: Tensor,
    flows: Tensor,
    protected: Tensor | None,
) -> Masks:
    """`outer_lumas` are of the two frames before each pair and the two after, if they `exist`."""
    luma, changed = pairs[layout.brightest], stillness.changed_pixels(pairs)
    insets = letterbox.find_insets(pairs, layout)
    bars = letterbox.bars(insets, luma)
    lumas = [*outer_lumas[:2], *sides(luma), *outer_lumas[2:]]
    # A bar's edge stays put too, but is no overlay.
    inside = twice(letterbox.bars(insets + 8 * (insets > 0), luma) == 0)
    overlays = find_overlays(lumas, exist, inside, small, flows) * twice(1 - bars)
    if protected is not None:
        overlays = overlays.maximum((protected > 0.99).byte())
    rims = dilate(overlays, 1)
    covered = dilate(rims, _FRINGE - 1)
    (first, second), (first_rim, second_rim) = sides(overlays), sides(rims)
    height, width = size_of(luma)
    return Masks(
        twice(changed) + 2 * covered,
        stillness.same_regions(changed),
        first.maximum(first_rim * (1 - second_rim).maximum(second)),
        first_rim.maximum(bars),
        sides(covered)[1] * (1 - bars),
        torch.cat([insets[:, :2] / width, insets[:, 2:] / height], 1),
    )


def respect(
    masks: Masks, blend: Blend, luma: Tensor, aligned: Tensor, grid: Tensor
) -> tuple[Blend, Tensor]:
    """A blend that reads no overlay along the motion, and where the first frame goes back."""
    labels = sample(masks.labels, grid, "nearest")
    first, second = sides(labels >= 2)
    either, faded, switching = first | second, masks.faded > 0, masks.switching > 0
    # Where one frame would be read under an overlay, the other serves. Where both, nothing moves.
    stuck = first & second
    mask = torch.where(either, first.float(), blend.mask)
    still = torch.where(stuck | faded, 1, torch.where(either | switching, 0, blend.still))
    crossed = stillness.crossings(luma, aligned, (labels == 1) | (labels == 3))
    restored = ((masks.same > 0) & (faded | ~crossed)) | (masks.held > 0)
    return Blend(mask, still, (~either).float()), (restored | (stuck & switching & ~faded)).float()


def put_back(frame: Planes, pairs: Planes, share: Tensor) -> Planes:
    """Restore a share of the first source frame, exactly where it is 1.

    Sharp resampling overshoots, and must not make levels that neither source frame has.
    """
    finished = []
    for plane, both in zip(frame, pairs, strict=True):
        low, high = (
            torch.minimum(*sides(both.amin((2, 3), True))),
            torch.maximum(*sides(both.amax((2, 3), True))),
        )
        first, own = sides(both)[0], subsample(share, size_of(plane))
        finished.append(
            torch.where(own > 0.999, first, plane.maximum(low).minimum(high).lerp(first, own))
        )
    return finished
