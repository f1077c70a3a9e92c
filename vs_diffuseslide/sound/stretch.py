"""Retimes audio along the video's speed ramp, by resampling or by time stretching.

FFmpeg's own filters take one tempo at a time, and would drift from a ramp.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

type Samples = NDArray[np.float32]
"""(channels, samples)."""


class Retimer:
    """A streaming retimer: takes blocks of any size, and yields one hop (1/80 s) at a time."""

    def __init__(self, rate: int, channels: int, source_of: Callable[[int], float]) -> None:
        """`source_of` maps an output sample index to its position in the input."""
        self._source_of, self._hop, self._margin = source_of, rate // 80, rate // 4
        self._buffer: Samples = np.zeros((channels, self._margin), np.float32)
        self._offset, self._position = -self._margin, 0

    def push(self, samples: Samples) -> Iterator[Samples]:
        self._buffer = np.concatenate([self._buffer, samples], 1)
        while self._source_of(self._position + 2 * self._hop) + self._margin <= self._end:
            yield self._step()

    def finish(self) -> Iterator[Samples]:
        end = self._end
        while self._source_of(position := self._position) < end:
            missing = int(self._source_of(position + 2 * self._hop)) + self._margin - self._end
            self._buffer = np.pad(self._buffer, ((0, 0), (0, max(missing, 0))))
            last = self._source_of(position + self._hop) > end
            inside = (self._source_of(position + i) < end for i in range(self._hop))
            yield self._step()[:, : sum(inside) if last else None]

    @property
    def _end(self) -> int:
        return self._offset + self._buffer.shape[1]

    def _read(self, start: int, stop: int) -> Samples:
        return self._buffer[:, start - self._offset : stop - self._offset]

    def _step(self) -> Samples:
        samples, keep = self._next_hop(), int(self._source_of(self._position)) - self._margin
        self._position += self._hop
        self._buffer, self._offset = self._read(keep, self._end), keep
        return samples

    def _next_hop(self) -> Samples:
        raise NotImplementedError


class Varispeed(Retimer):
    """Windowed-sinc resampling, so pitch follows speed. Above 1x the cutoff drops to anti-alias."""

    def _next_hop(self) -> Samples:
        first, last = self._source_of(self._position), self._source_of(self._position + self._hop)
        positions = np.linspace(first, last, self._hop, False)
        cutoff = float(min(self._hop / max(last - first, 1), 1))
        radius = min(round(16 / cutoff), self._margin - 1)
        taps = positions.astype(int)[:, None] + np.arange(1 - radius, radius + 1)
        distance = (taps - positions[:, None]).astype(np.float32)  # Sines of float64 are slower.
        weights = cutoff * np.sinc(distance * cutoff) * np.cos(distance * (np.pi / 2 / radius)) ** 2
        samples = self._buffer[:, taps - self._offset]
        return np.einsum("cnt,nt->cn", samples, weights)


class Stretcher(Retimer):
    """Constant-pitch WSOLA (waveform-similarity overlap-add; Verhelst and Roelands, 1993).

    Each grain, two hops long, is read near the ramp's position, at the offset that best continues
    the previous grain. Grains around a transient are read contiguously, so that it lands on its
    exact output sample, and no other grain may include it.
    """

    def __init__(self, rate: int, channels: int, source_of: Callable[[int], float]) -> None:
        super().__init__(rate, channels, source_of)
        self._tolerance, self._block = rate // 100, max(rate // 1000, 1)
        self._fade_in = np.sin(np.linspace(0, np.pi / 2, self._hop, False, dtype=np.float32)) ** 2
        self._next = self._scanned = self._earliest = 0
        """In the input: the last grain's continuation, onset search's end, last transient's end."""
        self._onsets: deque[int] = deque()

    def _next_hop(self) -> Samples:
        hop, start = self._hop, self._grain_start()
        tail = self._read(self._next, self._next + hop) if self._next >= self._offset else 0
        self._next = start + hop
        return tail + (self._read(start, start + hop) - tail) * self._fade_in

    def _grain_start(self) -> int:
        hop, position, source_of = self._hop, self._position, self._source_of
        wanted, latest = round(source_of(position)), self._end
        self._find_onsets(int(source_of(position + 2 * hop)) + 3 * hop + self._tolerance)
        while self._onsets and position and self._onsets[0] <= source_of(position - hop):
            self._earliest = self._onsets.popleft() + hop
        if self._onsets and (onset := self._onsets[0]) < source_of(position + 2 * hop):
            outputs = range(max(position - hop, 0), position + 2 * hop + 1)
            due = outputs[bisect_left(outputs, float(onset), key=source_of)]
            return onset + position - due
        if self._onsets:
            latest = self._onsets[0] - 2 * hop
        # While within tolerance, as at normal speed, continue the previous grain unchanged.
        if abs(self._next - wanted) <= self._tolerance and self._next <= latest:
            return self._next
        high = min(max(wanted + self._tolerance, self._earliest + 2 * self._tolerance), latest)
        low = min(max(high - 2 * self._tolerance, self._earliest), high)
        if self._next < self._offset:
            return high
        near, tail = self._read(low, high + hop), self._read(self._next, self._next + hop)
        match = sum(np.correlate(a, b) for a, b in zip(near, tail, strict=True))
        energy = np.convolve(np.square(near).sum(0), np.ones(hop), "valid")
        return low + int(np.argmax(match / np.sqrt(energy + 1e-9)))

    def _find_onsets(self, until: int) -> None:
        """An onset is 8 dB above the 25 ms before it, and the strongest for 40 ms each way."""
        block, batch, past, apart = self._block, 80, 25, 40
        while self._scanned < until:
            first = self._scanned - (past + apart) * block
            samples = self._read(first - 1, self._scanned + (batch + apart) * block)
            slopes = np.abs(np.diff(samples)).max(0)
            peaks = slopes.reshape(-1, block).max(1)
            before = sliding_window_view(peaks, past - 3).max(1)[: len(peaks) - past]
            rises = np.where(peaks[past:] > 2.5 * before + 1e-4, peaks[past:], 0)
            strongest = sliding_window_view(rises, 2 * apart + 1).argmax(1) == apart
            for at in past + apart + np.flatnonzero(strongest):
                attack = slopes[(at - 3) * block : (at + 1) * block] > 0.4 * peaks[at]
                self._onsets.append(first + int((at - 3) * block + attack.argmax()))
            self._scanned += batch * block
