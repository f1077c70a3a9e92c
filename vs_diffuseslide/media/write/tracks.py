"""Writing a source's other tracks as planned, in step with the picture so that they interleave."""

import heapq
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition

from .. import subtitles
from ..audio.convert import CopiedSound, EncodedSound
from ..clock import Clock
from ..files import exact, open_input
from ..read.timestamps import Spliced
from .plan import Plan
from .routes import TEXT_ENCODERS, Route


def _due(packet: Any) -> Fraction:
    return (packet.dts or packet.pts or 0) * exact(packet.time_base)


class _Copied:
    """Subtitles, another picture track, or cover art."""

    def __init__(self, source: Any, out: OutputContainer, clock: Clock, spliced: Spliced) -> None:
        self.stream = out.add_stream_from_template(source, opaque=True)
        self._source, self._clock, self._spliced = source, clock, spliced
        self._reached, self._last = float(clock.start), -(2**62)

    def convert(self, packet: Any) -> Iterator[Any]:
        cover = self._source.disposition & Disposition.attached_pic
        move = self._subtitle if self._source.type == "subtitle" else self._picture
        if packet.size and (cover or move(packet, exact(packet.time_base))):
            packet.stream = self.stream
            yield packet

    def _subtitle(self, packet: Any, tick: Fraction) -> bool:
        if packet.pts is not None:
            self._reached = self._spliced(float(packet.pts * tick), self._reached)
        end = self._reached + (packet.duration or 0) * tick
        # A picture subtitle has no length: it lasts until the next.
        start = (
            max(self._reached, float(self._clock.source_time(Fraction(0))))
            if not packet.duration and self._clock.origin <= 0
            else self._reached
        )
        if not (span := self._clock.span(start, max(start, end))):
            return False
        first, last = (round(time / tick) for time in span)
        strict = self.stream.container.format.name != "matroska"
        packet.pts = packet.dts = self._last = max(first, self._last + strict)
        packet.duration = max(last - packet.pts, 0)
        return True

    def _picture(self, packet: Any, tick: Fraction) -> bool:
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is None:
            return False
        shown, length = self._clock(stamp * tick), self._clock.length
        due = shown if packet.dts is None else self._clock(packet.dts * tick)
        if length and due >= length:
            return False
        packet.duration = round(
            (self._clock((stamp + (packet.duration or 0)) * tick) - shown) / tick
        )
        packet.pts = round(shown / tick)
        packet.dts = None if packet.dts is None else round(due / tick)
        return True


class OtherTracks:
    def __init__(
        self, source: InputContainer, out: OutputContainer, plan: Plan, most: int | None
    ) -> None:
        """`most` limits the packets that are read, for a trial."""
        self._source, self._out, self._plan = source, out, plan
        self._converters: dict[int, Any] = {}
        self._texts: list[Iterator[Any]] = []
        for route in plan.routes:
            if (stream := self._add(route)) is not None:
                stream.metadata.update(plan.tags_of(route))
                stream.disposition = route.track.disposition
        self._packets = heapq.merge(self._read(most), *self._texts, key=_due)
        self._next: Any = None

    def copy_until(self, time: Fraction | None) -> None:
        """Write what comes before `time`, or all that is left."""
        while (
            packet := next(self._packets, None) if self._next is None else self._next
        ) is not None:
            if time is not None and _due(packet) > time:
                self._next = packet
                return
            self._next = None
            self._out.mux(packet)

    def _add(self, route: Route) -> Any:
        plan, out, index = self._plan, self._out, route.track.index
        assert plan.video.probe is not None
        if route.way == "text":
            assert route.track.cues is not None
            stream: Any = out.add_stream(TEXT_ENCODERS.get(plan.encoding.suffix, "mov_text"))
            stream.codec_context.subtitle_header = route.track.cues.header
            stream.codec_context.time_base = subtitles.TICK
            self._texts.append(subtitles.encoded(route.cues, stream))
            return stream
        source = self._source.streams[index]
        if route.way == "attach":  # Matroska holds cover art as an attachment, and not as a track.
            with open_input(plan.video.probe.signature.path) as again:
                picture = bytes(next(again.demux(again.streams[index])))
            kind = route.track.codec.removeprefix("m")
            name = source.metadata.get("filename", f"cover.{kind.replace('jpeg', 'jpg')}")
            out.add_attachment(name, f"image/{kind}", picture)
            return None
        if source.type == "attachment":
            return out.add_stream_from_template(source)
        if route.place and route.sound:
            pitch = plan.asked.sound == "varispeed"
            self._converters[index] = EncodedSound(out, route.sound, route.place, plan.clock, pitch)
        elif route.place:
            self._converters[index] = CopiedSound(source, out, route.place, plan.clock)
        else:
            spliced = Spliced(plan.video.probe.times.splices)
            self._converters[index] = _Copied(source, out, plan.clock, spliced)
        return self._converters[index].stream

    def _read(self, most: int | None) -> Iterator[Any]:
        if not self._converters:
            return
        for packet in islice(self._source.demux(), most):
            if packet.size and (converter := self._converters.get(packet.stream_index)):
                yield from converter.convert(packet)
        for converter in self._converters.values():
            yield from converter.convert(av.Packet())
