"""Planar pixel formats, as both FFmpeg and VapourSynth can describe them."""

__lazy_modules__ = ["av"]

from dataclasses import dataclass
from functools import cache

import av

_SUBSAMPLING = {(1, 1): 420, (1, 0): 422, (0, 1): 440, (0, 0): 444, (2, 0): 411, (2, 2): 410}
DEPTHS = (8, 9, 10, 12, 14, 16)


@dataclass(frozen=True)
class PixelFormat:
    family: str
    """One of yuv, rgb and grey."""
    bits: int
    """32 is floating point."""
    subsampling: tuple[int, int] = (0, 0)
    """Log2 of the horizontal and vertical chroma subsampling."""
    alpha: bool = False

    @staticmethod
    @cache
    def of(name: str) -> "PixelFormat":
        """The planar equivalent of an FFmpeg pix_fmt. Raises ValueError if the name is unknown."""
        av_format = av.VideoFormat(name, 64, 64)
        depth = max((part.bits for part in av_format.components), default=8)
        floating = "f16" in name or "f32" in name
        bits = 32 if floating else next((n for n in DEPTHS if n >= depth), 16)
        alpha = av_format.has_palette or any(part.is_alpha for part in av_format.components)
        if av_format.is_rgb or av_format.has_palette or name.startswith(("ya", "xyz")):
            return PixelFormat("rgb", 16 if av_format.is_bayer else bits, alpha=alpha)
        if len(av_format.components) < 3:
            return PixelFormat("grey", bits)
        shift_w = (64 // av_format.chroma_width()).bit_length() - 1
        shift_h = (64 // av_format.chroma_height()).bit_length() - 1
        return PixelFormat("yuv", bits, (shift_w, shift_h), alpha)

    @property
    def name(self) -> str:
        """FFmpeg's pix_fmt name."""
        depth = {8: "", 32: "f32le"}.get(self.bits, f"{self.bits}le")
        alpha = "a" * self.alpha
        if self.family == "yuv":
            return f"yuv{alpha}{_SUBSAMPLING.get(self.subsampling)}p{depth}"
        return f"gbr{alpha}p{depth}" if self.family == "rgb" else f"gray{alpha}{depth}"

    def __str__(self) -> str:
        depth = "floating-point" if self.bits == 32 else f"{self.bits}-bit"
        chroma = ":".join(str(_SUBSAMPLING.get(self.subsampling)))
        kind = {"yuv": chroma, "rgb": "RGB"}.get(self.family, "grey")
        return f"{depth} {kind}{' with alpha' * self.alpha}"

    def padded(self, width: int, height: int) -> tuple[int, int]:
        """A size rounded up to whole chroma samples."""
        step_w, step_h = (1 << shift for shift in self.subsampling)
        return width + -width % step_w, height + -height % step_h

    def loss_in(self, other: "PixelFormat") -> tuple[int, int, int, int]:
        """The loss in converting to `other`, worst first: colour, alpha, bit depth, chroma."""
        steps = zip(self.subsampling, other.subsampling, strict=True)
        return (
            other.family == "grey" != self.family,
            self.alpha and not other.alpha,
            max(self.bits - other.bits, 0),
            0 if self.family == "grey" else sum(max(new - old, 0) for old, new in steps),
        )

    def nearest(self, formats: list["PixelFormat"]) -> "PixelFormat":
        """The least lossy format. Ties go to the same colour family, then to the smallest."""
        return min(
            formats,
            key=lambda x: (
                self.loss_in(x), x.family != self.family, x.alpha, x.bits, -sum(x.subsampling),
            ),
        )  # fmt: skip
