"""Speed that changes smoothly, in exact arithmetic."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Any

from ..errors import Refusal
from .rates import Rational, parse_positive, parse_rational

type Speed = Rational | Sequence[tuple[Rational, Rational]]
"""One speed, or (source seconds, speed) points."""


@dataclass(frozen=True)
class Ramp:
    """Between two points, speed eases in and out over output time. Outside them it is steady."""

    sources: list[Fraction]
    speeds: list[Fraction]
    outputs: list[Fraction]
    """When each point is reached in the output."""

    @staticmethod
    def parse(speed: Speed) -> "Ramp":
        listed: Sequence[Any] = speed if isinstance(speed, list | tuple) else [(0, speed)]
        if not listed or not all(isinstance(p, list | tuple) and len(p) == 2 for p in listed):
            raise Refusal(f"speed must be a number or (source seconds, speed) pairs, not {speed!r}")
        points = [(parse_rational("a time", at), parse_positive("speed", v)) for at, v in listed]
        if points[0][0] < 0 or any(b <= a for (a, _), (b, _) in pairwise(points)):
            raise Refusal("speed: the points' times must rise, from 0 or later")
        if points[0][0]:
            points.insert(0, (Fraction(0), points[0][1]))
        lengths = (2 * (b - a) / (u + v) for (a, u), (b, v) in pairwise(points))
        sources, speeds = map(list, zip(*points, strict=True))
        return Ramp(sources, speeds, list(accumulate(lengths, initial=Fraction(0))))

    def source_time(self, output: Fraction) -> Fraction:
        """What comes before the picture, such as early sound, keeps its pace."""
        i = bisect_right(self.outputs, output) - 1
        if i < 0:
            return output
        elapsed = output - self.outputs[i]
        steady = self.sources[i] + self.speeds[i] * elapsed
        if i + 1 == len(self.outputs):
            return steady
        # The integral of the ease 3u^2 - 2u^3.
        u = elapsed / (self.outputs[i + 1] - self.outputs[i])
        return steady + (self.speeds[i + 1] - self.speeds[i]) * elapsed * (u**2 - u**3 / 2)

    def ticks_until(self, source: Fraction, rate: Fraction) -> int:
        """How many ticks of a clock at this rate pass before a source time is reached."""
        low, high = -int(abs(source) * rate) - 1, int(abs(source) * rate / min(self.speeds)) + 1
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (
                (middle, high) if self.source_time(middle / rate) < source else (low, middle)
            )
        return high
