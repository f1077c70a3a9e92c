"""Speed that changes smoothly, in exact arithmetic. It may come to rest, and go backwards."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import accumulate, pairwise
from math import asin, ceil, sin
from typing import Any

from ..errors import Refusal
from .rates import Rational, parse_rational, plain
from .timecode import parse_time

type Speed = Rational | Sequence[tuple[Rational, Rational] | tuple[Rational, Rational, Rational]]
"""One speed, or (source time, speed) points. A point of speed 0 may add a freeze duration."""
type _Point = tuple[Fraction, Fraction]


@dataclass(frozen=True)
class Ramp:
    """Between two points, speed eases in and out over output time. Outside them it is steady."""

    sources: list[Fraction]
    speeds: list[Fraction]
    outputs: list[Fraction]
    """When each point is reached in the output."""

    @staticmethod
    def parse(
        speed: Speed,
        last: Fraction | None = None,
        seconds: Callable[[Rational], Fraction] = parse_time,
    ) -> "Ramp":
        """The ramp starts at time 0 or, if backwards, at `last`, the last source frame's time."""
        speed = plain(speed)
        listed: Sequence[Any] = speed if isinstance(speed, list | tuple) else [(0, speed)]
        if not listed or not all(isinstance(p, list | tuple) and len(p) in (2, 3) for p in listed):
            raise Refusal(f"speed must be a number or (source seconds, speed) pairs, not {speed!r}")
        points: list[_Point] = []
        lengths: list[Fraction] = []
        for at, value, *frozen in listed:
            point = seconds(at), _speed(value)
            start = Fraction(0) if point[1] > 0 else last if point[1] else None
            if not points and start not in (None, point[0]):
                points.append((Fraction(start or 0), point[1]))
            lengths += [_length(before, point) for before in points[-1:]]
            points.append(point)
            for length in (parse_rational("a freeze", x) for x in frozen):
                if point[1] or length <= 0:
                    raise Refusal("speed: only a point of speed 0 can freeze, for a time above 0")
                points.append(point)
                lengths.append(length)
        sources, speeds = map(list, zip(*points, strict=True))
        if not any(speeds) and not lengths:
            raise Refusal("speed 0 needs a time to stay frozen for, as in (1.5, 0, 2) or 1.5:0+2")
        return Ramp(sources, speeds, list(accumulate(lengths, initial=Fraction(0))))

    @property
    def steady(self) -> Fraction | None:
        """Its speed, if it plays the source from the start at just one."""
        even = len(set(self.speeds)) == 1 and self.speeds[0] > 0 and not self.sources[0]
        return self.speeds[0] if even else None

    @property
    def winds(self) -> bool:
        """Whether it freezes or goes backwards."""
        return min(self.speeds) <= 0

    @cached_property
    def forwards(self) -> bool:
        """Whether it never goes back."""
        return min(self.speeds) >= 0

    @cached_property
    def turns(self) -> list[Fraction]:
        """The output times of reversals and stops. A reversal inside an ease is approximate."""
        turns = []
        for (start, u), (end, v) in pairwise(zip(self.outputs, self.speeds, strict=True)):
            if u * v < 0:  # The inverse of the ease.
                share = Fraction(0.5 - sin(asin(1 - 2 * u / (u - v)) / 3))
                turns.append(start + (end - start) * share)
            elif not v:
                turns.append(end)
        return turns

    def source_time(self, output: Fraction) -> Fraction:
        """Times before the first frame, such as early audio, run at normal speed."""
        i = bisect_right(self.outputs, output) - 1
        if i < 0:
            return self.sources[0] + output
        elapsed = output - self.outputs[i]
        steady = self.sources[i] + self.speeds[i] * elapsed
        if i + 1 == len(self.outputs):
            return steady
        # The integral of the ease 3u^2 - 2u^3.
        u = elapsed / (self.outputs[i + 1] - self.outputs[i])
        return steady + (self.speeds[i + 1] - self.speeds[i]) * elapsed * (u**2 - u**3 / 2)

    def ticks_until(self, source: Fraction, rate: Fraction) -> int:
        """How many ticks at this rate pass before a `forwards` ramp reaches a source time.

        If the ramp stops for good before then, count the ticks until it stops.
        """
        speed = self.speeds[-1]
        beyond = max(source - self.sources[-1], Fraction(0)) / speed if speed else 0
        low = -int(abs(source - self.sources[0]) * rate) - 1
        high = ceil((self.outputs[-1] + beyond) * rate)
        while high - low > 1:
            middle = (low + high) // 2
            if self.source_time(middle / rate) < source:
                low = middle
            else:
                high = middle
        return high

    def check_within(self, end: Fraction) -> None:
        """A ramp that stops or turns must do so inside the source. Any other just ends with it."""
        if self.winds and max(self.sources) > end:
            raise Refusal(f"speed: a point lies beyond the source's end, at {float(end):.3f} s")

    def length(self, last: Fraction, end: Fraction, rate: Fraction) -> int:
        """In ticks, for a source whose last frame lasts from `last` to `end`."""
        if min(self.speeds) > 0:
            return self.ticks_until(end, rate)
        # A ramp that ends backwards holds the first frame for one frame's duration.
        source, speed = self.sources[-1], self.speeds[-1]
        remaining = end - source if speed > 0 else last - end - source
        rest = remaining / speed if speed else 0
        return max(ceil((self.outputs[-1] + rest) * rate), 1)


def _speed(value: Rational) -> Fraction:
    percent = isinstance(value, str) and value.endswith("%")
    try:
        return parse_rational("speed", str(value)[:-1] if percent else value) / 100**percent
    except Refusal:
        raise Refusal(f"speed must be a number such as 0.25, 1/4 or 25%, not {value!r}") from None


def _length(first: _Point, second: _Point) -> Fraction:
    """The output duration of the ease between two points: 0 for a stop or reversal in place."""
    (a, u), (b, v) = first, second
    if a == b and u * v <= 0 and u != v:
        return Fraction(0)
    if (b - a) * (u + v) <= 0:
        raise Refusal(
            "speed: the points' times must rise while it goes forwards and fall while it goes "
            f"back, so speed {float(u):g} at {float(a):g} s cannot lead to speed {float(v):g} at "
            f"{float(b):g} s"
        )
    return 2 * (b - a) / (u + v)
