"""Frame-accurate random access to a video stream, checked against the probe's index."""

from bisect import bisect_right
from collections import Counter, OrderedDict
from collections.abc import Generator
from fractions import Fraction
from typing import Any

import av

from ...errors import Refusal
from ..files import Signature, exact, open_input
from .index import FrameIndex, fingerprint_of

_WITH_ALPHA = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
"""Only these decoders read WebM's alpha channel."""
_SEEK_THRESHOLD = 24
"""To skip fewer frames than this, decoding them is quicker than seeking."""
_BACKWARDS_BYTES = 2**29
"""Cache size for reverse access, where each cache miss decodes from a keyframe again."""


class VideoDecoder:
    """Skips packets that fail to decode, and counts them in `errors`."""

    def __init__(self, stream: Any) -> None:
        self._context, self.errors = stream.codec_context, 0
        self._codec_sar = exact(self._context.sample_aspect_ratio)
        self._stream_sar = exact(stream.sample_aspect_ratio)
        tags = {name.lower(): value for name, value in stream.metadata.items()}
        if tags.get("alpha_mode") == "1" and self._context.name in _WITH_ALPHA:
            self._context = av.CodecContext.create(_WITH_ALPHA[self._context.name], "r")
        self._repeats = self._context.name == "theora"
        """Whether an empty packet repeats the previous frame."""
        self._context.thread_type = "SLICE" if self._repeats else "AUTO"
        # Mute the decoder: its threads run ahead, and PyAV fails if one logs as capture ends.
        self._context.options = {"log_level_offset": "64"}
        self._last: list[av.VideoFrame] = []

    def decode(self, packet: Any) -> list[av.VideoFrame]:
        """The demuxer's final packet, which has no data and no timestamp, flushes the decoder."""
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

    def timestamp(self, frame: av.VideoFrame) -> int | None:
        return frame.pts if self._repeats else frame.best_effort_timestamp

    @property
    def sample_aspect_ratio(self) -> Fraction:
        """Of the last decoded frame, unless the container overrides the bitstream's value."""
        current = exact(self._context.sample_aspect_ratio)
        return current if current and self._stream_sar == self._codec_sar else self._stream_sar


class FrameReader:
    """Reads frames by number. If a seek gives the wrong frames, it decodes from the start.

    Not thread-safe.
    """

    def __init__(self, file: Signature, track: int, index: FrameIndex, cache_size: int) -> None:
        self._file, self._track, self._index, self._cache_size = file, track, index, cache_size
        uses = Counter(index.fingerprints[n] for n in index.keyframes)
        timed = (n for n in index.keyframes if index.timestamps[n] is not None)
        self._seek_points = [n for n in timed if uses[index.fingerprints[n]] == 1]
        self._frames: Generator[av.VideoFrame] | None = None
        self._next, self._backwards = 0, False
        self._cache: OrderedDict[int, av.VideoFrame] = OrderedDict()

    def __call__(self, n: int) -> av.VideoFrame:
        if n in self._cache:
            return self._cache[n]
        before = bisect_right(self._seek_points, n)
        start = self._seek_points[before - 1] if before else 0
        if self._frames is None or n < self._next or start > self._next + _SEEK_THRESHOLD:
            self._backwards = n < self._next and n - start > _SEEK_THRESHOLD
            self._frames, self._next = self._decode_from(start), start
        while self._next <= n:
            if (frame := next(self._frames, None)) is None:
                self._frames = None
                if self._seek_points:
                    self._seek_points = []
                    return self(n)
                self._file.check()
                raise Refusal(f"it is damaged: frame {self._next} cannot be decoded")
            self._cache[self._next], self._next = frame, self._next + 1
            room = _BACKWARDS_BYTES // sum(plane.buffer_size for plane in frame.planes)
            while len(self._cache) > max(self._cache_size, room * self._backwards):
                self._cache.popitem(last=False)
        return frame  # type: ignore[return-value]

    def close(self) -> None:
        if self._frames:
            self._frames.close()
        self._frames = None

    def _decode_from(self, start: int) -> Generator[av.VideoFrame]:
        """Decode from keyframe `start`. Stops early if a frame does not match the index."""
        self._file.check()
        expected, n = self._index.fingerprints, start
        with open_input(self._file.path) as container:
            stream = container.streams[self._track]
            decoder = VideoDecoder(stream)
            try:
                if start:  # Some demuxers overshoot, so seek to the keyframe before.
                    earlier = self._seek_points[max(bisect_right(self._seek_points, start) - 2, 0)]
                    accurate = container.format.name.startswith(("mov", "matroska"))
                    target = self._index.timestamps[start if accurate else earlier]
                    container.seek(target or 0, stream=stream)
                for packet in container.demux(stream):
                    for frame in decoder.decode(packet):
                        if not start or (
                            n < len(expected) and fingerprint_of(frame) == expected[n]
                        ):
                            n += 1
                            yield frame
                        elif n > start or (frame.pts or 0) > (self._index.timestamps[start] or 0):
                            return
            except av.FFmpegError:
                return
