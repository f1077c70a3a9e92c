"""The pass over a file before rendering, which indexes its tracks.

A sampled probe decodes only the first frames of an ordinary video, and predicts the rest from
their packets. `FrameReader` checks each of those when it is read.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from ...errors import Refusal, check_frame_size
from ..audio.index import AudioIndex
from ..files import Signature, exact, ffmpeg_log, read_through
from ..subtitles import CueIndex
from . import integrity
from .decoder import VideoDecoder, is_indexed
from .index import FrameIndex, PacketEntry
from .timestamps import Times, frame_times

_TEXT_AS_VIDEO = {"tty", "bin", "xbin", "adf", "idf"}
"""FFmpeg will play a text file as an animation of a terminal."""
_PLAYLISTS = {"concat", "hls", "dash", "imf", "sdp"}
"""Demuxers whose files only refer to other files or URLs."""
_BOTTOM_FIRST = (3, 5)
"""AV_FIELD_BB and AV_FIELD_BT."""
_PREDICTABLE = {"h264", "hevc", "vp8", "vp9", "av1", "prores", "dnxhd", "ffv1"}
"""Codecs that have one frame in each packet, and that decode alike from any keyframe."""
_HEAD_FRAMES, _HEAD_PIXELS = range(4, 250), 2**23
"""A sampled probe decodes frames that have this many pixels in all, within those bounds."""


@dataclass(kw_only=True)
class Track:
    index: int
    kind: str
    codec: str
    tags: dict[str, str]
    disposition: Disposition
    packets: int = 0
    audio: AudioIndex | None = None
    cues: CueIndex | None = None
    monotonic_dts: bool = True
    """Whether dts strictly increases, as muxers require."""
    _last_dts: int | None = None

    def __str__(self) -> str:
        about = self.tags.get("handler_name", "").strip() if self.kind == "data" else ""
        return f"track {self.index} ({self.kind}, {about or self.codec})"

    def add(self, packet: Any) -> None:
        self.packets += 1
        if index := self.audio or self.cues:
            index.add(packet)
        if packet.dts is not None:
            self.monotonic_dts &= self._last_dts is None or packet.dts > self._last_dts
            self._last_dts = packet.dts


@dataclass(frozen=True, kw_only=True)
class Probe:
    signature: Signature
    tracks: list[Track]
    video: Track
    profile: str
    frames: FrameIndex
    times: Times
    bottom_first: bool
    side_data: dict[str, bytes]
    """The video's stream and frame side data. The stream's takes precedence."""
    tags: dict[str, str]
    chapters: list[Any]
    notices: list[str] = field(default_factory=list)

    def tag(self, name: str) -> str | None:
        """Cameras put timecode and the reel name on the video stream, the file or a data track."""
        everywhere = (self.video.tags, self.tags, *(track.tags for track in self.tracks))
        return next((v for tags in everywhere for k, v in tags.items() if k.lower() == name), None)

    @property
    def timecode(self) -> str | None:
        """The first frame's timecode. Zero in the bitstream is ignored: MPEG-2 uses it for none."""
        coded = self.frames.timecode
        return self.tag("timecode") or (coded if coded and coded.strip("0:;") else None)


def probe(path: Path, track: int | None = None, sampled: bool = False) -> Probe:
    if not path.exists():
        raise Refusal(f"{path} does not exist")
    if not path.is_file():
        raise Refusal(f"{path} is not a file")
    if path.stat().st_size == 0:
        raise Refusal(f"{path} is empty")
    return _probe(path, Signature.of(path), track, sampled)


@lru_cache(64)
def _probe(path: Path, signature: Signature, track: int | None, sampled: bool) -> Probe:
    with ffmpeg_log() as logs:
        try:
            with read_through(path) as container:
                found = _read(path, signature, container, track, logs, sampled)
        except av.FFmpegError:
            if any("moov atom not found" in text for _, _, text in logs):
                raise Refusal(f"{path} is truncated or is not a video: it has no index") from None
            raise Refusal(f"{path} is not a video, or is truncated or damaged") from None
    return found or _probe(path, signature, track, False)


def video_streams(container: InputContainer) -> list[Any]:
    if container.format.name in _TEXT_AS_VIDEO:
        return []
    return [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]


def _choose_video(path: Path, container: InputContainer, track: int | None) -> Any:
    if container.format.name in _PLAYLISTS:
        raise Refusal(f"{path} is a playlist: give the video itself")
    videos = {stream.index: stream for stream in video_streams(container)}
    if not videos:
        raise Refusal(f"{path} has no video track")
    if track is not None and track not in videos:
        raise Refusal(f"{path} has no video at track {track}: it has {list(videos)}")
    # A transport stream may list programmes that it does not carry. Those have no frame size.
    sized = (n for n, s in videos.items() if s.codec_context and s.codec_context.width)
    video = videos[next(sized, min(videos)) if track is None else track]
    if video.codec_context is None:
        raise Refusal(f"{path} has video in an unknown codec, or is damaged")
    check_frame_size(video.codec_context.width, video.codec_context.height)
    return video


def _track(stream: Any) -> Track:
    context = stream.codec_context
    text = context and stream.type == "subtitle" and context.codec.text_sub
    return Track(
        index=stream.index,
        kind=stream.type,
        codec=context.codec.canonical_name if context else stream.name or "unknown",
        tags=dict(stream.metadata),
        disposition=stream.disposition,
        audio=AudioIndex() if context and stream.type == "audio" else None,
        cues=CueIndex(context) if text else None,
    )


class _Skimmer:
    """Finds packets of H.264 and HEVC that are broken, without decoding their pictures."""

    def __init__(self, source: Any) -> None:
        self._context: Any = None
        if source.name in ("h264", "hevc"):
            self._context = context = av.CodecContext.create(source.name, "r")
            context.extradata, context.thread_count = source.extradata, 1
            context.options = {"skip_frame": "all", "log_level_offset": "64"}

    def accepts(self, packet: Any) -> bool:
        try:
            if self._context and packet.size:
                self._context.decode(packet)
        except av.FFmpegError:
            return False
        return not packet.is_corrupt


def _read(
    path: Path,
    signature: Signature,
    container: InputContainer,
    track: int | None,
    logs: integrity.Logs,
    sampled: bool,
) -> Probe | None:
    """None if it stopped decoding, and then found packets that cannot stand in for frames."""
    stream = _choose_video(path, container, track)
    context, check = stream.codec_context, integrity.IntegrityCheck(path, container, stream, logs)
    tracks = list(map(_track, container.streams))
    frames, decoder = FrameIndex(), VideoDecoder(stream)
    side_data, bottom_first = dict(context.coded_side_data), context.field_order in _BOTTOM_FIRST
    sampled &= is_indexed(container) and tracks[stream.index].codec in _PREDICTABLE
    head = _HEAD_PIXELS // max(context.width * context.height, 1)
    head = min(max(head, _HEAD_FRAMES.start), _HEAD_FRAMES.stop)
    packets, skimmer = list[PacketEntry](), None
    packet: Any
    for packet in container.demux():
        index = packet.stream.index
        if packet.size:
            check.add(packet)
            tracks[index].add(packet)
        if index != stream.index:
            continue
        if sampled and packet.size:
            if not packet.is_discard:
                packets.append(PacketEntry(packet.pts, packet.is_keyframe, packet.duration or 0))
            if not skimmer and len(frames) >= head:
                sampled = frames.is_plain and not decoder.errors
                skimmer = _Skimmer(context) if sampled else None
        if not skimmer:
            for frame in decoder.decode(packet):
                frames.add(frame, decoder.sample_aspect_ratio, decoder.timestamp(frame))
        elif not skimmer.accepts(packet):
            return None
    if skimmer and not frames.predict(packets, exact(stream.time_base)):
        return None
    check.refuse_truncated(len(frames))
    time_base, broadcast = exact(stream.time_base), container.format.name in integrity.BROADCAST
    rate, last = exact(stream.guessed_rate), frames.last_duration * time_base
    try:
        times = frame_times(frames.timestamps, frames.fields, time_base, rate, last, broadcast)
    except Refusal as refusal:
        raise Refusal(f"{path}: {refusal}") from None
    notices = [*check.losses(frames, times, decoder.errors), *_late_tracks(container)]
    if track is None and len(videos := [s.index for s in video_streams(container)]) > 1:
        notices.append(f"of its video tracks {videos}, {stream.index} is converted: see --track")
    return Probe(
        signature=signature,
        tracks=tracks,
        video=tracks[stream.index],
        profile=context.profile or "",
        frames=frames,
        times=times,
        bottom_first=bottom_first,
        side_data=frames.side_data | side_data,
        tags=dict(container.metadata),
        chapters=container.chapters(),
        notices=notices,
    )


def _late_tracks(container: InputContainer) -> Iterator[str]:
    """Report streams that appear mid-file. PyAV exposes only those that FFmpeg finds on opening."""
    for index, kind in re.findall(r"^ *Stream #0:(\d+)\S*: (\w+)", container.dumps_format(), re.M):
        if int(index) >= len(container.streams):
            yield f"its track {index} ({kind.lower()}) is left out: it is announced only part way"
