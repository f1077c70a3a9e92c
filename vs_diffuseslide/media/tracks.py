"""Everything in a file but its picture: sound, subtitles, attachments, chapters and tags."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition, Stream

from ..errors import Refusal
from .clock import Clock
from .probe import exact
from .sound import EncodedTrack

_OF_THE_OLD_ENCODING = (
    "encoder",
    "duration",
    "bps",
    "number_of_",
    "_statistics_",
    "vendor_id",
    "alpha_mode",
)
_OF_THE_OLD_CONTAINER = ("major_brand", "minor_version", "compatible_brands", "encoder")
_TEXT_SUBTITLES = {"srt", "subrip", "mov_text", "webvtt", "text", "ass", "ssa"}
_TEXT_ENCODERS = {".mkv": "srt", ".webm": "webvtt"}
_UNFIT = {".mov": ("opus", "flac", "vorbis", "truehd"), ".mp4": ("vorbis", "truehd")}
"""FFmpeg lists these for the container, but then refuses them, or writes what nothing plays."""
_PREROLL = Fraction(1, 20)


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
        video: int,
        suffix: str,
        clock: Clock,
        sound: bool,
        pcm: bool,
    ) -> None:
        self._source, self._out, self._suffix, self._clock = source, out, suffix, clock
        self._targets: dict[int, Any] = {}
        self._encoded: dict[int, EncodedTrack] = {}
        self._converted: set[int] = set()
        self._last: dict[int, int] = {}
        self.notices: list[str] = []
        for stream in source.streams:
            if stream.index != video and (sound or stream.type != "audio"):
                self._add(stream, pcm)
        tags = source.metadata.items()
        out.metadata.update({k: v for k, v in tags if k.lower() not in _OF_THE_OLD_CONTAINER})
        out.set_chapters([chapter for chapter in source.chapters() if self._move(chapter)])
        self._packets = self._read()
        self._next: av.Packet[Any] | None = None

    def copy_until(self, time: Fraction | None) -> None:
        """Write what comes before `time`, or all that is left."""
        while packet := self._next or next(self._packets, None):
            if (
                time is not None
                and (packet.dts or packet.pts or 0) * exact(packet.time_base) > time
            ):
                self._next = packet
                return
            self._next = None
            self._out.mux(packet)

    def _move(self, chapter: Any) -> bool:
        """Put it at its new time, and say whether any of it is left."""
        clock, tick = self._clock, exact(chapter["time_base"])
        start, end = (clock.moved(chapter[name], tick) for name in ("start", "end"))
        last = end if clock.end is None else min(end, round((clock.end - clock.origin) / tick))
        chapter.update(start=max(start, 0), end=max(last, 0))
        return clock.keeps(start * tick, end * tick)

    def _add(self, stream: Any, pcm: bool) -> None:
        name = stream.codec_context.name if stream.codec_context else "unknown"
        track = f"track {stream.index} ({stream.type}, {name})"
        if stream.type == "data":
            # Chapters and timecode also appear as data tracks, and the muxer writes those anew.
            chapters = self._source.chapters() and stream.name == "bin_data"
            if "timecode" not in stream.metadata and not chapters:
                about = stream.metadata.get("handler_name", "unnamed").strip()
                self.notices.append(f"its data track {stream.index} ({about}) is left out")
            return
        cover = stream.disposition & Disposition.attached_pic
        if cover and self._suffix == ".mkv":
            self._attach_cover(stream, name)
            return
        unknown = name == "unknown" and stream.type != "attachment"
        if unknown or (cover and self._suffix not in (".mp4", ".m4v")):
            self.notices.append(f"its {'cover art' if cover else track} is left out")
            return
        fits = name in self._out.supported_codecs and name not in _UNFIT.get(self._suffix, ())
        target: Any
        if stream.type == "audio" and (
            not fits or self._clock.retimes or (pcm and not name.startswith("pcm_"))
        ):  # fmt: skip
            self._encoded[stream.index] = EncodedTrack(stream, self._out, self._suffix, self._clock)
            target = self._encoded[stream.index].stream
        elif self._suffix == ".mkv" if stream.type == "attachment" else fits:
            target = self._out.add_stream_from_template(stream, opaque=True)
        elif name in _TEXT_SUBTITLES:
            target = self._out.add_stream(_TEXT_ENCODERS.get(self._suffix, "mov_text"))
            stream.codec_context.open()
            target.codec_context.subtitle_header = stream.codec_context.subtitle_header
            target.codec_context.time_base = stream.time_base
            self._converted.add(stream.index)
        else:
            remedy = ".mov" if self._suffix == ".mkv" else ".mkv"
            raise Refusal(f"a {self._suffix} file cannot hold {track}: write a {remedy} file")
        if rewritten := stream.index in self._converted | self._encoded.keys():
            self.notices.append(f"its {track} is encoded again, as {target.codec_context.name}")
        copy_labels(stream, target, rewritten)
        if stream.type != "attachment":
            self._targets[stream.index] = target

    def _attach_cover(self, stream: Any, codec: str) -> None:
        """Matroska holds it as an attachment, and not as a track."""
        with av.open(self._source.name) as again:
            picture = bytes(next(again.demux(again.streams[stream.index])))
        kind = codec.removeprefix("m")
        name = stream.metadata.get("filename", f"cover.{kind.replace('jpeg', 'jpg')}")
        self._out.add_attachment(name, f"image/{kind}", picture)

    def _read(self) -> Iterator[av.Packet[Any]]:
        if not self._targets:
            return
        for packet in self._source.demux([self._source.streams[i] for i in self._targets]):
            assert packet.stream is not None
            if track := self._encoded.get(packet.stream.index):
                yield from track.convert(packet)
            elif packet.size and (copy := self._copy(packet)):
                yield copy

    def _copy(self, packet: Any) -> Any:
        stream, tick, clock = packet.stream, exact(packet.time_base), self._clock
        if stream.index in self._converted and not (packet := self._convert(packet)):
            return None
        if packet.pts is not None and not stream.disposition & Disposition.attached_pic:
            start, stop = (clock.moved(packet.pts + n, tick) for n in (0, packet.duration or 0))
            # An edit list hides what comes before zero, and Matroska has none.
            hidden = packet.is_discard and stream.type == "audio" and stop * tick < -_PREROLL
            if hidden or not clock.keeps(start * tick, max(stop, start + 1) * tick):
                return None
            dts = None if packet.dts is None else clock.moved(packet.dts, tick)
            if stream.type == "subtitle":
                start = dts = max(start, 0)
                stop = (
                    stop
                    if clock.end is None
                    else min(stop, round((clock.end - clock.origin) / tick))
                )
            # Muxers refuse a time that goes back, which recordings have now and then.
            if dts is not None and stream.type == "audio":
                late = max(self._last.get(stream.index, dts - 1) + 1 - dts, 0)
                start, stop, dts = start + late, stop + late, dts + late
                self._last[stream.index] = dts
            packet.pts, packet.dts, packet.duration = start, dts, max(stop - start, 0)
        packet.stream = self._targets[stream.index]
        return packet

    def _convert(self, packet: Any) -> Any:
        subtitle = packet.stream.codec_context.decode2(packet)
        if not subtitle:
            return None
        made = self._targets[packet.stream.index].codec_context.encode_subtitle(subtitle)
        made.time_base, made.duration = packet.time_base, packet.duration
        made.pts = made.dts = packet.pts
        return made
