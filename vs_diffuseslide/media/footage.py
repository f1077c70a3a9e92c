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

from ..engine.loading import Model
from ..engine.renderer import Renderer
from ..engine.settings import Options
from ..errors import Refusal, cause_of
from ..filters.graph import Inputs, build
from ..filters.keywords import check_clip
from ..layout import Layout
from ..motion import repeats
from ..motion.canvas import Canvas
from ..motion.warp import fit
from ..timeline import Timeline
from ..training.footage import Clip, to_picture
from .reading import Reading
from .source import open_video

TAKE, _LEAST_FRAMES, LEAST_SIDE = 41, 3, 64


@dataclass(frozen=True)
class Take:
    """Part of one shot, short enough to hold in memory, without its repeated frames."""

    source: Path
    frames: Sequence[int]


def as_yuv(clip: vs.VideoNode, size: tuple[int, int] | None = None) -> vs.VideoNode:
    """In the form of a `Clip`: by default at the size that the networks would see it at."""
    height, width = size or Canvas(Layout("yuv", 8), (clip.height, clip.width), cell=2).size
    if size is None and 0 <= height - clip.height < 2 and 0 <= width - clip.width < 2:
        height, width = clip.height, clip.width
    colour = {"matrix": 1} if clip.format.color_family == vs.RGB else {}
    return clip.resize.Bicubic(
        max(width, LEAST_SIDE), max(height, LEAST_SIDE), vs.YUV444P8, range_s="limited", **colour
    )


def frames_of(clip: vs.VideoNode, numbers: Iterable[int]) -> Clip:
    frames = (clip.get_frame(n) for n in numbers)
    return torch.from_numpy(np.array([[np.asarray(f[p]) for p in range(3)] for f in frames]))


def find_takes(clip: vs.VideoNode, device: str | None = None) -> list[list[int]]:
    """Frame numbers, split at cuts and without repeats. Reads the whole clip."""
    check_clip(clip)
    small = as_yuv(clip, fit((clip.height, clip.width), 0, 30_000))
    pictures = (to_picture(frames_of(small, [n])) for n in range(len(small)))
    steps = [(repeats.change(a, b), float((b - a).abs().mean())) for a, b in pairwise(pictures)]
    changes = [change for change, _ in steps]
    moves = [
        n + 1
        for n, change in enumerate(changes)
        if change and not repeats.is_repeat(change, changes[max(0, n - 5) : n + 6])
    ]
    sizes = [0.0, *(steps[n - 1][1] for n in moves), 0.0]
    options, timeline = Options(device=device), Timeline.plan(len(small), None, factor=1)
    renderer = Renderer(timeline, options, model=Model(options, quiet=True))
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
        for part in np.array_split(np.array(shot), ceil(len(shot) / TAKE))
    ]


def open_source(source: Path, index: Path | None = None) -> vs.VideoNode:
    """A video, or pictures at any rate. With a folder for its `index`, a video reopens quickly."""
    return open_video(source, Reading(source_fps="24"), index).clip


def survey(source: Path, index: Path, device: str | None) -> list[list[int]]:
    """A source's takes. Whatever is wrong with it is a refusal that names it."""
    try:
        takes = find_takes(open_source(source, index), device)
    except (vs.Error, av.FFmpegError, OSError, Refusal) as error:
        cause = cause_of(error)
        raise Refusal(cause if str(source.parent) in cause else f"{source}: {cause}") from None
    if not takes:
        raise Refusal(f"{source} has no shot of {_LEAST_FRAMES} different frames")
    return takes


class Takes(Sequence[Clip]):
    def __init__(self, takes: Sequence[Take], index: Path) -> None:
        self._takes = takes
        self._open = lru_cache(4)(lambda source: as_yuv(open_source(source, index)))

    def __len__(self) -> int:
        return len(self._takes)

    def __getitem__(self, i: int) -> Clip:  # type: ignore[override]
        take = self._takes[i]
        return frames_of(self._open(take.source), take.frames)
