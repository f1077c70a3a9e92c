"""Timelines that are built on a job's own, for the frames that fixes reach."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import floor
from typing import Any, Self

from ..timeline import Moment, Repaired, Timeline
from .entries import Displacement, Fixes


def moment_at(timeline: Timeline, place: Fraction) -> Moment:
    """From a place in source frames to a moment among the frames that are interpolated between."""
    if isinstance(timeline, Repaired):
        return timeline.position(int(place))
    return Moment(floor(place), place % 1)


@dataclass(frozen=True, kw_only=True)
class _Derived(Timeline):
    base: Timeline

    @classmethod
    def _on(cls, base: Timeline, source_count: int, length: int, **own: Any) -> Self:
        return cls(source_count, length, base.rate, None, base.starts, base=base, **own)

    @property
    def frames(self) -> int:
        return self.base.frames

    def pace(self) -> Fraction:
        return self.base.pace()

    def shortest_span(self) -> Fraction:
        return self.base.shortest_span()

    def time(self, n: int | Fraction) -> Fraction:
        return self.base.time(n)


@dataclass(frozen=True, kw_only=True)
class Instant(_Derived):
    """One output frame, which shows one moment of the base's source."""

    shown: Moment

    @classmethod
    def of(cls, base: Timeline, place: Fraction) -> Self:
        return cls._on(base, base.source_count, 1, shown=moment_at(base, place))

    def frame(self, index: int) -> int | None:
        return self.base.frame(index)

    def span(self, index: int) -> Fraction:
        return self.base.span(index)

    def position(self, n: int | Fraction) -> Moment:
        return self.shown

    def time(self, n: int | Fraction) -> Fraction:
        return Fraction(n)


@dataclass(frozen=True, kw_only=True)
class Steered(_Derived):
    """The base's output frames, with each guide as one more source frame, and with the tracks."""

    fixes: Fixes

    @classmethod
    def of(cls, base: Timeline, fixes: Fixes) -> Self:
        return cls._on(base, base.source_count + len(fixes.guides), base.length, fixes=fixes)

    @cached_property
    def _moments(self) -> list[Moment]:
        return [moment_at(self.base, guide.at) for guide in self.fixes.guides]

    @cached_property
    def guide_indices(self) -> list[int]:
        """Each guide's source index."""
        return [moment.source_index + n + 1 for n, moment in enumerate(self._moments)]

    def frame(self, index: int) -> int | None:
        """A guide counts as the source frame before it."""
        return self.base.frame(self._start(index).source_index)

    def span(self, index: int) -> Fraction:
        start, end = self._start(index), self._start(index + 1)
        return self.base.span(start.source_index) * (end.place - start.place)

    def position(self, n: int | Fraction) -> Moment:
        return self._own(self.base.position(n))

    def moment(self, n: int) -> Moment:
        return self._own(self.base.moment(n))

    def outputs_around(self, n: int, count: int = 1) -> range:
        """The base finds the run of one pair, since it knows where time turns back."""
        return self._same_chunk(self.base.outputs_around(n), n, count)

    def displacements(self, first: int, second: int) -> list[Displacement]:
        """Of the things that are tracked from one source index to another."""
        start, end = self._place(first), self._place(second)
        found = (track.between(start, end) for track in self.fixes.tracks)
        return [x for x in found if x and start < end]

    def steers(self, first: int, second: int) -> bool:
        """Whether a guide or a track lies between two source indices."""
        guided = any(first <= index <= second for index in self.guide_indices)
        return guided or bool(self.displacements(first, second))

    def _start(self, index: int) -> Moment:
        """The base's moment at which a source index begins."""
        before = bisect_left(self.guide_indices, index)
        if self.guide_indices[before : before + 1] == [index]:
            return self._moments[before]
        return Moment(index - before, Fraction(0))

    def _place(self, index: int) -> Fraction:
        if index in self.guide_indices:
            return self.fixes.guides[self.guide_indices.index(index)].at
        return Fraction(self.frame(index) or 0)

    def _own(self, moment: Moment) -> Moment:
        index = moment.source_index + bisect_right(self._moments, moment)
        start, end = self._start(index).place, self._start(index + 1).place
        return Moment(index, (moment.place - start) / (end - start))
