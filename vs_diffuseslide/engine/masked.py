"""New frames from the bundled model, which sees them as masked frames between two keyframes."""

from collections.abc import Callable
from fractions import Fraction

import torch
from torch import Tensor

from ..layout import Planes
from ..models.mivid.guide import guides, join
from ..models.mivid.model import Condition, Mivid, decode, encode
from ..motion.paths import align, arrive
from ..sampling import diffuse_slide, plan_sweeps, plan_windows
from .memo import Memo
from .settings import Options
from .source import Chunk, Source

_GROUP = 8
"""The most new frames that are sampled together, so that memory does not grow with the ratio."""


class MaskedRefiner:
    span = 4
    """A pair of keyframes, and one either side for the curve."""
    repaints = False
    """Whether source frames are replaced too."""

    def __init__(
        self, model: Mivid, source: Source, options: Options, check: Callable[[], None]
    ) -> None:
        self._model, self._source, self._check = model, source, check
        self._plan, self._seed = options.plan, options.seed
        self._window = self._plan.window or 0
        # A window of three holds one new frame and its keyframes. Only wider ones share anything.
        self._group = 1 if 0 < self._window <= 3 else _GROUP
        self._made = Memo[int, list[tuple[Planes, Tensor]]](1 if self._group == 1 else 3)

    def first_key(self, key: int) -> int:
        return key - 1

    def render(self, n: int, chunk: Chunk) -> tuple[Planes, Tensor]:
        """Output frame `n`, and the flows from it to its keyframes."""
        timeline = self._source.timeline
        key, t = timeline.moment(n)
        if not self._plan.steps:
            draft = align(arrive(self._source.draft_paths(chunk, key), float(t)), float(t))
            return self._source.mixed(chunk, key, draft), draft.flows
        between = timeline.outputs_between(key)
        group = between[between.index(n) // self._group * self._group :][: self._group]
        times = [timeline.moment(m).t for m in group]
        return self._made.get(group[0], lambda: self._sample(chunk, key, times))[group.index(n)]

    def _sample(self, chunk: Chunk, key: int, times: list[Fraction]) -> list[tuple[Planes, Tensor]]:
        source, plan = self._source, self._plan
        canvas, pair = source.canvas(chunk, key), source.pair(chunk, key)
        pictures = torch.cat([source.picture(chunk, key), source.picture(chunk, key + 1)])
        guided = guides(pictures, source.draft_paths(chunk, key), [float(t) for t in times])
        flows = [guide.flows[0, :, 0] for guide in guided]
        drafts = [
            encode(canvas.mix(pair, flow, guide.mix.sigmoid(), "bilinear"))
            for flow, guide in zip(flows, guided, strict=True)
        ]
        first, second = encode(pair).split(1)
        frames = torch.cat([first, *drafts, second])

        windows = []
        for window in plan_windows(len(frames), self._window, plan.stride):
            start, stop = max(window.start, 1), min(window.stop, len(frames) - 1)
            if start < stop:
                masked = slice(start - window.start, stop - window.start)
                guide = join(guided[start - 1 : stop - 1])
                windows.append((window, Condition(canvas, pair, masked, guide)))

        def denoise(x: Tensor, sigma: float, condition: Condition) -> Tensor:
            self._check()
            return self._model.denoise(x, sigma, condition)

        sampled = diffuse_slide(
            frames,
            denoise,
            windows,
            plan_sweeps(self._model.sigmas(plan.steps), plan.reinjection_steps, plan.reinjections),
            seed=self._seed,
            names=[key, *(key + t for t in times), key + 1],
            visible=(0, len(frames) - 1),
        )
        return [(decode(x, pair), f) for x, f in zip(sampled[1:-1].split(1), flows, strict=True)]
