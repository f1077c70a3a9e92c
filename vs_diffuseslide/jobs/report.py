"""What a finished render tells its user: the cuts, and the times worth a look."""

import json
from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import vapoursynth as vs

from ..filters.frames import CONFIDENCE, REPEATS

DOUBTFUL = 0.5
"""Frames below this confidence may be listed."""
_LONGEST = 1.0
"""Doubtful frames within so many seconds of the first are one moment."""
_MOST = 5


class _Stretch(NamedTuple):
    start: float
    end: float
    lowest: float


class Summary:
    def __init__(self) -> None:
        self.cuts = self.repeats = 0
        self._doubtful: list[_Stretch] = []

    @staticmethod
    def of(files: Iterable[Path]) -> "Summary":
        """From those of consecutive segments. A lost one is no reason to fail a finished render."""
        total = Summary()
        for file in files:
            with suppress(OSError, ValueError, LookupError, TypeError):
                stored = json.loads(file.read_bytes())
                total.cuts += int(stored["cuts"])
                total.repeats += int(stored.get("repeats", 0))
                for stretch in stored["doubtful"]:
                    total._join(_Stretch(*map(float, stretch)))
        return total

    def to_json(self) -> str:
        return json.dumps({"cuts": self.cuts, "repeats": self.repeats, "doubtful": self._doubtful})

    def add(self, frame: vs.VideoFrame, time: Fraction) -> None:
        self.cuts += bool(frame.props.get("_SceneChangeNext"))
        self.repeats += frame.props.get(REPEATS, 0)
        if (confidence := frame.props.get(CONFIDENCE, 1)) < DOUBTFUL:
            self._join(_Stretch(float(time), float(time), confidence))

    def worth_a_look(self) -> list[str]:
        """The few worst moments, worst first."""
        worst = sorted(self._doubtful, key=lambda stretch: stretch.lowest)[:_MOST]
        lines = [
            f"Worth a look: {timecode(start)} to {timecode(end)}, confidence {lowest:.2f}"
            for start, end, lowest in worst
        ]
        rest = len(self._doubtful) - len(worst)
        return lines + [f"and {rest} less doubtful moments"] * bool(rest)

    def _join(self, new: _Stretch) -> None:
        if self._doubtful and new.end - self._doubtful[-1].start <= _LONGEST:
            last = self._doubtful.pop()
            new = _Stretch(last.start, new.end, min(last.lowest, new.lowest))
        self._doubtful.append(new)


def timecode(time: Fraction | float) -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{milliseconds:03}"
