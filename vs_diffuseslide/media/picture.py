"""The video track of an output file: its encoder, its tags and its frames."""

import logging
import struct
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
import numpy as np
import vapoursynth as vs
from av.container import OutputContainer
from av.video.stream import VideoStream

from ..filters.frames import FAMILIES, props_of
from .codecs import CODECS, Pixels, choose, keeps_pixel_shape
from .probe import exact
from .tracks import copy_labels

log = logging.getLogger("vs_diffuseslide")

_BT709, _UNSPECIFIED = 1, 2
_PACKED = {"gbrp": "bgr0", "gbrap": "bgra"}


class PictureTrack:
    def __init__(
        self,
        out: OutputContainer,
        source: VideoStream | None,
        clip: vs.VideoNode,
        *,
        suffix: str,
        codec: str | None,
        rate: Fraction,
        tick: Fraction,
    ) -> None:
        """The frames to come match `clip` in format and tags. A generated clip has no `source`."""
        self._source = _pixels_of(clip)
        shape = exact(source.sample_aspect_ratio if source else None)
        anamorphic, was = shape not in (0, 1), source.codec_context.name if source else ""
        self.codec, self._pixels = choose(suffix, codec, self._source, was, anamorphic)
        if anamorphic and not keeps_pixel_shape(suffix, self.codec):
            log.warning("%s in %s loses the pixel shape %s, which .mov keeps", codec, suffix, shape)
        props = props_of(self.convert(clip).get_frame(0))
        stream = out.add_stream(CODECS[self.codec].encoder, rate.limit_denominator(100_000))
        assert isinstance(stream, VideoStream)
        self._stream, self._tick = stream, tick
        context: Any = stream.codec_context
        context.options = CODECS[self.codec].options | self._options(props)
        context.width, context.height = clip.width, clip.height
        context.pix_fmt = _PACKED.get(self._pixels.name, self._pixels.name)
        context.time_base = stream.time_base = tick
        context.thread_type = "AUTO"
        self._tags = {
            "colorspace": 0 if self._pixels.family == "rgb" else props.get("_Matrix", _UNSPECIFIED),
            "color_primaries": props.get("_Primaries", _UNSPECIFIED),
            "color_trc": props.get("_Transfer", _UNSPECIFIED),
            "color_range": props.get("_Range", -1) + 1,
        }
        for name, value in self._tags.items():
            setattr(context, name, value)
        context.chroma_sample_location = props.get("_ChromaLocation", -1) + 1
        context.field_order = 1  # Progressive.
        if shape:
            context.sample_aspect_ratio = shape
        if self.codec == "hevc" and suffix != ".mkv":
            context.codec_tag = "hvc1"  # QuickTime and the editors built on it open no other.
        if source:
            if matrix := source.codec_context.coded_side_data.get("display_matrix"):
                stream.set_display_matrix(struct.unpack("9i", matrix))
            copy_labels(source, stream, rewritten=True)
        self._durations: dict[int, int] = {}

    def _options(self, props: Any) -> dict[str, str]:  # noqa: ANN401
        if self.codec == "prores":
            return {"profile": "hq" if self._pixels.subsampling == (1, 0) else "4444"}
        light = _hdr10(props)
        if self.codec == "hevc":
            return {"x265-params": ":".join([CODECS["hevc"].options["x265-params"], *light])}
        if self.codec == "h264" and light:
            names = (p.replace("master-", "mastering-").replace("max-cll", "cll") for p in light)
            return {"x264-params": ":".join(names)}
        return {}

    def convert(self, clip: vs.VideoNode) -> vs.VideoNode:
        """The clip in the encoder's format. That is its own, unless the encoder lacks it."""
        source, pixels = self._source, self._pixels
        if source == pixels:
            return clip
        family = next(key for key, name in FAMILIES.items() if name == pixels.family)
        kind = vs.FLOAT if pixels.bits == 32 else vs.INTEGER
        form = vs.core.query_video_format(family, kind, pixels.bits, *pixels.subsampling)
        if source.family == "rgb" != pixels.family:
            return clip.resize.Bicubic(format=form.id, matrix_in=0, matrix=_BT709, range=0)
        return clip.resize.Bicubic(format=form.id)

    def encode(
        self, frame: vs.VideoFrame, start: Fraction, end: Fraction
    ) -> Iterator[av.Packet[Any]]:
        planes = [np.asarray(frame[p]) for p in range(frame.format.num_planes)]
        if self._pixels.family == "rgb":
            planes = [planes[1], planes[2], planes[0]]
        if self._pixels.alpha:
            alpha = np.asarray(props_of(frame)["_Alpha"][0])
            if self._pixels.bits != self._source.bits:
                alpha = np.rint(alpha * ((2**self._pixels.bits - 1) / (2**self._source.bits - 1)))
            planes.append(alpha)
        made = av.VideoFrame(frame.width, frame.height, self._pixels.name)
        for target, plane in zip(made.planes, planes, strict=True):
            rows = np.frombuffer(target, planes[0].dtype).reshape(target.height, -1)
            rows[:, : target.width] = plane
        if self._pixels.name in _PACKED:
            made = made.reformat(format=_PACKED[self._pixels.name])
        for name, value in self._tags.items():
            setattr(made, name, value)
        made.time_base, made.pts = self._tick, round(start / self._tick)
        self._durations[made.pts] = round(end / self._tick) - made.pts
        return self._timed(self._stream.encode(made))

    def flush(self) -> Iterator[av.Packet[Any]]:
        return self._timed(self._stream.encode(None))

    def _timed(self, packets: list[av.Packet[Any]]) -> Iterator[av.Packet[Any]]:
        """Encoders drop durations, and a file's last frame has no other way to keep its own."""
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts or 0, 0)
            yield packet


def _pixels_of(clip: vs.VideoNode) -> Pixels:
    form = clip.format
    subsampling = form.subsampling_w, form.subsampling_h
    return Pixels(
        FAMILIES[form.color_family], form.bits_per_sample, subsampling, _see_through(clip)
    )


def _see_through(clip: vs.VideoNode) -> bool:
    """Many GIFs and PNGs have an alpha plane that is opaque throughout, and need not be kept."""
    if "_Alpha" not in clip.get_frame(0).props:
        return False
    opaque = 1.0 if clip.format.sample_type == vs.FLOAT else 2**clip.format.bits_per_sample - 1
    alphas = (np.asarray(props_of(frame)["_Alpha"][0]) for frame in clip.frames(1, 1))
    return any(alpha.min() < opaque for alpha in alphas)


def _hdr10(props: Any) -> list[str]:  # noqa: ANN401
    """Mastering display and light levels, as x265 spells them."""
    params = []
    if "MasteringDisplayPrimariesX" in props and "MasteringDisplayMaxLuminance" in props:
        xs = [*props["MasteringDisplayPrimariesX"], props["MasteringDisplayWhitePointX"]]
        ys = [*props["MasteringDisplayPrimariesY"], props["MasteringDisplayWhitePointY"]]
        r, g, b, white = (f"({x * 50000:.0f},{y * 50000:.0f})" for x, y in zip(xs, ys, strict=True))
        high, low = (props[f"MasteringDisplay{end}Luminance"] * 10000 for end in ("Max", "Min"))
        params.append(f"master-display=G{g}B{b}R{r}WP{white}L({high:.0f},{low:.0f})")
    if "ContentLightLevelMax" in props:
        params.append(
            f"max-cll={props['ContentLightLevelMax']},{props['ContentLightLevelAverage']}"
        )
    return params
