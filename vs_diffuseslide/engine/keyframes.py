"""The keyframes that the engine is handed, and what it measures on them once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..layout import Layout, Planes
from ..memo import Memo
from ..motion.canvas import Canvas
from ..motion.estimator import Features, Flow, MotionEstimator, Search
from ..motion.layers import half_precision
from .devices import send
from .settings import Plan

type Samples = NDArray[np.generic]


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
        self._planes = Memo[int, Planes](7)
        self._pictures = Memo[int, Tensor](6)
        self._features = Memo[int, Features](6)
        self._paired_planes = Memo[Pair, Planes](2)
        self._paired_pictures = Memo[Pair, Tensor](2)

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

    def picture(self, key: int) -> Tensor:
        return self._pictures.get(key, lambda: self.canvas.picture(self.planes(key)))

    def pictures(self, pair: Pair) -> Tensor:
        return self._paired_pictures.get(pair, lambda: torch.cat([*map(self.picture, pair)]))

    def identical(self, pair: Pair) -> bool:
        return all(map(np.array_equal, self[pair.first].planes, self[pair.second].planes))

    def features(self, key: int) -> Features:
        return self._features.get(key, lambda: self.describe(self.picture(key)))

    def describe(self, picture: Tensor) -> Features:
        with half_precision(self.device):
            return self._estimator.features(picture, self._search)

    def measure(self, first: Features, second: Features) -> tuple[Flow, Flow]:
        with half_precision(self.device):
            return self._estimator(first, second, self._search, self._spare)
