"""The keyframes that the engine is handed, and what it works out about them once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from ..layout import Layout, Planes
from ..motion.canvas import Canvas
from ..motion.cuts import is_cut
from ..motion.estimator import Features, Flow, MotionEstimator
from ..motion.paths import Alignment, Paths, trace_paths
from ..timeline import Timeline
from .memo import Memo
from .settings import Options

type Samples = NDArray[np.generic]


@dataclass(frozen=True)
class Keyframe:
    planes: Sequence[Samples]
    layout: Layout
    ends_shot: bool = False
    starts_shot: bool = False


type Chunk = Mapping[int, Keyframe]
"""Consecutive keyframes by their number in the source."""


def upload(keyframe: Keyframe, device: torch.device) -> Planes:
    samples = (torch.from_numpy(np.array(plane)) for plane in keyframe.planes)
    return [keyframe.layout.to_unit(plane.to(device))[None, None] for plane in samples]


def download(planes: Planes, layout: Layout) -> list[Samples]:
    return [layout.to_samples(plane)[0, 0].cpu().numpy() for plane in planes]


@dataclass(frozen=True)
class _Link:
    """What lies between a keyframe and the next. Identical frames and cuts have no flows."""

    cut: bool
    flows: tuple[Flow, Flow] | None = None


class Source:
    """Cached facts about keyframes. Each depends on the frames alone, never on what is cached."""

    def __init__(
        self,
        timeline: Timeline,
        options: Options,
        estimator: MotionEstimator,
        device: torch.device,
    ) -> None:
        self.timeline, self.device = timeline, device
        self._estimator, self._plan = estimator, options.plan
        self._detect = options.cuts != "off"
        self._spare = torch.empty(0, device=device)
        self._planes = Memo[int, Planes](4)
        self._pictures = Memo[int, torch.Tensor](4)
        self._features = Memo[int, Features](4)
        self._links = Memo[int, _Link](4)
        self._paths = Memo[int, Paths](2)

    def remember(self, keys: int) -> None:
        """Let requests come this many keyframes apart without any motion being measured twice."""
        self._links = Memo[int, _Link](keys)

    def canvas(self, chunk: Chunk, key: int) -> Canvas:
        height, width = chunk[key].planes[0].shape
        return Canvas(chunk[key].layout, (height, width))

    def planes(self, chunk: Chunk, key: int) -> Planes:
        return self._planes.get(key, lambda: upload(chunk[key], self.device))

    def pair(self, chunk: Chunk, key: int) -> Planes:
        """A keyframe and the next, as batches of two. Alpha counts only if both have it."""
        both = zip(self.planes(chunk, key), self.planes(chunk, key + 1), strict=False)
        return [torch.cat(plane) for plane in both]

    def picture(self, chunk: Chunk, key: int) -> torch.Tensor:
        canvas = self.canvas(chunk, key)
        return self._pictures.get(key, lambda: canvas.picture(self.planes(chunk, key)))

    def cut_after(self, chunk: Chunk, key: int) -> bool:
        if key not in chunk or key + 1 not in chunk:
            return False
        return _marked(chunk, key) or (self._detect and self._link(chunk, key).cut)

    def moves_after(self, chunk: Chunk, key: int) -> bool:
        """Whether there is anything to interpolate between a keyframe and the next."""
        return self._flows(chunk, key) is not None

    def mixed(self, chunk: Chunk, key: int, alignment: Alignment) -> Planes:
        """A draft, at full size."""
        canvas, pair = self.canvas(chunk, key), self.pair(chunk, key)
        return canvas.mix(pair, alignment.flows, alignment.mix.sigmoid(), "bicubic")

    def draft_paths(self, chunk: Chunk, key: int) -> Paths:
        if self._plan.draft == "linear":
            return Paths.still(self.canvas(chunk, key).size, self.device)
        return self.paths(chunk, key)

    def paths(self, chunk: Chunk, key: int) -> Paths:
        def outside(pair: int, direction: int) -> tuple[Flow, float] | None:
            flows = self._flows(chunk, pair) if self._plan.curves else None
            span = self.timeline.span
            return flows and (flows[direction], float(span(pair) / span(key)))

        def trace() -> Paths:
            flows = self._flows(chunk, key)
            if flows is None:
                return Paths.still(self.canvas(chunk, key).size, self.device)
            return trace_paths(*flows, outside(key - 1, 1), outside(key + 1, 0))

        return self._paths.get(key, trace)

    def _flows(self, chunk: Chunk, key: int) -> tuple[Flow, Flow] | None:
        return self._link(chunk, key).flows if 0 <= key < self.timeline.keys - 1 else None

    def _link(self, chunk: Chunk, key: int) -> _Link:
        def features(n: int) -> Features:
            return self._features.get(n, lambda: self._estimator.features(self.picture(chunk, n)))

        def measure() -> _Link:
            if _marked(chunk, key):
                return _Link(cut=True)
            if all(map(np.array_equal, chunk[key].planes, chunk[key + 1].planes)):
                return _Link(cut=False)
            first, second = features(key), features(key + 1)
            plan = self._plan
            flows = self._estimator(first, second, plan.rounds, plan.passes, self._spare)
            cut = self._detect and is_cut(first, second, *flows)
            return _Link(cut, None if cut else flows)

        return self._links.get(key, measure)


def _marked(chunk: Chunk, key: int) -> bool:
    return chunk[key].ends_shot or chunk[key + 1].starts_shot
