"""What is known of a source once it is open."""

from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import vapoursynth as vs


@dataclass(frozen=True, kw_only=True)
class Video:
    clip: vs.VideoNode
    width: int
    height: int
    """The true size. With subsampled colour, the clip of an odd size is a pixel larger."""
    timestamps: list[Fraction]
    """When each frame starts and the last one ends, counted from `start`."""
    path: Path | None = None
    """The file that has its other tracks. Pictures and generated clips have none."""
    track: int = 0
    start: Fraction = Fraction(0)
    """The first frame's time on the clock that the file's other tracks share."""
    codec: str = ""
    shape: Fraction = Fraction(0)
    """A pixel's width over its height, or 0 if that is not stated."""
    notices: list[str] = field(default_factory=list)
    """What the user should know before anything is rendered."""
