"""Clips that PyAV decodes, for what BestSource cannot give: odd sizes, WebM alpha, and fields."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any

import av
import vapoursynth as vs
from av.filter import Graph
from numpy.typing import NDArray

from ..errors import Refusal
from ..filters.arrays import clip_of
from .pixels import Pixels
from .planes import format_of, from_av
from .probe import open_input

type Filters = Sequence[tuple[str, str]]
"""FFmpeg's filters and their arguments."""

_KEPT = 16
_WITH_ALPHA = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


def decode(path: Path, track: int, filters: Filters, alpha: bool) -> Generator[av.VideoFrame]:
    with open_input(path) as container:
        stream: Any = container.streams[track]
        decoder = stream.codec_context
        if alpha and decoder.name in _WITH_ALPHA:
            decoder = av.CodecContext.create(_WITH_ALPHA[decoder.name], "r")
        decoder.thread_type = "AUTO"
        frames = (frame for packet in container.demux(stream) for frame in decoder.decode(packet))
        if not filters:
            yield from frames
            return
        graph = Graph()
        # The filters want a steady clock, and the real times are known already.
        form = f"video_size={decoder.width}x{decoder.height}:pix_fmt={decoder.pix_fmt}"
        source = "buffer", f"{form}:time_base=1/30:frame_rate=30"
        nodes = [graph.add(*step) for step in (source, *filters)]
        graph.link_nodes(*nodes, graph.add("buffersink")).configure()
        for n, frame in enumerate(frames):
            frame.pts = n
            yield from _filtered(graph, frame)
        yield from _filtered(graph, None)


def _filtered(graph: Graph, frame: av.VideoFrame | None) -> Generator[av.VideoFrame]:
    graph.vpush(frame)
    try:
        while True:
            yield graph.vpull()
    except (BlockingIOError, EOFError):
        return


class Seekable:
    """Frames by number from a decoder that only goes forwards. Going far back starts it again."""

    def __init__(self, start: Callable[[], Generator[av.VideoFrame]], length: int) -> None:
        self._start, self._length = start, length
        self._frames, self._next = start(), 0
        self._kept: OrderedDict[int, av.VideoFrame] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, n: int) -> av.VideoFrame:
        with self._lock:
            if n < self._next and n not in self._kept:
                self._frames.close()
                self._frames, self._next = self._start(), 0
                self._kept.clear()
            while self._next <= n:
                frame = next(self._frames, None)
                # Removing pulldown may drop one frame more than was reckoned.
                if frame is None and (self._next < self._length - 1 or not self._kept):
                    raise Refusal(f"it is damaged: frame {self._next} cannot be decoded")
                self._kept[self._next] = frame or self._kept[self._next - 1]
                self._kept.pop(self._next - _KEPT, None)
                self._next += 1
            return self._kept[n]


def clip_from(
    frame: Callable[[int], av.VideoFrame], length: int, pixels: Pixels, like: vs.VideoNode | None
) -> vs.VideoNode:
    """Frames take their properties from the first of `like`."""

    def planes(n: int) -> list[NDArray[Any]]:
        return from_av(frame(n), pixels)

    height, width = planes(0)[0].shape
    blank = vs.core.std.BlankClip(None, width, height, format_of(pixels), length, keep=True)
    if like is not None:
        blank = blank.std.CopyFrameProps(like[0] * length).std.SetFieldBased(0)
    clip = clip_of(
        blank.std.RemoveFrameProps(["_Alpha"]),
        lambda n: planes(n)[: 3 - 2 * (pixels.family == "grey")],
    )
    if not pixels.alpha:
        return clip
    return clip.std.ClipToProp(
        clip_of(blank.std.ShufflePlanes(0, vs.GRAY), lambda n: planes(n)[-1:])
    )
