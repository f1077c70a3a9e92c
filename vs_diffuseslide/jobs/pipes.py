"""From stdin to stdout: Y4M or NUT, converted as it comes, in bounded memory."""

import logging
import sys
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
import numpy as np

from .. import interrupts
from ..engine.frames import streamed
from ..engine.loading import Model
from ..engine.renderer import Renderer
from ..engine.sources import Source
from ..errors import Refusal, check_frame_size
from ..media.files import exact
from ..media.formats import FULL, FrameFormat
from ..media.planes import from_av, to_av
from ..media.read.decoder import VideoDecoder
from ..media.read.integrity import Ending
from ..media.write.codecs import STDOUT, EncoderOptions, TrackOptions
from ..ops.layout import Layout, luma_weights
from ..progress import Progress
from ..timeline import Streamed
from ..timeline.rates import parse_fps
from .job import Job

log = logging.getLogger("vs_diffuseslide")

_Y4M = "yuv4mpegpipe"


def can_stream(job: Job) -> bool:
    """Only a plain change of rate can be made without knowing the whole source."""
    piped = job.command == "interpolate" and str(job.source) == job.suffix == STDOUT
    whole = job.loop or job.start or job.end or job.inputs[1:] or job.options.pretrained
    as_it_comes = job.reading.track is None and job.reading.scan in (None, "progressive")
    defaults = (job.request, job.carrying) == (EncoderOptions(), TrackOptions())
    reports = job.review or job.markers  # They go back to the source for the worst moments.
    return piped and as_it_comes and defaults and not (whole or reports)


class _Counted:
    """stdin without `seek`, so that FFmpeg never tries to. It counts the bytes read."""

    count = 0

    def read(self, size: int) -> bytes:
        block = sys.stdin.buffer.read(size)
        self.count += len(block)
        return block


def stream(job: Job, model: Model) -> None:
    stdin = _Counted()
    try:
        source = av.open(stdin, "r", options={"format_whitelist": f"{_Y4M},nut"}, buffer_size=2**20)
        video: Any = source.streams.video[0]
    except (av.FFmpegError, IndexError):
        raise Refusal(
            f"stdin is not video in Y4M or NUT: give ffmpeg -f {_Y4M}, or -f nut"
        ) from None
    own = parse_fps(job.reading.source_fps) if job.reading.source_fps else exact(video.guessed_rate)
    if not own:
        raise Refusal("stdin states no frame rate: give --source-fps")
    size = video.codec_context.height, video.codec_context.width
    check_frame_size(size[1], size[0])
    timeline = Streamed.of(parse_fps(job.fps) / own if job.fps else job.factor or 1)
    assert timeline.factor is not None
    renderer, options = Renderer(timeline, job.options, size, model=model), {"strict": "-1"}
    try:
        with (
            source,
            av.open(sys.stdout.buffer, "w", source.format.name, container_options=options) as out,
        ):
            pipe = _Pipe(job, source, out, own, own * timeline.factor)
            with Progress(None) as progress:
                frames = streamed(pipe.sources(stdin), timeline, renderer)
                for n, (rendered, planes) in enumerate(frames):
                    pipe.write(n, [np.asarray(plane) for plane in planes])
                    progress.step(rendered.origin == "new")
    except av.FFmpegError as error:
        raise Refusal(f"the pipe broke: {error.strerror}") from None
    log.warning("Wrote %d frames at %.6g fps", timeline.length, own * timeline.factor)


class _Pipe:
    """The output has the input's format, and a copy of its other tracks."""

    def __init__(self, job: Job, source: Any, out: Any, own: Fraction, rate: Fraction) -> None:
        self._job, self._source, self._out, self._own, self._rate = job, source, out, own, rate
        self._video = video = source.streams.video[0]
        self._stream = out.add_stream("rawvideo", rate)
        context = self._stream.codec_context
        for name in ("width", "height", "pix_fmt", "color_range", "chroma_sample_location"):
            setattr(context, name, getattr(video.codec_context, name))
        context.sample_aspect_ratio, context.time_base = exact(video.sample_aspect_ratio), 1 / rate
        others = (x for x in source.streams if x is not video)
        self._copies = {x.index: out.add_stream_from_template(x, opaque=True) for x in others}
        out.metadata.update(source.metadata)
        self._fmt: FrameFormat | None = None
        self._start = Fraction(0)

    def sources(self, stdin: _Counted) -> Iterator[Source]:
        decoder, count, ending = VideoDecoder(self._video), 0, Ending(self._source.format.name)
        for packet in self._source.demux():
            if packet.size:
                ending.add(packet)
            if packet.stream.index == self._video.index:
                for frame in decoder.decode(packet):
                    yield self._checked(frame, count)
                    count += 1
            elif packet.size:
                packet.stream = self._copies[packet.stream.index]
                self._out.mux(packet)
            if decoder.errors or packet.is_corrupt:
                break
        else:
            interrupts.check()
            if count and not ending.is_early(stdin.count):
                return
        raise Refusal(f"stdin ends, or is damaged, in the middle of frame {count}")

    def _checked(self, frame: av.VideoFrame, n: int) -> Source:
        fmt, time = FrameFormat.of(frame, Fraction(0)), (frame.pts or 0) * exact(frame.time_base)
        if self._fmt is None:
            self._fmt, self._start = fmt, time
        if fmt.differences(self._fmt):
            raise Refusal(f"stdin changes its {fmt.differences(self._fmt)[0]} at frame {n}")
        interlaced = frame.interlaced_frame or self._video.codec_context.field_order > 1
        if interlaced and not self._job.reading.scan:
            raise Refusal("stdin is interlaced: give ffmpeg -vf bwdif, or give --scan progressive")
        if abs((time - self._start) * self._own - n) > 0.5 and not self._job.reading.source_fps:
            raise Refusal(
                f"stdin's frames are unevenly spaced at frame {n}: give ffmpeg -fps_mode cfr"
            )
        pixels: Any = fmt.pixels
        bits = None if pixels.bits == 32 else pixels.bits
        alpha = Layout("grey", bits) if pixels.alpha else None
        weights = luma_weights(pixels.family, fmt.matrix, fmt.width, fmt.height)
        layout = Layout(pixels.family, bits, weights, limited=fmt.range != FULL, alpha=alpha)
        return Source([x.copy() for x in from_av(frame, pixels)], layout, transfer=fmt.transfer)

    def write(self, n: int, planes: list[Any]) -> None:
        fmt = self._fmt
        assert fmt is not None
        frame = to_av(planes, fmt.pixels, fmt.width, fmt.height)
        frame.color_range = fmt.range
        frame.time_base, frame.pts = 1 / self._rate, n + round(self._start * self._rate)
        self._out.mux(self._stream.encode(frame))
