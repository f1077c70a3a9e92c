"""The map from output frames to moments between source frames."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from math import ceil
from statistics import median_low
from typing import NamedTuple

from ..errors import Refusal
from .rates import Rational, parse_fps, parse_positive, parse_rational

MAX_RATIO = 1000
_MAX_INT = 2**31 - 1


class Moment(NamedTuple):
    """A fraction `t` of the way from a source frame to the next. Moments sort in time order."""

    source_index: int
    t: Fraction

    @property
    def place(self) -> Fraction:
        return self.source_index + self.t


@dataclass(frozen=True)
class Timeline:
    source_count: int
    """The number of source frames to interpolate between. A source index counts among these."""
    length: int
    rate: Fraction | None
    """The output's frame rate, if it is constant."""
    factor: Fraction | None
    """Output frames per source frame, unless frames are placed by their times."""
    starts: Sequence[Fraction] | None = None
    """When each source frame starts and the last one ends, if they are unevenly spaced."""

    @staticmethod
    def plan(
        source_count: int,
        source_rate: Fraction | None,
        *,
        factor: Rational | None = None,
        fps: Rational | None = None,
        timestamps: Sequence[Rational] | None = None,
    ) -> "Timeline":
        if (factor is None) == (fps is None):
            raise Refusal("give either factor or fps, and not both")
        starts = None if timestamps is None else _starts(timestamps, source_count, source_rate)
        if starts is not None:
            even = all(b - a == starts[1] for a, b in pairwise(starts))
            source_rate, starts = (1 / starts[1], None) if even else (None, starts)
        if factor is not None:
            ratio = parse_positive("factor", factor)
            rate = source_rate * ratio if source_rate else None
        elif fps is not None:
            rate = parse_fps(fps)
            if starts is not None:
                ratio = starts[-1] * rate / source_count
            elif source_rate:
                ratio = rate / source_rate
            else:
                raise Refusal("fps needs the source's frame rate or its timestamps")
        length = ceil(source_count * ratio)
        check_limits(f"factor {factor}" if fps is None else f"fps {fps}", ratio, length, rate)
        return Timeline(source_count, length, rate, None if starts and fps else ratio, starts)

    @property
    def frames(self) -> int:
        """The number of source frames."""
        return self.source_count

    @property
    def untimed(self) -> bool:
        """Whether there is no rate or timestamps, so durations must come from frame properties."""
        return self.factor is not None and not (self.rate or self.starts)

    def frame(self, index: int) -> int | None:
        """The source frame that a source index stands for, if there is one."""
        return index if 0 <= index < self.source_count else None

    def is_source(self, n: int) -> bool:
        """Whether output frame `n` begins when a source frame does."""
        return not self.position(n).t

    def moment(self, n: int) -> Moment:
        """What output frame `n` shows. After the last source frame begins, it is held."""
        index, t = self.position(n)
        if index < 0:
            return Moment(0, Fraction(0))
        last = self.source_count - 1
        return Moment(index, t) if index < last else Moment(last, Fraction(0))

    def pace(self) -> Fraction:
        """The most source frames that pass from one output frame to the next."""
        if self.factor is not None:
            return 1 / self.factor
        assert self.rate is not None
        return 1 / (self.rate * (self.shortest_span() or self.span(0)))

    def position(self, n: int | Fraction) -> Moment:
        """Where output frame `n` begins, which may lie outside the source. It need not be whole."""
        if self.factor is not None:
            index, rest = divmod(n * self.factor.denominator, self.factor.numerator)
            return Moment(int(index), Fraction(rest, self.factor.numerator))
        return self.locate(self.time(n))

    def locate(self, time: Fraction) -> Moment:
        """Where a time falls among unevenly spaced source frames."""
        assert self.starts is not None
        if time < 0:
            return Moment(-1, max(1 + time / self.span(0), Fraction(0)))
        index = min(bisect_right(self.starts, time), self.source_count) - 1
        return Moment(index, (time - self.starts[index]) / self.span(index))

    def nearest_frame(self, time: Fraction) -> int:
        """The source frame that starts nearest to a time, in a timeline at factor 1.

        At a tie it is the earlier, which is the one on screen. It may lie outside the source.
        """
        place = self.locate(time).place if self.starts else time * self.usual_rate
        return ceil(place - Fraction(1, 2))

    @cached_property
    def usual_rate(self) -> Fraction:
        """Of a timeline at factor 1. If its rate varies, this is the median."""
        if self.rate is None and self.starts is None:
            raise Refusal("the source needs a frame rate or timestamps")
        return self.rate or 1 / median_low(map(self.span, range(self.source_count)))

    def time(self, n: int | Fraction) -> Fraction:
        """When output frame `n` begins, in seconds. Needs a rate or timestamps."""
        if self.rate is not None:
            return n / self.rate
        assert self.starts is not None
        index, t = self.position(n)
        if index >= self.source_count:
            return self.starts[-1]
        return self.starts[index] + t * self.span(index)

    def span(self, index: int) -> Fraction:
        """How long a source frame lasts, in a unit that all of them share."""
        return Fraction(1) if self.starts is None else self.starts[index + 1] - self.starts[index]

    def shortest_span(self) -> Fraction:
        """In seconds, or 0 if evenly spaced. It omits the last, which files often misstate."""
        return min((b - a for a, b in pairwise((self.starts or [])[:-1])), default=Fraction(0))

    def outputs_during(self, index: int, count: int = 1) -> range:
        """The output frames that lie in the intervals of `count` source frames from `index`."""
        return range(self._first_output(index), self._first_output(index + count))

    def outputs_around(self, n: int, count: int = 1) -> range:
        """The run of output frames round `n` that show the same chunk of `count` source frames."""
        return self.outputs_during(self.moment(n).source_index // count * count, count)

    def _same_chunk(self, leg: range, n: int, count: int) -> range:
        """As `outputs_around`, within a `leg` of output frames that runs one way in the source."""
        way = 1 if self.moment(leg[0]) <= self.moment(leg[-1]) else -1

        def chunk(frame: int) -> int:
            return way * (self.moment(frame).source_index // count)

        return leg[bisect_left(leg, chunk(n), key=chunk) : bisect_right(leg, chunk(n), key=chunk)]

    def _first_output(self, index: int) -> int:
        frames, moment = range(self.length), Moment(index, Fraction(0))
        if self.factor is not None and self.frame(index) is not None:
            return min(ceil(index * self.factor), self.length)
        return bisect_left(frames, moment, key=self.moment)


def check_limits(asked: str, ratio: Fraction, length: int, rate: Fraction | None) -> None:
    if not Fraction(1, MAX_RATIO) <= ratio <= MAX_RATIO:
        raise Refusal(f"{asked} would change the rate more than {MAX_RATIO} times, the limit")
    if length > _MAX_INT:
        raise Refusal(f"the result would have {length} frames; a clip holds {_MAX_INT}")
    if rate and max(rate.numerator, rate.denominator) > _MAX_INT:
        raise Refusal(f"the rate {rate} is too fine to store: use a simpler fraction")


def _starts(
    timestamps: Sequence[Rational], source_count: int, rate: Fraction | None
) -> list[Fraction]:
    if isinstance(timestamps, str) or not hasattr(timestamps, "__len__"):
        raise Refusal(f"timestamps must be a list of times in seconds, not {timestamps!r}")
    if len(timestamps) not in (source_count, source_count + 1):
        raise Refusal(
            f"timestamps has {len(timestamps)} entries for {source_count} frames: "
            "give one for each frame, and optionally one for the end"
        )
    times = [parse_rational("each timestamp", time) for time in timestamps]
    for n, (earlier, later) in enumerate(pairwise(times), 1):
        if later <= earlier:
            raise Refusal(f"timestamps must rise, but frame {n} is not later than frame {n - 1}")
    if len(times) == source_count:
        if source_count == 1 and not rate:
            raise Refusal("a single frame with no rate needs a timestamp for its end too")
        end = times[0] + 1 / rate if source_count == 1 and rate else 2 * times[-1] - times[-2]
        times.append(end)
    return [time - times[0] for time in times]
