"""A sound track that is stretched along a speed ramp, and encoded again."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.container import OutputContainer

from ..timeline import Ramp
from .probe import exact
from .stretch import Sound, Stretcher

_BITS_PER_CHANNEL = 128_000


class StretchedTrack:
    def __init__(
        self,
        source: Any,  # noqa: ANN401
        out: OutputContainer,
        suffix: str,
        ramp: Ramp,
        start: Fraction,
        origin: Fraction,
    ) -> None:
        """The ramp begins at the source's time `start`, and its time `origin` becomes zero."""
        self._ramp, self._start, self._origin = ramp, start, origin
        name, layout = _encoder(source.codec_context, suffix), source.codec_context.layout
        self._rate = 48_000 if name == "libopus" else source.codec_context.sample_rate
        # A bare count of channels, as in Matroska's PCM, is no layout that an encoder takes.
        self._layout = f"{layout.nb_channels}c" if "channels" in layout.name else layout.name
        stream: Any = out.add_stream(name, self._rate, layout=self._layout)
        if name in ("aac", "libopus"):
            stream.bit_rate = _BITS_PER_CHANNEL * layout.nb_channels
        if name == "flac":
            stream.format = "s32"
        self.stream = stream
        self._resampler = av.AudioResampler("fltp", self._layout, self._rate)
        self._stretcher: Stretcher | None = None
        self._pts = 0

    def convert(self, packet: Any) -> Iterator[av.Packet[Any]]:  # noqa: ANN401
        """An empty packet ends the track."""
        for frame in packet.decode():
            if self._stretcher is None:
                self._stretcher = self._begin((frame.pts or 0) * exact(frame.time_base))
            for part in self._resampler.resample(frame):
                yield from self._encode(
                    self._stretcher.push(np.asarray(part.to_ndarray(), np.float32))
                )
        if not packet.size and self._stretcher:
            yield from self._encode(self._stretcher.finish())
            yield from self.stream.encode(None)

    def _begin(self, time: Fraction) -> Stretcher:
        rate, lead = self._rate, time - self._start
        first = self._ramp.ticks_until(lead, Fraction(rate))
        self._pts = first + round((self._start - self._origin) * rate)

        def source_of(n: int) -> int:
            return int((self._ramp.source_time(Fraction(first + n, rate)) - lead) * rate)

        return Stretcher(rate, self.stream.layout.nb_channels, source_of)

    def _encode(self, grains: Iterable[Sound]) -> Iterator[av.Packet[Any]]:
        for grain in grains:
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(grain), "fltp", self._layout)
            frame.sample_rate, frame.time_base = self._rate, Fraction(1, self._rate)
            frame.pts = self._pts
            self._pts += frame.samples
            yield from self.stream.encode(frame)


def _encoder(source: Any, suffix: str) -> str:  # noqa: ANN401
    """Lossless sound stays lossless, where the file can hold that."""
    if suffix == ".webm":
        return "libopus"
    if source.codec.lossy or suffix == ".m4v":
        return "aac"
    return "pcm_s24le" if suffix == ".mov" else "flac"
