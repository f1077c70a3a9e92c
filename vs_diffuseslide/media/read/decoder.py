"""A picture track's frames by number, exactly as the probe saw them."""

from bisect import bisect_right
from collections import Counter, OrderedDict
from collections.abc import Generator
from fractions import Fraction
from typing import Any

import av

from ...errors import Refusal
from ..files import Signature, exact, open_input
from .index import FrameIndex, mark_of

_WITH_ALPHA = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
"""Only these decoders see WebM's transparency."""
_NEAR = 24
"""To skip fewer frames than this, decoding them is quicker than seeking."""
_BACKWARDS_BYTES = 2**29
"""Going back means decoding from a keyframe again, so this much of the way there is kept."""


class VideoDecoder:
    """It goes on after a packet that does not decode, and counts those."""

    def __init__(self, stream: Any) -> None:
        self._context, self.errors = stream.codec_context, 0
        self._coded, self._stated = map(
            exact, (self._context.sample_aspect_ratio, stream.sample_aspect_ratio)
        )
        tags = {name.lower(): value for name, value in stream.metadata.items()}
        if tags.get("alpha_mode") == "1" and self._context.name in _WITH_ALPHA:
            self._context = av.CodecContext.create(_WITH_ALPHA[self._context.name], "r")
        self._repeats = self._context.name == "theora"
        """Whether an empty packet shows the last frame again."""
        self._context.thread_type = "SLICE" if self._repeats else "AUTO"
        # Its threads run ahead, and PyAV fails if one logs just as the log is switched off.
        self._context.options = {"log_level_offset": "64"}
        self._last: list[av.VideoFrame] = []

    def decode(self, packet: Any) -> list[av.VideoFrame]:
        """The demuxer's last packet, which has neither data nor a time, drains it."""
        if packet is not None and not packet.size and (packet.pts, packet.dts) != (None, None):
            for frame in self._last:
                frame.pts = packet.pts
            return self._last
        try:
            frames = self._context.decode(packet)
            self._last = frames[-1:] * self._repeats
            return frames
        except EOFError:
            return []
        except av.FFmpegError:
            self.errors += 1
            # The last frames may be queued behind the one that failed.
            return self.decode(None) if not (packet and packet.size) and self.errors % 64 else []

    def stamp(self, frame: av.VideoFrame) -> int | None:
        return frame.pts if self._repeats else frame.best_effort_timestamp

    @property
    def sample_aspect_ratio(self) -> Fraction:
        """Of the pixels last decoded. A container that overrules its stream does so throughout."""
        own = exact(self._context.sample_aspect_ratio)
        return own if own and self._stated == self._coded else self._stated


class FrameReader:
    """Seeks are trusted only while they give the frames that were noted.

    Not for several threads.
    """

    def __init__(self, file: Signature, track: int, log: FrameIndex, kept: int) -> None:
        self._file, self._track, self._log, self._most = file, track, log, kept
        uses = Counter(log.marks[n] for n in log.keyframes)
        self._entries = [
            n for n in log.keyframes if log.stamps[n] is not None and uses[log.marks[n]] == 1
        ]
        self._frames: Generator[av.VideoFrame] | None = None
        self._next, self._backwards = 0, False
        self._kept: OrderedDict[int, av.VideoFrame] = OrderedDict()

    def __call__(self, n: int) -> av.VideoFrame:
        if n in self._kept:
            return self._kept[n]
        before = bisect_right(self._entries, n)
        entry = self._entries[before - 1] if before else 0
        if self._frames is None or n < self._next or entry > self._next + _NEAR:
            self._backwards = n < self._next and n - entry > _NEAR
            self._frames, self._next = self._from(entry), entry
        while self._next <= n:
            if (frame := next(self._frames, None)) is None:
                self._frames = None
                if self._entries:
                    self._entries = []
                    return self(n)
                self._file.check()
                raise Refusal(f"it is damaged: frame {self._next} cannot be decoded")
            self._kept[self._next], self._next = frame, self._next + 1
            room = _BACKWARDS_BYTES // sum(plane.buffer_size for plane in frame.planes)
            while len(self._kept) > max(self._most, room * self._backwards):
                self._kept.popitem(last=False)
        return frame  # type: ignore[return-value]

    def close(self) -> None:
        if self._frames:
            self._frames.close()
        self._frames = None

    def _from(self, entry: int) -> Generator[av.VideoFrame]:
        """It ends early if a seek went wrong."""
        self._file.check()
        marks, n = self._log.marks, entry
        with open_input(self._file.path) as container:
            stream = container.streams[self._track]
            decoder = VideoDecoder(stream)
            try:
                if entry:  # Some formats land late, so it aims at the keyframe before.
                    earlier = self._entries[max(bisect_right(self._entries, entry) - 2, 0)]
                    exactly = container.format.name.startswith(("mov", "matroska"))
                    container.seek(
                        self._log.stamps[entry if exactly else earlier] or 0, stream=stream
                    )
                for packet in container.demux(stream):
                    for frame in decoder.decode(packet):
                        if not entry or (n < len(marks) and mark_of(frame) == marks[n]):
                            n += 1
                            yield frame
                        elif n > entry or (frame.pts or 0) > (self._log.stamps[entry] or 0):
                            return
            except av.FFmpegError:
                return
