"""Converts the source's pixel format, range, transfer and orientation to the output's."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any

import av
import numpy as np
import vapoursynth as vs

from ..formats import BT601, BT709, BT2020, FULL, LIMITED, LINEAR, RGB, SRGB, UNSPECIFIED
from ..pixels import PixelFormat
from ..planes import PlaneArrays, format_of, from_vs, opacity_of, to_av
from ..read.video import Video
from .codecs import CODECS, GIF, MASTERING, MXF, PICTURES

_WIDE_GAMUTS = (BT2020, 11, 12)
"""With DCI-P3 and Display P3."""
_OTHER_MATRICES = {5: "BT.601", BT601: "BT.601", BT2020: "BT.2020"}
"""5 is BT.470 BG, which has BT.601's coefficients."""
_HDR_WHITE = 203
"""BT.2408's reference white, in cd/m²."""
_ROLL_OFF = "y 0.5 > x y / 1 0.25 y / - * x ?"
"""In linear light, x is a channel and y the brightest of the three. Up to half of reference white
nothing changes. Above that, y becomes 1 - 1/(4y), which joins smoothly and never reaches 1."""


def orientation(video: Video) -> tuple[tuple[int, ...] | None, tuple[bool, bool, bool]]:
    """The display matrix, and whether it transposes, flips vertically and flips horizontally."""
    packed = video.side_data.get("display_matrix", video.side_data.get("displaymatrix"))
    matrix = struct.unpack("9i", packed) if packed else None
    a, b, _, c, d, *_ = matrix or (1, 0, 0, 0, 1)
    return matrix, (abs(b) > abs(a), b + d < 0, a + c < 0)


def _tone_mapped(linear: vs.VideoNode) -> vs.VideoNode:
    """The curve is fixed, so nothing flickers. All channels get the same gain, which keeps hue."""
    std = vs.core.std
    brightest = std.Expr(linear.std.SplitPlanes(), "x y max z max")
    return std.Expr([linear, std.ShufflePlanes(brightest, [0, 0, 0], vs.RGB)], _ROLL_OFF)


class Conversion:
    def __init__(self, video: Video, suffix: str, codec: str, pixels: PixelFormat) -> None:
        old, source = video.fmt, video.pixels
        self._old, self._source, self.pixels = old, source, pixels
        new = replace(old, format=pixels.name)
        if pixels.family == "rgb":
            new = replace(new, matrix=RGB, range=FULL, chroma_location=0)
        elif source.family == "rgb" or (source.family == "grey" != pixels.family):
            wide = old.primaries == BT2020 and not CODECS[codec].only_bt709
            matrix = UNSPECIFIED if pixels.family == "grey" else BT2020 if wide else BT709
            new = replace(new, matrix=matrix, range=LIMITED)
        elif CODECS[codec].only_bt709 and old.likely_matrix in _OTHER_MATRICES:
            new = replace(new, matrix=BT709)
        self._new_matrix = source.family == pixels.family == "yuv" and old.matrix != new.matrix
        # Readers ignore range tags: they assume limited for ProRes and DNxHR, and full for images.
        if suffix in PICTURES or (codec in MASTERING and old.range == FULL):
            new = replace(new, range=FULL if suffix in PICTURES else LIMITED)
        if codec == "exr":
            new = replace(new, transfer=LINEAR)
        elif old.transfer == LINEAR and source.bits == 32 > pixels.bits:
            new = replace(new, transfer=SRGB if pixels.family == "rgb" else BT709)
        self._paletted = suffix == GIF
        self._to_srgb = self._paletted and (old.hdr or old.primaries in _WIDE_GAMUTS)
        """A GIF has no colour tags, and is shown as sRGB."""
        if self._to_srgb:
            new = replace(new, primaries=BT709, transfer=SRGB)
        rematrixed = old.likely_matrix in _OTHER_MATRICES or old.primaries == BT2020
        self.differs_from_format_3 = (self._paletted and old.hdr) or (
            CODECS[codec].only_bt709 and rematrixed and (suffix != MXF or old.primaries == BT2020)
        )
        """Whether unfinished renders up to that format had other, wrong, colours."""

        display_matrix, orient = orientation(video)
        self.upright = suffix in (*PICTURES, MXF) and any(orient)
        """Whether the display matrix is applied to the pixels, since the file cannot store it."""
        self.orient = orient if self.upright else (False,) * 3
        """Whether the pixels are transposed, flipped vertically and flipped horizontally."""
        self.display_matrix = None if self.upright else display_matrix
        self._planes = replace(pixels, subsampling=(0, 0)) if self.upright else pixels
        """The format that `clip` and `frame` return. Chroma is subsampled after it is turned."""
        if self.orient[0]:
            sar = new.sample_aspect_ratio and 1 / new.sample_aspect_ratio
            new = replace(new, width=new.height, height=new.width, sample_aspect_ratio=sar)
        if not CODECS[codec].odd:
            width, height = pixels.padded(new.width, new.height)
            new = replace(new, width=width, height=height)
        self._size = new.width, new.height
        if suffix in (".webm", GIF) and new.sample_aspect_ratio not in (0, 1):
            width = round(new.width * new.sample_aspect_ratio / 2) * 2
            new = replace(new, width=width, sample_aspect_ratio=Fraction(1))
        self.fmt = new

    def changes(self) -> Iterator[str]:
        old, new, source, pixels = self._old, self.fmt, self._source, self.pixels
        if source != pixels:
            over = ", laid over black" * (source.alpha and not pixels.alpha)
            clipped = ", with highlights clipped" * (source.bits == 32 > pixels.bits)
            yield f"from {source} to {pixels}{over}{clipped}"
        if old.range == FULL != new.range and source.family == "yuv":
            yield "from full range to limited"
        if self._new_matrix:
            yield f"from the {_OTHER_MATRICES[old.likely_matrix]} matrix to BT.709"
        if self._to_srgb:
            yield "from HDR to sRGB, with highlights compressed" if old.hdr else "to sRGB's gamut"
        elif old.transfer != new.transfer:
            curve = "sRGB" if new.transfer == SRGB else "BT.709"
            yield "to linear light" if new.transfer == LINEAR else f"from linear light to {curve}"
        if self.upright:
            yield "to stand upright"
        size = (old.height, old.width) if self.orient[0] else (old.width, old.height)
        if size != (new.width, new.height):
            same_sar = old.sample_aspect_ratio == new.sample_aspect_ratio
            why = "even sides" if same_sar else "square pixels"
            yield f"to {new.width}x{new.height}, as it needs {why}"
        if self._paletted:
            yield f"to one palette{', with each pixel either opaque or clear' * pixels.alpha}"

    def clip(self, clip: vs.VideoNode) -> vs.VideoNode:
        old, new, source, pixels = self._old, self.fmt, self._source, self._planes
        same = replace(source, alpha=pixels.alpha) == pixels and not self._new_matrix
        before, after = ((x.range, x.transfer, x.primaries) for x in (old, new))
        if same and before == after:
            return clip
        colour: dict[str, Any] = {
            "range": int(new.range == FULL),
            "range_in": int(old.range == FULL),
        }
        if source.family != pixels.family or old.transfer != new.transfer or self._new_matrix:
            colour["matrix_in"] = old.likely_matrix
            colour["matrix"] = old.likely_matrix if new.matrix == UNSPECIFIED else new.matrix
            colour["matrix"] = colour["matrix"] or (RGB if pixels.family == "rgb" else BT709)
        curve = SRGB if source.family == "rgb" else BT709
        if self._to_srgb:
            colour |= {
                "transfer_in": curve if old.transfer == UNSPECIFIED else old.transfer,
                "primaries_in": BT2020 if old.primaries == UNSPECIFIED else old.primaries,
                "transfer": SRGB,
                "primaries": BT709,
                "nominal_luminance": _HDR_WHITE,
            }
        elif old.transfer != new.transfer:
            colour |= {"transfer_in": curve, "transfer": new.transfer, "primaries_in": BT709}
        width, height = pixels.padded(clip.width, clip.height)
        if (width, height) != (clip.width, clip.height):
            clip = clip.resize.Point(width, height, src_width=width, src_height=height)
        dither = "error_diffusion" if pixels.bits < source.bits else "none"
        if self._to_srgb and old.hdr:
            linear = colour | {"transfer": LINEAR, "matrix": RGB, "range": 1}
            clip = _tone_mapped(clip.resize.Bicubic(format=vs.RGBS, **linear))
            colour = {"transfer": SRGB, "range": 1}
        return clip.resize.Bicubic(format=format_of(pixels), dither_type=dither, **colour)

    def frame(self, frame: vs.VideoFrame) -> av.VideoFrame:
        """`frame` must come from the clip that `clip` returns."""
        planes, pixels = from_vs(frame), self._planes
        if self._source.alpha and not pixels.alpha:
            planes = self._over_black(planes, opacity_of(frame))
        if pixels.alpha:
            alpha = opacity_of(frame) if self._source.alpha else np.ones(planes[0].shape)
            planes.append(alpha if pixels.bits == 32 else np.rint(alpha * (2**pixels.bits - 1)))
        if self.upright:
            transposed, vflip, hflip = self.orient
            planes = [x[: self._old.height, : self._old.width] for x in planes]
            planes = [x.T if transposed else x for x in planes]
            planes = [x[:: -1 if vflip else 1, :: -1 if hflip else 1] for x in planes]
        return to_av(planes, pixels, *self._size)

    def _over_black(self, planes: PlaneArrays, opacity: Any) -> PlaneArrays:
        pixels, (shift_w, shift_h) = self._planes, self._planes.subsampling
        black = 0 if self.fmt.range == FULL else 16 << pixels.bits - 8
        padding = [(0, n - m) for n, m in zip(planes[0].shape, opacity.shape, strict=True)]
        opacity, composited = np.pad(opacity, padding, "edge"), []
        for n, plane in enumerate(planes):
            chroma = n and pixels.family == "yuv"
            level = np.float32(1 << pixels.bits - 1 if chroma else black)
            alpha = opacity[:: 1 << shift_h, :: 1 << shift_w] if n else opacity
            mixed = level + (plane - level) * alpha
            composited.append(mixed if pixels.bits == 32 else np.rint(mixed))
        return composited
