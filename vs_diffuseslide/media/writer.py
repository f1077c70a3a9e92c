"""An output file that has the source's tracks and tags, and a new picture."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from math import ceil
from pathlib import Path

import av
import vapoursynth as vs
from av.container import InputContainer, OutputContainer

from ..errors import Refusal
from ..timeline import Timeline
from .picture import PictureTrack
from .probe import open_input
from .source import Video
from .tracks import OtherTracks


class Writer:
    """Building one settles everything that could fail for the container's sake."""

    def __init__(
        self,
        source: InputContainer,
        out: OutputContainer,
        video: Video,
        timeline: Timeline,
        suffix: str,
        codec: str | None,
    ) -> None:
        self._out, self._timeline = out, timeline
        origin = min(Fraction(source.start_time or 0, av.time_base), video.start)
        self._start = video.start - origin
        rate = timeline.rate or timeline.length / timeline.time(timeline.length)
        tick = _tick(timeline, suffix)
        stream = next(s for s in source.streams.video if s.index == video.track)
        self.picture = PictureTrack(
            out, stream, video.clip, suffix=suffix, codec=codec, rate=rate, tick=tick
        )
        self._others = OtherTracks(source, out, video.track, suffix, origin)
        try:
            out.start_encoding()
        except av.FFmpegError as error:
            raise Refusal(
                f"a {suffix} file cannot hold these tracks with {self.picture.codec} video at "
                f"{video.clip.width}x{video.clip.height} ({error.strerror}): "
                "write a .mkv file with --codec ffv1"
            ) from None

    def write(self, n: int, frame: vs.VideoFrame) -> None:
        start, end = (self._start + self._timeline.time(i) for i in (n, n + 1))
        self._others.copy_until(start)
        self._out.mux(list(self.picture.encode(frame, start, end)))

    def finish(self) -> None:
        self._out.mux(list(self.picture.flush()))
        self._others.copy_until(None)


@contextmanager
def open_writer(
    path: Path, video: Video, timeline: Timeline, codec: str | None
) -> Iterator[Writer]:
    with open_input(video.path) as source, av.open(f"file:{path.resolve()}", "w") as out:
        writer = Writer(source, out, video, timeline, path.suffix.lower(), codec)
        yield writer
        writer.finish()


def _tick(timeline: Timeline, suffix: str) -> Fraction:
    """A time base that holds a constant rate exactly, and is fine enough for the start offset."""
    if timeline.rate:
        shortest = 1 / timeline.rate
        tick = Fraction(1, timeline.rate.numerator * ceil(10_000 / timeline.rate.numerator))
    else:
        assert timeline.factor is not None
        shortest = min(map(timeline.span, range(timeline.keys))) / timeline.factor
        tick = Fraction(1, 90_000 * ceil(1 / (90_000 * shortest)))
    if suffix in (".mkv", ".webm") and shortest < Fraction(1, 1000):
        raise Refusal(
            f"a {suffix} file cannot hold more than 1000 frames a second: use .mp4 or .mov"
        )
    return tick
