"""The entries of a fixes file, once checked. Frames count from 0, and `name` is for messages."""

from bisect import bisect_right
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

MODES = ("motion", "blend", "hold", "cel")

type Point = tuple[float, float]
"""x and y, in source pixels."""


class Treatment(NamedTuple):
    """How a range's frames are made. None leaves that choice to the job."""

    mode: str | None = None
    preset: str | None = None
    seed: int | None = None


class Displacement(NamedTuple):
    """Where a tracked thing is in each frame of a pair."""

    start: Point
    end: Point
    radius: float


@dataclass(frozen=True)
class RangeFix:
    name: str
    frames: range
    treatment: Treatment


@dataclass(frozen=True)
class GuideFix:
    name: str
    at: Fraction
    picture: Path


@dataclass(frozen=True)
class TrackFix:
    name: str
    frames: list[int]
    """In rising order."""
    points: list[Point]
    radius: float

    def between(self, start: Fraction, end: Fraction) -> Displacement | None:
        if self.frames[0] < end and start < self.frames[-1]:
            return Displacement(self._at(start), self._at(end), self.radius)
        return None

    def _at(self, place: Fraction) -> Point:
        """It moves in a straight line from each point to the next, and rests beyond its ends."""
        n = min(max(bisect_right(self.frames, place), 1), len(self.frames) - 1)
        (before, after), ((x, y), (u, v)) = self.frames[n - 1 : n + 1], self.points[n - 1 : n + 1]
        t = min(max(float(place - before) / (after - before), 0), 1)
        return x + t * (u - x), y + t * (v - y)


@dataclass(frozen=True)
class RegionFix:
    name: str
    frames: range
    box: tuple[int, int, int, int]
    """Left, top, width and height, in source pixels."""


@dataclass(frozen=True)
class Fixes:
    ranges: list[RangeFix]
    guides: list[GuideFix]
    """In the order of their places."""
    tracks: list[TrackFix]
    regions: list[RegionFix]
    size: tuple[int, int]
    """The height and width of the frames that they are for."""

    def treatment(self, frame: int) -> Treatment:
        """Where ranges overlap, each choice comes from the last one that makes it."""
        chosen = Treatment()
        for own in (x.treatment for x in self.ranges if frame in x.frames):
            chosen = chosen._replace(**{k: v for k, v in own._asdict().items() if v is not None})
        return chosen

    def treatments(self) -> set[Treatment]:
        """Every one that some frame gets."""
        edges = (edge for x in self.ranges for edge in (x.frames.start, x.frames.stop))
        return {Treatment(), *map(self.treatment, edges)}
