"""What is the same in two keyframes, and is copied exactly unless something crosses it."""

import torch
from torch import Tensor

from .. import kernels
from ..layout import Planes
from ..motion.canvas import Canvas
from ..motion.warp import sample, size_of
from .masks import differ, grow, is_set, to_size

_MARGIN = 3
"""The flow is a little unsure of an object's outline, so this much round solid parts counts."""


class Stillness:
    def __init__(self, keyframes: Planes, canvas: Canvas) -> None:
        self._keyframes, self._canvas = keyframes, canvas
        self._levels = [plane.aminmax() for plane in keyframes]
        changes: dict[tuple[int, int], Tensor] = {}
        for plane in keyframes:
            differs = differ(plane[:1], plane[1:], 0.0)
            changes[size_of(plane)] = differs | changes.get(size_of(plane), differs)
        self._changed = changed = changes.pop(canvas.frame)
        for smaller in changes.values():
            changed |= to_size(smaller, canvas.frame)
        # Pixels also match by chance, so only those in a matching patch of 5x5 count.
        self._same = grow(~grow(changed, 2), 2)
        self._nowhere = changed.is_cpu and not is_set(self._same)
        if not self._nowhere:
            self._bars = _bars(changed)

    def keep(self, made: Planes, flows: Tensor) -> Planes:
        # Sharp resampling overshoots, and must not make levels that neither keyframe has.
        made = [
            plane.clamp_min(low).clamp_max_(high)
            for plane, (low, high) in zip(made, self._levels, strict=True)
        ]
        if self._nowhere:
            return made
        crossing = self._crossings(flows)
        moving = ~self._same | (~self._bars & (crossing | grow(~grow(~crossing, 1), _MARGIN)))
        masks = {size: to_size(moving, size) for size in set(map(size_of, made))}
        both = zip(made, self._keyframes, strict=True)
        return [torch.where(masks[size_of(own)], own, keys[:1], out=own) for own, keys in both]

    def _crossings(self, flows: Tensor) -> Tensor:
        """Where something passes between the keyframes without being there in either."""
        canvas, changed = self._canvas, self._changed
        luma = self._keyframes[canvas.layout.brightest]
        if kernels.suit(luma, flows):
            covers = canvas.padded(canvas.frame)
            return kernels.warping.crossings(luma, changed, flows, covers)
        positions = canvas.positions(flows, canvas.frame)
        seen = sample(torch.cat([luma, changed.expand_as(luma)], 1), positions, "nearest")
        (first, left), (second, arrived) = seen
        # It leaves one place and arrives at another, or at least both show the same new thing here.
        agreed = (first - second).abs() * 8 < (first + second - 2 * luma[:1]).abs()
        return (left * arrived > 0) | agreed


def _bars(changed: Tensor) -> Tensor:
    """Unchanged rows or columns between an edge of the frame and a picture that changes."""
    counted, found = changed.view(torch.uint8).float(), []
    for along, across in ((2, 3), (3, 2)):
        share = counted.mean(across, keepdim=True)
        bars = torch.zeros_like(share, dtype=torch.bool)
        for turn in ([], [along]):
            ordered = share.flip(turn)
            lines = (ordered > 0).cumsum(along)
            bounded = (ordered * (lines <= 4)).amax() > 0.3
            bars |= ((lines == 0) & bounded).flip(turn)
        found.append(bars.expand_as(changed).contiguous())
    return found[0] | found[1]
