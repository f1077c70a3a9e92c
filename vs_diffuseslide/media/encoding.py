"""How the new picture is encoded: its codec, format, tags and clock."""

import os
from fractions import Fraction
from math import ceil
from typing import Any

import av
import vapoursynth as vs
from av.container import OutputContainer

from ..errors import Refusal
from ..filters.frames import props_of
from ..timeline import Repaired, Timeline
from .codecs import CODECS, MASTERING, STDOUT, Request, Traits, choose, keeps_pixel_shape
from .hdr import has_hdr10, hdr10_options
from .planes import format_of, pixels_of, see_through, to_av
from .video import Video

_BT709, _UNSPECIFIED, _BT601 = 1, 2, 6


class Encoding:
    def __init__(self, video: Video, timeline: Timeline, suffix: str, request: Request) -> None:
        self._video, self.suffix, self.timeline = video, suffix, timeline
        self._source = source = pixels_of(video.clip, see_through(video.clip))
        anamorphic, odd = video.shape not in (0, 1), bool(video.width % 2 or video.height % 2)
        traits = Traits(source, video.codec, anamorphic, odd)
        self.codec, self._pixels = choose(suffix, request.codec, traits)
        self.pcm = request.codec in MASTERING and suffix == ".mov"
        """Whether sound is to be PCM, as an editing program expects."""
        self.rate = timeline.rate or timeline.length / timeline.time(timeline.length)
        self.tick = _tick(timeline, suffix)

        codec, props = CODECS[self.codec], props_of(self.convert(video.clip).get_frame(0))
        self._tags = {
            "colorspace": 0 if self._pixels.family == "rgb" else props.get("_Matrix", _UNSPECIFIED),
            "color_primaries": props.get("_Primaries", _UNSPECIFIED),
            "color_trc": props.get("_Transfer", _UNSPECIFIED),
            "color_range": props.get("_Range", -1) + 1,
        }
        self._chroma_location = props.get("_ChromaLocation", -1) + 1
        self._options = dict(codec.options)
        if request.quality is not None:
            if codec.quality is None:
                raise Refusal(f"{self.codec} has no --quality: choose another --codec")
            self._options[codec.quality] = f"{request.quality:g}"
        light = hdr10_options(props, codec.encoder)
        for name, value in [*light.items(), *(request.encoder_options or {}).items()]:
            joined = name.endswith("-params") and name in self._options
            self._options[name] = f"{self._options[name]}:{value}" if joined else value

        self.notices = []
        if self._pixels not in source.roomier(exact_rgb=True):
            self.notices.append(f"{self.codec} reduces {source.name} to {self._pixels.name}")
        if anamorphic and not keeps_pixel_shape(suffix, self.codec):
            self.notices.append(f"{self.codec} in {suffix} loses the pixel shape, which .mov keeps")
        if video.codec == "prores" and source.bits > 10 and suffix == ".mov" and not request.codec:
            self.notices.append(f"{self.codec} keeps its 12 bits, where --codec prores has 10")
        if self.codec == "h264" and self._pixels.name == "yuv444p" != source.name:
            self.notices.append("it needs H.264 with full-size chroma, which some players lack")
        if has_hdr10(props) and not light:
            self.notices.append(f"{self.codec} loses HDR10's mastering data, which hevc keeps")

    def convert(self, clip: vs.VideoNode) -> vs.VideoNode:
        """The clip in the encoder's format. That is its own, unless the encoder lacks it."""
        source, pixels = self._source, self._pixels
        if source == pixels:
            return clip
        colour = {}
        if source.family == "rgb" != pixels.family:
            colour = {"matrix_in": 0, "matrix": _BT709, "range": 0}
        elif pixels.family == "rgb" != source.family:
            colour = {"matrix_in": _BT709 if clip.width > 1024 or clip.height > 576 else _BT601}
        return clip.resize.Bicubic(format=format_of(pixels), **colour)

    def add_stream(self, out: OutputContainer) -> Any:
        codec = CODECS[self.codec]
        os.environ.setdefault("SVT_LOG", "1")  # Or it prints its settings for every segment.
        stream: Any = out.add_stream(codec.encoder, self.rate.limit_denominator(100_000))
        context = stream.codec_context
        context.width, context.height = self._video.width, self._video.height
        context.pix_fmt = codec.packing.get(self._pixels.name, self._pixels.name)
        context.time_base = stream.time_base = self.tick
        context.thread_type = "AUTO"
        for name, value in self._tags.items():
            setattr(context, name, value)
        context.chroma_sample_location = self._chroma_location
        context.field_order = 1  # Progressive.
        if self._video.shape:
            context.sample_aspect_ratio = self._video.shape
        offered = context.supported_options
        known = {option.name for option in (*offered.generic, *offered.private)}
        for name in self._options.keys() - known:
            raise Refusal(f"{codec.encoder} has no option {name!r}")
        context.options = dict(self._options)
        return stream

    def frame(self, frame: vs.VideoFrame, time: Fraction) -> av.VideoFrame:
        """`frame` is from a converted clip."""
        return self.stamped(to_av(frame, self._pixels, self._video.width, self._video.height), time)

    def stamped(self, frame: av.VideoFrame, time: Fraction) -> av.VideoFrame:
        name = self._pixels.name
        frame = frame.reformat(format=CODECS[self.codec].packing.get(name, name))
        for tag, value in self._tags.items():
            setattr(frame, tag, value)
        frame.time_base, frame.pts = self.tick, round(time / self.tick)
        return frame


def last_packets(stream: Any, frames: int) -> list[Any]:
    """What an encoder still holds, after it was given `frames` in all."""
    packets = stream.encode(None)
    if frames < 3:  # x265 then leaves decoding times unset. So few frames are never reordered.
        for packet in packets:
            packet.dts = packet.pts
    return packets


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
        raise Refusal(f"a {suffix} file cannot hold more than 1000 frames a second: use .mp4")
    if suffix == STDOUT:
        if not timeline.rate:
            raise Refusal("Y4M cannot hold a variable rate: give --fps")
        return shortest
    return tick
