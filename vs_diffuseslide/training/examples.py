"""Masked frames to learn from, drafted exactly as the filter would draft them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from random import Random

import torch
from torch import Tensor

from ..models.mivid.guide import Guide, guides
from ..models.mivid.published import SEGMENT
from ..motion.estimator import Flow, MotionEstimator
from ..motion.paths import arrive, trace_paths
from ..motion.warp import halve
from .footage import SIZE, Clip, Excerpt
from .masks import draw_mask
from .staging import Stage


@dataclass(frozen=True)
class Segment:
    """Pictures by their time."""

    visible: dict[float, Tensor]
    masked: dict[float, Tensor]


def mixed_segment(rng: Random, clips: Sequence[Clip], masking: str, progress: float) -> Segment:
    """Half are masked evenly, as in the filter. Others are synthetic, or masked as published."""
    kind = rng.random()
    if kind < 0.5:
        return even_segment(rng, clips)
    return synthetic_segment(rng, clips) if kind < 0.8 else _masked(rng, clips, masking, progress)


def even_segment(rng: Random, clips: Sequence[Clip]) -> Segment:
    """Hide all but every few frames of a shot: the footage is its own ground truth."""
    run = Excerpt(rng, clips, SIZE, gap=rng.choice([2, 2, 2, 3, 4, 4, 4, 5, 6, 8]), pairs=5)
    keys, inner = range(0, run.frames, run.gap), range(1, run.gap)
    hidden = [key + j for key in keys[:-1] for j in rng.sample(inner, min(len(inner), 2))]
    return Segment({n: run.frame(n) for n in keys}, {n: run.frame(n) for n in hidden})


def _masked(rng: Random, clips: Sequence[Clip], masking: str, progress: float) -> Segment:
    run = Excerpt(rng, clips, SIZE, gap=rng.choice([1, 2]), pairs=SEGMENT - 1)
    step = run.gap if run.frames > 2 * run.gap else 1
    frames = torch.cat([run.frame(n) for n in range(0, run.frames, step)])
    segment = Segment({}, {})
    for n, hidden in enumerate(draw_mask(rng, frames, masking, progress)):
        (segment.masked if hidden else segment.visible)[n] = frames[n : n + 1].clone()
    return segment


def synthetic_segment(rng: Random, clips: Sequence[Clip]) -> Segment:
    scene = Stage(rng, rng.choices(clips, k=2), SIZE).scene()
    hidden = [key + rng.uniform(0.03, 0.97) for key in (-1, 0, 1) for _ in range(2)]
    return Segment({t: scene.render(t) for t in range(-1, 3)}, {t: scene.render(t) for t in hidden})


@torch.no_grad()
def draft_segment(estimator: MotionEstimator, segment: Segment) -> list[list[tuple[Guide, Tensor]]]:
    """For each pair of visible frames with masked ones between, their guides and true pictures."""
    device, times = next(estimator.parameters()).device, sorted(segment.visible)
    pictures = [segment.visible[time].to(device) for time in times]
    spans = [after - before for before, after in pairwise(times)]
    features = cache(lambda i: estimator.features(pictures[i]))

    @cache
    def flows(i: int) -> tuple[Flow, Flow]:
        return estimator(features(i), features(i + 1))

    examples = []
    for i, (start, span) in enumerate(zip(times, spans, strict=False)):
        if not (hidden := [time for time in sorted(segment.masked) if 0 < time - start < span]):
            continue
        before = (flows(i - 1)[1], spans[i - 1] / span) if i else None
        after = (flows(i + 1)[0], spans[i + 1] / span) if i + 1 < len(spans) else None
        both, shares = torch.cat(pictures[i : i + 2]), [(t - start) / span for t in hidden]
        paths = trace_paths(halve(halve(both)), *flows(i), before, after)
        made = guides(both, [(t, arrive(paths, t)) for t in shares])
        true = (segment.masked[time].to(device) for time in hidden)
        examples.append(list(zip(made, true, strict=True)))
    return examples
