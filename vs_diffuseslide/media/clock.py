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
    frame: Fraction
    """How long a source frame lasts."""

    @property
    def retimes(self) -> bool:
        return set(self.ramp.speeds) != {1}

    def __call__(self, time: Fraction | float) -> Fraction:
        elapsed = Fraction(time) - self.start
        along = self.ramp.ticks_until(elapsed, _FINE) / _FINE if self.retimes else elapsed
        return along - self.origin

    def heard(self, start: float, end: float) -> tuple[Fraction, Fraction] | None:
        """The `span` of a sound track. One that is wound fills the whole output."""
        return (
            (Fraction(0), self.length or Fraction(0)) if self.ramp.winds else self.span(start, end)
        )

    def source_time(self, time: Fraction) -> Fraction:
        return self.start + self.ramp.source_time(time + self.origin)

    def span(
        self, start: Fraction | float, end: Fraction | float
    ) -> tuple[Fraction, Fraction] | None:
        """What the output has of a stretch of the source, if anything. It must go forwards."""
        first, last = max(self(start), Fraction(0)), self(end)
        last = last if self.length is None else min(last, self.length)
        return (first, last) if first < last or first == self(start) == self(end) == last else None
