"""A sound track in the output: copied if its samples stay in their places, or encoded again."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.container import OutputContainer

from ..clock import Clock
from .codecs import SoundFormat
from .index import SLACK, SamplePlacement
from .reverse import Winder
from .stretch import Retimer, Sound, Stretcher, Varispeed

_PREROLL = 0.08
"""Seconds that a lossy decoder needs before the first sample that is to be heard."""
_RESAMPLING = {"async": "50", "min_comp": "0.004", "min_hard_comp": str(SLACK)}
"""Slow drift is resampled away. Gaps are filled with silence, and overlaps are dropped."""


class CopiedSound:
    """Packets are stamped by counting samples, which takes out the container's rounding."""

    def __init__(
        self, source: Any, out: OutputContainer, place: SamplePlacement, clock: Clock
    ) -> None:
        context = source.codec_context
        self._tick, self._count = Fraction(1, context.sample_rate), 0
        starts = np.append(place.starts[: place.heard.stop], place.end)
        starts[: len(place.lead)] = place.lead
        zero = float(clock.source_time(Fraction(0)))
        self._stamps = np.rint((starts - zero) * context.sample_rate)
        audible = max(round((place.start - zero) * context.sample_rate), 0)
        early = audible - _PREROLL * context.sample_rate * context.codec.lossy
        self._kept = (self._stamps[1:] > early) & (self._stamps[1:] > self._stamps[:-1])
        if clock.length is not None:
            self._kept &= self._stamps[:-1] < float(clock.length / self._tick)
        self.stream = out.add_stream_from_template(source, opaque=True)
        self.stream.time_base = self._tick
        # Matroska has no edit list. It hides the start of a track by this, its CodecDelay.
        hidden = audible - self._stamps[self._kept.argmax()]
        self.stream.codec_context.initial_padding = int(hidden) if hidden > 0 else 0

    def convert(self, packet: Any) -> Iterator[Any]:
        n, self._count = self._count, self._count + bool(packet.size)
        if packet.size and n < len(self._kept) and self._kept[n]:
            packet.stream, packet.time_base = self.stream, self._tick
            packet.pts = packet.dts = int(self._stamps[n])
            packet.duration = int(self._stamps[n + 1]) - packet.pts
            yield packet


class EncodedSound:
    def __init__(
        self,
        out: OutputContainer,
        form: SoundFormat,
        place: SamplePlacement,
        clock: Clock,
        pitch: bool,
    ) -> None:
        """`pitch` is whether that follows the speed."""
        self._form, self._place, rate = form, place, form.rate
        self.stream: Any = out.add_stream(form.encoder, rate, layout=form.layout)
        form.configure(self.stream.codec_context)
        self._channels = av.AudioLayout(form.layout).nb_channels
        self._count = self._placed = 0
        """Packets that were read, and samples that have been given their places."""
        self._resampler: tuple[object, Any] = None, None
        self._pts = first = 0 if clock.ramp.winds else round(clock(place.start) * rate)
        self._stop = None if clock.length is None else round(clock.length * rate)
        origin, kind = clock.source_time(Fraction(first, rate)), Varispeed if pitch else Stretcher
        self._retimer: Retimer | Winder | None = None
        if clock.ramp.winds:
            self._retimer = Winder(kind, rate, self._channels, clock, place.start)
        elif clock.retimes:
            self._retimer = kind(
                rate,
                self._channels,
                lambda n: float((clock.source_time(Fraction(first + n, rate)) - origin) * rate),
            )

    def convert(self, packet: Any) -> Iterator[Any]:
        """An empty packet ends the track."""
        if packet.size:
            if self._stop is None or self._pts < self._stop:
                yield from self._encoded(self._retimed(self._in_place(packet)))
            return
        yield from self._encoded(self._retimed(self._resampled(None)))
        yield from self._encoded(self._retimer.finish() if self._retimer else ())
        yield from self.stream.encode(None)

    def _in_place(self, packet: Any) -> Iterator[Sound]:
        rate, frames = self._form.rate, []
        time, self._count = self._place.starts[self._count] - self._place.start, self._count + 1
        with suppress(av.FFmpegError):  # The plan has told of it.
            frames = packet.decode()
        for frame in frames:
            form = frame.format.name, frame.layout.name, frame.sample_rate
            if form != self._resampler[0] or time * rate > self._placed + rate:
                yield from self._resampled(None)
                # A long gap is filled here, in pieces, where the resampler would hold it all.
                while (gap := round(time * rate) - self._placed) > SLACK * rate:
                    self._placed += min(gap, rate)
                    yield np.zeros((self._channels, min(gap, rate)), np.float32)
                placing = _RESAMPLING | {"first_pts": str(self._placed * frame.sample_rate // rate)}
                options = placing if self._place.flaw else {}
                self._resampler = (
                    form,
                    av.AudioResampler("fltp", self._form.layout, rate, 256, options),
                )
            frame.time_base = Fraction(1, frame.sample_rate)
            frame.pts = round(time * frame.sample_rate)
            time += frame.samples / frame.sample_rate
            yield from self._resampled(frame)

    def _resampled(self, frame: Any) -> Iterator[Sound]:
        resampler = self._resampler[1]
        if parts := [part.to_ndarray() for part in resampler.resample(frame)] if resampler else []:
            self._placed += sum(part.shape[1] for part in parts)
            yield np.concatenate(parts, 1)

    def _retimed(self, sounds: Iterable[Sound]) -> Iterator[Sound]:
        for sound in sounds:
            yield from self._retimer.push(sound) if self._retimer else [sound]

    def _encoded(self, sounds: Iterable[Sound]) -> Iterator[Any]:
        for sound in sounds:
            start, self._pts = self._pts, self._pts + sound.shape[1]
            heard = sound[
                :, max(-start, 0) : None if self._stop is None else max(self._stop - start, 0)
            ]
            if heard.size:
                frame = av.AudioFrame.from_ndarray(
                    np.ascontiguousarray(heard), "fltp", self._form.layout
                )
                frame.sample_rate, frame.time_base = self._form.rate, Fraction(1, self._form.rate)
                frame.pts = max(start, 0)
                yield from self.stream.encode(frame)
