"""Reading a file's structure, without decoding it, and refusing one that is not whole."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from ..errors import Refusal, check_frame_size

_TEXT_AS_VIDEO = {"tty", "bin", "xbin", "adf", "idf"}
"""FFmpeg will play a text file as an animation of a terminal."""
_LISTS = {"concat", "hls", "dash", "imf", "sdp"}
"""Files that only name other files, or addresses."""
_ONLY_FILES = {"protocol_whitelist": "file"}


@dataclass(frozen=True, kw_only=True)
class Probe:
    track: int
    codec: str
    width: int
    height: int
    shape: Fraction
    hidden_alpha: bool
    """Whether it has WebM's transparency, which only one decoder sees."""
    last_duration: Fraction
    """What the container says of the last frame, which may be nothing (0) or nonsense."""
    stamps: list[int | None]
    """Each packet's time."""
    notices: list[str]

    def losses(self, path: Path, decoded: list[int], fields: bool) -> list[str]:
        """Refuse a file whose frames do not all decode. Some causes are harmless, and are told."""
        lost = len(self.stamps) - len(decoded)
        # Interlaced H.264 may have a packet for each field.
        if lost <= 0 or (fields and lost >= len(decoded) // 2):
            return []
        # A recording may start in the middle of a group of pictures, and AVI pads with empty ones.
        leading = sum(stamp is None or stamp < decoded[0] for stamp in self.stamps)
        if lost > leading:
            raise _damaged(path, f"{lost} of its {len(self.stamps)} frames cannot be decoded")
        return [f"{lost} of its {len(self.stamps)} frames cannot be decoded, and are missing"]


def open_input(path: Path) -> InputContainer:
    """The `file:` prefix keeps a name such as `rtmp:take1.mov` a name."""
    return av.open(f"file:{path.resolve()}", options=_ONLY_FILES)


def probe(path: Path, track: int | None = None) -> Probe:
    if not path.exists():
        raise Refusal(f"{path} does not exist")
    if not path.is_file():
        raise Refusal(f"{path} is not a file")
    if path.stat().st_size == 0:
        raise Refusal(f"{path} is empty")
    # Demuxers report a file that stops short, or a part that they skip, only in their log.
    level = av.logging.get_level()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    with av.logging.Capture(local=False) as logs:
        try:
            with open_input(path) as container:
                found, demuxer = _scan(path, container, track), container.format.name
        except av.FFmpegError as error:
            if isinstance(error, PermissionError):
                raise Refusal(f"{path} cannot be read: {error.strerror}") from None
            if any("moov atom not found" in message for _, _, message in logs):
                raise Refusal(f"{path} is truncated or is not a video: it has no index") from None
            raise Refusal(f"{path} is not a video, or is truncated or damaged") from None
        finally:
            av.logging.set_level(level)
    if any("ended prematurely" in text or "partial file" in text for _, _, text in logs):
        raise _truncated(path)
    for _, name, text in logs:
        if name == demuxer == "matroska,webm":
            raise _damaged(path, text.strip().splitlines()[0])
    return found


def _scan(path: Path, container: InputContainer, track: int | None) -> Probe:
    if container.format.name in _LISTS:
        raise Refusal(f"{path} is a playlist: give the video itself")
    videos = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not videos or container.format.name in _TEXT_AS_VIDEO:
        raise Refusal(f"{path} has no video track")
    indices = [stream.index for stream in videos]
    if track is not None and track not in indices:
        raise Refusal(f"{path} has no video at track {track}: it has {indices}")
    video, size = videos[0 if track is None else indices.index(track)], path.stat().st_size
    if (context := video.codec_context) is None:
        raise Refusal(f"{path} has video in an unknown codec, or is damaged")
    check_frame_size(context.width, context.height)
    if any(entry.pos + entry.size > size for entry in video.index_entries):
        raise _truncated(path)
    last, duration, seen, stamps, broken = None, 0, 0, [], {}
    for packet in container.demux():
        if not packet.size:
            continue
        broken[packet.stream_index] = packet.is_corrupt
        seen += packet.stream_index == video.index
        if packet.stream_index == video.index and not packet.is_discard:
            stamps.append(packet.pts)
            if packet.pts is not None and (last is None or packet.pts > last):
                last, duration = packet.pts, packet.duration or 0
    if not stamps:
        raise Refusal(f"{path} has no frames: it may be truncated")
    if _stops_short(path, container.format.name, size) or any(broken.values()):
        raise _truncated(path)
    if seen < sum(entry.size > 0 for entry in video.index_entries):
        raise _damaged(path, f"its index lists more frames than the {seen} that it has")

    notices = []
    if track is None and len(videos) > 1:
        notices.append(f"of its video tracks {indices}, {video.index} is converted: see --track")
    if "frame_cropping" in context.coded_side_data:
        notices.append("its container hides a border of the picture, which the output will show")
    tags = {name.lower(): value for name, value in video.metadata.items()}
    return Probe(
        track=video.index,
        codec=context.name,
        width=context.width,
        height=context.height,
        shape=exact(video.sample_aspect_ratio),
        hidden_alpha=context.name in ("vp8", "vp9") and tags.get("alpha_mode") == "1",
        last_duration=duration * exact(video.time_base),
        stamps=stamps,
        notices=notices,
    )


def _stops_short(path: Path, kind: str, size: int) -> bool:
    """Two demuxers notice nothing. An AVI's header states its length, and a GIF ends in `;`."""
    with path.open("rb") as file:
        if kind == "avi":
            return int.from_bytes(file.read(8)[4:], "little") + 8 > size
        return kind == "gif" and not file.read().rstrip(b"\0\r\n ").endswith(b";")


def _truncated(path: Path) -> Refusal:
    return Refusal(f"{path} is truncated: it ends before its last frame")


def _damaged(path: Path, how: str) -> Refusal:
    return Refusal(f"{path} is damaged ({how}): transcode what is left of it first")


def exact(ratio: object) -> Fraction:
    """One of PyAV's rationals, or None, as a Fraction."""
    return Fraction(getattr(ratio, "numerator", 0), getattr(ratio, "denominator", 1) or 1)
