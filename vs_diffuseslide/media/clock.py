"""From a time in the source file to a time in the output."""

from dataclasses import dataclass
from fractions import Fraction

from ..timeline import Ramp

_FINE = Fraction(720_000)


@dataclass(frozen=True)
class Clock:
    start: Fraction
    """The source's time at which its picture, and so the ramp, begins."""
    ramp: Ramp
    origin: Fraction
    """The time along the ramp that becomes zero."""
    length: Fraction | None
    """The output's time at which it is cut short, if it is."""

    @property
    def retimes(self) -> bool:
        return set(self.ramp.speeds) != {1}

    def __call__(self, time: Fraction | float) -> Fraction:
        elapsed = Fraction(time) - self.start
        along = self.ramp.ticks_until(elapsed, _FINE) / _FINE if self.retimes else elapsed
        return along - self.origin

    def source_time(self, time: Fraction) -> Fraction:
        return self.start + self.ramp.source_time(time + self.origin)

    def span(
        self, start: Fraction | float, end: Fraction | float
    ) -> tuple[Fraction, Fraction] | None:
        """What the output has of a stretch of the source, if anything."""
        first, last = max(self(start), Fraction(0)), self(end)
        last = last if self.length is None else min(last, self.length)
        return (first, last) if first < last or first == self(start) == self(end) == last else None
