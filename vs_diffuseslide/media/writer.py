"""An output file that has the source's tracks and tags, and a new picture."""

import re
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer

from ..errors import Refusal
from ..timeline import Ramp, Retimed
from .clock import Clock
from .encoding import Encoding
from .probe import exact, open_input
from .tracks import OtherTracks, copy_labels
from .video import Video

_FASTEST_TIMECODE = 255


class Writer:
    """Building one settles everything that could fail for the container's sake."""

    def __init__(
        self,
        out: OutputContainer,
        source: InputContainer | None,
        video: Video,
        encoding: Encoding,
        frames: range,
        sound: bool,
    ) -> None:
        """`frames` are the timeline's that the file is to hold."""
        self._out, self._encoding, self._frames = out, encoding, frames
        timeline, suffix = encoding.timeline, encoding.suffix
        self.stream = encoding.add_stream(out)
        if encoding.codec.startswith("hevc") and suffix != ".mkv":
            self.stream.codec_context.codec_tag = "hvc1"  # QuickTime opens no other.
        # Sound that begins before the picture is kept, unless only a later part is wanted.
        first = Fraction(source.start_time or 0, av.time_base) if source else video.start
        self._origin = (
            timeline.time(frames.start) if frames.start else min(first - video.start, Fraction(0))
        )
        self._others, self.notices = None, []
        if source:
            ramp = timeline.ramp if isinstance(timeline, Retimed) else Ramp.parse(1)
            end = timeline.time(frames.stop) if frames.stop < timeline.length else None
            clock = Clock(video.start, ramp, self._origin, end, cut_start=frames.start > 0)
            self._others = OtherTracks(source, out, video.track, suffix, clock, sound, encoding.pcm)
            self.notices = self._others.notices
            self._label(source, video, timeline.time(frames.start))
        try:
            self.stream.codec_context.open()
        except av.FFmpegError as error:
            raise Refusal(
                f"{encoding.codec} cannot encode {video.width}x{video.height} here, or with these "
                f"options ({error.strerror}): choose another --codec"
            ) from None
        try:
            out.start_encoding()
        except av.FFmpegError as error:
            raise Refusal(
                f"a {suffix} file cannot hold these tracks with {encoding.codec} video "
                f"({error.strerror}): write a .mkv file"
            ) from None

    def write(self, packet: Any, frame: int, decoded: int) -> None:
        """Add the packet that shows `frame`, and is decoded when frame `decoded` is due."""
        tick, start = self._encoding.tick, self._time(frame)
        packet.stream, packet.time_base = self.stream, tick
        packet.pts, packet.dts = round(start / tick), round(self._time(decoded) / tick)
        packet.duration = round(self._time(frame + 1) / tick) - packet.pts
        if self._others:
            self._others.copy_until(start)
        self._out.mux(packet)

    def finish(self) -> None:
        if self._others:
            self._others.copy_until(None)

    def _time(self, frame: int) -> Fraction:
        early = min(frame - self._frames.start, 0)
        return (
            self._encoding.timeline.time(frame - early) + early / self._encoding.rate - self._origin
        )

    def _label(self, source: InputContainer, video: Video, skipped: Fraction) -> None:
        old: Any = source.streams[video.track]
        if matrix := old.codec_context.coded_side_data.get("display_matrix"):
            self.stream.set_display_matrix(struct.unpack("9i", matrix))
        copy_labels(old, self.stream, rewritten=True)
        for tags in (self.stream.metadata, self._out.metadata):
            for name in [name for name in tags if name.lower() == "timecode"]:
                if self._encoding.rate > _FASTEST_TIMECODE:
                    del tags[name]
                    self.notices.append("its timecode cannot count so many frames, and is left out")
                    continue
                tags[name] = _timecode(
                    tags[name], exact(old.guessed_rate), self._encoding.rate, skipped
                )


def _timecode(text: str, old: Fraction, new: Fraction, later: Fraction) -> str:
    """Its last field counts frames, so it changes with the rate."""
    if not (found := re.fullmatch(r"(\d+):(\d+):(\d+)([:;.])(\d+)", text)) or not round(old):
        return text
    hours, minutes, seconds, frames = (int(found[i]) for i in (1, 2, 3, 5))
    base = max(round(new), 1)
    count = (hours * 3600 + minutes * 60 + seconds) * base + frames * base // round(old)
    seconds, frames = divmod(count + round(later * new), base)
    mark = ";" if found[4] != ":" and new.denominator == 1001 and base % 30 == 0 else ":"
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{mark}{frames:02}"


@contextmanager
def open_writer(
    path: Path, video: Video, encoding: Encoding, frames: range, sound: bool
) -> Iterator[Writer]:
    with ExitStack() as files:
        source = files.enter_context(open_input(video.path)) if video.path else None
        out = files.enter_context(av.open(f"file:{path.resolve()}", "w"))
        yield Writer(out, source, video, encoding, frames, sound)
