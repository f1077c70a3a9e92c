"""MXF OP1a: a constant edit rate, and 48 kHz PCM beside every frame."""

import struct
from collections.abc import Iterable, Iterator
from fractions import Fraction
from math import ceil
from pathlib import Path
from typing import Any

import av

from ....errors import Refusal
from ....timeline.rates import rate_text
from ...files import exact

SAMPLE_RATE, ENCODER, _SAMPLE_BYTES = 48_000, "pcm_s24le", 3
_RATES = (
    *(Fraction(n) for n in (24, 25, 30, 48, 50, 60, 72, 75, 90, 96, 100, 120)),
    *(Fraction(1000 * n, 1001) for n in (24, 30, 48, 60, 120)),
)
_ASPECT_RATIO = b"\x32\x0e\x00\x08"
"""The local tag and length of that item, in the picture descriptor."""
_HEADER_BYTES = 2**20


def check_rate(rate: Fraction | None) -> None:
    if rate not in _RATES:
        own = rate_text(rate)
        allowed = ", ".join(f"{float(x):.5g}" for x in sorted(_RATES))
        raise Refusal(f"a .mxf file cannot hold {own}: use .mov, or give an --fps of {allowed}")


def padded(packets: Iterable[Any], stream: Any, duration: Fraction) -> Iterator[Any]:
    """PCM packets with silence before and after, to last at least `duration`.

    MXF has no start time for a track, and its muxer drops every frame that has no sound beside it.
    """
    position, stop = 0, ceil(duration * SAMPLE_RATE)
    block = _SAMPLE_BYTES * stream.codec_context.layout.nb_channels

    def silence(first: int, last: int) -> Iterator[Any]:
        for start in range(first, last, SAMPLE_RATE):
            count = min(SAMPLE_RATE, last - start)
            packet = av.Packet(bytes(count * block))
            packet.stream, packet.time_base = stream, Fraction(1, SAMPLE_RATE)
            packet.pts, packet.dts, packet.duration = start, start, count
            yield packet

    for packet in packets:
        start = round(packet.pts * exact(packet.time_base) * SAMPLE_RATE)
        if start >= stop:
            break
        yield from silence(position, start)
        position = start + packet.size // block
        yield packet
    yield from silence(position, stop)


def set_aspect(path: Path, aspect: Fraction) -> None:
    """Patch in the display aspect ratio. The muxer takes it from a field that PyAV cannot set."""
    with path.open("r+b") as file:
        file.seek(file.read(_HEADER_BYTES).index(_ASPECT_RATIO) + len(_ASPECT_RATIO))
        file.write(struct.pack(">2i", *aspect.limit_denominator(2**16).as_integer_ratio()))
