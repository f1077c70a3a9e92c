"""Telling frames that were dropped from a steady rate from a rate that truly varies."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from statistics import median_low

_LONG, _SHORT = Fraction(7, 4), Fraction(3, 4)
"""Durations, as multiples of the usual one, beyond which a frame is off the steady rate."""
_RARE = 8
"""A steady rate has a gap after at most one frame in so many."""
_PAUSE, _PAUSE_FRAMES = Fraction(1, 2), 3
"""A gap of more seconds than this, with room for more frames than this, is a pause."""


class Gaps:
    def __init__(self, times: Sequence[Fraction]) -> None:
        """`times` has the start of each frame, and the end of the last."""
        self._lengths = lengths = [b - a for a, b in pairwise(times)]
        self.usual = usual = median_low(lengths)
        self.after = {n: round(x / usual) - 1 for n, x in enumerate(lengths) if x > usual * _LONG}
        """Each frame that a gap follows, and how many frames would fit in that gap."""
        slower = any(n + 1 in self.after and n + 2 in self.after for n in self.after)
        faster = any(x <= usual * _SHORT for x in lengths[:-1])
        self.steady = len(self.after) * _RARE <= len(lengths) and not (slower or faster)

    @property
    def dropped(self) -> dict[int, int]:
        """The entries of `after` that are faults. Files often misstate their last duration."""
        return {
            n: count
            for n, count in self.after.items()
            if self.steady and n + 1 < len(self._lengths)
            if self._lengths[n] <= _PAUSE or count <= _PAUSE_FRAMES
        }


def fill(times: Sequence[Fraction], dropped: Mapping[int, int]) -> tuple[list[Fraction], list[int]]:
    """The times with the dropped frames spread evenly over their gaps, and those frames' places."""
    filled, inserted = list[Fraction](), list[int]()
    for n, (start, end) in enumerate(pairwise(times)):
        parts = dropped.get(n, 0) + 1
        inserted += range(len(filled) + 1, len(filled) + parts)
        filled += [start + (end - start) * part / parts for part in range(parts)]
    return [*filled, times[-1]], inserted
