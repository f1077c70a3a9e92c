"""An opened source: its clip, format, timestamps and metadata."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from statistics import median_low

import vapoursynth as vs

from ...timeline import Rational, Timeline
from ...timeline.timecode import moved, parse_time
from ..files import Signature
from ..formats import FrameFormat
from ..pixels import PixelFormat
from .probe import Probe


@dataclass(frozen=True, kw_only=True)
class Video:
    clip: vs.VideoNode
    """Padded to whole chroma samples, so it can be larger than `fmt` says."""
    fmt: FrameFormat
    pixels: PixelFormat
    timestamps: list[Fraction]
    """When each frame starts and the last one ends, counted from `start`."""
    start: Fraction = Fraction(0)
    """The first frame's time on the clock that the file's other tracks share."""
    first_number: int = 0
    missing: list[int] = field(default_factory=list)
    """Frames whose numbered picture does not exist. Each repeats the one before."""
    probe: Probe | None = None
    """None for image sequences and generated clips."""
    files: list[Signature] = field(default_factory=list)
    side_data: dict[str, bytes] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    """What the user should know before anything is rendered."""
    close: Callable[[], object] = bool
    """Closes the source file. It is reopened when another frame is requested."""
    expect_reverse: Callable[[], object] = bool
    """Says that frames will be requested backwards, which spares decoding them twice."""

    @cached_property
    def coded_rate(self) -> Fraction:
        """The frame rate as stored, before deinterlacing, which is what timecode counts."""
        times = self.probe.times.starts if self.probe else self.timestamps
        return 1 / median_low(b - a for a, b in pairwise(times))

    @property
    def timecode(self) -> str | None:
        return self.probe.timecode if self.probe else None

    def timecode_at(self, time: Fraction) -> str:
        return moved(self.timecode or "00:00:00:00", self.coded_rate, self.coded_rate, time)

    def frame_at(self, timecode: str) -> int:
        """The frame that starts nearest to a timecode."""
        count = len(self.timestamps) - 1
        source = Timeline(count, count, None, Fraction(1), self.timestamps)
        return source.nearest_frame(self.seconds(timecode))

    def seconds(self, time: Rational) -> Fraction:
        """Parse a time as seconds from the first frame. Timecode is the file's own, if any."""
        return parse_time(time, self.coded_rate, self.timecode)
