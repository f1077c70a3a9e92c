"""Muxes the new video with the source's other tracks and tags, as planned."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import av
from av.container import InputContainer, OutputContainer

from ...errors import Refusal
from ..files import ffmpeg_log, first_error, open_input
from .codecs import CODECS
from .containers import gif, mxf
from .plan import Plan
from .routes import MUXERS
from .tracks import OtherTracks


class Writer:
    def __init__(
        self, out: OutputContainer, source: InputContainer | None, plan: Plan, limit: int | None
    ) -> None:
        self._out, self._plan = out, plan
        self.stream = open_encoder(out, plan, with_side_data=True)
        self.stream.metadata.update(plan.video_tags)
        if plan.video.probe:
            self.stream.disposition = plan.video.probe.video.disposition
        self._others = OtherTracks(source, out, plan, limit) if source else None
        out.metadata.update(plan.tags)
        out.set_chapters(plan.chapters)
        out.start_encoding()

    def write(self, packet: Any, frame: int, position: int, delay: int) -> None:
        """Mux the packet for `frame`. `position` is its frame number in decode order, and `delay`
        is the reorder delay in frames."""
        tick, start, first = self._plan.encoding.tick, self._time(frame), self._plan.frames.start
        # The MP4 muxer shifts the video unless the first packets' dts all lead by the same time.
        early = max(self._time(first + delay) - self._time(position), Fraction(0))
        dts_time = self._time(max(position - delay, first)) - early
        packet.stream, packet.time_base = self.stream, tick
        packet.pts, packet.dts = round(start / tick), round(dts_time / tick)
        packet.duration = round(self._time(frame + 1) / tick) - packet.pts
        if self._others:
            self._others.copy_until(start)
        self._out.mux(packet)

    def finish(self) -> None:
        if self._others:
            self._others.copy_until(None)

    def _time(self, frame: int) -> Fraction:
        encoding = self._plan.encoding
        origin = round(self._plan.clock.origin / encoding.tick) * encoding.tick
        return encoding.timeline.time(frame) - origin


def open_encoder(out: OutputContainer, plan: Plan, with_side_data: bool = False) -> Any:
    """Add and open the video stream, or raise a Refusal that gives FFmpeg's reason."""
    with ffmpeg_log() as logs:
        try:
            return plan.encoding.open_stream(out, with_side_data)
        except av.FFmpegError as error:
            codec, fmt = plan.encoding.codec, plan.encoding.conversion.fmt
            needs = f", which needs {CODECS[codec].hardware}," * bool(CODECS[codec].hardware)
            raise Refusal(
                f"{codec}{needs} cannot encode {fmt.width}x{fmt.height} here, or with these "
                f"options ({first_error(logs) or error.strerror}): choose another --codec"
            ) from None


@contextmanager
def open_writer(path: Path, plan: Plan, limit: int | None = None) -> Iterator[Writer]:
    """`limit` is the most packets to read from the source, for the preflight."""
    muxer, options = MUXERS[plan.encoding.suffix], dict(plan.encoding.muxer_options)
    if muxer in ("mp4", "mov"):
        flags = ["faststart"] * (muxer == "mp4" and "movflags" not in options)
        flags += ["use_metadata_tags"] * plan.quicktime_keys + [options.get("movflags", "")]
        options["movflags"] = "".join(x if x[0] in "+-" else f"+{x}" for x in flags if x) or "0"
        # Edit lists count in the movie's timescale, and projection boxes are not in the standard.
        options["movie_timescale"] = "48000"
        options["strict"] = "unofficial" if muxer == "mp4" else "normal"
    probe = plan.video.probe
    with ExitStack() as files:
        source = files.enter_context(open_input(probe.signature.path)) if probe else None
        with av.open(f"file:{path.resolve()}", "w", muxer, container_options=options) as out:
            yield Writer(out, source, plan, limit)
    if muxer == "mxf":
        mxf.set_aspect(path, plan.encoding.conversion.fmt.aspect)


def write_gif(
    file: BinaryIO, plan: Plan, frames: Callable[[], Iterable[av.VideoFrame]], count: int
) -> None:
    """`frames` gives the plan's first `count` frames, each time that it is called."""
    encoding, numbers = plan.encoding, range(plan.frames.start, plan.frames.stop + 1)
    ticks = gif.timestamps([encoding.timeline.time(n) for n in numbers])
    gif.write(file, frames, ticks[: count + 1], encoding.conversion.fmt, encoding.muxer_options)
