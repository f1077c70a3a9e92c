"""Black bars and dimmed edge lines. They belong to the frame, and must not move with the scene."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from ..layout import Layout, Planes, Samples
from ..motion.warp import Size, size_of

type Insets = tuple[int, int, int, int]
"""Lines at the left, right, top and bottom."""
type Extent = tuple[float, float]

_BLOCK = 16
_FRINGE = 4
"""The most lines over which resampling and coding spread a border's edge."""
_DIMMED = 0.93
"""Of the brightness of the next line in."""
_WIDEST = 0.4
"""Of the frame, at each side. A portrait picture in a 16:9 frame leaves 0.34."""


def find_insets(first: Sequence[Samples], second: Sequence[Samples], layout: Layout) -> Insets:
    """Those that two frames share. Planes are read as they came, so no device is waited for."""

    def inset(turn: Callable[[Samples], Samples]) -> int:
        return _shared([*map(turn, first)], [*map(turn, second)], layout)

    return inset(np.transpose), inset(lambda x: x.T[::-1]), inset(np.asarray), inset(np.flipud)


def _levels(samples: Samples, layout: Layout) -> NDArray[np.float32]:
    unit = samples.astype(np.float32) / np.float32(layout.peak)
    return np.nan_to_num(unit.clip(-1, 2), copy=False) - np.float32(layout.levels[0])


def _shared(first: list[Samples], second: list[Samples], layout: Layout) -> int:
    """An edge that moves is part of the scene. A bar may hold text, but nothing that changes."""
    luma = first[layout.brightest]
    if not (one := _inset(luma, layout)):
        return 0
    if not (other := _inset(second[layout.brightest], layout)) or abs(one - other) > 1:
        return 0
    for own, theirs in zip(first[: layout.colours], second, strict=False):
        lines = min(one, other) * len(own) // len(luma)
        change = abs(_levels(own[:lines, ::2], layout) - _levels(theirs[:lines, ::2], layout))
        # The picture shows through all along the last lines. A thing that passes them does not.
        bar, fringe = change[:-_FRINGE], change[-_FRINGE:]
        if bar.size and (bar.mean() > 0.006 or bar.max() > 0.07):
            return 0
        if lines > _FRINGE and (fringe.max(1) > 0.25 + 30 * np.median(fringe, 1)).any():
            return 0
    return max(one, other)


def _inset(lines: Samples, layout: Layout) -> int:
    """How many mostly black lines come first, with the dimmed ones that lead into the picture."""
    if min(lines.shape) < 4 * _BLOCK:
        return 0
    lines = lines[:, :: lines.shape[1] // 300 + 1]
    # Bars are often coded at the other range's black.
    black = level if abs(level := float(_levels(lines[0], layout).mean())) < 0.075 else 0
    for start in range(0, int(len(lines) * _WIDEST), _BLOCK):
        shares = (_levels(lines[start : start + _BLOCK], layout) > black + 0.03).mean(1)
        if (shares > 0.5).any():
            first = max(start + int((shares > 0.5).argmax()) - 1, 0)
            break
    else:
        return 0
    means = _levels(lines[first : first + _FRINGE + 2], layout).mean(1) - black
    dimmed = int(np.cumprod(means[:-1] < _DIMMED * means[1:]).sum())
    sharp = means[0] < 0.25 * means[min(dimmed, 2)] if first else dimmed <= _FRINGE
    return first + min(dimmed, _FRINGE) if sharp else 0


@dataclass(frozen=True)
class Borders:
    insets: Insets
    frame: Size

    def __bool__(self) -> bool:
        return any(self.insets)

    def _inner(self, size: Size, covers: Extent | None = None) -> tuple[slice, slice]:
        """The rows and columns clear of them, in a plane whose frame has the size `covers`."""
        left, right, top, bottom = self.insets

        def span(axis: int, before: int, after: int) -> slice:
            scale = (covers or size)[axis] / self.frame[axis]
            stop = int((self.frame[axis] - after) * scale + 1e-6) if after else size[axis]
            return slice(start := ceil(before * scale - 1e-6), max(stop, start + 1))

        return span(0, top, bottom), span(1, left, right)

    def cleared(self, x: Tensor, covers: Extent | None = None) -> Tensor:
        """With the picture's own edge repeated over them, as it is beyond a frame."""
        if not self:
            return x
        (height, width), (rows, columns) = size_of(x), self._inner(size_of(x), covers)
        sides = columns.start, width - columns.stop, rows.start, height - rows.stop
        return F.pad(x[..., rows, columns], sides, mode="replicate")

    def clear(self, like: Tensor, covers: Extent) -> Tensor:
        """1 in the cells that they leave clear, and otherwise 0."""
        mask = like.new_zeros(1, 1, *size_of(like))
        mask[..., *self._inner(size_of(like), covers)] = 1
        return mask

    def restore(self, made: Planes, keyframes: Planes, t: float) -> Planes:
        """Put them back, in place, round a frame made from cleared keyframes."""
        for plane, keys in zip(made, keyframes, strict=True) if self else ():
            rows, columns = self._inner(size_of(plane))
            _restore(plane[..., rows, :].mT, keys[..., rows, :].mT, columns, t)
            _restore(plane, keys, rows, t)
        return made


def _restore(made: Tensor, keys: Tensor, inner: slice, t: float) -> None:
    """Rows outside are cross-faded. The nearest get as much of the picture as shows through."""
    start, stop = inner.start, inner.stop
    for border, fringe, edge in (
        (slice(0, start), slice(max(start - _FRINGE, 0), start), start),
        (slice(stop, None), slice(stop, stop + _FRINGE), stop - 1),
    ):
        if not (own := keys[..., fringe, :]).numel():
            continue
        made[..., border, :] = keys[:1, :, border].lerp(keys[1:, :, border], t)
        beside = keys[..., edge, None, :]
        varies = beside - beside.mean(3, keepdim=True)
        shows = ((own - own[..., :1]) * varies).sum((0, 3), True) / (varies.square().sum() + 1e-3)
        moved = made[..., edge, None, :] - beside[:1].lerp(beside[1:], t)
        made[..., fringe, :] += torch.where(shows > 0.05, shows.clamp_max(1), 0) * moved
