"""Motion blur: the mean, in linear light, of new frames over the time that a shutter is open."""

from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import batched
from math import ceil

import torch
from torch import Tensor

from ..errors import Refusal
from ..ops.filters import blur, size_of
from ..ops.light import Light
from ..ops.warp import length, scaled
from ..timeline import Moment, Timeline
from .motion import Motion
from .shots import Position, Shots
from .sources import Pair

_STEP = 1.5
"""The most pixels that anything moves from one sample to the next, or it would show as ghosts."""
_LEAST, _MOST = 3, 96
_LONGEST = 64
"""Source frames that one exposure may span."""
_light = lru_cache(16)(Light)


def exposure_reach(timeline: Timeline, shutter: float) -> int:
    """How many source frames either side of a frame's own its exposure may include."""
    frames = timeline.pace() * Fraction(shutter) / 360 if shutter else 0
    if frames > _LONGEST:
        raise Refusal(
            f"shutter {shutter:g} would span {ceil(frames)} source frames at this speed, and the "
            f"limit is {_LONGEST}: give a smaller one"
        )
    return ceil(frames / 2)


class Exposure:
    """It is centred on its frame's time, and cut short by the ends of the shot."""

    def __init__(self, motion: Motion, shots: Shots, shutter: float) -> None:
        self._motion, self._shots, self._half = motion, shots, Fraction(shutter) / 720

    def render(self, n: int) -> tuple[list[Tensor], Tensor] | None:
        """A frame's samples and the confidence in them, unless nothing moves."""
        timeline, shots, motion = self._shots.timeline, self._shots, self._motion
        first, centre, last = (timeline.position(n + step * self._half) for step in (-1, 0, 1))
        if not shots.exists(centre.key):
            return None
        start, end = min(first, centre, last), max(first, centre, last)
        low = next(
            k
            for k in range(centre.key, start.key - 1, -1)
            if k == start.key or shots.cut_after(k - 1) or not shots.exists(k - 1)
        )
        high = next(
            k
            for k in range(centre.key, end.key + 2)
            if k > end.key or shots.cut_after(k) or not shots.exists(k + 1)
        )
        start, end = max(start, Moment(low, Fraction(0))), min(end, Moment(high, Fraction(0)))
        travel = sum(
            self._speed(shots.pair_at(key))
            * float(min(end.place - key, Fraction(1)) - max(start.place - key, Fraction(0)))
            for key in range(start.key, end.key + bool(end.t))
        )
        if travel < 0.2 or centre > end:
            return None
        whole = abs(last.place - centre.place) + abs(centre.place - first.place)
        count = min(max(ceil(travel * whole / (end.place - start.place) / _STEP), _LEAST), _MOST)
        times = (n + self._half * Fraction(2 * i + 1 - count, count) for i in range(count))
        moments = [x for x in map(timeline.position, times) if start <= x <= end] or [centre]
        sums: list[Tensor] = []
        confidence = torch.ones(1, 1, 1, 1, device=motion.runtime.device)
        for group in batched(map(shots.resolve, moments), motion.runtime.batch):
            for light, own in self._lights(group):
                sums = [a + b for a, b in zip(sums, light, strict=False)] if sums else light
                confidence = confidence if own is None else confidence.minimum(own)
        stage = self._light(centre.key, centre.key).samples
        return motion.runtime.one(stage, [sums], [float(len(moments))]), confidence

    def _speed(self, pair: Pair) -> float:
        """Of its fastest part, in the frame's own pixels for each source frame."""
        if not self._shots.moves(pair):
            return 0
        flow = self._motion.matched([pair])[pair].flow.vectors.float()
        (height, width), (rows, columns) = self._motion[pair.first].size, size_of(flow)
        fastest = blur(length(scaled(flow, width / columns, height / rows))).max()
        return float(fastest) / (pair.second - pair.first)

    def _light(self, *keys: int) -> Light:
        source = self._motion[keys[0]]
        sizes = tuple((x.shape[0], x.shape[1]) for x in source.planes) * 3
        return _light(self._motion.stages(*keys).canvas.layout, source.transfer, sizes[:3])

    def _lights(
        self, positions: tuple[Position, ...]
    ) -> Iterator[tuple[list[Tensor], Tensor | None]]:
        motion = self._motion
        new = [(at.pair, float(at.t)) for at in positions if at.origin == "new"]
        rendered = iter(motion.rendered(new, self._shots.neighbours) if new else ())
        frames = [
            next(rendered) if at.origin == "new" else (motion.samples(at.pair.first), None)
            for at in positions
        ]
        jobs = {
            i: (self._light(*at.pair).linear, i, [[frames[i][0]]]) for i, at in enumerate(positions)
        }
        lights = motion.runtime.run(jobs)
        return ((lights[i], confidence) for i, (_, confidence) in enumerate(frames))
