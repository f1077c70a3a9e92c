"""The output video's codec, encoder options, colour tags and time base."""

import os
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from math import ceil
from operator import ge
from typing import Any

import av
import vapoursynth as vs
from av.container import OutputContainer

from ...errors import Refusal
from ...timeline import Repaired, Timeline
from ..formats import BT2020
from ..read.video import Video
from .codecs import CODECS, DNXHR_MINIMUM, GIF, MXF, STDOUT, EncoderOptions, SourceTraits, choose
from .containers import gif, mxf
from .conversion import Conversion, orientation
from .side_data import Hdr10, set_side_data

_MUXER_OPTIONS = ("movflags", "brand", "write_tmcd", "video_track_timescale", "reserve_index_space")


class Encoding:
    def __init__(
        self, video: Video, timeline: Timeline, suffix: str, request: EncoderOptions
    ) -> None:
        self.suffix, self.timeline, self._side_data = suffix, timeline, video.side_data
        fmt, probe = video.fmt, video.probe
        _, (transposed, _, _) = orientation(video)
        size = (fmt.height, fmt.width) if transposed else (fmt.width, fmt.height)
        traits = SourceTraits(
            video.pixels,
            probe.video.codec if probe else "",
            probe.profile if probe else "",
            fmt.hdr,
            anamorphic=fmt.sample_aspect_ratio not in (0, 1),
            odd=bool(fmt.width % 2 or fmt.height % 2),
            fits_dnxhr=fmt.matrix != BT2020 and all(map(ge, size, DNXHR_MINIMUM)),
        )
        self.codec, pixels = choose(suffix, request, traits)
        self.conversion = Conversion(video, suffix, self.codec, pixels)
        self.rate = timeline.rate or timeline.length / timeline.time(timeline.length)
        self.tick = _time_base(timeline, suffix)

        codec, given = CODECS[self.codec], dict(request.encoder_options or {})
        self.format = codec.packing.get(pixels.name, pixels.name)
        for_muxer = gif.OPTIONS if suffix == GIF else _MUXER_OPTIONS
        self.muxer_options = {name: given.pop(name) for name in for_muxer if name in given}
        given.pop("pix_fmt", None)
        for name in given if suffix == GIF else ():
            raise Refusal(f"gif has no option {name!r}: it has {', '.join(gif.OPTIONS)}")
        if request.quality is not None and codec.quality is None:
            raise Refusal(f"{self.codec} has no --quality: choose another --codec")
        self._options = codec.options_with(request.quality, given)
        if self.codec == "ffv1" and pixels.bits == 32:  # Only version 4 has floating point.
            self._options |= {"level": "4", "strict": "experimental"}
        if self.codec == "exr" and "f32" in fmt.format:
            self._options["format"] = "float"
        hdr_options = Hdr10.of(video.side_data).options(codec.encoder)
        self.embeds_hdr10 = bool(hdr_options)
        for name, value in [*hdr_options.items(), *given.items()]:
            joined = name.endswith("-params") and name in self._options
            self._options[name] = f"{self._options[name]}:{value}" if joined else value
        fmt = self.conversion.fmt
        self._tags = {
            "colorspace": fmt.matrix,
            "color_primaries": fmt.primaries,
            "color_trc": fmt.transfer,
            "color_range": fmt.range,
        }

    def open_stream(self, out: OutputContainer, with_side_data: bool = False) -> Any:
        """`with_side_data` adds what the final container needs: side data, rotation, codec tag."""
        codec, fmt = CODECS[self.codec], self.conversion.fmt
        os.environ.setdefault("SVT_LOG", "1")  # Or it prints its settings for every segment.
        rate = self.rate.limit_denominator(100_000)
        stream: Any = out.add_stream(codec.encoder, rate)
        context = stream.codec_context
        if with_side_data:
            set_side_data(stream, self._side_data, fmt.width, fmt.height)
            stream.set_display_matrix(self.conversion.display_matrix)
            if self.codec.startswith("hevc") and self.suffix != ".mkv":
                context.codec_tag = "hvc1"  # QuickTime does not play hev1.
        context.width, context.height, context.pix_fmt = fmt.width, fmt.height, self.format
        context.time_base = stream.time_base = self.tick
        context.framerate, context.thread_type = rate, "AUTO"
        for name, value in self._tags.items():
            setattr(context, name, value)
        context.chroma_sample_location = fmt.chroma_location
        context.field_order = 1  # Progressive.
        context.sample_aspect_ratio = fmt.sample_aspect_ratio
        offered = context.supported_options
        known = {option.name for option in (*offered.generic, *offered.private)}
        for name in self._options.keys() - known:
            raise Refusal(f"{codec.encoder} has no option {name!r}")
        context.options = dict(self._options)
        # As root, SVT-AV1 gives real-time priority to the thread that opens it. Later threads would
        # inherit that, and torch's, which spin while they wait, would lock up the whole machine.
        with ThreadPoolExecutor(1) as executor:
            executor.submit(context.open).result()
        return stream

    def frame(self, frame: vs.VideoFrame, time: Fraction) -> av.VideoFrame:
        """`frame` must come from the clip that `Conversion.clip` returns."""
        return self.stamped(self.conversion.frame(frame), time)

    def stamped(self, frame: av.VideoFrame, time: Fraction) -> av.VideoFrame:
        fmt = self.conversion.fmt
        frame = frame.reformat(fmt.width, fmt.height, self.format, interpolation="BICUBIC")
        for tag, value in self._tags.items():
            setattr(frame, tag, value)
        frame.time_base, frame.pts = self.tick, round(time / self.tick)
        return frame


def last_packets(stream: Any, frames: int) -> list[Any]:
    """Flush an encoder that has been given `frames` frames in all."""
    packets = stream.encode(None)
    if frames < 3:  # x265 then leaves dts unset. So few frames are never reordered.
        for packet in packets:
            packet.dts = packet.pts
    return packets


def _time_base(timeline: Timeline, suffix: str) -> Fraction:
    """A conventional time base that is exact for a constant rate, and fine enough for an offset."""
    if timeline.rate:
        shortest, count = 1 / timeline.rate, timeline.rate.numerator
        usual = 60_000 % count == 0 and count < 10_000
        multiple = 1000 if count < 1000 else ceil(10_000 / count)
        tick = Fraction(1, 60_000 if usual else count * multiple)
    else:
        base = timeline.source if isinstance(timeline, Repaired) else timeline
        assert base.factor is not None
        shortest = min(map(base.span, range(base.source_count))) / base.factor
        tick = Fraction(1, 90_000 * ceil(1 / (90_000 * shortest)))
    if suffix in (".mkv", ".webm") and shortest < Fraction(1, 1000):
        raise Refusal(f"a {suffix} file cannot hold more than 1000 frames a second: use .mp4")
    if suffix == GIF:
        gif.check_rate(1 / shortest)
    if suffix == MXF:
        mxf.check_rate(timeline.rate)
        return shortest
    if suffix == STDOUT:
        if not timeline.rate:
            raise Refusal("Y4M cannot hold a variable rate: give --fps")
        return shortest
    return tick
