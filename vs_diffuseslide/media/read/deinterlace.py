"""From decoded frames to progressive pictures that are all alike."""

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
    form = f"video_size={fmt.width}x{fmt.height}:pix_fmt={fmt.pixels.name}:time_base=1/30"
    nodes = [graph.add(*step) for step in (("buffer", form), *filters)]
    graph.link_nodes(*nodes, graph.add("buffersink")).configure()
    return graph


def _filtered(
    graph: Graph, planes: PlaneArrays, fmt: FrameFormat, stamp: int = 0
) -> list[av.VideoFrame]:
    frame, made = to_av(planes, fmt.pixels, fmt.width, fmt.height), []
    frame.pts = stamp
    graph.vpush(frame)
    with suppress(BlockingIOError):
        while True:
            made.append(graph.vpull())
    return made


class Progressive:
    """Not for several threads."""

    def __init__(
        self,
        frames: Callable[[int], av.VideoFrame],
        formats: Sequence[FrameFormat],
        main: FrameFormat,
    ) -> None:
        self._frames, self._formats, self._main = frames, formats, main
        self._scalers: dict[FrameFormat, Graph] = {}
        self._deinterlacer: tuple[Graph, int, bool, list[av.VideoFrame]] | None = None
        """Its graph, the frame that it last split and in which order, and that frame's fields."""

    def __call__(self, picture: Reconstruction) -> PlaneArrays:
        n, how, bottom_first = picture
        fmt = self._formats[n]
        if how == "whole":
            planes = self._planes(n, n)
        elif how == "woven":
            earlier, planes = self._planes(n - 1, n), [x.copy() for x in self._planes(n, n)]
            for plane, other in zip(planes, earlier, strict=True):
                plane[1 - bottom_first :: 2] = other[1 - bottom_first :: 2]
        else:
            planes = from_av(self._fields(n, bottom_first)[how == "second"], fmt.pixels)
        return self._fitted(planes, fmt) if fmt.differences(self._main) else planes

    def _planes(self, n: int, beside: int) -> PlaneArrays:
        """A neighbour that is absent, or looks different, is replaced by the frame `beside` it."""
        fmt = self._formats[beside]
        usable = 0 <= n < len(self._formats) and self._formats[n] == fmt
        return from_av(self._frames(n if usable else beside), fmt.pixels)

    def _fields(self, n: int, bottom_first: bool) -> list[av.VideoFrame]:
        """bwdif gives a frame's fields once it has had the frames either side."""
        fmt = self._formats[n]
        graph, last, order, fields = self._deinterlacer or (None, -2, None, [])
        if (last, order) != (n, bottom_first):
            follows = (last, order) == (n - 1, bottom_first) and self._formats[last] == fmt
            if graph is None or not follows:
                options = f"mode=send_field:parity={'bff' if bottom_first else 'tff'}:deint=all"
                graph = _graph(fmt, ("bwdif", options))
            for other in (n + 1,) if follows else (n - 1, n, n + 1):
                fields = _filtered(graph, self._planes(other, n), fmt, other + 1)
            self._deinterlacer = graph, n, bottom_first, fields
        return fields

    def _fitted(self, planes: PlaneArrays, fmt: FrameFormat) -> PlaneArrays:
        """Its shape is kept, between black bars."""
        main = self._main
        if fmt not in self._scalers:
            ratio = fmt.aspect / main.aspect
            ratio = Fraction(1) if abs(ratio - 1) < 0.03 else ratio
            width = main.width if ratio >= 1 else round(main.width * ratio / 2) * 2
            height = main.height if ratio <= 1 else round(main.height / ratio / 2) * 2
            steps = [
                ("scale", f"{width}:{height}:{_colours(fmt, main)}"),
                ("format", main.pixels.name),
            ]
            steps += [("pad", f"{main.width}:{main.height}:-1:-1")] * (ratio != 1)
            self._scalers[fmt] = _graph(fmt, *steps)
        return from_av(_filtered(self._scalers[fmt], planes, fmt)[0], main.pixels)


def _colours(old: FrameFormat, new: FrameFormat) -> str:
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
