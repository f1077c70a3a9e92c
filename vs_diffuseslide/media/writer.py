"""An output file that has the source's tracks and tags, and a new picture."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from functools import partial
from math import ceil
from pathlib import Path

import av
import vapoursynth as vs
from av.container import OutputContainer

from ..errors import Refusal
from ..timeline import Repaired, Retimed, Timeline
from .picture import PictureTrack
from .probe import open_input
from .source import Video
from .tracks import OtherTracks


class Writer:
    """Building one settles everything that could fail for the container's sake."""

    def __init__(
        self,
        out: OutputContainer,
        picture: PictureTrack,
        timeline: Timeline,
        others: OtherTracks | None = None,
        start: Fraction = Fraction(0),
    ) -> None:
        """`start` is when the picture begins, on the clock that it shares with `others`."""
        self.picture = picture
        self._out, self._timeline, self._others, self._start = out, timeline, others, start
        try:
            out.start_encoding()
        except av.FFmpegError as error:
            raise Refusal(
                f"this kind of file cannot hold these tracks with {picture.codec} video of this "
                f"size ({error.strerror}): write a .mkv file with --codec ffv1"
            ) from None

    def write(self, n: int, frame: vs.VideoFrame) -> None:
        start, end = (self._start + self._timeline.time(i) for i in (n, n + 1))
        if self._others:
            self._others.copy_until(start)
        self._out.mux(list(self.picture.encode(frame, start, end)))

    def finish(self) -> None:
        self._out.mux(list(self.picture.flush()))
        if self._others:
            self._others.copy_until(None)


@contextmanager
def open_writer(
    path: Path, source: Video | vs.VideoNode, timeline: Timeline, codec: str | None, sound: bool
) -> Iterator[Writer]:
    """`source` is the file to keep everything else of, or a clip like the frames to come."""
    suffix = path.suffix.lower()
    rate = timeline.rate or timeline.length / timeline.time(timeline.length)
    track = partial(
        PictureTrack, suffix=suffix, codec=codec, rate=rate, tick=_tick(timeline, suffix)
    )
    with ExitStack() as files:
        container = (
            files.enter_context(open_input(source.path)) if isinstance(source, Video) else None
        )
        out = files.enter_context(av.open(f"file:{path.resolve()}", "w"))
        if container is None:
            writer = Writer(out, track(out, None, source), timeline)
        else:
            origin = min(Fraction(container.start_time or 0, av.time_base), source.start)
            stream = next(s for s in container.streams.video if s.index == source.track)
            picture = track(out, stream, source.clip)
            ramp = timeline.ramp if isinstance(timeline, Retimed) else None
            others = OtherTracks(container, out, source, suffix, origin, ramp, sound)
            writer = Writer(out, picture, timeline, others, source.start - origin)
        yield writer
        writer.finish()


def _tick(timeline: Timeline, suffix: str) -> Fraction:
    """A time base that holds a constant rate exactly, and is fine enough for the start offset."""
    if timeline.rate:
        shortest = 1 / timeline.rate
        tick = Fraction(1, timeline.rate.numerator * ceil(10_000 / timeline.rate.numerator))
    else:
        paced = timeline.source if isinstance(timeline, Repaired) else timeline
        assert paced.factor is not None
        shortest = min(map(paced.span, range(paced.keys))) / paced.factor
        tick = Fraction(1, 90_000 * ceil(1 / (90_000 * shortest)))
    if suffix in (".mkv", ".webm") and shortest < Fraction(1, 1000):
        raise Refusal(
            f"a {suffix} file cannot hold more than 1000 frames a second: use .mp4 or .mov"
        )
    return tick
