"""Sound along a ramp that freezes or goes backwards. It waits on disk until all of it is known."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import pairwise
from tempfile import TemporaryFile

import numpy as np

from ..clock import Clock
from .stretch import Retimer, Sound

_BLOCK = 2**14
_SLOWEST = 0.03
"""Sound fades out below this speed, where it would only hum."""


class Winder:
    """Like a `Retimer`, it takes sound in pieces. Each leg between two turns gets one of those."""

    def __init__(
        self, kind: type[Retimer], rate: int, channels: int, clock: Clock, start: float
    ) -> None:
        """`start` is the source's time of the first sample."""
        self._kind, self._rate, self._channels = kind, rate, channels
        self._clock, self._start = clock, start
        self._file, self._length = TemporaryFile(), 0  # noqa: SIM115

    def push(self, sound: Sound) -> Iterable[Sound]:
        self._file.write(sound.T.tobytes())
        self._length += sound.shape[1]
        return ()

    def finish(self) -> Iterator[Sound]:
        clock = self._clock
        assert clock.length is not None
        turns = [
            time - clock.origin
            for time in clock.ramp.turns
            if 0 < time - clock.origin < clock.length
        ]
        with self._file:
            for first, stop in pairwise(
                round(time * self._rate) for time in [Fraction(0), *turns, clock.length]
            ):
                yield from self._leg(first, stop - first)

    def _leg(self, first: int, count: int) -> Iterator[Sound]:
        def place(n: int) -> float:
            return (
                float(self._clock.source_time(Fraction(first + n, self._rate))) - self._start
            ) * self._rate

        origin = place(0)
        way: int = 1 if place(count) >= origin else -1

        def source_of(n: int) -> float:
            return abs(place(min(n, count)) - origin) + max(n - count, 0)

        retimer, made = self._kind(self._rate, self._channels, source_of), 0
        # Backwards, a frame's sound begins at that frame's end.
        at = round(origin + (way < 0) * float(self._clock.frame) * self._rate)
        while made < count:
            block = self._read(min(at, at + way * _BLOCK))[:, ::way]
            at += way * _BLOCK
            for hop in retimer.push(block):
                hop = hop[:, : count - made]
                speeds = [source_of(n + 1) - source_of(n) for n in (made, made + hop.shape[1] - 1)]
                start, end = (min(speed / _SLOWEST, 1) for speed in speeds)
                yield hop * np.linspace(start, end, hop.shape[1], dtype=np.float32)
                if (made := made + hop.shape[1]) == count:
                    return

    def _read(self, start: int) -> Sound:
        """A block, which is silent outside the track."""
        block = np.zeros((_BLOCK, self._channels), np.float32)
        first, stop = max(start, 0), min(start + _BLOCK, self._length)
        if first < stop:
            self._file.seek(first * block.strides[0])
            self._file.readinto(block[first - start : stop - start].data)
        return block.T
