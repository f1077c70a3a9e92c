"""Chunks of source frames, and batches of the output frames that they give."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil

from ..memo import Memo
from .mapping import Timeline

MAX_FACTOR = 8
_FRAMES, _LEAST_PAIRS = 120, 16
"""About how many frames a chunk samples, and its fewest pairs: enough for a generated clip."""


def sampling_factor(timeline: Timeline) -> int:
    """An integer factor whose frames include all output frames or, failing that, are as dense."""
    ratio = timeline.factor
    if ratio is not None and ratio.numerator <= MAX_FACTOR:
        return ratio.numerator
    return min(max(ceil(ratio or timeline.length / timeline.source_count), 2), MAX_FACTOR)


@dataclass(frozen=True)
class ChunkGrid:
    """Anchored at source frame 0, so that no frame depends on where rendering began."""

    size: int
    """The number of source pairs whose output frames a chunk provides."""
    halo: int
    """Extra pairs sampled on either side and discarded, so that adjacent chunks agree.

    It is two windows. With one, an analytic denoiser's error is 5% higher at the borders.
    """

    @staticmethod
    def plan(factor: int, window: int) -> "ChunkGrid":
        return ChunkGrid(max(_FRAMES // factor, _LEAST_PAIRS), ceil(2 * window / factor))

    def index(self, index: int) -> int:
        return index // self.size

    def source_range(self, index: int) -> range:
        """The source frames in the chunk of the pair that starts at `index`."""
        start = self.index(index) * self.size
        return range(start - self.halo, start + self.size + self.halo + 1)


class Batches:
    """Groups output frames into runs within one chunk, each with a batch of interpolated frames."""

    def __init__(self, timeline: Timeline, size: int) -> None:
        self._timeline, self._size = timeline, size
        self._chunk, self._blocks = range(0), Memo[range, list[range]](4)

    def of(self, n: int) -> range:
        if n not in self._chunk:
            self._chunk = self._timeline.outputs_around(n, self._size)
        chunk = self._chunk
        # A chunk may give any number of frames, so only a block of them is looked through.
        most = 16 * self._size
        block = chunk[chunk.index(n) // most * most :][:most]
        return next(b for b in self._blocks.get(block, lambda: self._split(block)) if n in b)

    def _split(self, block: range) -> list[range]:
        new = [n for n in block if self._timeline.moment(n).t]
        starts = [block.start, *new[self._size :: self._size], block.stop]
        return [range(*ends) for ends in pairwise(starts)]
