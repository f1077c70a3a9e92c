"""Masked frames to learn from, drafted exactly as the filter would draft them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from random import Random

import torch
from torch import Tensor

from ..models.mivid.guide import Guide, guides
from ..motion.estimator import MotionEstimator
from ..motion.paths import arrive, trace_paths
from .footage import SIZE, Clip, Excerpt
from .scenes import Scene


@dataclass(frozen=True)
class Segment:
    """Visible keyframes, and the masked frames between each two of them with their times."""

    keyframes: Tensor
    masked: list[list[tuple[float, Tensor]]]


def real_segment(rng: Random, clips: Sequence[Clip]) -> Segment:
    """Hide all but every few frames of a shot: the footage is its own ground truth."""
    run = Excerpt(rng, clips, SIZE, gap=rng.choice([2, 2, 2, 3, 4, 4, 4, 5, 6, 8]), pairs=5)
    keys, hidden = range(0, run.frames, run.gap), range(1, run.gap)
    masked = [
        [(j / run.gap, run.frame(key + j)) for j in rng.sample(hidden, min(len(hidden), 2))]
        for key in keys[:-1]
    ]
    return Segment(torch.cat([run.frame(key) for key in keys]), masked)


def synthetic_segment(rng: Random, scene: Scene) -> Segment:
    times = [[rng.uniform(0.03, 0.97) for _ in range(2)] for _ in range(3)]
    masked = [[(t, scene.render(i - 1 + t)) for t in ts] for i, ts in enumerate(times)]
    return Segment(torch.cat([scene.render(time) for time in range(-1, 3)]), masked)


@torch.no_grad()
def draft_segment(estimator: MotionEstimator, segment: Segment) -> list[list[tuple[Guide, Tensor]]]:
    """For each pair of keyframes, its masked frames' guides and true pictures."""
    device = next(estimator.parameters()).device
    keyframes = segment.keyframes.to(device)
    features = [estimator.features(picture) for picture in keyframes.split(1)]
    flows = [estimator(first, second) for first, second in pairwise(features)]
    examples = []
    for i, masked in enumerate(segment.masked):
        before = (flows[i - 1][1], 1.0) if i else None
        after = (flows[i + 1][0], 1.0) if i + 1 < len(flows) else None
        paths = trace_paths(flows[i][0], flows[i][1], before, after)
        made = guides(keyframes[i : i + 2], [(t, arrive(paths, t)) for t, _ in masked])
        examples.append([(g, true.to(device)) for g, (_, true) in zip(made, masked, strict=True)])
    return examples
