"""Timelines other than a plain change of rate: streams, loops, changes of speed and repairs."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from fractions import Fraction
from math import ceil
from typing import Self

from ..errors import Refusal
from .framesets import Frames, FrameSet
from .mapping import Moment, Timeline, check_limits
from .ramp import Ramp
from .rates import Rational, parse_fps


@dataclass(frozen=True)
class Streamed(Timeline):
    """A source whose length is known only once it ends. Until then it has 2**40 frames."""

    @classmethod
    def of(cls, factor: Rational) -> Self:
        ratio = Timeline.plan(1, None, factor=factor).factor
        assert ratio is not None
        return cls(2**40, ceil(2**40 * ratio), Fraction(1), ratio)

    def end(self, source_count: int) -> None:
        """Set the true length. No frame rendered so far may have read up to the end."""
        assert self.factor is not None
        object.__setattr__(self, "source_count", source_count)
        object.__setattr__(self, "length", ceil(source_count * self.factor))


@dataclass(frozen=True)
class Looped(Timeline):
    """After the last source frame comes the first."""

    @classmethod
    def of(cls, plain: Timeline) -> Self:
        """The loop is stretched to whole frames, or the step across its seam would be short."""
        if plain.factor is not None:
            factor = Fraction(plain.length, plain.source_count)
            return cls(plain.source_count, plain.length, plain.rate, factor, plain.starts)
        assert plain.starts is not None
        stretch = plain.time(plain.length) / plain.starts[-1]
        starts = [t * stretch for t in plain.starts]
        return cls(plain.source_count, plain.length, plain.rate, None, starts)

    def moment(self, n: int) -> Moment:
        return self.position(n)

    def frame(self, index: int) -> int:
        return index % self.source_count

    def span(self, index: int) -> Fraction:
        return super().span(index % self.source_count)


@dataclass(frozen=True, kw_only=True)
class Retimed(Timeline):
    ramp: Ramp
    source_rate: Fraction

    @classmethod
    def of(cls, source: Timeline, ramp: Ramp, fps: Rational | None) -> Self:
        """`source` is at factor 1."""
        usual, rate, count = source.usual_rate, cls.rate_for(source, fps), source.source_count
        length = ramp.length(source.time(count - 1), source.time(count), rate)
        check_limits("the speed", Fraction(1), length, rate)
        for speed in filter(None, ramp.speeds):
            check_limits(f"speed {float(speed):g}", rate / usual / abs(speed), length, rate)
        factor = rate / usual / ramp.steady if source.rate and ramp.steady else None
        return cls(count, length, rate, factor, source.starts, ramp=ramp, source_rate=usual)

    @staticmethod
    def rate_for(source: Timeline, fps: Rational | None) -> Fraction:
        return source.usual_rate if fps is None else parse_fps(fps)

    def pace(self) -> Fraction:
        assert self.rate is not None
        densest = 1 / (self.shortest_span() or 1 / self.source_rate)
        return max(map(abs, self.ramp.speeds)) * densest / self.rate

    def outputs_around(self, n: int, count: int = 1) -> range:
        if self.ramp.forwards:
            return super().outputs_around(n, count)
        assert self.rate is not None
        inner = (min(ceil(time * self.rate), self.length) for time in self.ramp.turns)
        turns = [0, *inner, self.length]
        return self._same_chunk(range(*turns[bisect_right(turns, n) - 1 :][:2]), n, count)

    def position(self, n: int | Fraction) -> Moment:
        time = self.ramp.source_time(self.time(n))
        return self.locate(time) if self.starts else Moment(*divmod(time * self.source_rate, 1))


@dataclass(frozen=True, kw_only=True)
class Repaired(Timeline):
    """Only good frames have a source index. Every frame of the source is output in its place.

    Frames count as in the output: the clip to render from has a stand-in for each inserted one.
    """

    source: Timeline
    damaged: FrameSet
    inserted: FrameSet
    """The damaged frames that the source lacks altogether."""

    @classmethod
    def of(cls, source: Timeline, damaged: FrameSet, inserted: Frames = ()) -> Self:
        """`source` is at factor 1, and has a place for each inserted frame."""
        if not (good := source.source_count - len(damaged)):
            raise Refusal("every frame is listed, which leaves none to rebuild them from")
        count = source.source_count
        added = FrameSet("frames", inserted, count)
        return cls(good, count, source.rate, None, source=source, damaged=damaged, inserted=added)

    def with_damaged(self, frames: Frames) -> Self:
        damaged = FrameSet("frames", [*self.damaged.runs(), *frames], self.length)
        return self.of(self.source, damaged, self.inserted.runs())

    def output_of(self, source_frame: int) -> int:
        """The output frame that stands where this frame of the source did."""
        return bisect_left(range(self.length), source_frame, key=self.source_of)

    def source_of(self, n: int) -> int:
        """The frame of the source at output frame `n` or, if that is inserted, the one before."""
        return n - self.inserted.below(n + 1)

    @property
    def frames(self) -> int:
        return self.length

    def frame(self, index: int) -> int | None:
        return self._frame(index) if 0 <= index < self.source_count else None

    def position(self, n: int | Fraction) -> Moment:
        index = self._source_index(n := int(n))
        if not 0 <= index < self.source_count - 1:
            return Moment(max(index, 0), Fraction(0))
        return Moment(index, (self._clock(n) - self._start(index)) / self.span(index))

    def is_source(self, n: int) -> bool:
        return n not in self.damaged

    def time(self, n: int | Fraction) -> Fraction:
        return self.source.time(n)

    def span(self, index: int) -> Fraction:
        return self._start(index + 1) - self._start(index)

    def _source_index(self, n: int) -> int:
        """The source index of the last good frame at or before frame `n`."""
        return n - self.damaged.below(n + 1)

    def _frame(self, index: int) -> int:
        return bisect_left(range(self.length), index, key=self._source_index)

    def _start(self, index: int) -> Fraction:
        return self._clock(self._frame(index))

    def _clock(self, n: int) -> Fraction:
        return self.source.starts[n] if self.source.starts else Fraction(n)
