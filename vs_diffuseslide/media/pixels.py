"""Planar pixel formats, as both FFmpeg and VapourSynth can describe them."""

from dataclasses import dataclass

_SUBSAMPLING = {(1, 1): 420, (1, 0): 422, (0, 1): 440, (0, 0): 444, (2, 0): 411, (2, 2): 410}


@dataclass(frozen=True)
class Pixels:
    family: str
    """One of yuv, rgb and grey."""
    bits: int
    """32 is floating point."""
    subsampling: tuple[int, int] = (0, 0)
    """Base-2 logarithms, across and down."""
    alpha: bool = False

    @property
    def name(self) -> str:
        """FFmpeg's."""
        depth = {8: "", 32: "f32le"}.get(self.bits, f"{self.bits}le")
        alpha = "a" * self.alpha
        if self.family == "yuv":
            return f"yuv{alpha}{_SUBSAMPLING.get(self.subsampling)}p{depth}"
        return f"gbr{alpha}p{depth}" if self.family == "rgb" else f"gray{alpha}{depth}"

    def roomier(self, exact_rgb: bool) -> list["Pixels"]:
        """Every format that can hold this one, nearest first. `exact_rgb` admits RGB ones."""
        depths = [bits for bits in (8, 9, 10, 12, 14, 16, 32) if bits >= self.bits]
        across, down = self.subsampling
        finer = [(x, y) for x, y in ((1, 1), (1, 0), (0, 0)) if x <= across and y <= down]
        formats = [Pixels(self.family, bits, self.subsampling, self.alpha) for bits in depths]
        formats += [Pixels("yuv", bits, sub, self.alpha) for bits in depths for sub in finer]
        formats += [Pixels("rgb", bits, (0, 0), self.alpha) for bits in depths]
        return [form for form in formats if exact_rgb or form.family != "rgb"]
