"""A sound track that is encoded again: to follow a speed ramp, or for the container's sake."""

import logging
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.container import OutputContainer

from .clock import Clock
from .probe import exact
from .stretch import Sound, Stretcher

log = logging.getLogger("vs_diffuseslide")

_BITS_PER_CHANNEL = 128_000
_GAP = Fraction(1, 25)
"""A longer jump in a track's times is a silence, and not the container's rounding."""


class EncodedTrack:
    def __init__(self, source: Any, out: OutputContainer, suffix: str, clock: Clock) -> None:
        self._clock = clock
        name, layout = _encoder(source.codec_context, suffix), source.codec_context.layout
        self._rate = 48_000 if name == "libopus" else source.codec_context.sample_rate
        self._channels = layout.nb_channels
        # Opus takes only the usual layouts, and no encoder takes a bare count of channels.
        usual = name == "libopus" or "channels" in layout.name
        self._layout = f"{self._channels}c" if usual else layout.name
        stream: Any = out.add_stream(name, self._rate, layout=self._layout)
        if name in ("aac", "libopus"):
            stream.codec_context.bit_rate = _BITS_PER_CHANNEL * self._channels
        if name == "flac":
            stream.codec_context.format = "s32"
        self.stream = stream
        self._form: tuple[str, str, int] | None = None
        self._resampler: Any = None
        self._stretcher: Stretcher | None = None
        self._heard = Fraction(0)
        """The source's time that the sound so far reaches."""
        self._pts = 0

    def convert(self, packet: Any) -> Iterator[av.Packet[Any]]:
        """An empty packet ends the track."""
        for frame in self._decode(packet):
            time = self._heard if frame.pts is None else frame.pts * exact(frame.time_base)
            if self._stretcher is None:
                self._stretcher, self._heard = self._begin(time), time
            while time - self._heard > _GAP:
                count = round(min(time - self._heard, 1) * self._rate)
                self._heard += Fraction(count, self._rate)
                silence = np.zeros((self._channels, count), np.float32)
                yield from self._encode(self._stretcher.push(silence))
            self._heard += Fraction(frame.samples, frame.sample_rate)
            # Broadcasts change between stereo and surround.
            if self._form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)):
                self._form, self._resampler = (
                    form,
                    av.AudioResampler("fltp", self._layout, self._rate),
                )
            for part in self._resampler.resample(frame):
                sound = np.asarray(part.to_ndarray(), np.float32)
                yield from self._encode(self._stretcher.push(sound))
        if not packet.size and self._stretcher:
            yield from self._encode(self._stretcher.finish())
            yield from self.stream.encode(None)

    def _decode(self, packet: Any) -> list[Any]:
        try:
            return packet.decode()
        except av.FFmpegError:
            seconds = (packet.pts or 0) * exact(packet.time_base)
            log.warning(
                "sound track %d is damaged at %.2f s, and is silent there",
                packet.stream_index,
                seconds,
            )
            return []

    def _begin(self, time: Fraction) -> Stretcher:
        rate, ramp, lead = self._rate, self._clock.ramp, time - self._clock.start
        first = ramp.ticks_until(lead, Fraction(rate))
        self._pts = first - round(self._clock.origin * rate)

        def source_of(n: int) -> int:
            return int((ramp.source_time(Fraction(first + n, rate)) - lead) * rate)

        return Stretcher(rate, self._channels, source_of)

    def _encode(self, grains: Iterable[Sound]) -> Iterator[av.Packet[Any]]:
        tick = Fraction(1, self._rate)
        for grain in grains:
            start, self._pts = self._pts, self._pts + grain.shape[1]
            if self._pts > 0 and self._clock.keeps(start * tick, self._pts * tick):
                heard = np.ascontiguousarray(grain[:, max(-start, 0) :])
                frame = av.AudioFrame.from_ndarray(heard, "fltp", self._layout)
                frame.sample_rate, frame.time_base, frame.pts = self._rate, tick, max(start, 0)
                yield from self.stream.encode(frame)


def _encoder(source: Any, suffix: str) -> str:
    """Lossless sound stays lossless, where the file can hold that."""
    if suffix in (".webm", ".mov", ".m4v"):
        return {".webm": "libopus", ".mov": "pcm_s24le", ".m4v": "aac"}[suffix]
    return "aac" if source.codec.lossy else "flac"
