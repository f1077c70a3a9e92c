"""Small pictures of the doubtful moments, from frames that have been rendered already."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from math import ceil
from pathlib import Path

import av
import numpy as np
from PIL import Image

from ...media.files import open_input
from ...media.formats import LINEAR, FrameFormat
from ...media.planes import from_vs, opacity_of, to_av
from ...media.read.decoder import VideoDecoder
from ..segments.store import Segment
from ..work import Work
from .summary import Summary

MOST_SHOWN = 8
_STEPS = 6
"""The most steps in which a moment plays from one source frame to the next."""
_LONGEST_SIDE = 800
_GAMMA = 2.2

type Pictures = dict[int, Image.Image]
"""By their numbers in the timeline."""


def played(work: Work, n: int) -> list[int]:
    """Output frames from the source frame before frame `n` to the one after, with `n` itself."""
    run = work.timeline.outputs_around(n)
    first = run.start - bool(work.timeline.moment(run.start).t)
    chosen = {*range(first, run.stop, ceil(len(run) / _STEPS)), n, run.stop}
    return sorted(x for x in chosen if x in work.frames)


def _wanted(work: Work, summary: Summary) -> set[int]:
    return {n for doubt in summary.worst(MOST_SHOWN) for n in played(work, doubt.n)}


class Keeper:
    """Pictures from a render that leaves no file. Only those that may be shown are ever scaled."""

    def __init__(self, work: Work) -> None:
        self._work, self._run = work, range(0)
        self._held: dict[int, av.VideoFrame] = {}
        self._kept: Pictures = {}
        self._steps: list[int] = []

    def see(self, n: int, frame: av.VideoFrame, summary: Summary) -> None:
        """`summary` has been given frame `n` already."""
        held, worst = self._held, [doubt.n for doubt in summary.worst(MOST_SHOWN)]
        held[n] = frame
        if n not in self._run:
            if any(x in self._run for x in worst):
                self.pictures(summary)
            self._run, self._steps = self._work.timeline.outputs_around(n), played(self._work, n)
        self._held = {x: held[x] for x in held.keys() & {n, *self._steps, *worst}}

    def pictures(self, summary: Summary) -> Pictures:
        wanted = _wanted(self._work, summary)
        for n in wanted & self._held.keys() - self._kept.keys():
            self._kept[n] = _of_output(self._work, self._held[n])
        self._kept = {n: self._kept[n] for n in wanted & self._kept.keys()}
        return self._kept


def from_segments(work: Work, summary: Summary, segments: Iterable[Segment]) -> Pictures:
    """Whichever run or worker rendered a segment, and whether or not it was asked for a review."""
    wanted = _wanted(work, summary)
    return {
        n: _of_output(work, frame)
        for segment in segments
        if (own := {n for n in wanted if n in segment.frames})
        for n, frame in _decoded(segment, own)
    }


def _decoded(segment: Segment, wanted: set[int]) -> Iterator[tuple[int, av.VideoFrame]]:
    """Only the packets from a keyframe up to a wanted frame are decoded."""
    stamps, keyframes = _index(segment.path)
    numbers = dict(zip(sorted(stamps), segment.frames, strict=True))
    needed: set[int] = set()
    for place, stamp in enumerate(stamps):
        if numbers[stamp] in wanted:
            start = max((k for k in keyframes if k <= place and stamps[k] <= stamp), default=0)
            needed.update(range(start, place + 1))
    with open_input(segment.path) as container:
        decoder = VideoDecoder(container.streams.video[0])
        packets = enumerate(packet for packet in container.demux(video=0) if packet.size)
        for packet in chain((packet for place, packet in packets if place in needed), [None]):
            for frame in decoder.decode(packet):
                if frame.pts in numbers and numbers[frame.pts] in wanted:
                    yield numbers[frame.pts], frame


def _index(path: Path) -> tuple[list[int], list[int]]:
    """Each packet's timestamp, and the places of the keyframes among them."""
    with open_input(path) as container:
        packets = [(x.pts or 0, x.is_keyframe) for x in container.demux(video=0) if x.size]
    return [pts for pts, _ in packets], [i for i, (_, key) in enumerate(packets) if key]


def of_source(work: Work, number: int) -> Image.Image:
    """`number` is the frame's as the user counts."""
    video = work.video
    frame, fmt = video.clip.get_frame(number - video.first_number), video.fmt
    planes = to_av(from_vs(frame), replace(video.pixels, alpha=False), fmt.width, fmt.height)
    picture = _small(planes, fmt, _size(fmt))
    if video.pixels.alpha:
        opacity = Image.fromarray((opacity_of(frame).clip(0, 1) * 255).astype(np.uint8))
        picture.putalpha(opacity.resize(picture.size))
    return _over_black(picture)


def _of_output(work: Work, frame: av.VideoFrame) -> Image.Image:
    """It lies as the source is stored, even if the output was turned upright."""
    conversion, (width, height) = work.encoding.conversion, _size(work.video.fmt)
    transposed, vflip, hflip = conversion.orient
    small = _small(frame, conversion.fmt, (height, width) if transposed else (width, height))
    pixels = np.asarray(small)[:: -1 if vflip else 1, :: -1 if hflip else 1]
    return _over_black(Image.fromarray(pixels.swapaxes(0, 1) if transposed else pixels))


def _size(fmt: FrameFormat) -> tuple[int, int]:
    """In square pixels."""
    width = float(fmt.height * fmt.aspect)
    scale = min(_LONGEST_SIDE / max(width, fmt.height), 1)
    return max(round(width * scale), 1), max(round(fmt.height * scale), 1)


def _small(frame: av.VideoFrame, fmt: FrameFormat, size: tuple[int, int]) -> Image.Image:
    """RGBA. A browser shows it as sRGB, so linear light is given a curve."""
    frame.colorspace, frame.color_range = fmt.likely_matrix, fmt.range
    linear = fmt.transfer == LINEAR
    scaled = frame.reformat(*size, "rgba64le" if linear else "rgba", interpolation="AREA")
    pixels = scaled.to_ndarray()
    if linear:
        pixels = np.rint(255 * (pixels / 65535) ** [*[1 / _GAMMA] * 3, 1]).astype(np.uint8)
    return Image.fromarray(pixels)


def _over_black(picture: Image.Image) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture).convert("RGB")
