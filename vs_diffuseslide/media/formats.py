"""Frame size, pixel format, sample aspect ratio and colour tags. Any may change mid-stream."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import av

from ..errors import Refusal
from .pixels import PixelFormat

RGB, BT709, UNSPECIFIED, BT601, BT2020 = 0, 1, 2, 6, 9
LINEAR, SRGB, PQ, HLG = 8, 13, 16, 18
LIMITED, FULL = 1, 2


@dataclass(frozen=True)
class FrameFormat:
    """Colour tags are FFmpeg's enum values, which follow ITU-T H.273."""

    width: int
    height: int
    format: str
    sample_aspect_ratio: Fraction = Fraction(0)
    """A pixel's width over its height, or 0 if that is not stated."""
    range: int = 0
    matrix: int = UNSPECIFIED
    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED
    chroma_location: int = 0

    @staticmethod
    def of(frame: av.VideoFrame, sar: Fraction) -> "FrameFormat":
        name, tags = frame.format.name, (frame.colorspace, frame.color_primaries, frame.color_trc)
        # 0 and 3 are reserved, except that matrix 0 is RGB.
        matrix, primaries, transfer = (UNSPECIFIED if n in (0, 3) else n for n in tags)
        rgb = PixelFormat.of(name).family == "rgb"
        return FrameFormat(
            frame.width, frame.height, name, sar,
            FULL if rgb or "yuvj" in name else frame.color_range,
            RGB if rgb else matrix, primaries, transfer, frame.chroma_location,
        )  # fmt: skip

    @property
    def pixels(self) -> PixelFormat:
        return PixelFormat.of(self.format)

    @property
    def hdr(self) -> bool:
        return self.transfer in (PQ, HLG)

    @property
    def aspect(self) -> Fraction:
        return (self.sample_aspect_ratio or 1) * Fraction(self.width, self.height)

    @property
    def likely_matrix(self) -> int:
        """The tagged matrix, or else the one that players guess from the frame size."""
        guess = BT709 if self.width > 1024 or self.height > 576 else BT601
        return guess if self.matrix == UNSPECIFIED else self.matrix

    def same_except_tags(self, other: "FrameFormat") -> bool:
        return (self.width, self.height, self.format) == (other.width, other.height, other.format)

    def differences(self, other: "FrameFormat") -> list[str]:
        """Names of the properties that differ. An unspecified colour tag matches any other."""
        tags = ((x.matrix, x.primaries, x.transfer) for x in (self, other))
        changed = {
            "size": (self.width, self.height) != (other.width, other.height),
            "pixel shape": (self.sample_aspect_ratio or 1) != (other.sample_aspect_ratio or 1),
            "pixel format": self.pixels != other.pixels,
            "range": (self.range == FULL) != (other.range == FULL),
            "colour": any(UNSPECIFIED != a != b != UNSPECIFIED for a, b in zip(*tags, strict=True)),
        }
        return [name for name, differs in changed.items() if differs]


def main_format(
    formats: Sequence[FrameFormat], times: Sequence[Fraction]
) -> tuple[FrameFormat, list[str]]:
    """The common format for these frames, and notices if any has to be converted.

    It takes the tallest size, and the least lossy pixel format if that is of the same family.
    """
    counts = Counter(formats)
    main = max(counts, key=lambda fmt: (fmt.height, counts[fmt], fmt.width))
    least_lossy = min(counts, key=lambda a: max(b.pixels.loss_in(a.pixels) for b in counts))
    if least_lossy.pixels.family == main.pixels.family and least_lossy.pixels != main.pixels:
        main = replace(main, format=least_lossy.format)
    changes = list(_changes(formats, times))
    for time, before, after in changes:
        if before.hdr != after.hdr:
            raise Refusal(
                f"it changes between HDR and SDR at {time} s: convert the two parts one at a "
                f"time, with --end {time} and --start {time}"
            )
    if not changes:
        return main, []
    what = dict.fromkeys(name for _, a, b in changes for name in a.differences(b))
    return main, [
        f"its {' and '.join(what)} changes, first at {changes[0][0]} s, so all of it is converted "
        f"to fit {main.width}x{main.height}, {main.pixels}, "
        f"{'full' if main.range == FULL else 'limited'} range"
    ]


def _changes(
    formats: Sequence[FrameFormat], times: Sequence[Fraction]
) -> Iterator[tuple[str, FrameFormat, FrameFormat]]:
    for before, after, time in zip(formats, formats[1:], times[1:], strict=False):
        if before is not after and before.differences(after):
            yield f"{int(time * 1000) / 1000:.3f}", before, after
