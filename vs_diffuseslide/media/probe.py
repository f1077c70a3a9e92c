"""Reading a file's structure, without decoding it, and refusing one that is not whole."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from ..errors import Refusal

_TEXT_AS_VIDEO = {"tty", "bin", "xbin", "adf", "idf"}
"""FFmpeg will play a text file as an animation of a terminal."""


@dataclass(frozen=True)
class Probe:
    track: int
    """The stream index of the first video track that is not cover art."""
    last_duration: Fraction
    """What the container says of the last frame, which may be nothing (0) or nonsense."""


def open_input(path: Path) -> InputContainer:
    """The `file:` prefix keeps a name such as `rtmp:take1.mov` a name."""
    return av.open(f"file:{path.resolve()}")


def probe(path: Path) -> Probe:
    if not path.exists():
        raise Refusal(f"{path} does not exist")
    if not path.is_file():
        raise Refusal(f"{path} is not a file")
    if path.stat().st_size == 0:
        raise Refusal(f"{path} is empty")
    # Demuxers report a file that stops short only in their log.
    level = av.logging.get_level()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    with av.logging.Capture(local=False) as logs:
        try:
            with open_input(path) as container:
                found = _scan(path, container)
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise Refusal(f"{path} cannot be read: {error.strerror}") from None
            if any("moov atom not found" in message for _, _, message in logs):
                raise Refusal(f"{path} is truncated or is not a video: it has no index") from None
            raise Refusal(f"{path} is not a video, or is truncated or damaged") from None
        finally:
            av.logging.set_level(level)
    if any("ended prematurely" in text or "partial file" in text for _, _, text in logs):
        raise _truncated(path)
    return found


def _scan(path: Path, container: InputContainer) -> Probe:
    videos = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not videos or container.format.name in _TEXT_AS_VIDEO:
        raise Refusal(f"{path} has no video track")
    video, size = videos[0], path.stat().st_size
    if any(entry.pos + entry.size > size for entry in video.index_entries):
        raise _truncated(path)
    last, duration, packets, broken = None, 0, 0, {}
    for packet in container.demux():
        if not packet.size:
            continue
        broken[packet.stream_index] = packet.is_corrupt
        if packet.stream_index == video.index and not packet.is_discard:
            packets += 1
            if packet.pts is not None and (last is None or packet.pts > last):
                last, duration = packet.pts, packet.duration or 0
    if not packets:
        raise Refusal(f"{path} has no frames: it may be truncated")
    if _stops_short(path, container.format.name, size) or any(broken.values()):
        raise _truncated(path)
    return Probe(video.index, duration * exact(video.time_base))


def _stops_short(path: Path, kind: str, size: int) -> bool:
    """Two demuxers notice nothing. An AVI's header states its length, and a GIF ends in `;`."""
    with path.open("rb") as file:
        if kind == "avi":
            return int.from_bytes(file.read(8)[4:], "little") + 8 > size
        return kind == "gif" and not file.read().rstrip(b"\0\r\n ").endswith(b";")


def _truncated(path: Path) -> Refusal:
    return Refusal(f"{path} is truncated: it ends before its last frame")


def exact(ratio: object) -> Fraction:
    """One of PyAV's rationals, or None, as a Fraction."""
    return Fraction(getattr(ratio, "numerator", 0), getattr(ratio, "denominator", 1) or 1)
