"""Animated GIF, in two passes over lossless frames: one for the palette, and one to map to it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import chain, pairwise
from typing import Any, BinaryIO

import av
import av.filter

from ....errors import Refusal
from ...formats import FrameFormat

OPTIONS = {"max_colors": "256", "dither": "bayer", "bayer_scale": "4", "loop": "0"}
"""Of palettegen, paletteuse and the muxer. Ordered dither does not crawl from frame to frame."""
_TICK = Fraction(1, 100)
_FASTEST, _LONGEST_DELAY = 50, 2**16 - 1
_HEADER_BYTES = 13 + 3 * 256
"""The logical screen descriptor and the global colour table, which the first packet begins with."""
_CLEARING = b"\x21\xf9\x04\x09\0\0\xff\0"
"""A graphic control extension: restore the background afterwards, and colour 255 is transparent,
as palettegen has it. The muxer fills in the delay."""


def check_rate(fastest: Fraction) -> None:
    if fastest > _FASTEST:
        raise Refusal(
            f"a .gif file cannot play at {float(fastest):.5g} fps, as players slow down any frame "
            f"that is shorter than 2/100 s: give --fps {_FASTEST} or less, or use .mp4 or .webm"
        )


def timestamps(times: Sequence[Fraction]) -> list[int]:
    """In 1/100 s from the first. Times are rounded, not delays, so errors do not add up."""
    ticks = [round((time - times[0]) / _TICK) for time in times]
    if any(end - start > _LONGEST_DELAY for start, end in pairwise(ticks)):
        raise Refusal("a .gif file cannot show one frame for over 655 s: give a higher --fps")
    return ticks


def write(
    file: BinaryIO,
    frames: Callable[[], Iterable[av.VideoFrame]],
    ticks: Sequence[int],
    fmt: FrameFormat,
    options: Mapping[str, str],
) -> None:
    """`frames` is called for each pass. `ticks` has each one's timestamp, and then the end."""
    options, alpha = {**OPTIONS, **options}, fmt.pixels.alpha
    (palette,) = _filtered("palettegen", {"max_colors": options["max_colors"]}, frames())
    dither = {name: options[name] for name in ("dither", "bayer_scale")}
    mapped = _filtered("paletteuse", dither, frames(), palette)
    with av.open(file, "w", "gif", container_options={"loop": options["loop"]}) as out:
        # A frame can be coded as its difference from the last only if that one stays on screen.
        stream: Any = out.add_stream("gif", options={"gifflags": "0"} if alpha else {})
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = fmt.width, fmt.height, "pal8"
        context.time_base = stream.time_base = _TICK
        packets = (packet for frame in chain(mapped, [None]) for packet in stream.encode(frame))
        for coded, (start, end) in zip(packets, pairwise(ticks), strict=True):
            packet = av.Packet(_cleared_after(bytes(coded))) if alpha else coded
            packet.stream, packet.time_base = stream, _TICK
            packet.pts, packet.dts, packet.duration = start, start, end - start
            out.mux(packet)


def _cleared_after(packet: bytes) -> bytes:
    """The encoder leaves an opaque frame on screen, where it would show through the next one."""
    start = _HEADER_BYTES * packet.startswith(b"GIF")
    return packet[:start] + _CLEARING + packet[start + len(_CLEARING) :]


def _filtered(
    name: str, options: Mapping[str, str], frames: Iterable[av.VideoFrame], *stills: av.VideoFrame
) -> Iterator[Any]:
    """Frames through one of FFmpeg's filters. `stills` go to its further inputs."""
    graph = av.filter.Graph()
    node, sink = graph.add(name, None, **options), graph.add("buffersink")
    node.link_to(sink)
    frames = iter(frames)
    first, inputs = next(frames), []
    for index, x in enumerate((first, *stills)):
        inputs.append(graph.add_buffer(None, x.width, x.height, x.format, None, _TICK))
        inputs[-1].link_to(node, 0, index)
    graph.configure()
    for source, still in zip(inputs[1:], stills, strict=True):
        source.push(still)
        source.push(None)
    for n, frame in enumerate(chain([first], frames, [None])):
        if frame is not None:
            frame.time_base, frame.pts = _TICK, n
        inputs[0].push(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield sink.pull()
