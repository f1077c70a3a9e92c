"""What one pass over a picture track notes of each frame."""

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
from .scan import Evidence, evidence

type Mark = tuple[int | None, int]
"""A frame's stamp and a checksum, by which it is known again after a seek."""

_COLUMNS = 160
_TALLEST_INTERLACED = 1200


def _columns(frame: av.VideoFrame) -> NDArray[Any]:
    """Whole columns of the first plane. The step is odd, to meet each part of a packed pixel."""
    rows = rows_of(frame, 0)
    return np.ascontiguousarray(rows[:, :: rows.shape[1] // _COLUMNS | 1])


def mark_of(frame: av.VideoFrame, columns: NDArray[Any] | None = None) -> Mark:
    return frame.pts, zlib.crc32((_columns(frame) if columns is None else columns).data)


class FrameIndex:
    def __init__(self) -> None:
        self.marks: list[Mark] = []
        self.stamps: list[int | None] = []
        self.keyframes: list[int] = []
        self.formats: list[FrameFormat] = []
        self.flagged = array("b")
        """Whether each is flagged as interlaced."""
        self.fields = array("b")
        """How many fields each lasts: 2, or more by its repeat flag."""
        self.evidence = array("f")
        """An `Evidence` for each."""
        self.concealed: list[int] = []
        """Frames in which the decoder covered up an error."""
        self.captions: list[tuple[int, bytes]] = []
        self.side_data: dict[str, bytes] = {}
        """The first of each kind."""
        self.see_through = False
        """Many GIFs and PNGs have an alpha plane that is all opaque, and need not be kept."""
        self.timecode: str | None = None
        self.last_duration = 0
        self._before: NDArray[np.float32] | None = None

    def __len__(self) -> int:
        return len(self.marks)

    def add(self, frame: av.VideoFrame, shape: Fraction, stamp: int | None = None) -> None:
        n, fmt = len(self), FrameFormat.of(frame, shape)
        # A decoder labels the frames that it still holds with the tags of a sequence that follows.
        if n and (fmt == self.formats[-1] or (not frame.key_frame and fmt.alike(self.formats[-1]))):
            fmt = self.formats[-1]
        else:
            check_frame_size(fmt.width, fmt.height)
            self._before = None
        columns, pixels = _columns(frame), fmt.pixels
        self.marks.append(mark_of(frame, columns))
        self.stamps.append(stamp)
        self.formats.append(fmt)
        self.flagged.append(frame.interlaced_frame)
        self.fields.append(2 + min(frame.repeat_pict, 4))
        self.evidence.extend(self._evidence(columns, fmt, frame.interlaced_frame))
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
        if pixels.alpha and not self.see_through:
            opaque = 1 if pixels.bits == 32 else 2**pixels.bits - 1
            self.see_through = bool(from_av(frame, pixels)[-1].min() < opaque)

    def _evidence(self, columns: NDArray[Any], fmt: FrameFormat, flagged: bool) -> Evidence:
        # RGB is made by computers, and its dither can look like combing.
        video = fmt.height <= _TALLEST_INTERLACED and fmt.pixels.family != "rgb"
        bits, fits = fmt.pixels.bits, video or flagged
        if bits == 32 or fmt.height < 8 or not fits:
            return Evidence()
        now = columns[: fmt.height & ~1] * np.float32(2 ** (8 - bits))
        before, self._before = self._before, now
        return Evidence() if before is None else evidence(before, now)
