"""What a finished render tells its user: the cuts, and the times worth a look."""

import json
from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import vapoursynth as vs

from ..filters.frames import CONFIDENCE

DOUBTFUL = 0.5
"""Frames below this confidence are listed."""
_JOIN = 0.5
"""Doubtful frames fewer seconds apart than this are listed together."""
_MOST = 20


class _Stretch(NamedTuple):
    start: float
    end: float
    lowest: float


class Summary:
    def __init__(self) -> None:
        self.cuts = 0
        self._doubtful: list[_Stretch] = []

    @staticmethod
    def of(files: Iterable[Path]) -> "Summary":
        """From those of consecutive segments. A lost one is no reason to fail a finished render."""
        total = Summary()
        for file in files:
            with suppress(OSError, ValueError, LookupError, TypeError):
                stored = json.loads(file.read_bytes())
                total.cuts += int(stored["cuts"])
                for stretch in stored["doubtful"]:
                    total._join(_Stretch(*map(float, stretch)))
        return total

    def to_json(self) -> str:
        return json.dumps({"cuts": self.cuts, "doubtful": self._doubtful})

    def add(self, frame: vs.VideoFrame, time: Fraction) -> None:
        self.cuts += bool(frame.props.get("_SceneChangeNext"))
        if (confidence := frame.props[CONFIDENCE]) < DOUBTFUL:
            self._join(_Stretch(float(time), float(time), confidence))

    def worth_a_look(self) -> list[str]:
        worst = sorted(self._doubtful, key=lambda stretch: stretch.lowest)[:_MOST]
        lines = [
            f"Worth a look: {timecode(start)} to {timecode(end)}, confidence {lowest:.2f}"
            for start, end, lowest in sorted(worst)
        ]
        rest = len(self._doubtful) - len(worst)
        return lines + [f"and {rest} less doubtful stretches"] * bool(rest)

    def _join(self, new: _Stretch) -> None:
        if self._doubtful and new.start - self._doubtful[-1].end <= _JOIN:
            last = self._doubtful.pop()
            new = _Stretch(last.start, new.end, min(last.lowest, new.lowest))
        self._doubtful.append(new)


def timecode(time: Fraction | float) -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{milliseconds:03}"
