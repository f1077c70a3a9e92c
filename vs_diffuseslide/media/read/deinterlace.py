"""From decoded frames to progressive pictures that are all alike."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import av
from av.filter import Graph

from ..formats import FULL, UNSPECIFIED, Look
from ..planes import Planes, from_av, to_av
from .scan import Picture


def _graph(look: Look, *filters: tuple[str, str]) -> Graph:
    graph = Graph()
    form = f"video_size={look.width}x{look.height}:pix_fmt={look.pixels.name}:time_base=1/30"
    nodes = [graph.add(*step) for step in (("buffer", form), *filters)]
    graph.link_nodes(*nodes, graph.add("buffersink")).configure()
    return graph


def _filtered(graph: Graph, planes: Planes, look: Look, stamp: int = 0) -> list[av.VideoFrame]:
    frame, made = to_av(planes, look.pixels, look.width, look.height), []
    frame.pts = stamp
    graph.vpush(frame)
    with suppress(BlockingIOError):
        while True:
            made.append(graph.vpull())
    return made


class Progressive:
    """Not for several threads."""

    def __init__(
        self, frames: Callable[[int], av.VideoFrame], looks: Sequence[Look], main: Look
    ) -> None:
        self._frames, self._looks, self._main = frames, looks, main
        self._scalers: dict[Look, Graph] = {}
        self._deinterlacer: tuple[Graph, int, bool, list[av.VideoFrame]] | None = None
        """Its graph, the frame that it last split and in which order, and that frame's fields."""

    def __call__(self, picture: Picture) -> Planes:
        n, how, bottom_first = picture
        look = self._looks[n]
        if how == "whole":
            planes = self._planes(n, n)
        elif how == "woven":
            earlier, planes = self._planes(n - 1, n), [x.copy() for x in self._planes(n, n)]
            for plane, other in zip(planes, earlier, strict=True):
                plane[1 - bottom_first :: 2] = other[1 - bottom_first :: 2]
        else:
            planes = from_av(self._fields(n, bottom_first)[how == "second"], look.pixels)
        return self._fitted(planes, look) if look.differences(self._main) else planes

    def _planes(self, n: int, beside: int) -> Planes:
        """A neighbour that is absent, or looks different, is replaced by the frame `beside` it."""
        look = self._looks[beside]
        usable = 0 <= n < len(self._looks) and self._looks[n] == look
        return from_av(self._frames(n if usable else beside), look.pixels)

    def _fields(self, n: int, bottom_first: bool) -> list[av.VideoFrame]:
        """bwdif gives a frame's fields once it has had the frames either side."""
        look = self._looks[n]
        graph, last, order, fields = self._deinterlacer or (None, -2, None, [])
        if (last, order) != (n, bottom_first):
            follows = (last, order) == (n - 1, bottom_first) and self._looks[last] == look
            if graph is None or not follows:
                options = f"mode=send_field:parity={'bff' if bottom_first else 'tff'}:deint=all"
                graph = _graph(look, ("bwdif", options))
            for other in (n + 1,) if follows else (n - 1, n, n + 1):
                fields = _filtered(graph, self._planes(other, n), look, other + 1)
            self._deinterlacer = graph, n, bottom_first, fields
        return fields

    def _fitted(self, planes: Planes, look: Look) -> Planes:
        """Its shape is kept, between black bars."""
        main = self._main
        if look not in self._scalers:
            ratio = look.aspect / main.aspect
            ratio = Fraction(1) if abs(ratio - 1) < 0.03 else ratio
            width = main.width if ratio >= 1 else round(main.width * ratio / 2) * 2
            height = main.height if ratio <= 1 else round(main.height / ratio / 2) * 2
            steps = [
                ("scale", f"{width}:{height}:{_colours(look, main)}"),
                ("format", main.pixels.name),
            ]
            steps += [("pad", f"{main.width}:{main.height}:-1:-1")] * (ratio != 1)
            self._scalers[look] = _graph(look, *steps)
        return from_av(_filtered(self._scalers[look], planes, look)[0], main.pixels)


def _colours(old: Look, new: Look) -> str:
    """Options for FFmpeg's `scale`."""
    options = []
    stated = UNSPECIFIED not in (old.primaries, old.transfer, new.primaries, new.transfer)
    for side, look in (("in", old), ("out", new)):
        if UNSPECIFIED in (old.matrix, new.matrix) and old.height == new.height:
            look = replace(look, matrix=new.likely_matrix)
        options += [f"{side}_range={'full' if look.range == FULL else 'limited'}"]
        options += [f"{side}_color_matrix={look.likely_matrix}"] * (look.pixels.family == "yuv")
        options += [f"{side}_primaries={look.primaries}:{side}_transfer={look.transfer}"] * stated
    return ":".join(options)
