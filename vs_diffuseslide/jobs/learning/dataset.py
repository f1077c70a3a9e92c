"""Videos and picture folders as shots to learn from. Frames are decoded only when asked for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from math import ceil
from pathlib import Path

import av
import numpy as np
import torch
import vapoursynth as vs

from ...analysis import duplicates
from ...engine.loading import Model
from ...engine.renderer import Renderer
from ...engine.settings import Options
from ...errors import Refusal, cause_of
from ...filters.graph import Inputs, build
from ...filters.keywords import check_clip
from ...media.options import Reading
from ...media.read.source import open_video
from ...ops.canvas import Canvas, working_size
from ...ops.layout import Layout
from ...timeline import Timeline
from ...training.data.clips import (
    HD_LINES,
    HD_PIXELS,
    LARGEST,
    LONGEST,
    Clip,
    busiest_tile,
    to_planes,
)

_LEAST_FRAMES, _LEAST_SIDE = 3, 64
_SURVEYED = (128, 224)
"""Every clip is searched for cuts at one size, so that one export or compilation serves all."""


@dataclass(frozen=True)
class Excerpt:
    """Part of one shot, short enough to hold in memory, without its repeated frames."""

    source: Path
    frames: Sequence[int]


def as_yuv(clip: vs.VideoNode, size: tuple[int, int] | None = None) -> vs.VideoNode:
    """In the form of a `Clip`."""
    height, width = size or working_size((clip.height, clip.width), LARGEST[0] * LARGEST[1], 1)
    colour = {"matrix": 1} if clip.format.color_family == vs.RGB else {}
    return clip.resize.Bicubic(
        max(width, _LEAST_SIDE), max(height, _LEAST_SIDE), vs.YUV444P8, range_s="limited", **colour
    )


def frames_of(clip: vs.VideoNode, numbers: Iterable[int]) -> Clip:
    frames = (clip.get_frame(n) for n in numbers)
    return torch.from_numpy(np.array([[np.asarray(f[p]) for p in range(3)] for f in frames]))


def find_excerpts(clip: vs.VideoNode, device: str | None = None) -> list[list[int]]:
    """Frame numbers, split at cuts and without repeats. Reads the whole clip."""
    check_clip(clip)
    small, canvas = as_yuv(clip, _SURVEYED), Canvas(Layout("yuv", None), _SURVEYED)
    pictures = (canvas.picture(to_planes(frames_of(small, [n]))) for n in range(len(small)))
    steps = [
        (float(duplicates.change(a, b)), float((b.at_half() - a.at_half()).abs().mean()))
        for a, b in pairwise(pictures)
    ]
    changes = [change for change, _ in steps]
    moves = [
        n + 1
        for n, change in enumerate(changes)
        if change and not duplicates.is_repeat(change, changes[max(0, n - 5) : n + 6])
    ]
    sizes = [0.0, *(steps[n - 1][1] for n in moves), 0.0]
    options, timeline = Options(device=device), Timeline.plan(len(small), None, factor=1)
    renderer = Renderer(timeline, options, _SURVEYED, model=Model(options, quiet=True))
    marked, shots = build(Inputs(small), renderer), [[0]]
    for n, before, size, after in zip(moves, sizes, sizes[1:], sizes[2:], strict=False):
        # Following motion costs far more than decoding, so only a jump in the change is examined.
        jumps = size > max(0.01, 1.3 * min(before, after))
        if jumps and marked.get_frame(n).props["_SceneChangePrev"]:
            shots.append([])
        shots[-1].append(n)
    return [
        part.tolist()
        for shot in shots
        if len(shot) >= _LEAST_FRAMES
        for part in np.array_split(np.array(shot), ceil(len(shot) / LONGEST))
    ]


def open_source(source: Path) -> vs.VideoNode:
    """A video, or pictures at any rate."""
    return open_video(source, Reading(source_fps="24")).clip


def survey(source: Path, device: str | None) -> list[list[int]]:
    """A source's excerpts. Whatever is wrong with it is a refusal that names it."""
    try:
        excerpts = find_excerpts(open_source(source), device)
    except (vs.Error, av.FFmpegError, OSError, Refusal) as error:
        cause = cause_of(error)
        raise Refusal(cause if str(source.parent) in cause else f"{source}: {cause}") from None
    if not excerpts:
        raise Refusal(f"{source} has no shot of {_LEAST_FRAMES} different frames")
    return excerpts


class Clips(Sequence[Clip]):
    def __init__(self, excerpts: Sequence[Excerpt]) -> None:
        self._excerpts = excerpts
        self._open = lru_cache(4)(lambda source: as_yuv(open_source(source)))

    def __len__(self) -> int:
        return len(self._excerpts)

    def __getitem__(self, i: int) -> Clip:  # type: ignore[override]
        excerpt = self._excerpts[i]
        return frames_of(self._open(excerpt.source), excerpt.frames)


class HdClips(Clips):
    """The busiest tile of each excerpt that is HD."""

    def __init__(self, excerpts: Sequence[Excerpt]) -> None:
        opened = ((source, open_source(source)) for source in {each.source for each in excerpts})
        sizes = {source: (clip.height, clip.width) for source, clip in opened}
        self._excerpts = [each for each in excerpts if min(sizes[each.source]) >= HD_LINES]
        self._open = lru_cache(4)(
            lambda source: as_yuv(open_source(source), working_size(sizes[source], HD_PIXELS, 1))
        )

    def __getitem__(self, i: int) -> Clip:  # type: ignore[override]
        return busiest_tile(super().__getitem__(i))
