"""A script's video and audio clips, as a source that can be planned and written like a file."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from heapq import merge
from pathlib import Path
from typing import Any

import av
import vapoursynth as vs

from ...errors import Refusal
from ...filters.audio import blocks_of, pcm_packets, pcm_stream
from ...filters.frames import props_of
from ..formats import FULL, RGB, UNSPECIFIED, FrameFormat
from ..pixels import DEPTHS
from ..planes import format_of, pixels_of
from .probe import probe
from .video import Video

_TAGS = ("_Matrix", "_Primaries", "_Transfer")
_LUMINANCES = ("MasteringDisplayMinLuminance", "MasteringDisplayMaxLuminance")


def video_of(clip: vs.VideoNode) -> Video:
    """Wrap a clip. Its first frame's properties are taken to hold for every frame."""
    if not clip.fps_num:
        raise Refusal("the clip has no constant rate: give interpolate fps=, or use std.AssumeFPS")
    props = props_of(clip.get_frame(0))
    if props.get("_FieldBased"):
        raise Refusal("the clip is interlaced: deinterlace it, or use std.SetFieldBased(0)")
    pixels = pixels_of(clip, alpha="_Alpha" in props)
    if pixels.family == "grey" and pixels.alpha:
        pixels = replace(pixels, family="rgb")
    rgb, floating = pixels.family == "rgb", clip.format.sample_type == vs.FLOAT
    if "None" in pixels.name:
        raise Refusal(f"no file holds {clip.format.name}: convert it to 4:2:0, 4:2:2 or 4:4:4")
    # FFmpeg has no floating-point YUV, no planar grey with alpha, and not every depth.
    bits = (32 if rgb else 16) if floating else next(n for n in DEPTHS if n >= pixels.bits)
    pixels = replace(pixels, bits=bits)
    if format_of(pixels) != clip.format.id:
        clip = clip.resize.Point(format=format_of(pixels))
        props = props_of(clip.get_frame(0))
    matrix, primaries, transfer = (props.get(name) or UNSPECIFIED for name in _TAGS)
    fmt = FrameFormat(
        clip.width,
        clip.height,
        pixels.name,
        sample_aspect_ratio=Fraction(props.get("_SARNum", 0), props.get("_SARDen") or 1),
        range=props.get("_Range", FULL - 1 if rgb else -1) + 1,
        matrix=RGB if rgb else matrix,
        primaries=primaries,
        transfer=transfer,
        chroma_location=props.get("_ChromaLocation", -1) + 1,
    )
    timestamps = [n / clip.fps for n in range(len(clip) + 1)]
    return Video(clip=clip, fmt=fmt, pixels=pixels, timestamps=timestamps, side_data=_hdr10(props))


def _hdr10(props: Any) -> dict[str, bytes]:
    """Convert the HDR10 frame properties that source filters set to FFmpeg side data."""
    side_data = {}
    if all(name in props for name in ("MasteringDisplayPrimariesX", *_LUMINANCES)):
        xs, ys = (
            [*props[f"MasteringDisplayPrimaries{axis}"], props[f"MasteringDisplayWhitePoint{axis}"]]
            for axis in "XY"
        )
        ratios = [(x, 50_000) for point in zip(xs, ys, strict=True) for x in point]
        ratios += [(props[name], 10_000) for name in _LUMINANCES]
        numbers = [n for x, unit in ratios for n in (round(x * unit), unit)]
        side_data["mastering_display_metadata"] = struct.pack("22i", *numbers, 1, 1)
    if "ContentLightLevelMax" in props:
        levels = props["ContentLightLevelMax"], props.get("ContentLightLevelAverage", 0)
        side_data["content_light_level"] = struct.pack("2I", *levels)
    return side_data


def with_sound(video: Video, audio_clips: Sequence[vs.AudioNode], path: Path) -> Video:
    """Write the audio clips to `path` as PCM, and make them the video's audio tracks.

    That file's video stream is one blank frame, which only sets the start time.
    """
    with av.open(f"file:{path}", "w", "mov") as out:
        dummy: Any = out.add_stream("mjpeg", video.clip.fps.limit_denominator(10_000))
        dummy.codec_context.width = dummy.codec_context.height = 16
        dummy.codec_context.pix_fmt = "yuvj420p"
        tracks = [pcm_packets(pcm_stream(out, x), x, blocks_of(x)) for x in audio_clips]
        out.mux(dummy.encode(av.VideoFrame(16, 16, "yuvj420p")) + dummy.encode(None))
        for packet in merge(*tracks, key=lambda packet: packet.pts * packet.time_base):
            out.mux(packet)
    return replace(video, probe=probe(path))
