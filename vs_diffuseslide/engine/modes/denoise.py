"""A motion model through the sampler, which sees new frames as masked frames between two others."""

from collections.abc import Callable

import torch
from torch import Tensor

from ...memo import Memo
from ...models.protocol import Noisy
from ...ops.filters import resize, size_of
from ...ops.layout import Planes
from ...sampling import diffuse_slide, plan_sweeps, plan_windows
from ..settings import Options
from ..shots import Position, Shots
from ..stage_cache import StageCache
from ..stages import Draft
from .drafts import Drafts

_GROUP = 8
"""The most new frames that are sampled together, so that memory does not grow with the ratio."""


class MaskedRefiner:
    """A latent is a frame's own planes, laid end to end."""

    repaints = False
    """Whether source frames are replaced too."""

    def __init__(
        self, motion: StageCache, shots: Shots, options: Options, check: Callable[[], None]
    ) -> None:
        self._motion, self._shots, self._check = motion, shots, check
        self._plan, self._seed = options.plan, options.seed
        self._drafts, self._sampled = Drafts(motion, shots), Memo[int, list[Draft]](3)

    def render(self, n: int, position: Position) -> Draft:
        if n in self._motion.chunk.drafts:
            draft = self._draft(position)
            given = self._drafts.given(n, draft)
            return (
                self._drafts.remade(given, position)
                if self._plan.steps
                else draft._replace(planes=given)
            )
        if not self._plan.steps or self._plan.draft == "linear":
            return self._draft(position)
        timeline = self._shots.timeline
        during = timeline.outputs_around(n)
        for end in (0, -1):
            while self._shots.resolve(timeline.moment(during[end])).origin != "new":
                during = during[1:] if end == 0 else during[:-1]
        # A window of three holds one new frame and its source frames, and so shares nothing.
        size = 1 if 0 < (self._plan.window or 0) <= 3 else _GROUP
        group = during[during.index(n) // size * size :][:size]
        positions = [self._shots.resolve(timeline.moment(m)) for m in group]
        return self._sampled.get(group[0], lambda: self._sample(positions))[group.index(n)]

    def _draft(self, position: Position) -> Draft:
        synthesis = self._drafts.synthesis(position, self._plan.draft == "linear")
        return self._drafts.draft(position, synthesis)

    def _sample(self, positions: list[Position]) -> list[Draft]:
        plan, pair = self._plan, positions[0].pair
        drafts, sources = [self._draft(p) for p in positions], self._motion.planes(*pair)
        first, second = _latents(sources).split(1)
        frames = torch.cat([first, *(_latents(draft.planes) for draft in drafts), second])
        slots = [None, *positions, None]
        windows = plan_windows(len(frames), plan.window or 0, plan.stride)

        def denoise(x: Tensor, sigma: float, window: list[Position | None]) -> Tensor:
            self._check()
            return torch.cat(
                [
                    _latents(self._denoise(_planes(own, sources), sigma, at)) if at else own
                    for own, at in zip(x.split(1), window, strict=True)
                ]
            )

        sigmas = self._motion.stages(*pair).model.sigmas(plan.steps)
        sampled = diffuse_slide(
            frames,
            denoise,
            [(window, slots[window.start : window.stop]) for window in windows],
            plan_sweeps(sigmas, plan.reinjection_steps, plan.reinjections),
            seed=self._seed,
            names=[pair.first, *(pair.first + position.t for position in positions), pair.second],
            visible=(0, len(frames) - 1),
        )
        both = zip(drafts, sampled[1:-1].split(1), strict=True)
        return [draft._replace(planes=_planes(x, sources)) for draft, x in both]

    def _denoise(self, noisy: Planes, sigma: float, position: Position) -> Planes:
        stages, paths = self._motion.stages(*position.pair), self._drafts.scene(position.pair).paths
        state = Noisy(stages.canvas.picture(noisy).luma, self._drafts.time(sigma))
        synthesis = self._motion.runtime.one(
            stages.model.synthesize, [paths], [float(position.t)], [state]
        )
        both = zip(self._drafts.draft(position, synthesis).planes, noisy, strict=True)
        return [clean.lerp(own, resize(synthesis.keep, size_of(own))) for clean, own in both]


def _latents(planes: Planes) -> Tensor:
    return torch.cat([plane.flatten(1) for plane in planes], 1)


def _planes(latents: Tensor, like: Planes) -> Planes:
    parts = latents.split([plane[0].numel() for plane in like], 1)
    return [part.view(-1, 1, *size_of(plane)) for part, plane in zip(parts, like, strict=True)]
