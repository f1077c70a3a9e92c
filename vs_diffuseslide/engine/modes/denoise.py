"""A motion model through the sampler, which sees new frames as masked frames between two others."""

import torch
from torch import Tensor

from ...models.protocol import Noisy
from ...ops.layout import Layout
from ...ops.pairs import sides
from ...ops.synthesis import Synthesis, compose
from ...sampling import diffuse_slide, plan_sweeps
from ..settings import Options
from ..shots import Position, Shots
from ..worker import Worker
from .drafts import Drafts
from .protocol import Mode, Output

_LUMA = Layout("grey", None)


class MaskedRefiner(Mode):
    """Samples a frame's motion. Where one pass averages two guesses into a ghost, this picks one.

    A latent is a frame's luma at the working size. The network denoises each frame alone, so a
    window is one new frame and its two source frames.
    """

    def __init__(self, options: Options, worker: Worker) -> None:
        self._preset, self._seed, self._worker = options.plan, options.seed, worker

    def render(self, shots: Shots, n: int, position: Position) -> Output | None:
        if position.origin != "new":
            return None
        drafts, steps, linear = Drafts(shots), self._preset.steps, self._preset.draft == "linear"
        synthesis, is_given = drafts.synthesis(position, linear), n in shots.batch.chunk.drafts
        if steps and not (linear or is_given):
            synthesis = self._sample(drafts, position, synthesis)
        draft = drafts.draft(position, synthesis)
        if is_given:
            given = drafts.given(n, draft)
            draft = drafts.remade(given, position) if steps else draft._replace(planes=given)
        return drafts.finished(draft, *position.pair)

    def _sample(self, drafts: Drafts, position: Position, draft: Synthesis) -> Synthesis:
        """Every estimate is a warp of the source frames, so no noise reaches the picture."""
        preset, pair, t = self._preset, position.pair, drafts.time(position.t)
        encoded = drafts.batch.encoded(pair)
        sources = torch.cat([encoded[index].picture.luma for index in pair])
        first, second = sides(sources)

        def motion(window: Tensor, sigma: float) -> Synthesis:
            self._worker.check()
            found = drafts.synthesis(position, noisy=Noisy(window[1:2], drafts.time(sigma)))
            return found._replace(residual=None)  # It would copy the noise.

        def window_of(synthesis: Synthesis) -> Tensor:
            [luma] = compose(synthesis, [sources], t, _LUMA)
            return torch.cat([first, luma, second])

        sigmas = drafts.batch.stages(*pair).model.sigmas(preset.steps)
        sampled = diffuse_slide(
            window_of(draft),
            lambda window, sigma, _: window_of(motion(window, sigma)),
            [(range(3), None)],
            plan_sweeps(sigmas, preset.reinjection_steps, preset.reinjections),
            seed=self._seed,
            # A pair's new frames share their noise, so that they tend to choose alike.
            names=[pair.first] * 3,
            visible=(0, 2),
        )
        # One more pass, on the clean sample, gives edges that the last noise has not frayed.
        return motion(sampled, sigmas[-2])
