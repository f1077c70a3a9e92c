"""What a container says about how to show its picture: projection, stereo, cropping and HDR.

PyAV can set none of these on a stream, but it can copy one stream's parameters onto another. So
they are written as the header of an empty Matroska file, which FFmpeg then reads.
"""

import io
import struct
from collections.abc import Mapping
from typing import Any

import av
from av.bitstream import BitStreamFilterContext

from .hdr import Hdr10

_CODECS = {
    "h264": "V_MPEG4/ISO/AVC", "hevc": "V_MPEGH/ISO/HEVC", "av1": "V_AV1", "vp9": "V_VP9",
    "ffv1": "V_FFV1", "prores": "V_PRORES",
}  # fmt: skip
_STEREO_MODES = {(1, 0): 1, (1, 1): 11, (2, 0): 3, (2, 1): 2}
"""From FFmpeg's side by side and top and bottom, and whether the right eye is first."""
_EQUIRECTANGULAR, _CUBEMAP, _TILE = 0, 1, 2


def _element(name: int, *values: bytes | int | float) -> bytes:
    body = b"".join(
        x if isinstance(x, bytes) else struct.pack(">d" if isinstance(x, float) else ">Q", x)
        for x in values
    )
    return name.to_bytes((name.bit_length() + 7) // 8) + (1 << 56 | len(body)).to_bytes(8) + body


def _numbered(first: int, values: Any, step: int = 1) -> bytes:
    return b"".join(_element(first + step * n, value) for n, value in enumerate(values))


def _marks(side_data: Mapping[str, bytes]) -> bytes:
    marks, hdr = b"", Hdr10.of(side_data)
    if stereo := side_data.get("stereo_3d", side_data.get("stereo3d")):
        kind, flags = struct.unpack_from("2i", stereo)
        marks += _element(0x53B8, _STEREO_MODES.get((kind, flags & 1), 0))
    if sphere := side_data.get("spherical"):
        kind, *pose, left, top, right, bottom, padding = struct.unpack_from("4i5I", sphere)
        if kind in (_EQUIRECTANGULAR, _CUBEMAP, _TILE):
            fields = (0, 0, padding) if kind == _CUBEMAP else (0, top, bottom, left, right)
            private = b"".join(n.to_bytes(4) for n in fields)
            values = [2 if kind == _CUBEMAP else 1, private, *(angle / 65536 for angle in pose)]
            marks += _element(0x7670, _numbered(0x7671, values))
    if crop := side_data.get("frame_cropping"):
        top, bottom, left, right = struct.unpack_from("<4I", crop)
        marks += _numbered(0x54AA, (bottom, top, left, right), 0x11)
    if any(hdr):
        display = _numbered(0x55D1, hdr.display[:8] + hdr.display[:7:-1])
        marks += _element(0x55B0, _numbered(0x55BC, hdr.light), _element(0x55D0, display))
    return marks


def put_marks(stream: Any, side_data: Mapping[str, bytes], width: int, height: int) -> None:
    """On a new stream, before anything else is set on it."""
    codec, marks = _CODECS.get(stream.codec_context.codec.canonical_name), _marks(side_data)
    if codec and marks:
        video = _element(0xE0, _element(0xB0, width), _element(0xBA, height), marks)
        track = _element(
            0xAE, _element(0xD7, 1), _element(0x83, 1), _element(0x86, codec.encode()), video
        )
        segment = _element(
            0x18538067, _element(0x1654AE6B, track), _element(0x1F43B675, _element(0xE7, 0))
        )
        header = _element(0x1A45DFA3, _element(0x4282, b"matroska"))
        with av.open(io.BytesIO(header + segment), "r", "matroska") as template:
            BitStreamFilterContext("null", template.streams[0], stream)
