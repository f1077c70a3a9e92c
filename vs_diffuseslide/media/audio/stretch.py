"""Changing the speed of sound along the same ramp as the picture, with or without its pitch.

FFmpeg's own filters take one tempo at a time, and would drift from a ramp.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

type Sound = NDArray[np.float32]
"""(channels, samples)."""


class Retimer:
    """Takes sound in pieces, and gives it back a hop at a time."""

    def __init__(self, rate: int, channels: int, source_of: Callable[[int], float]) -> None:
        """`source_of` maps an output sample's number to an input sample's."""
        self._source_of, self._hop, self._margin = source_of, rate // 80, rate // 4
        self._held: Sound = np.zeros((channels, self._margin), np.float32)
        self._dropped, self._made = -self._margin, 0

    def push(self, sound: Sound) -> Iterator[Sound]:
        self._held = np.concatenate([self._held, sound], 1)
        while self._source_of(self._made + 2 * self._hop) + self._margin <= self._end:
            yield self._step()

    def finish(self) -> Iterator[Sound]:
        end = self._end
        while self._source_of(made := self._made) < end:
            short = int(self._source_of(made + 2 * self._hop)) + self._margin - self._end
            self._held = np.pad(self._held, ((0, 0), (0, max(short, 0))))
            last = self._source_of(made + self._hop) > end
            inside = (
                sum(self._source_of(made + i) < end for i in range(self._hop)) if last else None
            )
            yield self._step()[:, :inside]

    @property
    def _end(self) -> int:
        return self._dropped + self._held.shape[1]

    def _read(self, start: int, stop: int) -> Sound:
        return self._held[:, start - self._dropped : stop - self._dropped]

    def _step(self) -> Sound:
        made, keep = self._next_hop(), int(self._source_of(self._made)) - self._margin
        self._made += self._hop
        self._held, self._dropped = self._read(keep, self._end), keep
        return made

    def _next_hop(self) -> Sound:
        raise NotImplementedError


class Varispeed(Retimer):
    """As a tape does.

    Each sample is read through a windowed sinc, which is wider when it is fast.
    """

    def _next_hop(self) -> Sound:
        first, last = self._source_of(self._made), self._source_of(self._made + self._hop)
        places, cutoff = (
            np.linspace(first, last, self._hop, False),
            min(self._hop / max(last - first, 1), 1),
        )
        reach = min(round(16 / cutoff), self._margin - 1)
        taps = places.astype(int)[:, None] + np.arange(1 - reach, reach + 1)
        distance = taps - places[:, None]
        weights = cutoff * np.sinc(distance * cutoff) * np.cos(distance * (np.pi / 2 / reach)) ** 2
        return np.einsum(
            "cnt,nt->cn", self._held[:, taps - self._dropped], weights.astype(np.float32)
        )


class Stretcher(Retimer):
    """At constant pitch, by waveform-similarity overlap-add (Verhelst and Roelands, 1993).

    Each grain, of two hops, is read from near where the ramp says, at the offset that best
    continues the grain before. Grains round a transient are read in one piece, so that it falls on
    its own sample, and no other grain may include it.
    """

    def __init__(self, rate: int, channels: int, source_of: Callable[[int], float]) -> None:
        super().__init__(rate, channels, source_of)
        self._slack, self._block = rate // 100, max(rate // 1000, 1)
        self._rise = np.sin(np.linspace(0, np.pi / 2, self._hop, False, dtype=np.float32)) ** 2
        self._next = self._scanned = self._earliest = 0
        """Where the last grain would go on, how far onsets are known, and where the last ends."""
        self._onsets: deque[int] = deque()

    def _next_hop(self) -> Sound:
        hop, start = self._hop, self._grain_start()
        going_on = self._read(self._next, self._next + hop) if self._next >= self._dropped else 0
        self._next = start + hop
        return going_on + (self._read(start, start + hop) - going_on) * self._rise

    def _grain_start(self) -> int:
        hop, made, source_of = self._hop, self._made, self._source_of
        wanted, latest = round(source_of(made)), self._end
        self._find_onsets(int(source_of(made + 2 * hop)) + 3 * hop + self._slack)
        while self._onsets and made and self._onsets[0] <= source_of(made - hop):
            self._earliest = self._onsets.popleft() + hop
        if self._onsets and (onset := self._onsets[0]) < source_of(made + 2 * hop):
            outputs = range(max(made - hop, 0), made + 2 * hop + 1)
            due = outputs[bisect_left(outputs, float(onset), key=source_of)]
            return onset + made - due
        if self._onsets:
            latest = self._onsets[0] - 2 * hop
        # For as long as it stays near enough, as at normal speed, sound plays on untouched.
        if abs(self._next - wanted) <= self._slack and self._next <= latest:
            return self._next
        high = min(max(wanted + self._slack, self._earliest + 2 * self._slack), latest)
        low = min(max(high - 2 * self._slack, self._earliest), high)
        if self._next < self._dropped:
            return high
        near, going_on = self._read(low, high + hop), self._read(self._next, self._next + hop)
        match = sum(np.correlate(a, b) for a, b in zip(near, going_on, strict=True))
        energy = np.convolve(np.square(near).sum(0), np.ones(hop), "valid")
        return low + int(np.argmax(match / np.sqrt(energy + 1e-9)))

    def _find_onsets(self, until: int) -> None:
        """An onset is 8 dB above the 25 ms before it, and the strongest for 40 ms each way."""
        block, batch, past, apart = self._block, 80, 25, 40
        while self._scanned < until:
            first = self._scanned - (past + apart) * block
            sound = self._read(first - 1, self._scanned + (batch + apart) * block)
            slopes = np.abs(np.diff(sound)).max(0)
            peaks = slopes.reshape(-1, block).max(1)
            before = sliding_window_view(peaks, past - 3).max(1)[: len(peaks) - past]
            rises = np.where(peaks[past:] > 2.5 * before + 1e-4, peaks[past:], 0)
            strongest = sliding_window_view(rises, 2 * apart + 1).argmax(1) == apart
            for at in past + apart + np.flatnonzero(strongest):
                attack = slopes[(at - 3) * block : (at + 1) * block] > 0.4 * peaks[at]
                self._onsets.append(first + int((at - 3) * block + attack.argmax()))
            self._scanned += batch * block
