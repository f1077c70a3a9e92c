"""Decodes text subtitles and closed captions to cues, and encodes cues in another format."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import av
from av.subtitles.subtitle import SubtitleSet

from .files import exact

TICK = Fraction(1, 1000)
_ERASE = b"\xfc\x94\x2c"
"""CEA-608's "erase displayed memory". The decoder emits a caption only once it is cleared."""
_FINAL_LENGTH = 5
"""Duration, in seconds, of a final cue that has no end time."""


class Cue(NamedTuple):
    start: Fraction
    end: Fraction
    line: bytes
    """An ASS event: eight fields and then the text, with commas between."""


class CueIndex:
    def __init__(self, decoder: Any) -> None:
        self._decoder, self._cues = decoder, list[Cue]()
        self.readable = True
        self.header = b""

    def add(self, packet: Any) -> None:
        try:
            subtitle = self._decoder.decode2(packet)
        except av.FFmpegError:
            self.readable = False
            return
        self.header = self.header or self._decoder.subtitle_header
        if subtitle and packet.pts is not None:
            start, length = packet.pts * exact(packet.time_base), subtitle.end_display_time * TICK
            if self._decoder.name == "cc_dec":
                start = Fraction(subtitle.pts, av.time_base)
            elif packet.duration:
                length = packet.duration * exact(packet.time_base)
            self._cues += [Cue(start, start + length, rect.ass) for rect in subtitle]

    @property
    def cues(self) -> list[Cue]:
        """In order of start time. A cue without a valid duration lasts until the next."""
        cues = sorted(self._cues, key=lambda cue: cue.start)
        ends = [cue.start for cue in cues[1:]] + [cue.start + _FINAL_LENGTH for cue in cues[-1:]]
        return [
            cue if 0 < cue.end - cue.start < 86_400 else cue._replace(end=end)
            for cue, end in zip(cues, ends, strict=True)
        ]


def captions_of(
    data: Sequence[tuple[int, bytes]], times: Sequence[Fraction], start: Fraction
) -> CueIndex:
    """Decode closed captions from (frame number, CEA-608 side data) pairs."""
    decoder: Any = av.CodecContext.create("cc_dec", "r")
    decoder.pkt_timebase = TICK
    index = CueIndex(decoder)
    for n, triplets in (*data, (len(times) - 1, _ERASE)):
        packet = av.Packet(triplets)
        packet.time_base, packet.pts = TICK, round((start + times[n]) / TICK)
        index.add(packet)
    return index


def merge_overlaps(cues: Sequence[Cue]) -> Iterator[Cue]:
    """Split and join overlapping cues, since MP4 timed text shows one sample at a time."""
    waiting, showing = list(reversed(cues)), list[Cue]()
    for start, end in pairwise(sorted({time for cue in cues for time in cue[:2]})):
        while waiting and waiting[-1].start <= start:
            showing.append(waiting.pop())
        if showing := [cue for cue in showing if cue.end > start]:
            more = (cue.line.split(b",", 8)[-1] for cue in showing[1:])
            yield Cue(start, end, rb"{\r}\N".join([showing[0].line, *more]))


def encoded(cues: Iterable[Cue], stream: Any) -> Iterator[Any]:
    for start, end, line in cues:
        length = round(end / TICK) - round(start / TICK)
        packet = stream.codec_context.encode_subtitle(SubtitleSet.create(line, 0, length))
        packet.stream, packet.time_base, packet.duration = stream, TICK, length
        packet.pts = packet.dts = round(start / TICK)
        if length and packet.size:
            yield packet
