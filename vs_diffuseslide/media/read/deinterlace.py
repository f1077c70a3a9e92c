"""Deinterlaces or field-matches decoded frames, and scales them to one common format."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import av
from av.filter import Graph

from ..formats import FULL, UNSPECIFIED, FrameFormat
from ..planes import PlaneArrays, from_av, to_av
from .scan import Reconstruction


def _graph(fmt: FrameFormat, *filters: tuple[str, str]) -> Graph:
    graph = Graph()
    args = f"video_size={fmt.width}x{fmt.height}:pix_fmt={fmt.pixels.name}:time_base=1/30"
    nodes = [graph.add(*step) for step in (("buffer", args), *filters)]
    graph.link_nodes(*nodes, graph.add("buffersink")).configure()
    return graph


def _filtered(
    graph: Graph, planes: PlaneArrays, fmt: FrameFormat, pts: int = 0
) -> list[av.VideoFrame]:
    frame, output = to_av(planes, fmt.pixels, fmt.width, fmt.height), []
    frame.pts = pts
    graph.vpush(frame)
    with suppress(BlockingIOError):
        while True:
            output.append(graph.vpull())
    return output


class Deinterlacer:
    """Builds the progressive frame that a `Reconstruction` describes. Not thread-safe."""

    def __init__(
        self,
        frames: Callable[[int], PlaneArrays],
        formats: Sequence[FrameFormat],
        main: FrameFormat,
    ) -> None:
        self._frames, self._formats, self._main = frames, formats, main
        self._scalers: dict[FrameFormat, Graph] = {}
        self._bwdif: tuple[Graph, int, bool, list[av.VideoFrame]] | None = None
        """The filter graph, its last frame number and field order, and that frame's two outputs."""

    def __call__(self, picture: Reconstruction) -> PlaneArrays:
        n, method, bottom_first = picture
        fmt = self._formats[n]
        if method == "whole":
            planes = self._planes(n, n)
        elif method == "woven":
            earlier, planes = self._planes(n - 1, n), [x.copy() for x in self._planes(n, n)]
            for plane, other in zip(planes, earlier, strict=True):
                plane[1 - bottom_first :: 2] = other[1 - bottom_first :: 2]
        else:
            planes = from_av(self._fields(n, bottom_first)[method == "second"], fmt.pixels)
        return self._scaled(planes, fmt) if fmt.differences(self._main) else planes

    def _planes(self, n: int, current: int) -> PlaneArrays:
        """Frame `n`, or frame `current` if `n` is out of range or has a different format."""
        fmt = self._formats[current]
        usable = 0 <= n < len(self._formats) and self._formats[n] == fmt
        return self._frames(n if usable else current)

    def _fields(self, n: int, bottom_first: bool) -> list[av.VideoFrame]:
        """One frame for each field of frame `n`. bwdif needs frames n - 1 and n + 1 as well."""
        fmt = self._formats[n]
        graph, last, order, fields = self._bwdif or (None, -2, None, [])
        if (last, order) != (n, bottom_first):
            follows = (last, order) == (n - 1, bottom_first) and self._formats[last] == fmt
            if graph is None or not follows:
                options = f"mode=send_field:parity={'bff' if bottom_first else 'tff'}:deint=all"
                graph = _graph(fmt, ("bwdif", options))
            for other in (n + 1,) if follows else (n - 1, n, n + 1):
                fields = _filtered(graph, self._planes(other, n), fmt, other + 1)
            self._bwdif = graph, n, bottom_first, fields
        return fields

    def _scaled(self, planes: PlaneArrays, fmt: FrameFormat) -> PlaneArrays:
        """Scale to the main format, with black bars to keep the display aspect ratio."""
        main = self._main
        if fmt not in self._scalers:
            ratio = fmt.aspect / main.aspect
            ratio = Fraction(1) if abs(ratio - 1) < 0.03 else ratio
            width = main.width if ratio >= 1 else round(main.width * ratio / 2) * 2
            height = main.height if ratio <= 1 else round(main.height / ratio / 2) * 2
            scale = f"{width}:{height}:{_colour_options(fmt, main)}"
            steps = [("scale", scale), ("format", main.pixels.name)]
            steps += [("pad", f"{main.width}:{main.height}:-1:-1")] * (ratio != 1)
            self._scalers[fmt] = _graph(fmt, *steps)
        return from_av(_filtered(self._scalers[fmt], planes, fmt)[0], main.pixels)


def _colour_options(old: FrameFormat, new: FrameFormat) -> str:
    """Options for FFmpeg's `scale`."""
    options = []
    stated = UNSPECIFIED not in (old.primaries, old.transfer, new.primaries, new.transfer)
    for side, fmt in (("in", old), ("out", new)):
        if UNSPECIFIED in (old.matrix, new.matrix) and old.height == new.height:
            fmt = replace(fmt, matrix=new.likely_matrix)
        options += [f"{side}_range={'full' if fmt.range == FULL else 'limited'}"]
        options += [f"{side}_color_matrix={fmt.likely_matrix}"] * (fmt.pixels.family == "yuv")
        options += [f"{side}_primaries={fmt.primaries}:{side}_transfer={fmt.transfer}"] * stated
    return ":".join(options)
