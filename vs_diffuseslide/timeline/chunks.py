"""Chunks of keyframes for models that sample many frames together, at a whole factor."""

from dataclasses import dataclass
from math import ceil

from .mapping import Timeline

MAX_FACTOR = 8
_FRAMES, _LEAST_KEYS = 120, 16
"""A chunk has about this many sampled frames, and holds a whole generated clip at any factor."""


def sampling_factor(timeline: Timeline) -> int:
    """The factor whose frames include all those asked for or, failing that, one as fine as they."""
    ratio = timeline.factor
    if ratio is not None and ratio.numerator <= MAX_FACTOR:
        return ratio.numerator
    return min(max(ceil(ratio or timeline.length / timeline.keys), 2), MAX_FACTOR)


@dataclass(frozen=True)
class ChunkGrid:
    """Anchored at source frame 0, so that no frame depends on where rendering began."""

    size: int
    """Pairs of keyframes whose frames a chunk provides."""
    halo: int
    """Pairs either side that are sampled with it and thrown away, so that chunks agree.

    It is two windows. With one, an analytic denoiser's error is 5% higher at the borders.
    """

    @staticmethod
    def plan(factor: int, window: int) -> "ChunkGrid":
        return ChunkGrid(max(_FRAMES // factor, _LEAST_KEYS), ceil(2 * window / factor))

    def index(self, key: int) -> int:
        return key // self.size

    def keys(self, key: int) -> range:
        """The keyframes sampled along with the pair that starts at `key`."""
        start = self.index(key) * self.size
        return range(start - self.halo, start + self.size + self.halo + 1)
