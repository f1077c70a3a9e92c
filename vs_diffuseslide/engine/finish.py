"""The last stage: what is still, fixed to the frame or protected is put back exactly."""

from functools import cache
from itertools import pairwise

import torch
from torch import Tensor

from ..layout import Planes
from ..memo import Memo
from ..motion.paths import Alignment
from ..motion.polish import CELL
from ..motion.warp import size_of
from .keyframes import Keyframes, Pair, upload
from .masks import to_size
from .overlays import Overlays, find_overlays, followed, steady_pixels
from .shots import Shots, Spot
from .stillness import Stillness


class Finisher:
    def __init__(self, keyframes: Keyframes, shots: Shots) -> None:
        self._keyframes, self._shots = keyframes, shots
        self._overlays = Memo[Pair, Overlays | None](1)
        self._stillness = Memo[Pair, Stillness](1)
        self._steady = Memo[Pair, Tensor](6)

    def between(self, made: Planes, spot: Spot, alignment: Alignment) -> Planes:
        """Finish a frame that lies between two keyframes."""
        if overlays := self._overlays_of(spot.pair):
            made = overlays.pin(made, self._keyframes.scene(spot.pair), alignment, float(spot.t))
            made = self._keyframes.bordered(made, spot.pair, float(spot.t))
        return self.protected(self._keep_still(made, spot.pair, alignment), spot.pair.first)

    def beyond(self, made: Planes, spot: Spot, alignment: Alignment) -> Planes:
        """Finish a frame that carries on past the end of its shot, from the pair before."""
        key, keyframes = spot.pair.first, self._keyframes
        before = self._shots.pair_at(key - 1)
        if overlays := self._overlays_of(before):
            last = Overlays(overlays.masks[[1, 1]], keyframes.canvas)
            borders, twice = keyframes.borders(before), keyframes.both(Pair(key, key))
            made = last.pin(made, [borders.cleared(plane) for plane in twice], alignment, 0.0)
            made = borders.restore(made, twice, 0)
        return self.protected(self._keep_still(made, Pair(key, before.first), alignment), key)

    def _keep_still(self, made: Planes, pair: Pair, alignment: Alignment) -> Planes:
        both, canvas = self._keyframes.both(pair), self._keyframes.canvas
        return self._stillness.get(pair, lambda: Stillness(both, canvas)).keep(
            made, alignment.flows
        )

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

    def _overlays_of(self, pair: Pair) -> Overlays | None:
        return self._overlays.get(pair, lambda: self._find(pair))

    def _find(self, pair: Pair) -> Overlays | None:
        """Each keyframe's overlays and protected regions, if there are any."""
        keyframes, flows = self._keyframes, self._shots.flows(pair)
        canvas, masks = keyframes.canvas, None
        assert flows is not None
        zoom = canvas.padded(canvas.frame)[1] / canvas.size[1] * CELL
        x, y = (flows[0].vectors[0, :, ::2, ::2].flatten(1).median(1).values * zoom).tolist()
        if 1 <= max(abs(x), abs(y)) < min(canvas.frame) - 1:
            keys = [k for k in range(pair.first - 2, pair.first + 1) if self._shots.exists(k)]
            keys += [k for k in range(pair.second, pair.second + 3) if self._shots.exists(k)]
            steady = [self._steady_in(Pair(*step)) for step in pairwise(keys)]
            # A border's edge stays put too, but is no overlay.
            borders = keyframes.borders(pair)
            lumas = keyframes.scene(pair)[canvas.layout.brightest].split(1)

            @cache
            def moving() -> Tensor:
                vectors = torch.cat([flow.vectors for flow in flows])
                cells = followed(keyframes.pictures(pair)[:, :1], vectors)
                return canvas.spread(cells, canvas.frame) > 0

            pan = round(x), round(y)
            masks = find_overlays(lumas, steady, keys.index(pair.first), pan, moving)
            if borders and masks is not None:
                masks &= borders.clear(masks, canvas.frame) > 0
        first, second = (self._mask(key) for key in pair)
        if first is not None and second is not None:
            given = torch.cat([first, second]) > 0.99
            masks = given if masks is None else masks | given
        return None if masks is None else Overlays(masks, canvas)

    def _lumas(self, pair: Pair) -> list[Tensor]:
        return [self._keyframes.planes(key)[self._keyframes[key].layout.brightest] for key in pair]

    def _steady_in(self, pair: Pair) -> Tensor:
        return self._steady.get(pair, lambda: steady_pixels(*self._lumas(pair)))
