"""Everything in a file but its picture: sound, subtitles, attachments, chapters and tags."""

import logging
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition, Stream

from ..errors import Refusal
from ..timeline import Ramp
from .probe import exact
from .sound import StretchedTrack
from .source import Video

log = logging.getLogger("vs_diffuseslide")

_OF_THE_OLD_ENCODING = ("encoder", "duration", "bps", "number_of_", "_statistics_", "vendor_id")
_OF_THE_OLD_CONTAINER = ("major_brand", "minor_version", "compatible_brands", "encoder")
_TEXT_SUBTITLES = {"srt", "subrip", "mov_text", "webvtt", "text"}
_TEXT_ENCODERS = {".mkv": "srt", ".webm": "webvtt"}


def copy_labels(source: Stream, target: Stream, rewritten: bool = False) -> None:
    """A track's language, title and flags, less the figures that re-encoding makes false."""
    for name, value in source.metadata.items():
        if not (rewritten and name.lower().startswith(_OF_THE_OLD_ENCODING)):
            target.metadata[name] = value
    target.disposition = source.disposition


class OtherTracks:
    """Copies the source's other tracks, in step with the video so that they interleave."""

    def __init__(
        self,
        source: InputContainer,
        out: OutputContainer,
        video: Video,
        suffix: str,
        origin: Fraction,
        ramp: Ramp | None,
        sound: bool,
    ) -> None:
        """`origin` is the source's time that becomes zero. Tracks follow the picture's `ramp`."""
        self._ramp, self._start = ramp, video.start
        self._stretched: dict[int, StretchedTrack] = {}
        self._source, self._out, self._suffix, self._origin = source, out, suffix, origin
        self._targets: dict[int, Any] = {}
        self._converted: set[int] = set()
        for stream in source.streams:
            if stream.index != video.track and (sound or stream.type != "audio"):
                self._add(stream)
        tags = source.metadata.items()
        out.metadata.update({k: v for k, v in tags if k.lower() not in _OF_THE_OLD_CONTAINER})
        chapters = source.chapters()
        for chapter in chapters:
            tick = exact(chapter["time_base"])
            chapter["start"] = max(0, self._moved(chapter["start"], tick))
            chapter["end"] = max(0, self._moved(chapter["end"], tick))
        out.set_chapters(chapters)
        self._packets = self._read()
        self._next: tuple[Fraction, av.Packet[Any]] | None = None

    def _moved(self, ticks: int, tick: Fraction) -> int:
        if self._ramp:
            start = round(self._start / tick)
            ticks = start + self._ramp.ticks_until((ticks - start) * tick, 1 / tick)
        return ticks - round(self._origin / tick)

    def _add(self, stream: Any) -> None:  # noqa: ANN401
        if stream.type == "data":
            # Chapters and timecode also appear as data tracks, and the muxer writes those anew.
            if "timecode" not in stream.metadata and not self._source.chapters():
                name = stream.metadata.get("handler_name", "unnamed").strip()
                log.warning("data track %d (%s) is not carried over", stream.index, name)
            return
        name = stream.codec_context.name if stream.codec_context else stream.type
        cover = stream.disposition & Disposition.attached_pic
        fits = self._suffix == ".mkv" if stream.type == "attachment" else (
            name in self._out.supported_codecs and not (cover and self._suffix == ".webm")
        )  # fmt: skip
        target: Any
        stretched = self._ramp is not None and stream.type == "audio"
        if self._ramp and stretched:
            track = StretchedTrack(
                stream, self._out, self._suffix, self._ramp, self._start, self._origin
            )
            self._stretched[stream.index], target = track, track.stream
        elif fits:
            target = self._out.add_stream_from_template(stream, opaque=True)
        elif name in _TEXT_SUBTITLES:
            target = self._out.add_stream(_TEXT_ENCODERS.get(self._suffix, "mov_text"))
            stream.codec_context.open()
            target.codec_context.subtitle_header = stream.codec_context.subtitle_header
            target.codec_context.time_base = stream.time_base
            self._converted.add(stream.index)
        else:
            remedy = ".mov" if self._suffix == ".mkv" else ".mkv"
            raise Refusal(
                f"a {self._suffix} file cannot hold track {stream.index} ({stream.type}, {name}): "
                f"write a {remedy} file"
            )
        copy_labels(stream, target, rewritten=stretched)
        if stream.type != "attachment":
            self._targets[stream.index] = target

    def _read(self) -> Iterator[tuple[Fraction, av.Packet[Any]]]:
        if not self._targets:
            return
        for packet in self._source.demux([self._source.streams[i] for i in self._targets]):
            assert packet.stream is not None
            if track := self._stretched.get(packet.stream.index):
                yield from (((p.dts or 0) * exact(p.time_base), p) for p in track.convert(packet))
            if track or not packet.size:
                continue
            index, tick = packet.stream_index, exact(packet.time_base)
            if index in self._converted and not (packet := self._convert(packet)):
                continue
            if packet.pts is not None and packet.duration:
                end = self._moved(packet.pts + packet.duration, tick)
                packet.duration = end - self._moved(packet.pts, tick)
            times = packet.pts, packet.dts
            packet.pts, packet.dts = (None if n is None else self._moved(n, tick) for n in times)
            packet.stream = self._targets[index]
            yield (packet.dts or packet.pts or 0) * tick, packet

    def _convert(self, packet: Any) -> Any:  # noqa: ANN401
        subtitle = packet.stream.codec_context.decode2(packet)
        if not subtitle:
            return None
        made = self._targets[packet.stream.index].codec_context.encode_subtitle(subtitle)
        made.time_base, made.duration = packet.time_base, packet.duration
        made.pts = made.dts = packet.pts
        return made

    def copy_until(self, time: Fraction | None) -> None:
        """Write what comes before `time`, or all that is left."""
        while pending := self._next or next(self._packets, None):
            if time is not None and pending[0] > time:
                self._next = pending
                return
            self._next = None
            self._out.mux(pending[1])
