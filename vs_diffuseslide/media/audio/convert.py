"""Writes an audio track: by stream copy if its timing is unchanged, or else by re-encoding."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.container import OutputContainer

from ...sound.reverse import ReverseRetimer
from ...sound.stretch import Retimer, Samples, Stretcher, Varispeed
from ..clock import Clock
from .codecs import AudioFormat
from .index import SLACK, SamplePlacement

_PREROLL = 0.08
"""Seconds of pre-roll that a lossy decoder needs before the first audible sample."""
_RESAMPLING = {"async": "50", "min_comp": "0.004", "min_hard_comp": str(SLACK)}
"""swresample options: resample away slow drift, fill gaps with silence, and drop overlaps."""


class CopiedAudio:
    """Stream copy. Timestamps come from sample counts, which removes the container's rounding."""

    def __init__(
        self, source: Any, out: OutputContainer, timing: SamplePlacement, clock: Clock
    ) -> None:
        context = source.codec_context
        self._time_base, self._count = Fraction(1, context.sample_rate), 0
        starts = np.append(timing.starts[: timing.audible_packets.stop], timing.end)
        starts[: len(timing.priming_starts)] = timing.priming_starts
        zero = float(clock.source_time(Fraction(0)))
        self._pts = np.rint((starts - zero) * context.sample_rate)
        audible = max(round((timing.start - zero) * context.sample_rate), 0)
        preroll_start = audible - _PREROLL * context.sample_rate * context.codec.lossy
        self._kept = (self._pts[1:] > preroll_start) & (self._pts[1:] > self._pts[:-1])
        if clock.length is not None:
            self._kept &= self._pts[:-1] < float(clock.length / self._time_base)
        self.stream = out.add_stream_from_template(source, opaque=True)
        self.stream.time_base = self._time_base
        # Matroska has no edit list. It skips leading samples by CodecDelay, which this sets.
        skipped = audible - self._pts[self._kept.argmax()]
        self.stream.codec_context.initial_padding = int(skipped) if skipped > 0 else 0

    def convert(self, packet: Any) -> Iterator[Any]:
        n, self._count = self._count, self._count + bool(packet.size)
        if packet.size and n < len(self._kept) and self._kept[n]:
            packet.stream, packet.time_base = self.stream, self._time_base
            packet.pts = packet.dts = int(self._pts[n])
            packet.duration = int(self._pts[n + 1]) - packet.pts
            yield packet


class EncodedAudio:
    def __init__(
        self,
        out: OutputContainer,
        fmt: AudioFormat,
        timing: SamplePlacement,
        clock: Clock,
        pitch: bool,
    ) -> None:
        """With `pitch`, the pitch follows the speed (varispeed)."""
        self._format, self._timing, rate = fmt, timing, fmt.rate
        self.stream: Any = out.add_stream(fmt.encoder, rate, layout=fmt.layout)
        fmt.configure(self.stream.codec_context)
        self._channels = av.AudioLayout(fmt.layout).nb_channels
        self._count = self._sample_count = 0
        """Packets decoded, and samples output by the resampler or inserted as silence."""
        self._resampler: av.AudioResampler | None = None
        self._input_format: tuple[str, str, int] | None = None
        self._pts = first = 0 if clock.ramp.winds else round(clock(timing.start) * rate)
        self._stop = None if clock.length is None else round(clock.length * rate)
        origin = clock.source_time(Fraction(first, rate))
        retimer_type = Varispeed if pitch else Stretcher
        self._retimer: Retimer | ReverseRetimer | None = None
        if clock.ramp.winds:
            assert clock.length is not None
            output, start = (clock.origin, clock.length), timing.start - float(clock.start)
            self._retimer = ReverseRetimer(
                retimer_type, rate, self._channels, clock.ramp, output, clock.frame_duration, start
            )
        elif clock.retimes:
            self._retimer = retimer_type(
                rate,
                self._channels,
                lambda n: float((clock.source_time(Fraction(first + n, rate)) - origin) * rate),
            )

    def convert(self, packet: Any) -> Iterator[Any]:
        """An empty packet flushes the resampler, the retimer and the encoder."""
        if packet.size:
            if self._stop is None or self._pts < self._stop:
                yield from self._encoded(self._retimed(self._decoded(packet)))
            return
        yield from self._encoded(self._retimed(self._resampled(None)))
        yield from self._encoded(self._retimer.finish() if self._retimer else ())
        yield from self.stream.encode(None)

    def _decoded(self, packet: Any) -> Iterator[Samples]:
        rate, frames = self._format.rate, []
        time, self._count = self._timing.starts[self._count] - self._timing.start, self._count + 1
        with suppress(av.FFmpegError):  # The plan already reports the damage.
            frames = packet.decode()
        for frame in frames:
            fmt = frame.format.name, frame.layout.name, frame.sample_rate
            if fmt != self._input_format or time * rate > self._sample_count + rate:
                yield from self._resampled(None)
                # Fill a long gap a second at a time. The resampler would buffer all of it.
                while (gap := round(time * rate) - self._sample_count) > SLACK * rate:
                    self._sample_count += min(gap, rate)
                    yield np.zeros((self._channels, min(gap, rate)), np.float32)
                first_pts = self._sample_count * frame.sample_rate // rate
                options = _RESAMPLING | {"first_pts": str(first_pts)} if self._timing.defect else {}
                self._resampler = av.AudioResampler("fltp", self._format.layout, rate, 256, options)
                self._input_format = fmt
            frame.time_base = Fraction(1, frame.sample_rate)
            frame.pts = round(time * frame.sample_rate)
            time += frame.samples / frame.sample_rate
            yield from self._resampled(frame)

    def _resampled(self, frame: Any) -> Iterator[Samples]:
        if self._resampler and (parts := [x.to_ndarray() for x in self._resampler.resample(frame)]):
            self._sample_count += sum(part.shape[1] for part in parts)
            yield np.concatenate(parts, 1)

    def _retimed(self, blocks: Iterable[Samples]) -> Iterator[Samples]:
        for samples in blocks:
            yield from self._retimer.push(samples) if self._retimer else [samples]

    def _encoded(self, blocks: Iterable[Samples]) -> Iterator[Any]:
        for samples in blocks:
            start, self._pts = self._pts, self._pts + samples.shape[1]
            stop = None if self._stop is None else max(self._stop - start, 0)
            trimmed = np.ascontiguousarray(samples[:, max(-start, 0) : stop])
            if trimmed.size:
                frame = av.AudioFrame.from_ndarray(trimmed, "fltp", self._format.layout)
                frame.sample_rate = self._format.rate
                frame.time_base = Fraction(1, self._format.rate)
                frame.pts = max(start, 0)
                yield from self.stream.encode(frame)
