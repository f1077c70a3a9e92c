"""Detects truncation and corruption. Lost frames are fatal unless the rest keep their timing."""

import os
import re
from bisect import bisect_right
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from ...errors import Refusal
from ...timeline.gaps import Gaps
from ..files import exact
from .index import FrameIndex
from .timestamps import Times

type Logs = list[tuple[int, str, str]]

BROADCAST = ("mpegts", "mpeg")
"""Demuxers whose streams may be cut and joined anywhere, and that store no duration."""
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


class Ending:
    """Detects a Y4M or NUT stream that ends mid-packet. Neither demuxer reports that."""

    def __init__(self, demuxer: str) -> None:
        self._demuxer, self._position, self._shrank = demuxer, 0, False
        self._sizes: dict[int, int] = {}

    def add(self, packet: Any) -> None:
        self._position = (packet.pos or 0) + packet.size
        self._shrank = packet.size < self._sizes.get(packet.stream_index, 0)
        self._sizes[packet.stream_index] = packet.size

    def is_early(self, size: int) -> bool:
        """Y4M drops a partial frame. NUT yields it as a short packet, with no index after it."""
        if self._demuxer == "yuv4mpegpipe":
            return self._position != size
        return self._demuxer == "nut" and self._position >= size and self._shrank


class IntegrityCheck:
    def __init__(self, path: Path, container: InputContainer, video: Any, logs: Logs) -> None:
        self._path, self._container, self._video, self._logs = path, container, video, logs
        self._demuxer, self._size = container.format.name, path.stat().st_size
        if any(entry.pos + entry.size > self._size for entry in video.index_entries):
            raise self._truncated()
        self._pts: list[int | None] = []
        self._seen, self._corrupt = 0, False
        self._ends: dict[int, int] = {}
        """Where each stream ends, in its own time base."""
        self._ending = Ending(self._demuxer)
        self._ends_corrupt: dict[int, bool] = {}

    def add(self, packet: Any) -> None:
        self._ends_corrupt[packet.stream_index] = packet.is_corrupt
        self._ending.add(packet)
        pts = packet.dts if packet.pts is None else packet.pts
        end = (pts or 0) + (packet.duration or 0)
        self._ends[packet.stream_index] = max(self._ends.get(packet.stream_index, 0), end)
        if packet.stream_index == self._video.index:
            self._seen += 1
            self._corrupt |= packet.is_corrupt
            self._pts += [] if packet.is_discard else [packet.pts]

    def refuse_truncated(self, frames: int) -> None:
        told = any("ended prematurely" in text or "partial file" in text for *_, text in self._logs)
        cut = any(self._ends_corrupt.values()) and self._demuxer not in BROADCAST
        if told or cut or self._stops_short():
            raise self._truncated()
        if not frames:
            raise Refusal(f"{self._path} has no frames that decode: it is truncated or damaged")

    def losses(self, frames: FrameIndex, times: Times, errors: int) -> list[str]:
        """Notices of lost or damaged frames. `errors` counts packets that the decoder rejected."""
        complaints = [
            text
            for level, name, text in self._logs
            if name == self._demuxer and (level <= av.logging.ERROR or "sync lost" in text)
        ]
        if complaints and self._demuxer == "matroska,webm":
            raise self._damaged(complaints[0].strip().splitlines()[0])
        if self._seen < sum(entry.size > 0 for entry in self._video.index_entries):
            raise self._damaged(f"its index lists more frames than the {self._seen} that it has")
        spacing = Gaps(times.starts)
        median, gaps, notices = spacing.usual, spacing.after, []
        early, lost = self._undecoded(frames, median)
        if lost and errors and self._demuxer not in BROADCAST:
            raise self._damaged(f"{lost} of its {len(self._pts)} frames cannot be decoded")
        if early + lost:
            notices.append(f"{early + lost} of its frames cannot be decoded, and are missing")
        faulty = complaints or frames.concealed or (errors and not early)
        if gaps and (faulty or self._corrupt or spacing.steady or self._demuxer in BROADCAST):
            notices.append(
                f"about {sum(gaps.values())} of its frames are missing, first after "
                f"{float(times.starts[min(gaps)]):.2f} s"
            )
        if frames.concealed:
            time = float(times.starts[frames.concealed[0]])
            notices.append(f"its picture is damaged, first at {time:.2f} s")
        elif faulty and not gaps:
            notices.append("parts of it are damaged, and it may be that frames are missing")
        stated = Fraction(self._container.duration or 0, av.time_base)
        ends = (end * exact(self._container.streams[n].time_base) for n, end in self._ends.items())
        found = max([*ends, times.start + times.starts[-1]])
        ends_early = stated > found + max(median, Fraction(1, 10))
        if self._container.duration_estimation_method == "stream" and ends_early:
            notices.append(
                f"it states a length of {float(stated):.2f} s but ends at {float(found):.2f} s, so "
                "it may be that frames are missing"
            )
        return notices

    def _undecoded(self, frames: FrameIndex, median: Fraction) -> tuple[int, int]:
        """Count packets that gave no frame: before the first frame (a mid-GOP start), and after."""
        if len(self._pts) <= len(frames):
            return 0, 0
        decoded = sorted(pts for pts, _ in frames.fingerprints if pts is not None)
        if None in self._pts and (not decoded or any(frames.flagged)):
            return 0, 0 if any(frames.flagged) else len(self._pts) - len(frames)
        packet_pts = [pts for pts in self._pts if pts is not None]
        early = sum(pts < decoded[0] for pts in packet_pts) if decoded else 0
        # A second field, or a hidden reference frame, has a packet of its own.
        slack = median * 3 / 4 / exact(self._video.time_base)
        later = (pts for pts in packet_pts if decoded and pts >= decoded[0])
        return early, sum(pts - decoded[bisect_right(decoded, pts) - 1] > slack for pts in later)

    def _stops_short(self) -> bool:
        """Detect truncation in formats whose demuxers do not report it.

        AVI states the size of its frames' list, ASF that of the file, FLV ends with its last tag's
        size, and Ogg and GIF have end markers.
        """
        if self._ending.is_early(self._size):
            return True
        with self._path.open("rb") as file:
            head = file.read(2**20 if self._demuxer == "avi" else 4096)
            if self._demuxer == "avi" and (frames := re.search(rb"(?s)LIST(....)movi", head)):
                return self._size < frames.end(1) + int.from_bytes(frames[1], "little") < 2**32
            if self._demuxer == "asf" and (at := head.find(_ASF_PROPERTIES)) > 0:
                return self._size < int.from_bytes(head[at + 40 : at + 48], "little")
            if self._demuxer == "flv":
                file.seek(-4, os.SEEK_END)
                last = int.from_bytes(file.read(4))
                file.seek(max(self._size - 4 - last, 0))
                return last != 0 and int.from_bytes(file.read(4)[1:]) + 11 != last
            file.seek(max(self._size - 2**16, 0))
            tail = file.read()
        if self._demuxer == "ogg":
            return tail.rpartition(b"OggS\0")[2][:1] < b"\4"
        return self._demuxer == "gif" and not tail.rstrip(b"\0\r\n ").endswith(b";")

    def _truncated(self) -> Refusal:
        return Refusal(f"{self._path} is truncated: it ends before its last frame")

    def _damaged(self, how: str) -> Refusal:
        return Refusal(f"{self._path} is damaged ({how}): transcode what is left of it first")
