"""From a time in the source file to a time in the output."""

from dataclasses import dataclass
from fractions import Fraction

from ..timeline import Ramp


@dataclass(frozen=True)
class Clock:
    start: Fraction
    """The source's time at which its picture, and so the ramp, begins."""
    ramp: Ramp
    origin: Fraction
    """The time along the ramp that becomes zero."""
    end: Fraction | None
    """The time along it at which the output is cut short, if it is."""
    cut_start: bool

    @property
    def retimes(self) -> bool:
        return set(self.ramp.speeds) != {1}

    def moved(self, ticks: int, tick: Fraction) -> int:
        start = round(self.start / tick)
        if self.retimes:
            ticks = start + self.ramp.ticks_until((ticks - start) * tick, 1 / tick)
        return ticks - round((self.start + self.origin) / tick)

    def keeps(self, start: Fraction, stop: Fraction) -> bool:
        """Whether any of this stretch of the output's time is in the range that was asked for."""
        too_late = self.end is not None and start >= self.end - self.origin
        return not too_late and not (self.cut_start and stop <= 0)
