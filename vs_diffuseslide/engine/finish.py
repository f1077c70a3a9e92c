"""What must not move: still regions, bars, overlays and protected regions.

They are masked once for each pair, and put back exactly. The network has learnt to move the picture
round an overlay that both frames show. One that switches on or off, and a protected region, are
*shunned*: nothing is read from them along the motion.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..analysis import letterbox, stillness
from ..analysis.overlays import find_overlays
from ..analysis.windows import Static
from ..models.switches import SwitchNet
from ..ops.canvas import Picture
from ..ops.filters import Size, dilate, halve, resize, size_of, subsample
from ..ops.layout import Layout, Planes
from ..ops.pairs import sides, swapped, twice
from ..ops.synthesis import Synthesis
from ..ops.warp import sample, sampling_grid


class Masks(NamedTuple):
    """Of a batch of pairs."""

    labels: Tensor
    """For each frame, at the working size: 1 where the pair differs, plus 2 where shunned."""
    same: Tensor
    """Where both frames are identical. This and the next two are (N, 1, H, W), at full size."""
    held: Tensor
    """Where the first frame's overlay is copied to the new frame."""
    bars: Tensor
    """The black bars, which are cross-faded."""
    insets: Tensor
    """(N, 4): the shares of the frame that bars take at its left, right, top and bottom."""

    @property
    def area(self) -> Tensor:
        """The share that lies inside the bars."""
        left, right, top, bottom = self.insets[..., None, None].split(1, 1)
        return (1 - left - right) * (1 - top - bottom)

    def shunning_all(self) -> "Masks":
        """With steady overlays shunned too, for flows that take no account of them."""
        added = twice(_shunned(self.held, size_of(self.labels))) & (self.labels < 2)
        return self._replace(labels=self.labels + 2 * added.byte())


def find_masks(
    pairs: Planes,
    layout: Layout,
    windows: Sequence[Static],
    small: Tensor,
    flows: Tensor,
    protected: Tensor | None,
    switch_net: SwitchNet,
) -> Masks:
    luma, same = pairs[layout.brightest], stillness.same_regions(pairs)
    insets = letterbox.find_insets(pairs, layout)
    bars = letterbox.bars(insets, luma)
    steady, switching = find_overlays(luma, windows, insets, flows, switch_net)
    shunned = switching * twice(1 - bars)
    if protected is not None:
        shunned = shunned.maximum((protected > 0.99).byte())
    working, (height, width) = (2 * int(small.shape[2]), 2 * int(small.shape[3])), size_of(luma)
    return Masks(
        twice((_coverage(same, working) < 0.1).byte()) + 2 * _shunned(shunned, working).byte(),
        same,
        (steady * (1 - bars)).maximum(sides(shunned)[0]),
        bars,
        torch.cat([insets[:, :2] / width, insets[:, 2:] / height], 1),
    )


def _shunned(overlay: Tensor, size: Size) -> Tensor:
    """The smaller pixels that touch an overlay or its anti-aliased rim."""
    return _coverage(dilate(overlay, 1), size) > 0.01


def _coverage(mask: Tensor, size: Size) -> Tensor:
    """The share of each smaller pixel that a mask covers. Whole blocks are quickest to average."""
    height, width = size_of(mask)
    most = max(int(height / size[0] + 0.1), 1)
    block = max(n for n in range(1, most + 1) if height % n == width % n == 0)
    return resize(subsample(mask.float(), (height // block, width // block)), size)


def mask_overlays(
    masks: Masks, synthesis: Synthesis, small: Tensor, aligned: Tensor
) -> tuple[Synthesis, Tensor]:
    """A synthesis that reads nothing that is shunned, and where the first frame goes back.

    `small` is the pair's luma at half the working size, and `aligned` the same once warped.
    """
    size, frame = size_of(masks.labels), size_of(masks.same)
    labels = sample(masks.labels, grid := sampling_grid(synthesis.flows, size), "nearest")
    (first, second), arriving = sides(labels >= 2), sides(masks.labels)[1] >= 2
    # If one warp samples an overlay, use the other. If both do, cross-fade without motion.
    either, stuck = first | second, first & second
    mask = torch.where(either, first.float(), resize(synthesis.mask, size))
    # A cross-fade could show the second frame's overlay early.
    still = torch.where(
        either | arriving, (stuck & ~arriving).float(), resize(synthesis.still, size)
    )
    if residual := synthesis.residual:
        clear = 1 - either.float()
        residual = Picture(residual.luma * clear, residual.chroma * halve(clear))
    changed, beyond = (labels == 1) | (labels == 3), (grid.abs().amax(3) > 1)[:, None]
    # What enters or leaves the frame is seen in only one of the two.
    changed = changed | (beyond & swapped(changed & ~beyond))
    own = sides(masks.labels)[0]
    crossed = stillness.crossings(small, aligned, changed, (own == 0) | (own == 2))
    # One field is enlarged for both: 1 where something crosses, and -1 where the first frame stays.
    events = resize(torch.where(stuck & arriving, -1, crossed.float()), frame)
    bars = masks.bars > 0
    restored = (
        (masks.held > 0) | ((masks.same > 0) & (bars | (events < 0.3))) | ((events < -0.1) & ~bars)
    )
    return Synthesis(synthesis.flows, mask, still, residual), restored.float()


def restore_static(frame: Planes, pairs: Planes, share: Tensor) -> Planes:
    """Restore a share of the first source frame, exactly where it is 1.

    Sharp resampling overshoots, and must not make levels that neither source frame has.
    """
    finished, shares = [], {size: subsample(share, size) for size in set(map(size_of, frame))}
    for plane, both in zip(frame, pairs, strict=True):
        low, high = (
            torch.minimum(*sides(both.amin((2, 3), True))),
            torch.maximum(*sides(both.amax((2, 3), True))),
        )
        first, own = sides(both)[0], shares[size_of(plane)]
        finished.append(torch.where(own > 0.999, first, plane.clamp(low, high).lerp(first, own)))
    return finished
