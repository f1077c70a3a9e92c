"""Stream side data (projection, stereo, cropping, HDR10), and HDR10 as encoder options.

PyAV cannot set side data on a stream, but it can copy one stream's parameters onto another. So
the side data is written as the header of an empty Matroska file, which FFmpeg then demuxes.
"""

import io
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import av
from av.bitstream import BitStreamFilterContext

_CODECS = {
    "h264": "V_MPEG4/ISO/AVC", "hevc": "V_MPEGH/ISO/HEVC", "av1": "V_AV1", "vp9": "V_VP9",
    "ffv1": "V_FFV1", "prores": "V_PRORES",
}  # fmt: skip
_STEREO_MODES = {(1, 0): 1, (1, 1): 11, (2, 0): 3, (2, 1): 2}
"""Matroska's StereoMode, by AVStereo3D type (side by side, top and bottom) and invert flag."""
_EQUIRECTANGULAR, _CUBEMAP, _TILE = 0, 1, 2
_HDR10_PARAMS = {
    "libx264": ("x264-params", "mastering-display", "cll", True),
    "libx265": ("x265-params", "master-display", "max-cll", True),
    "libsvtav1": ("svtav1-params", "mastering-display", "content-light", False),
}


class Hdr10(NamedTuple):
    """Mastering display and content light level metadata."""

    display: list[float]
    """x and y of red, green, blue and white, then minimum and maximum luminance. Or empty."""
    light: tuple[int, ...]
    """MaxCLL and MaxFALL, or empty."""

    @staticmethod
    def of(side_data: Mapping[str, bytes]) -> "Hdr10":
        mastering = side_data.get("mastering_display_metadata", bytes(88))
        *ratios, has_primaries, has_luminance = struct.unpack_from("22i", mastering)
        display = [a / (b or 1) for a, b in zip(ratios[::2], ratios[1::2], strict=True)]
        light = side_data.get("content_light_level")
        levels = struct.unpack_from("2I", light) if light else ()
        return Hdr10(display if has_primaries and has_luminance else [], levels)

    def options(self, encoder: str) -> dict[str, str]:
        """Encoder options that embed this metadata. Empty if the encoder has no such option."""
        if encoder not in _HDR10_PARAMS or not any(self):
            return {}
        option, display, light, scaled = _HDR10_PARAMS[encoder]

        def numbers(values: list[float], scale: int) -> str:
            return "({},{})".format(*(f"{x * scale:.0f}" if scaled else f"{x:.5f}" for x in values))

        params = []
        if self.display:
            r, g, b, white = (numbers(self.display[i : i + 2], 50000) for i in (0, 2, 4, 6))
            params.append(f"{display}=G{g}B{b}R{r}WP{white}L{numbers(self.display[:7:-1], 10000)}")
        if self.light:
            params.append(f"{light}={self.light[0]},{self.light[1]}")
        return {option: ":".join(params)}


def _element(name: int, *values: bytes | int | float) -> bytes:
    body = b"".join(
        x if isinstance(x, bytes) else struct.pack(">d" if isinstance(x, float) else ">Q", x)
        for x in values
    )
    return name.to_bytes((name.bit_length() + 7) // 8) + (1 << 56 | len(body)).to_bytes(8) + body


def _consecutive(first: int, values: Any, step: int = 1) -> bytes:
    return b"".join(_element(first + step * n, value) for n, value in enumerate(values))


def _video_elements(side_data: Mapping[str, bytes]) -> bytes:
    elements, hdr = b"", Hdr10.of(side_data)
    if stereo := side_data.get("stereo_3d", side_data.get("stereo3d")):
        kind, flags = struct.unpack_from("2i", stereo)
        elements += _element(0x53B8, _STEREO_MODES.get((kind, flags & 1), 0))
    if sphere := side_data.get("spherical"):
        kind, *pose, left, top, right, bottom, padding = struct.unpack_from("4i5I", sphere)
        if kind in (_EQUIRECTANGULAR, _CUBEMAP, _TILE):
            fields = (0, 0, padding) if kind == _CUBEMAP else (0, top, bottom, left, right)
            private = b"".join(n.to_bytes(4) for n in fields)
            values = [2 if kind == _CUBEMAP else 1, private, *(angle / 65536 for angle in pose)]
            elements += _element(0x7670, _consecutive(0x7671, values))
    if crop := side_data.get("frame_cropping"):
        top, bottom, left, right = struct.unpack_from("<4I", crop)
        elements += _consecutive(0x54AA, (bottom, top, left, right), 0x11)
    if any(hdr):
        display = _consecutive(0x55D1, hdr.display[:8] + hdr.display[:7:-1])
        elements += _element(0x55B0, _consecutive(0x55BC, hdr.light), _element(0x55D0, display))
    return elements


def set_side_data(stream: Any, side_data: Mapping[str, bytes], width: int, height: int) -> None:
    """Call this on a new stream before setting anything else: it overwrites codec parameters."""
    codec = _CODECS.get(stream.codec_context.codec.canonical_name)
    elements = _video_elements(side_data)
    if codec and elements:
        video = _element(0xE0, _element(0xB0, width), _element(0xBA, height), elements)
        codec_id = _element(0x86, codec.encode())
        track = _element(0xAE, _element(0xD7, 1), _element(0x83, 1), codec_id, video)
        cluster = _element(0x1F43B675, _element(0xE7, 0))
        segment = _element(0x18538067, _element(0x1654AE6B, track), cluster)
        header = _element(0x1A45DFA3, _element(0x4282, b"matroska"))
        with av.open(io.BytesIO(header + segment), "r", "matroska") as template:
            BitStreamFilterContext("null", template.streams[0], stream)
