"""From the places that a user names to a timeline's frames."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from math import floor
from typing import Any

from ..errors import Refusal
from ..timeline import Rational, Repaired, Timeline, parse_rational
from ..timeline.framesets import parse_frames
from ..timeline.timecode import TIMECODE


@dataclass(frozen=True)
class Numbering:
    timeline: Timeline
    frame_at: Callable[[str], int]
    """From a timecode to its source frame, counted from 0."""
    first: int = 0
    """The number of the first frame, which is a numbered picture's own."""

    def place(self, value: Rational) -> Fraction:
        """A frame's number or timecode, which may end in a fraction such as .5, counted from 0."""
        given = self._numbered(value) if isinstance(value, str) else value
        place, timeline = parse_rational("a frame", given) - self.first, self.timeline
        repair = timeline if isinstance(timeline, Repaired) else None
        count = timeline.frames - (len(repair.inserted) if repair else 0)
        if not 0 <= place <= count - 1:
            has = f"{self.first} to {self.first + count - 1}"
            raise Refusal(f"frame {value} is outside the clip, which has {has}")
        if not repair:
            return place
        # A repair may put dropped frames back. A fraction then names the nearest of them.
        start, end = repair.output_of(floor(place)), repair.output_of(floor(place) + 1)
        place = start + place % 1 * (end - start)
        return Fraction(round(place)) if end > start + 1 else place

    def frame(self, value: Rational) -> int:
        if (place := self.place(value)) % 1:
            raise Refusal(f"{value} is not a whole frame")
        return int(place)

    def ranges(self, value: Any) -> Iterator[range]:
        """From text such as "40-48, 60", a number, or a list such as [(40, 48), 60]."""
        if isinstance(value, str):
            value = parse_frames(self._numbered(value))
        for entry in value if isinstance(value, list | range) else [value]:
            if isinstance(entry, str):
                yield from self.ranges(entry)
                continue
            both: Any = (
                entry if isinstance(entry, list | tuple) and len(entry) == 2 else [entry] * 2
            )
            first, last = both
            if not (frames := range(self.frame(first), self.frame(last) + 1)):
                raise Refusal(f"the range {first}-{last} runs backwards")
            yield frames

    def _numbered(self, text: str) -> str:
        return TIMECODE.sub(lambda found: str(self.first + self.frame_at(found[0])), text)
