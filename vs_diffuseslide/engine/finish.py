"""The last stage: what is still, fixed to the frame or protected is put back exactly."""

import torch
from torch import Tensor

from ..layout import Planes
from ..motion.canvas import Canvas
from ..motion.paths import Alignment
from ..motion.polish import CELL
from ..motion.warp import sample, size_of
from .keyframes import Keyframes, Pair, upload
from .masks import grow, to_size
from .memo import Memo
from .overlays import find_overlays, pin
from .shots import Shots, Spot


class Finisher:
    def __init__(self, keyframes: Keyframes, shots: Shots) -> None:
        self._keyframes, self._shots = keyframes, shots
        self._overlays = Memo[Pair, Tensor | None](2)

    def between(self, made: Planes, spot: Spot, alignment: Alignment) -> Planes:
        """Finish a frame that lies between two keyframes."""
        canvas, both = self._keyframes.canvas, self._keyframes.both(spot.pair)
        if (overlays := self._overlays_of(spot.pair)) is not None:
            made = pin(made, both, canvas, overlays, alignment, float(spot.t))
        return self.protected(_keep_still(made, both, canvas, alignment.flows), spot.pair.first)

    def beyond(self, made: Planes, spot: Spot, alignment: Alignment) -> Planes:
        """Finish a frame that carries on past the end of its shot, from the pair before."""
        key, canvas = spot.pair.first, self._keyframes.canvas
        before = self._shots.pair_at(key - 1)
        if (overlays := self._overlays_of(before)) is not None:
            last = overlays[[1, 1]]
            made = pin(made, self._keyframes.both(Pair(key, key)), canvas, last, alignment, 0.0)
        both = self._keyframes.both(Pair(key, before.first))
        return self.protected(_keep_still(made, both, canvas, alignment.flows), key)

    def protected(self, made: Planes, key: int) -> Planes:
        if (mask := self._mask(key)) is None:
            return made
        both = zip(made, self._keyframes.planes(key), strict=False)
        return [plane.lerp(source, to_size(mask, size_of(plane))) for plane, source in both]

    def _mask(self, key: int) -> Tensor | None:
        if (mask := self._keyframes[key].protect) is None:
            return None
        [plane] = upload(mask, self._keyframes.device)
        return mask.layout.to_rgb(plane)[:, :1].clamp(0, 1)

    def _overlays_of(self, pair: Pair) -> Tensor | None:
        return self._overlays.get(pair, lambda: self._find(pair))

    def _find(self, pair: Pair) -> Tensor | None:
        """Each keyframe's overlays and protected regions, if there are any."""
        keyframes, flows = self._keyframes, self._shots.flows(pair)
        canvas, masks = keyframes.canvas, None
        assert flows is not None
        zoom = canvas.padded(canvas.frame)[1] / canvas.size[1] * CELL
        x, y = (flows[0].vectors[0, :, ::2, ::2].flatten(1).median(1).values * zoom).tolist()
        if 1 <= max(abs(x), abs(y)) < min(canvas.frame) - 1:
            around = [pair.first - 2, pair.first - 1, *pair, pair.second + 1, pair.second + 2]
            plane = _brightness(canvas)
            lumas = {k: keyframes.planes(k)[plane] for k in around if self._shots.exists(k)}
            masks = find_overlays(lumas, pair, (round(x), round(y)))
        first, second = (self._mask(key) for key in pair)
        if first is not None and second is not None:
            given = torch.cat([first, second]) > 0.99
            masks = given if masks is None else masks | given
        return masks


def _brightness(canvas: Canvas) -> int:
    """The plane that comes closest to it."""
    return 1 if canvas.layout.family == "rgb" else 0


def _keep_still(made: Planes, keyframes: Planes, canvas: Canvas, flows: Tensor) -> Planes:
    """Copy what is the same in both keyframes, unless something crosses it."""
    changed = torch.zeros_like(keyframes[0][:1], dtype=torch.bool)
    for plane in keyframes:
        changed |= to_size(plane[:1] != plane[1:], canvas.frame)
    # Pixels also match by chance, so only those in a matching patch of 5x5 count.
    same = grow(~grow(changed, 2), 2)
    still = None
    if same.any():
        still = same & (_bars(changed) | ~_crossed(keyframes, changed, canvas, flows))
    finished = []
    for plane, keys in zip(made, keyframes, strict=True):
        # Sharp resampling overshoots, and must not make levels that neither keyframe has.
        plane = plane.clamp(*keys.aminmax())
        if still is not None:
            plane = torch.where(~to_size(~still, size_of(plane)), keys[:1], plane)
        finished.append(plane)
    return finished


def _crossed(keyframes: Planes, changed: Tensor, canvas: Canvas, flows: Tensor) -> Tensor:
    """Where something passes between the keyframes without being there in either."""
    positions = canvas.positions(flows, canvas.frame)
    luma = keyframes[_brightness(canvas)]
    seen = sample(torch.cat([luma, changed.expand_as(luma)], 1), positions, "nearest")
    (first, left), (second, arrived) = seen
    # It leaves one place and arrives at another, or at least both show the same new thing here.
    agreed = (first - second).abs() * 8 < (first + second - 2 * luma[:1]).abs()
    crossing = (left * arrived > 0) | agreed
    # The flow is a little unsure of the object's outline, so allow a margin round solid parts.
    return crossing | grow(~grow(~crossing, 1), 3)


def _bars(changed: Tensor) -> Tensor:
    """Unchanged rows or columns between an edge of the frame and a picture that changes."""
    bars = torch.zeros_like(changed)
    for along, across in ((2, 3), (3, 2)):
        share = changed.sum(across, keepdim=True) / changed.shape[across]
        for turn in ([], [along]):
            ordered = share.flip(turn)
            lines = (ordered > 0).cumsum(along)
            bounded = (ordered * (lines <= 4)).amax() > 0.3
            bars |= ((lines == 0) & bounded).flip(turn)
    return bars
