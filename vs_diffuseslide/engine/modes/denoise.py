"""A motion model through the sampler, which sees new frames as masked frames between two others."""

import torch
from torch import Tensor

from ...models.protocol import Noisy
from ...ops.filters import resize, size_of
from ...ops.layout import Planes
from ...sampling import diffuse_slide, plan_sweeps
from ..settings import Options
from ..shots import Position, Shots
from ..worker import Worker
from .drafts import Drafts
from .protocol import Mode, Output


class MaskedRefiner(Mode):
    """A latent is a frame's own planes, laid end to end.

    The network denoises each frame alone, so a window is one new frame and its two source frames.
    """

    def __init__(self, options: Options, worker: Worker) -> None:
        self._preset, self._seed, self._worker = options.plan, options.seed, worker

    def render(self, shots: Shots, n: int, position: Position) -> Output | None:
        if position.origin != "new":
            return None
        drafts, steps, linear = Drafts(shots), self._preset.steps, self._preset.draft == "linear"
        draft = drafts.draft(position, drafts.synthesis(position, linear))
        if n in shots.batch.chunk.drafts:
            given = drafts.given(n, draft)
            draft = drafts.remade(given, position) if steps else draft._replace(planes=given)
        elif steps and not linear:
            draft = draft._replace(planes=self._sample(drafts, position, draft.planes))
        return drafts.finished(draft, *position.pair)

    def _sample(self, drafts: Drafts, position: Position, draft: Planes) -> Planes:
        preset, pair = self._preset, position.pair
        first, second = _latents(drafts.batch.planes(*pair)).split(1)

        def denoise(x: Tensor, sigma: float, _: None) -> Tensor:
            self._worker.check()
            clean = _denoise(drafts, _planes(x[1:2], draft), sigma, position)
            return torch.cat([x[:1], _latents(clean), x[2:]])

        sigmas = drafts.batch.stages(*pair).model.sigmas(preset.steps)
        sampled = diffuse_slide(
            torch.cat([first, _latents(draft), second]),
            denoise,
            [(range(3), None)],
            plan_sweeps(sigmas, preset.reinjection_steps, preset.reinjections),
            seed=self._seed,
            names=[pair.first, pair.first + position.t, pair.second],
            visible=(0, 2),
        )
        return _planes(sampled[1:2], draft)


def _denoise(drafts: Drafts, noisy: Planes, sigma: float, position: Position) -> Planes:
    stages, paths = drafts.batch.stages(*position.pair), drafts.pair_state(position.pair).paths
    state, t = Noisy(stages.canvas.picture(noisy).luma, drafts.time(sigma)), float(position.t)
    synthesis = drafts.batch.runtime.one(stages.model.synthesize, [paths], [t], [state])
    both = zip(drafts.draft(position, synthesis).planes, noisy, strict=True)
    return [clean.lerp(own, resize(synthesis.keep, size_of(own))) for clean, own in both]


def _latents(planes: Planes) -> Tensor:
    return torch.cat([plane.flatten(1) for plane in planes], 1)


def _planes(latents: Tensor, like: Planes) -> Planes:
    parts = latents.split([plane[0].numel() for plane in like], 1)
    return [part.view(-1, 1, *size_of(plane)) for part, plane in zip(parts, like, strict=True)]
