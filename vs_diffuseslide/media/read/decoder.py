"""Frame-accurate random access to a video stream, checked against the probe's index."""

import os
import shutil
from bisect import bisect_right
from collections import Counter, OrderedDict
from collections.abc import Callable, Generator
from contextlib import suppress
from fractions import Fraction
from io import FileIO
from tempfile import TemporaryFile, gettempdir
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from ...errors import Refusal
from ..files import Signature, exact, open_input
from ..planes import PlaneArrays, from_av
from .index import FrameIndex, PredictionCheck, fingerprint_of

_WITH_ALPHA = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
"""Only these decoders read WebM's alpha channel."""
_SEEK_THRESHOLD = 24
"""To skip fewer frames than this, decoding them is quicker than seeking."""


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


class _Spill:
    """Decoded frames in a temporary file, which leaves at least half of the free space free."""

    def __init__(self) -> None:
        self._file: FileIO | None = None
        self._kept: dict[int, tuple[int, list[Any]]] = {}
        """Each frame's offset, and the shape and type of its planes."""
        self._room = 0

    def put(self, n: int, planes: PlaneArrays, following: int) -> None:
        """The `following` frames are needed sooner, so this one is kept only if they fit too."""
        with suppress(OSError):  # A frame that is not kept is decoded again.
            if not self._file:
                self._room = shutil.disk_usage(gettempdir()).free // 2
                self._file = TemporaryFile(buffering=0)  # noqa: SIM115
            offset, size = self._file.seek(0, os.SEEK_END), sum(x.nbytes for x in planes)
            if offset + (following + 1) * size <= self._room:
                written = sum(self._file.write(np.ascontiguousarray(x).data) for x in planes)
                if written == size:
                    self._kept[n] = offset, [(x.shape, x.dtype) for x in planes]

    def get(self, n: int) -> PlaneArrays | None:
        if not self._file or n not in self._kept:
            return None
        offset, layouts = self._kept[n]
        self._file.seek(offset)
        planes = [np.empty(*layout) for layout in layouts]
        whole = all(self._file.readinto(x.data) == x.nbytes for x in planes)
        return planes if whole else None

    def clear(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._kept = None, {}


class FrameReader:
    """Reads frames by number. Not thread-safe.

    If a seek gives the wrong frames, it decodes from the start. If a frame contradicts a sampled
    index, it goes on with the index that `reindex` gives.
    """

    def __init__(
        self,
        file: Signature,
        track: int,
        index: FrameIndex,
        cache_size: int,
        reindex: Callable[[], FrameIndex],
    ) -> None:
        self._file, self._track, self._cache_size, self._reindex = file, track, cache_size, reindex
        self._frames: Generator[av.VideoFrame] | None = None
        self._next, self._asked, self._reverses = 0, len(index), False
        self._cache: OrderedDict[int, PlaneArrays] = OrderedDict()
        self._spill = _Spill()
        self._use(index)

    def _use(self, index: FrameIndex) -> None:
        uses = Counter(index.fingerprints[n] for n in index.keyframes)
        timed = (n for n in index.keyframes if index.timestamps[n] is not None)
        self._index = index
        self._seek_points = [n for n in timed if uses[index.fingerprints[n]] == 1]

    def expect_reverse(self) -> None:
        """Keep the frames that are decoded on the way to another, even before any step back."""
        self._reverses = True

    def __call__(self, n: int) -> PlaneArrays:
        planes = self._cache.get(n) or self._spill.get(n) or self._decoded(n)
        self._asked = n
        self._remember(n, planes)
        return planes

    def _remember(self, n: int, planes: PlaneArrays) -> None:
        self._cache[n] = planes
        self._cache.move_to_end(n)
        if len(self._cache) > self._cache_size:
            self._cache.popitem(last=False)

    def _decoded(self, n: int) -> PlaneArrays:
        before = bisect_right(self._seek_points, n)
        start = self._seek_points[before - 1] if before else 0
        if self._frames is None or n < self._next or start > self._next + _SEEK_THRESHOLD:
            self.close()
            self._frames, self._next = self._decode_from(start), start
        steps_back = n < self._asked <= n + _SEEK_THRESHOLD
        backwards = steps_back or (self._reverses and n - self._next >= self._cache_size)
        for frame in self._frames:
            at, self._next = self._next, self._next + 1
            if backwards or n - at < self._cache_size:
                planes = from_av(frame, self._index.formats[at].pixels)
                if backwards and n - start >= self._cache_size // 2:
                    self._spill.put(at, planes, n - at)
                if at == n:
                    return planes
                # Going backwards, half of the cache stays for the frames after this one.
                if n - at < self._cache_size // (1 + backwards):
                    self._remember(at, planes)
        self._frames = None
        self._file.check()
        if self._index.sampled:
            self._use(self._reindex())
        elif self._seek_points:
            self._seek_points = []
        else:
            raise Refusal(f"it is damaged: frame {self._next} cannot be decoded")
        return self._decoded(n)

    def close(self) -> None:
        if self._frames:
            self._frames.close()
        self._frames = None
        self._spill.clear()

    def _decode_from(self, start: int) -> Generator[av.VideoFrame]:
        """Decode from keyframe `start`. Stops early if a frame does not match the index."""
        self._file.check()
        index, n, check = self._index, start, PredictionCheck(self._index)

        def matches(frame: av.VideoFrame) -> bool:
            if index.sampled:
                return not decoder.errors and check.passes(n, frame, decoder.sample_aspect_ratio)
            return not start or fingerprint_of(frame) == index.fingerprints[n]

        with open_input(self._file.path) as container, suppress(av.FFmpegError):
            stream = container.streams[self._track]
            decoder = VideoDecoder(stream)
            if start:  # Some demuxers overshoot, so seek to the keyframe before.
                earlier = self._seek_points[max(bisect_right(self._seek_points, start) - 2, 0)]
                target = index.timestamps[start if is_indexed(container) else earlier]
                container.seek(target or 0, stream=stream)
            for packet in container.demux(stream):
                for frame in decoder.decode(packet):
                    if n < len(index) and matches(frame):
                        n += 1
                        yield frame
                    elif n > start or (frame.pts or 0) > (index.timestamps[start] or 0):
                        return


def is_indexed(container: InputContainer) -> bool:
    """MP4 and Matroska stamp every packet, and seek to the very keyframe that is asked for."""
    return container.format.name.startswith(("mov", "matroska"))
