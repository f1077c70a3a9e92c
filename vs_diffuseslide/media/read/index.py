"""Per-frame data of a video stream: from decoding all of it, or predicted from its packets."""

import zlib
from array import array
from fractions import Fraction
from itertools import pairwise
from statistics import median_low
from typing import Any, NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from ...errors import check_frame_size
from ..formats import FrameFormat
from ..planes import from_av, rows_of
from .scan import FieldMetrics, ScanWatch, field_metrics, is_broadcast_rate

type Fingerprint = tuple[int | None, int]
"""A frame's pts and a CRC of sampled columns, which identify it after a seek."""

_COLUMNS = 160
_TALLEST_INTERLACED = 1200
_CODING_ONLY = ("sei_unregistered", "film_grain_params")
"""Side data that may come with any frame, and that no output keeps."""


class PacketEntry(NamedTuple):
    pts: int | None
    is_keyframe: bool
    duration: int


def _columns(frame: av.VideoFrame) -> NDArray[Any]:
    """Sampled columns of plane 0. The step is odd, so it meets every component of packed pixels."""
    rows = rows_of(frame, 0)
    return np.ascontiguousarray(rows[:, :: rows.shape[1] // _COLUMNS | 1])


def fingerprint_of(frame: av.VideoFrame, columns: NDArray[Any] | None = None) -> Fingerprint:
    return frame.pts, zlib.crc32((_columns(frame) if columns is None else columns).data)


class FrameIndex:
    def __init__(self, measured: bool = True) -> None:
        self._measured = measured
        self.sampled = False
        """Whether most frames are only predicted. A `PredictionCheck` must then pass each one."""
        self.watched_rate: Fraction | None = None
        """The rate of a sampled stream, if it is one at which a section may be interlaced."""
        self.fingerprints: list[Fingerprint] = []
        self.timestamps: list[int | None] = []
        self.keyframes: list[int] = []
        self.formats: list[FrameFormat] = []
        self.flagged = array("b")
        """Whether each is flagged as interlaced."""
        self.fields = array("b")
        """Each frame's duration in fields: 2 plus `repeat_pict`."""
        self.metrics = array("f")
        """Each frame's `FieldMetrics`, flattened."""
        self.concealed: list[int] = []
        """Frames in which the decoder concealed an error."""
        self.captions: list[tuple[int, bytes]] = []
        self.side_data: dict[str, bytes] = {}
        """The first frame side data of each type."""
        self.transparent = False
        """Whether any pixel is not opaque. Many GIFs and PNGs have an unused alpha plane."""
        self.timecode: str | None = None
        self.last_duration = 0
        self._previous: NDArray[np.float32] | None = None

    def __len__(self) -> int:
        return len(self.fingerprints)

    def add(self, frame: av.VideoFrame, sar: Fraction, timestamp: int | None = None) -> None:
        n, fmt = len(self), FrameFormat.of(frame, sar)
        # Frames still buffered in a decoder get the next sequence's tags, so wait for a keyframe.
        last = self.formats[-1] if n else None
        if last and (fmt == last or (not frame.key_frame and fmt.same_except_tags(last))):
            fmt = last
        else:
            check_frame_size(fmt.width, fmt.height)
            self._previous = None
        columns, pixels = _columns(frame), fmt.pixels
        self.fingerprints.append(fingerprint_of(frame, columns))
        self.timestamps.append(timestamp)
        self.formats.append(fmt)
        self.flagged.append(frame.interlaced_frame)
        self.fields.append(2 + min(frame.repeat_pict, 4))
        self.metrics.extend(self._measure(columns, fmt, frame.interlaced_frame))
        self.keyframes += [n] * frame.key_frame
        self.concealed += [n] * bool(frame.is_corrupt or frame.decode_error_flags)
        self.last_duration = frame.duration
        self.timecode = self.timecode if n else frame.metadata.get("timecode")
        for kind, data in frame.side_data.items():
            name = kind.name.lower()
            if name == "a53_cc":
                self.captions.append((n, bytes(data)))
            elif name not in self.side_data and name not in _CODING_ONLY:
                self.side_data[name] = bytes(data)
        if pixels.alpha and not self.transparent:
            opaque = 1 if pixels.bits == 32 else 2**pixels.bits - 1
            self.transparent = bool(from_av(frame, pixels)[-1].min() < opaque)

    @property
    def is_plain(self) -> bool:
        """Whether these frames are whole and alike, so that later ones may be taken to be so."""
        unused_alpha = self.formats[0].pixels.alpha and not self.transparent
        odd = self.concealed or self.captions or any(self.flagged) or unused_alpha
        return not odd and set(self.fields) == {2} and len(set(self.formats)) == 1

    def predict(self, packets: list[PacketEntry], time_base: Fraction) -> bool:
        """Extend the first frames with one for each packet, if the packets' timestamps allow."""
        times = sorted({x.pts for x in packets if x.pts is not None})
        if len(times) != len(packets) or times[: len(self)] != self.timestamps:
            return False
        packets, count = sorted(packets), len(packets)
        self.fingerprints, self.timestamps = [(pts, 0) for pts in times], list(times)
        self.keyframes = [n for n, packet in enumerate(packets) if packet.is_keyframe]
        self.formats = self.formats[:1] * count
        self.flagged, self.fields = self.flagged[:1] * count, self.fields[:1] * count
        self.sampled, self.last_duration = True, packets[-1].duration
        rate = 1 / (median_low(b - a for a, b in pairwise(times)) * time_base)
        # A tick's rounding can move the rate a little.
        self.watched_rate = Fraction(round(rate)) if is_broadcast_rate(round(rate)) else None
        return True

    def _measure(self, columns: NDArray[Any], fmt: FrameFormat, flagged: bool) -> FieldMetrics:
        # RGB is computer-generated, and its dither can look like combing.
        video = fmt.height <= _TALLEST_INTERLACED and fmt.pixels.family != "rgb"
        bits, may_be_interlaced = fmt.pixels.bits, video or flagged
        if bits == 32 or fmt.height < 8 or not (may_be_interlaced and self._measured):
            return FieldMetrics()
        current = columns[: fmt.height & ~1] * np.float32(2 ** (8 - bits))
        previous, self._previous = self._previous, current
        return FieldMetrics() if previous is None else field_metrics(previous, current)


class PredictionCheck:
    """Compares consecutive decoded frames with what a sampled index predicts of them."""

    def __init__(self, index: FrameIndex) -> None:
        self._index, self._seen = index, FrameIndex(measured=bool(index.watched_rate))
        self._watch = ScanWatch(index.watched_rate) if index.watched_rate else None

    def passes(self, n: int, frame: av.VideoFrame, sar: Fraction) -> bool:
        index, seen = self._index, self._seen
        seeked_to = n and not len(seen)
        if frame.pts != index.timestamps[n] or (seeked_to and not frame.key_frame):
            return False
        seen.add(frame, sar)
        return (
            (seen.formats[-1], seen.flagged[-1], seen.fields[-1]) == (index.formats[n], False, 2)
            and not (seen.concealed or seen.captions)
            and seen.side_data.keys() <= index.side_data.keys()
            and (not self._watch or self._watch.is_progressive(seen.metrics[-5:]))
        )
