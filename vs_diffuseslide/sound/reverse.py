"""Retimes audio along a ramp that freezes or reverses. The track is first spooled to disk."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import pairwise
from tempfile import TemporaryFile

import numpy as np

from ..timeline import Ramp
from .stretch import Retimer, Samples

_BLOCK = 2**14
_SLOWEST = 0.03
"""Beside a stop, audio fades out below this speed, where it would only hum."""


class ReverseRetimer:
    """Has `Retimer`'s interface, and runs one for each section between changes of direction."""

    def __init__(
        self,
        retimer_type: type[Retimer],
        rate: int,
        channels: int,
        ramp: Ramp,
        output: tuple[Fraction, Fraction],
        frame_duration: Fraction,
        start: float = 0,
    ) -> None:
        """`output` is the start and length of the wanted part of the ramp's output, in seconds.

        `start` is the time of the first sample, from the source's first frame.
        """
        self._retimer_type, self._rate, self._channels = retimer_type, rate, channels
        self._ramp, (self._origin, self._duration) = ramp, output
        self._frame_duration, self._start = frame_duration, start
        self._file, self._length = TemporaryFile(), 0  # noqa: SIM115

    def push(self, samples: Samples) -> Iterable[Samples]:
        self._file.write(samples.T.tobytes())
        self._length += samples.shape[1]
        return ()

    def finish(self) -> Iterator[Samples]:
        turns, end = (time - self._origin for time in self._ramp.turns), self._duration
        edges = [Fraction(0), *(time for time in turns if 0 < time < end), end]
        with self._file:
            for first, stop in pairwise(round(time * self._rate) for time in edges):
                yield from self._section(first, stop - first)

    def _section(self, first: int, count: int) -> Iterator[Samples]:
        def position(n: int) -> float:
            time = float(self._ramp.source_time(self._origin + Fraction(first + n, self._rate)))
            return (time - self._start) * self._rate

        origin = position(0)
        direction: int = 1 if position(count) >= origin else -1

        def source_of(n: int) -> float:
            return abs(position(min(n, count)) - origin) + max(n - count, 0)

        retimer, done = self._retimer_type(self._rate, self._channels, source_of), 0
        # In reverse, a frame's audio begins at that frame's end.
        at = round(origin + (direction < 0) * float(self._frame_duration) * self._rate)
        while done < count:
            block = self._read(min(at, at + direction * _BLOCK))[:, ::direction]
            at += direction * _BLOCK
            for hop in retimer.push(block):
                hop = hop[:, : count - done]
                speeds = [source_of(n + 1) - source_of(n) for n in (done, done + hop.shape[1] - 1)]
                start, end = (min(x / _SLOWEST, 1) if self._ramp.winds else 1 for x in speeds)
                yield hop * np.linspace(start, end, hop.shape[1], dtype=np.float32)
                if (done := done + hop.shape[1]) == count:
                    return

    def _read(self, start: int) -> Samples:
        """Read one block, padded with silence outside the track."""
        block = np.zeros((_BLOCK, self._channels), np.float32)
        first, stop = max(start, 0), min(start + _BLOCK, self._length)
        if first < stop:
            self._file.seek(first * block.strides[0])
            self._file.readinto(block[first - start : stop - start].data)
        return block.T
