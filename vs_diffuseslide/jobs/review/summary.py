"""What is noted of each frame as it is rendered, and the doubtful moments that follow from it.

A segment's JSON has `cuts`, `repeats`, each frame's `confidence`, and the output frames at which a
`repeated` source frame begins. In place of the last two, earlier releases wrote `doubtful`: for
each stretch, its start and end in seconds of the output, and its lowest confidence.
"""

import json
from array import array
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from math import nan
from pathlib import Path
from typing import Any, NamedTuple, Self

import vapoursynth as vs

from ...filters.frames import CONFIDENCE, REPEATS
from ...timeline import Timeline

DOUBTFUL = 0.5
"""Frames below this confidence may be listed."""
MOST_KEPT = 100
_NEAR = 6
"""Doubtful frames within so many source frames of a worse one are the same moment."""


class Doubt(NamedTuple):
    """The worst frame of a doubtful moment. Doubts sort worst first."""

    confidence: float
    n: int
    """Its number in the timeline."""


class Summary:
    def __init__(self, timeline: Timeline, start: int) -> None:
        """It covers the timeline's frames from `start` on."""
        self._timeline, self._start = timeline, start
        self.cuts = self.repeats = self.moments = 0
        self.confidence = array("d")
        """Of each frame. It is NaN where that was not recorded."""
        self._repeated: list[int] = []
        self._earlier: list[Doubt] = []
        self._latest: list[Doubt] = []
        """The one moment, if any, that frames still to come may join."""

    @classmethod
    def of(cls, timeline: Timeline, start: int, files: Iterable[tuple[range, Path]]) -> Self:
        """From those of consecutive segments. A lost one is no reason to fail a finished render."""
        total = cls(timeline, start)
        for frames, file in files:
            scores = [nan] * len(frames)
            with suppress(OSError, ValueError, LookupError, TypeError, OverflowError):
                stored = json.loads(file.read_bytes())
                total.cuts += int(stored["cuts"])
                total.repeats += int(stored.get("repeats", 0))
                total._repeated += [int(n) for n in stored.get("repeated", ()) if n in frames]
                scores = total._scores_in(stored, frames)
            for score in scores:
                total._note(score)
        return total

    def to_json(self) -> str:
        counts = {"cuts": self.cuts, "repeats": self.repeats, "repeated": self._repeated}
        return json.dumps({**counts, "confidence": self.confidence.tolist()})

    def add(self, frame: vs.VideoFrame) -> None:
        """The next frame."""
        self.cuts += bool(frame.props.get("_SceneChangeNext"))
        if frame.props.get(REPEATS):
            self.repeats += 1
            self._repeated.append(self._start + len(self.confidence))
        self._note(round(frame.props.get(CONFIDENCE, 1), 4))

    def worst(self, count: int) -> list[Doubt]:
        return sorted(self._earlier[:count] + self._latest)[:count]

    def repeated(self) -> set[int]:
        """The source indices that were found to repeat the one before, and so were passed over."""
        return {self._timeline.moment(n).source_index for n in self._repeated}

    def _note(self, confidence: float) -> None:
        new = Doubt(confidence, self._start + len(self.confidence))
        self.confidence.append(confidence)
        if not confidence < DOUBTFUL:
            return
        if self._latest and self._are_near(self._latest[0], new):
            self._latest = [min(self._latest[0], new)]
        else:
            self._earlier, self._latest = self.worst(MOST_KEPT), [new]
            self.moments += 1

    def _are_near(self, *doubts: Doubt) -> bool:
        timeline = self._timeline
        a, b = (timeline.frame(timeline.moment(x.n).source_index) or 0 for x in doubts)
        return abs(a - b) <= _NEAR

    def _scores_in(self, stored: dict[str, Any], frames: range) -> list[float]:
        if "confidence" in stored:
            return [float(x) for x, _ in zip(stored["confidence"], frames, strict=True)]
        # A stretch does not say which frame was its worst, so its first stands for it.
        scores, time = [nan] * len(frames), self._timeline.time
        for start, _, lowest in stored["doubtful"]:
            just_before = time(self._start) + Fraction(start) - Fraction(1, 10**7)
            scores[bisect_left(frames, just_before, key=time)] = float(lowest)
        return scores
