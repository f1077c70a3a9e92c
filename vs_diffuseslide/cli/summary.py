"""What a finished render tells its user: the cuts, and the times worth a look."""

from dataclasses import dataclass
from fractions import Fraction

import vapoursynth as vs

from ..filters.frames import CONFIDENCE

DOUBTFUL = 0.5
"""Frames below this confidence are listed."""
_JOIN = Fraction(1, 2)
_MOST = 20


@dataclass
class _Stretch:
    start: Fraction
    end: Fraction
    lowest: float


class Summary:
    def __init__(self) -> None:
        self.cuts = 0
        self._doubtful: list[_Stretch] = []

    def add(self, frame: vs.VideoFrame, time: Fraction) -> None:
        self.cuts += bool(frame.props.get("_SceneChangeNext"))
        if (confidence := frame.props[CONFIDENCE]) >= DOUBTFUL:
            return
        if not self._doubtful or time - self._doubtful[-1].end > _JOIN:
            self._doubtful.append(_Stretch(time, time, confidence))
        last = self._doubtful[-1]
        last.end, last.lowest = time, min(last.lowest, confidence)

    def worth_a_look(self) -> list[str]:
        worst = sorted(self._doubtful, key=lambda stretch: stretch.lowest)[:_MOST]
        lines = [
            f"Worth a look: {timecode(s.start)} to {timecode(s.end)}, confidence {s.lowest:.2f}"
            for s in sorted(worst, key=lambda stretch: stretch.start)
        ]
        rest = len(self._doubtful) - len(worst)
        return lines + [f"and {rest} less doubtful stretches"] * bool(rest)


def timecode(time: Fraction) -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{milliseconds:03}"
