"""Changing the speed of sound at constant pitch, along the same ramp as the picture.

FFmpeg's own filter takes one tempo at a time, and would drift from a ramp. This is
waveform-similarity overlap-add (Verhelst and Roelands, 1993): each short grain is read from near
where the ramp says, at the offset that best continues the grain before.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

type Sound = NDArray[np.float32]
"""(channels, samples)."""


class Stretcher:
    def __init__(self, rate: int, channels: int, source_of: Callable[[int], int]) -> None:
        """`source_of` maps an output sample's number to an input sample's."""
        self._source_of = source_of
        self._hop, self._slack = rate // 50, rate // 100
        self._rise = np.sin(np.linspace(0, np.pi / 2, self._hop, False, dtype=np.float32)) ** 2
        self._held: Sound = np.zeros((channels, 0), np.float32)
        self._dropped = self._made = 0
        self._next = 0
        """Where the last grain would have gone on."""

    def push(self, sound: Sound) -> Iterator[Sound]:
        self._held = np.concatenate([self._held, sound], 1)
        while max(self._source_of(self._made) + self._slack, self._next) + self._hop <= self._end:
            yield self._grain()

    def finish(self) -> Iterator[Sound]:
        end = self._end
        self._held = np.pad(self._held, ((0, 0), (0, 2 * (self._hop + self._slack))))
        while self._source_of(made := self._made) < end:
            inside = sum(self._source_of(made + i) < end for i in range(self._hop))
            yield self._grain()[:, :inside]

    @property
    def _end(self) -> int:
        return self._dropped + self._held.shape[1]

    def _read(self, start: int, stop: int) -> Sound:
        return self._held[:, start - self._dropped : stop - self._dropped]

    def _grain(self) -> Sound:
        wanted, hop = self._source_of(self._made), self._hop
        going_on, start = self._read(self._next, self._next + hop), self._next
        # For as long as it stays near enough, as at normal speed, sound plays on untouched.
        if abs(start - wanted) > self._slack:
            low = max(wanted - self._slack, self._dropped)
            near = self._read(low, wanted + self._slack + hop)
            match = sum(np.correlate(a, b) for a, b in zip(near, going_on, strict=True))
            energy = np.convolve(np.square(near).sum(0), np.ones(hop), "valid")
            start = low + int(np.argmax(match / np.sqrt(energy + 1e-9)))
        grain = going_on + (self._read(start, start + hop) - going_on) * self._rise
        self._made, self._next = self._made + hop, start + hop
        keep = max(wanted - self._slack, self._dropped)
        self._held, self._dropped = self._read(keep, self._end), keep
        return grain
