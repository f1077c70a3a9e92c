"""The keyframes that the engine is handed, and what it measures on them once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..layout import Layout, Planes, Samples
from ..memo import Memo
from ..motion.canvas import Canvas
from ..motion.estimator import Features, Flow, MotionEstimator, Search
from ..motion.layers import half_precision
from ..motion.polish import CELL
from ..motion.views import PLAIN, View
from ..motion.warp import halve
from .borders import Borders, find_insets
from .devices import send
from .settings import Plan


@dataclass(frozen=True)
class Keyframe:
    planes: Sequence[Samples]
    layout: Layout
    ends_shot: bool = False
    starts_shot: bool = False
    duration: Fraction | None = None
    protect: "Keyframe | None" = None
    """A mask, white where the picture must not move."""


@dataclass(frozen=True)
class Chunk:
    keyframes: Mapping[int, Keyframe]
    """Consecutive ones, by their number."""
    drafts: Mapping[int, Keyframe] = field(default_factory=dict)
    """The user's own first guesses, by output frame."""


class Pair(NamedTuple):
    """Two keyframes to interpolate between. Any that lie between them are repeats."""

    first: int
    second: int


def upload(keyframe: Keyframe, device: torch.device) -> Planes:
    samples = (send(torch.from_numpy(np.array(plane)), device) for plane in keyframe.planes)
    return [keyframe.layout.to_unit(plane)[None, None] for plane in samples]


class Keyframes:
    """Each result depends on the frames alone, never on what is cached."""

    def __init__(self, estimator: MotionEstimator, plan: Plan, device: torch.device) -> None:
        self.device = device
        self.chunk = Chunk({})
        """That of the frame being rendered."""
        self._estimator, self._plan = estimator, plan
        self._search = Search(plan.matched, plan.rounds, plan.passes)
        self._spare = torch.empty(0, device=device)
        self._planes = Memo[int, Planes](5)
        self._pictures = Memo[int, Tensor](5)
        self._features = Memo[tuple[int, View], Features](6 * plan.views)
        self._paired_planes = Memo[Pair, Planes](1)
        self._paired_pictures = Memo[Pair, Tensor](1)
        self._quarters = Memo[Pair, Tensor](1)
        self._scenes = Memo[Pair, Planes](1)
        self._borders = Memo[Pair, Borders](2)

    def __getitem__(self, key: int) -> Keyframe:
        return self.chunk.keyframes[key]

    @property
    def canvas(self) -> Canvas:
        keyframe = next(iter(self.chunk.keyframes.values()))
        height, width = keyframe.planes[0].shape
        return Canvas(keyframe.layout, (height, width), self._plan.pixels)

    def planes(self, key: int) -> Planes:
        return self._planes.get(key, lambda: upload(self[key], self.device))

    def both(self, pair: Pair) -> Planes:
        """As batches of two. Alpha counts only if both have it."""
        return self._paired_planes.get(
            pair, lambda: list(map(torch.cat, zip(*map(self.planes, pair), strict=False)))
        )

    def borders(self, pair: Pair) -> Borders:
        def find() -> Borders:
            first, second = (self[key] for key in pair)
            insets = find_insets(first.planes, second.planes, first.layout)
            return Borders(insets, self.canvas.frame)

        return self._borders.get(pair, find)

    def scene(self, pair: Pair) -> Planes:
        """Both keyframes, cleared of their borders, to be read along motion."""
        return self._scenes.get(pair, lambda: [*map(self.borders(pair).cleared, self.both(pair))])

    def confined(self, flow: Flow, pair: Pair) -> Flow:
        """A flow, cleared of a pair's borders as its scene is."""
        borders, cells = self.borders(pair), self.canvas.filled(CELL)
        return Flow(*(borders.cleared(x, cells) for x in vars(flow).values()))

    def clear(self, pair: Pair) -> Tensor | None:
        """0 in the cells under a pair's borders, and 1 in the rest. None if it has no borders."""
        borders = self.borders(pair)
        return borders.clear(self.quarter(pair), self.canvas.filled(CELL)) if borders else None

    def bordered(self, made: Planes, pair: Pair, t: float) -> Planes:
        """A frame made from the scene, with the borders put back."""
        return self.borders(pair).restore(made, self.both(pair), t)

    def picture(self, key: int) -> Tensor:
        return self._pictures.get(key, lambda: self.canvas.picture(self.planes(key)))

    def pictures(self, pair: Pair) -> Tensor:
        """Of the scene."""

        def join() -> Tensor:
            both = torch.cat([*map(self.picture, pair)])
            return self.borders(pair).cleared(both, self.canvas.filled(1))

        return self._paired_pictures.get(pair, join)

    def quarter(self, pair: Pair) -> Tensor:
        """The same with one pixel to a cell."""
        return self._quarters.get(pair, lambda: halve(halve(self.pictures(pair))))

    def identical(self, pair: Pair) -> bool:
        return all(map(np.array_equal, self[pair.first].planes, self[pair.second].planes))

    def features(self, key: int, view: View = PLAIN) -> Features:
        return self._features.get((key, view), lambda: self.describe(self.picture(key), view))

    def describe(self, picture: Tensor, view: View = PLAIN) -> Features:
        search = replace(self._search, pixels=round(self._search.pixels * view.matched))
        with half_precision(self.device):
            return self._estimator.features(view.picture(picture), search)

    def motion(self, pair: Pair, view: View = PLAIN) -> tuple[Flow, Flow]:
        """As it is measured in a view, but the right way round."""
        forward, backward = self.measure(*(self.features(key, view) for key in pair))
        return view.flow(forward), view.flow(backward)

    def measure(self, first: Features, second: Features) -> tuple[Flow, Flow]:
        if (size := 2 * first.context[0, 0].numel() ** 2) > len(self._spare):
            self._spare = self._spare.new_empty(size)
        with half_precision(self.device):
            return self._estimator(first, second, self._search, self._spare[:size])
