"""Teaching the motion estimator on synthetic scenes, and on real footage that it tracks itself."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import fields
from random import Random

import torch
from torch import Tensor
from torch.nn import functional as F

from ..motion import matcher
from ..motion.choice import Choice
from ..motion.estimator import MotionEstimator, Search, Trace
from ..motion.polish import CELL
from ..motion.warp import length
from .footage import SIZE, Clip, Excerpt
from .pool import Pool
from .recipe import Recipe
from .staging import Cast, Stage, arrange
from .tracking import Labelled, Track

_SIZE = (176, 240)
_TRACK_FRAMES = 8


class MotionTask:
    """Each batch is synthetic pairs and, if the estimator can already follow motion, a real one."""

    def __init__(
        self, estimator: MotionEstimator, clips: Sequence[Clip], recipe: Recipe, seed: str
    ) -> None:
        self.network, self._batch = estimator, recipe.batch
        self._device = device = next(estimator.parameters()).device
        teacher = deepcopy(estimator)
        self._tracking = bool(teacher.matcher.decide.weight.any())

        def track(rng: Random, _: int) -> Track:
            run = Excerpt(rng, clips, SIZE, 1, _TRACK_FRAMES - 1)
            return Track(teacher, torch.cat([run.frame(i) for i in range(run.frames)]).to(device))

        def cast(rng: Random, _: int) -> Cast:
            return Stage(rng, rng.choices(clips, k=2), _SIZE).cast(backgrounds=3, actors=12)

        self._tracks = Pool(track, f"{seed} tracks", size=40, steps_each=20)
        self._casts = Pool(cast, f"{seed} casts", size=24, steps_each=5)

    def losses(self, rng: Random, step: int) -> dict[str, Tensor]:
        pairs = [self._real(rng, step)] if self._tracking else []
        pairs += [self._synthetic(rng, step) for _ in range(self._batch - len(pairs))]
        pictures, flow, visible, known = (
            torch.stack([getattr(pair, field.name).to(self._device) for pair in pairs], 1)
            for field in fields(Labelled)
        )
        first, second = (self.network.features(side) for side in pictures)
        rounds, passes = rng.choice([(3, 2), (3, 1), (4, 1)])
        trace = self.network.trace(first, second, Search(rounds=rounds, passes=passes))
        return _losses(trace, flow.flatten(0, 1), visible.flatten(0, 1), known.flatten(0, 1))

    def _synthetic(self, rng: Random, step: int) -> Labelled:
        backgrounds, actors = (self._casts.draw(rng, step) for _ in range(2))
        scene = arrange(rng, _SIZE, Cast(backgrounds.backgrounds, actors.actors, actors.overlay))
        grain = rng.choice([0, 0.003, 0.012])
        times = rng.sample([0.0, rng.uniform(0.7, 1.2)], 2)
        pictures = torch.cat([scene.render(time) for time in times])
        pictures[:, 0] += torch.randn_like(pictures[:, 0]) * grain
        motions = scene.motion(times[0], times[1], CELL), scene.motion(times[1], times[0], CELL)
        flows, visible = (torch.cat(part) for part in zip(*motions, strict=True))
        return Labelled(pictures, flows, visible, torch.ones_like(visible))

    def _real(self, rng: Random, step: int) -> Labelled:
        tracks = [self._tracks.draw(rng, step) for _ in range(4)]
        [track] = rng.choices(tracks, [track.interest for track in tracks])
        return track.jump(rng, _SIZE)


def _losses(trace: Trace, flow: Tensor, visible: Tensor, known: Tensor) -> dict[str, Tensor]:
    coarse_flow, coarse_visible = _coarsen(flow, visible)
    weight = _importance(flow, visible) * known
    coarse_weight = _importance(coarse_flow, coarse_visible) * known[..., ::2, ::2]
    likelihood = (trace.volume * matcher.SHARPNESS).log_softmax(2)
    found = matcher.look_up(likelihood, coarse_flow[:, None])
    right = (length(trace.fine[-1].flow.detach() - flow) < 0.5 + 0.05 * length(flow)).float()
    # Chained flows drift and say nothing of what is hidden, so details come from scenes alone.
    exact = (known.amin((2, 3), keepdim=True) == 1).float()
    beliefs = torch.cat([visible, right], 1)
    return {
        "match": -0.25 * (found * coarse_visible * coarse_weight).mean(),
        "coarse": _choice_loss(trace.coarse, coarse_flow, coarse_weight, 0.5),
        "fine": _choice_loss(trace.fine, flow, weight * (0.3 + 0.7 * exact), 0.1),
        "belief": F.binary_cross_entropy_with_logits(trace.belief, beliefs, exact),
    }


def _coarsen(flow: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
    """Halve a flow without inventing motion: across an edge, take one side's and not the mean."""
    mean, corner = F.avg_pool2d(flow, 2), flow[..., ::2, ::2]
    return torch.where(length(mean - corner) < 0.5, mean, corner) / 2, visible[..., ::2, ::2]


def _importance(flow: Tensor, visible: Tensor) -> Tensor:
    """Cells that move against the scene count for more: they are few, and viewers watch them."""
    usual = flow.flatten(2).median(2).values[..., None, None]
    weight = (1 + (length(flow - usual) / 2).clamp_max(2.5)) * (0.5 + 0.5 * visible)
    return weight / weight.mean()


def _choice_loss(choices: list[Choice], flow: Tensor, weight: Tensor, scale: float) -> Tensor:
    """A robust distance to the truth, plus the surprise at the candidates that lie near it."""
    total = flow.new_zeros(())
    for choice in choices:
        error = length(choice.flow - flow)
        misses = length(choice.candidates - flow[:, None])[:, :, 0]
        near = (misses.amin(1, keepdim=True) - misses).div_(0.7).clamp_min_(-20).exp_()
        surprise = -((choice.logits.softmax(1) * near).sum(1, keepdim=True) + 1e-4).log()
        cost = 0.5 * (error / scale).log1p() + 0.1 * error + 0.15 * surprise
        total = total * 0.6 + (cost * weight).mean()
    return total
