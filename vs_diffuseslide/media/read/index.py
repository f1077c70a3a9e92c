"""Per-frame data from one decoding pass over a video stream."""

import zlib
from array import array
from fractions import Fraction
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from ...errors import check_frame_size
from ..formats import FrameFormat
from ..planes import from_av, rows_of
from .scan import FieldMetrics, field_metrics

type Fingerprint = tuple[int | None, int]
"""A frame's pts and a CRC of sampled columns, which identify it after a seek."""

_COLUMNS = 160
_TALLEST_INTERLACED = 1200


def _columns(frame: av.VideoFrame) -> NDArray[Any]:
    """Sampled columns of plane 0. The step is odd, so it meets every component of packed pixels."""
    rows = rows_of(frame, 0)
    return np.ascontiguousarray(rows[:, :: rows.shape[1] // _COLUMNS | 1])


def fingerprint_of(frame: av.VideoFrame, columns: NDArray[Any] | None = None) -> Fingerprint:
    return frame.pts, zlib.crc32((_columns(frame) if columns is None else columns).data)


class FrameIndex:
    def __init__(self) -> None:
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
            elif name not in self.side_data:
                self.side_data[name] = bytes(data)
        if pixels.alpha and not self.transparent:
            opaque = 1 if pixels.bits == 32 else 2**pixels.bits - 1
            self.transparent = bool(from_av(frame, pixels)[-1].min() < opaque)

    def _measure(self, columns: NDArray[Any], fmt: FrameFormat, flagged: bool) -> FieldMetrics:
        # RGB is computer-generated, and its dither can look like combing.
        video = fmt.height <= _TALLEST_INTERLACED and fmt.pixels.family != "rgb"
        bits, may_be_interlaced = fmt.pixels.bits, video or flagged
        if bits == 32 or fmt.height < 8 or not may_be_interlaced:
            return FieldMetrics()
        current = columns[: fmt.height & ~1] * np.float32(2 ** (8 - bits))
        previous, self._previous = self._previous, current
        return FieldMetrics() if previous is None else field_metrics(previous, current)
