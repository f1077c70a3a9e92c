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
from ..motion.canvas import Canvas
from ..motion.estimator import Features, Flow, MotionEstimator
from .memo import Memo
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
    samples = (torch.from_numpy(np.array(plane)) for plane in keyframe.planes)
    return [keyframe.layout.to_unit(plane.to(device))[None, None] for plane in samples]


def download(planes: Planes, layout: Layout) -> list[Samples]:
    return [layout.to_samples(plane)[0, 0].cpu().numpy() for plane in planes]


class Keyframes:
    """Each result depends on the frames alone, never on what is cached."""

    def __init__(self, estimator: MotionEstimator, plan: Plan, device: torch.device) -> None:
        self.device = device
        self.chunk = Chunk({})
        """That of the frame being rendered."""
        self._estimator, self._plan = estimator, plan
        self._spare = torch.empty(0, device=device)
        self._planes = Memo[int, Planes](7)
        self._pictures = Memo[int, Tensor](6)
        self._features = Memo[int, Features](6)

    def __getitem__(self, key: int) -> Keyframe:
        return self.chunk.keyframes[key]

    @property
    def canvas(self) -> Canvas:
        keyframe = next(iter(self.chunk.keyframes.values()))
        height, width = keyframe.planes[0].shape
        return Canvas(keyframe.layout, (height, width))

    def planes(self, key: int) -> Planes:
        return self._planes.get(key, lambda: upload(self[key], self.device))

    def both(self, pair: Pair) -> Planes:
        """As batches of two. Alpha counts only if both have it."""
        return [torch.cat(plane) for plane in zip(*map(self.planes, pair), strict=False)]

    def picture(self, key: int) -> Tensor:
        return self._pictures.get(key, lambda: self.canvas.picture(self.planes(key)))

    def pictures(self, pair: Pair) -> Tensor:
        return torch.cat([self.picture(key) for key in pair])

    def identical(self, pair: Pair) -> bool:
        return all(map(np.array_equal, self[pair.first].planes, self[pair.second].planes))

    def features(self, key: int) -> Features:
        return self._features.get(key, lambda: self.describe(self.picture(key)))

    def describe(self, picture: Tensor) -> Features:
        return self._estimator.features(picture)

    def measure(self, first: Features, second: Features) -> tuple[Flow, Flow]:
        return self._estimator(first, second, self._plan.rounds, self._plan.passes, self._spare)
