"""Muxes the source's other tracks as planned, interleaved with the new video."""

import heapq
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition

from .. import subtitles
from ..audio.convert import CopiedAudio, EncodedAudio
from ..clock import Clock
from ..files import exact, open_input
from ..read.timestamps import SpliceOffsets
from .codecs import MXF
from .containers import mxf
from .plan import Plan
from .routes import TEXT_ENCODERS, Route


def _mux_time(packet: Any) -> Fraction:
    return (packet.dts or packet.pts or 0) * exact(packet.time_base)


class _CopiedStream:
    """Stream copy of subtitles, another video track or cover art, with timestamps remapped."""

    def __init__(
        self, source: Any, out: OutputContainer, clock: Clock, unsplice: SpliceOffsets
    ) -> None:
        self.stream = out.add_stream_from_template(source, opaque=True)
        self._source, self._clock, self._unsplice = source, clock, unsplice
        self._time, self._last_pts = float(clock.start), -(2**62)

    def convert(self, packet: Any) -> Iterator[Any]:
        cover = self._source.disposition & Disposition.attached_pic
        retime = self._retime_subtitle if self._source.type == "subtitle" else self._retime_video
        if packet.size and (cover or retime(packet, exact(packet.time_base))):
            packet.stream = self.stream
            yield packet

    def _retime_subtitle(self, packet: Any, tick: Fraction) -> bool:
        if packet.pts is not None:
            self._time = self._unsplice(float(packet.pts * tick), self._time)
        end = self._time + (packet.duration or 0) * tick
        # A bitmap subtitle has no duration: it lasts until the next.
        start = self._time
        if not packet.duration and self._clock.origin <= 0:
            start = max(start, float(self._clock.source_time(Fraction(0))))
        if not (span := self._clock.span(start, max(start, end))):
            return False
        first, last = (round(time / tick) for time in span)
        strict = self.stream.container.format.name != "matroska"
        packet.pts = packet.dts = self._last_pts = max(first, self._last_pts + strict)
        packet.duration = max(last - packet.pts, 0)
        return True

    def _retime_video(self, packet: Any, tick: Fraction) -> bool:
        timestamp = packet.dts if packet.pts is None else packet.pts
        if timestamp is None:
            return False
        pts_time, length = self._clock(timestamp * tick), self._clock.length
        dts_time = pts_time if packet.dts is None else self._clock(packet.dts * tick)
        if length and dts_time >= length:
            return False
        end = self._clock((timestamp + (packet.duration or 0)) * tick)
        packet.duration = round((end - pts_time) / tick)
        packet.pts = round(pts_time / tick)
        packet.dts = None if packet.dts is None else round(dts_time / tick)
        return True


class OtherTracks:
    def __init__(
        self, source: InputContainer, out: OutputContainer, plan: Plan, limit: int | None
    ) -> None:
        """`limit` is the most packets to read from the source, for the preflight."""
        self._source, self._out, self._plan = source, out, plan
        self._converters: dict[int, Any] = {}
        self._texts: list[Iterator[Any]] = []
        for route in plan.routes:
            if (stream := self._add(route)) is not None:
                stream.metadata.update(plan.tags_of(route))
                stream.disposition = route.track.disposition
        if plan.encoding.suffix == MXF:
            tracks = [self._beside_picture(index, limit) for index in self._converters]
        else:
            tracks = [_converted(source, self._converters, limit), *self._texts]
        self._packets = heapq.merge(*tracks, key=_mux_time)
        self._next: Any = None

    def copy_until(self, time: Fraction | None) -> None:
        """Mux the packets that are due by `time`, or all the rest if it is None."""
        while True:
            if self._next is None:
                self._next = next(self._packets, None)
            if self._next is None or (time is not None and _mux_time(self._next) > time):
                return
            packet, self._next = self._next, None
            self._out.mux(packet)

    def _add(self, route: Route) -> Any:
        plan, out, index = self._plan, self._out, route.track.index
        assert plan.video.probe is not None
        if route.method == "text":
            assert route.track.cues is not None
            stream: Any = out.add_stream(TEXT_ENCODERS.get(plan.encoding.suffix, "mov_text"))
            stream.codec_context.subtitle_header = route.track.cues.header
            stream.codec_context.time_base = subtitles.TICK
            self._texts.append(subtitles.encoded(route.cues, stream))
            return stream
        source = self._source.streams[index]
        if route.method == "attach":  # Matroska stores cover art as an attachment, not a track.
            with open_input(plan.video.probe.signature.path) as reopened:
                image = bytes(next(reopened.demux(reopened.streams[index])))
            kind = route.track.codec.removeprefix("m")
            name = source.metadata.get("filename", f"cover.{kind.replace('jpeg', 'jpg')}")
            out.add_attachment(name, f"image/{kind}", image)
            return None
        if source.type == "attachment":
            return out.add_stream_from_template(source)
        if route.timing and route.audio:
            pitch = plan.options.sound == "varispeed"
            self._converters[index] = EncodedAudio(
                out, route.audio, route.timing, plan.clock, pitch
            )
        elif route.timing:
            self._converters[index] = CopiedAudio(source, out, route.timing, plan.clock)
        else:
            unsplice = SpliceOffsets(plan.video.probe.times.splices)
            self._converters[index] = _CopiedStream(source, out, plan.clock, unsplice)
        return self._converters[index].stream

    def _beside_picture(self, index: int, limit: int | None) -> Iterator[Any]:
        """Each track has its own reader: the MXF muxer holds frames until all have caught up."""
        plan, converter = self._plan, self._converters[index]
        assert plan.video.probe is not None
        duration = plan.duration if limit is None else plan.encoding.tick
        with open_input(plan.video.probe.signature.path) as source:
            packets = _converted(source, {index: converter}, limit)
            yield from mxf.padded(packets, converter.stream, duration)


def _converted(
    source: InputContainer, converters: dict[int, Any], limit: int | None
) -> Iterator[Any]:
    if not converters:
        return
    for packet in islice(source.demux(), limit):
        if packet.size and (converter := converters.get(packet.stream_index)):
            yield from converter.convert(packet)
    for converter in converters.values():
        yield from converter.convert(av.Packet())
