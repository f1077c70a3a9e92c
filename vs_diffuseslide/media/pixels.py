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
    """Base-2 logarithms, across and down."""
    alpha: bool = False

    @staticmethod
    @cache
    def of(name: str) -> "PixelFormat":
        """The planar format that holds one of FFmpeg's. Raises ValueError if there is none."""
        form = av.VideoFormat(name, 64, 64)
        most = max((part.bits for part in form.components), default=8)
        floating = "f16" in name or "f32" in name
        bits = 32 if floating else next((n for n in DEPTHS if n >= most), 16)
        alpha = form.has_palette or any(part.is_alpha for part in form.components)
        if form.is_rgb or form.has_palette or name.startswith(("ya", "xyz")):
            return PixelFormat("rgb", 16 if form.is_bayer else bits, alpha=alpha)
        if len(form.components) < 3:
            return PixelFormat("grey", bits)
        across, down = (
            (64 // n).bit_length() - 1 for n in (form.chroma_width(), form.chroma_height())
        )
        return PixelFormat("yuv", bits, (across, down), alpha)

    @property
    def name(self) -> str:
        """FFmpeg's."""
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
        across, down = (1 << shift for shift in self.subsampling)
        return width + -width % across, height + -height % down

    def loss_in(self, other: "PixelFormat") -> tuple[int, int, int, int]:
        """What another format would lose, gravest first: colour, alpha, bits and chroma."""
        steps = zip(self.subsampling, other.subsampling, strict=True)
        return (
            other.family == "grey" != self.family,
            self.alpha and not other.alpha,
            max(self.bits - other.bits, 0),
            0 if self.family == "grey" else sum(max(new - old, 0) for old, new in steps),
        )

    def nearest(self, formats: list["PixelFormat"]) -> "PixelFormat":
        """The one that loses least, and then changes and wastes least."""
        return min(
            formats,
            key=lambda x: (
                self.loss_in(x), x.family != self.family, x.alpha, x.bits, -sum(x.subsampling),
            ),
        )  # fmt: skip
