"""Maps source timestamps to output timestamps."""

from dataclasses import dataclass
from fractions import Fraction

from ..timeline import Ramp

_TICK_RATE = Fraction(720_000)


@dataclass(frozen=True)
class Clock:
    start: Fraction
    """Source time of the first video frame, where the ramp begins."""
    ramp: Ramp
    origin: Fraction
    """The time on the ramp's output axis that becomes timestamp zero."""
    length: Fraction | None
    """Duration at which the output is cut off, or None if it runs to the source's end."""
    frame_duration: Fraction
    """Of the last source frame, in seconds."""

    @property
    def retimes(self) -> bool:
        return self.ramp.steady != 1

    def __call__(self, time: Fraction | float) -> Fraction:
        elapsed = Fraction(time) - self.start
        if self.retimes:
            elapsed = self.ramp.ticks_until(elapsed, _TICK_RATE) / _TICK_RATE
        return elapsed - self.origin

    def audio_span(self, start: float, end: float) -> tuple[Fraction, Fraction] | None:
        """The `span` of an audio track. With freezes or reverse, audio spans the whole output."""
        if self.ramp.winds:
            return Fraction(0), self.length or Fraction(0)
        return self.span(start, end)

    def source_time(self, time: Fraction) -> Fraction:
        return self.start + self.ramp.source_time(time + self.origin)

    def span(
        self, start: Fraction | float, end: Fraction | float
    ) -> tuple[Fraction, Fraction] | None:
        """A source interval in output time, trimmed, or None. The ramp must not reverse."""
        first, last = max(self(start), Fraction(0)), self(end)
        last = last if self.length is None else min(last, self.length)
        return (first, last) if first < last or first == self(start) == self(end) == last else None
