"""Motion across many frames of real footage, found by following it one frame at a time.

The estimator is far better over one frame than over eight, so it can teach itself: the chain of
short flows labels the long jump, with the real turning, lighting and blur that scenes lack.
"""

from dataclasses import dataclass
from itertools import pairwise
from random import Random

import torch
from torch import Tensor
from torch.nn import functional as F

from ..motion.estimator import Flow, MotionEstimator
from ..motion.polish import CELL
from ..motion.warp import Size, box_blur, inside, length, reached, warp


@dataclass(frozen=True)
class Labelled:
    """Two pictures, with each one's motion to the other."""

    pictures: Tensor
    flows: Tensor
    visible: Tensor
    known: Tensor
    """How far each cell's flow can be relied on."""


class Track:
    @torch.no_grad()
    def __init__(self, estimator: MotionEstimator, pictures: Tensor) -> None:
        features = [estimator.features(picture) for picture in pictures.split(1)]
        self._pictures = pictures
        self._steps = [estimator(first, second) for first, second in pairwise(features)]
        self.interest = float(_interest(*_chain([step[0] for step in self._steps])).mean()) + 1e-3

    def jump(self, rng: Random, size: Size) -> Labelled:
        """A crop of two distant frames, most likely where something moves against the scene."""
        gap = rng.randint(min(2, len(self._steps)), len(self._steps))
        start = rng.randint(0, len(self._steps) - gap)
        steps = self._steps[start : start + gap]
        there, back = _chain([s[0] for s in steps]), _chain([s[1] for s in reversed(steps)])
        flows, known = (torch.cat(pair) for pair in zip(there, back, strict=True))
        known = known * (length(flows + warp(flows.flip(0), flows)) < 1 + 0.08 * length(flows))

        rows, columns = size[0] // CELL, size[1] // CELL
        weights = F.avg_pool2d(_interest(flows, known).mean(0), (rows, columns), 2)[0] ** 2 + 1e-6
        index = rng.choices(range(weights.numel()), weights.flatten().tolist())[0]
        top, left = (2 * n for n in divmod(index, weights.shape[1]))
        flows, known = (x[..., top : top + rows, left : left + columns] for x in (flows, known))
        pictures = self._pictures[[start, start + gap], :, CELL * top :, CELL * left :]
        in_crop = inside(reached(flows))
        return Labelled(pictures[..., : size[0], : size[1]], flows, in_crop, known)


def _interest(flows: Tensor, known: Tensor) -> Tensor:
    """How much each cell moves against its surroundings, as a limb does and a pan does not."""
    return (length(flows - box_blur(flows, 8)) - 0.5).clamp(0, 8) * known


def _chain(steps: list[Flow]) -> tuple[Tensor, Tensor]:
    total = torch.zeros_like(steps[0].vectors)
    known = torch.ones_like(steps[0].sure)
    for step in steps:
        found = warp(torch.cat([step.vectors, step.sure * step.visible], 1), total)
        total, known = total + found[:, :2], known.minimum(found[:, 2:])
    return total, (known * 2.5 - 0.5).clamp(0, 1)
