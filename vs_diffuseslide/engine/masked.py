"""New frames from the bundled model, which sees them as masked frames between two keyframes."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..layout import Planes
from ..memo import Memo
from ..models.mivid.guide import Guide, guides, join
from ..models.mivid.model import Condition, Mivid, decode, encode
from ..motion.paths import Alignment, align
from ..motion.views import PLAIN, POOLED, VIEWS, View
from ..sampling import diffuse_slide, plan_sweeps, plan_windows
from .drafts import Drafts
from .keyframes import Keyframes
from .repairs import Repairs
from .settings import Options
from .shots import Shots, Spot

_GROUP = 8
"""The most new frames that are sampled together, so that memory does not grow with the ratio."""


class _Sample(NamedTuple):
    made: Planes
    alignment: Alignment
    flows: Tensor
    """Those of every view's draft, the right way round."""


class MaskedRefiner:
    repaints = False
    """Whether source frames are replaced too."""

    def __init__(
        self,
        model: Mivid,
        keyframes: Keyframes,
        shots: Shots,
        options: Options,
        check: Callable[[], None],
    ) -> None:
        self._model, self._keyframes, self._shots, self._check = model, keyframes, shots, check
        self._plan, self._seed = options.plan, options.seed
        self._drafts = Drafts(keyframes, shots, self._plan.draft == "linear")
        self._window = self._plan.window or 0
        self._made = Memo[int, list[_Sample]](3)
        self._views = VIEWS[: self._plan.views]
        self._repairs = Repairs(keyframes, shots, POOLED if POOLED in self._views else PLAIN)

    def render(self, n: int, spot: Spot) -> tuple[Planes, Alignment]:
        drafts = self._drafts
        if n in self._keyframes.chunk.drafts:
            return self._refine_given(drafts.given(n, spot), spot)
        if not self._plan.steps:
            return drafts.make(spot)
        # A window of three holds one new frame and its keyframes. Only wider ones share anything.
        made, alignment, flows = (
            self._sample([spot])[0] if 0 < self._window <= 3 else self._in_group(n)
        )
        if self._plan.repairs and self._plan.draft != "linear":
            made, rescued = self._repairs.mend(made, spot, flows)
            return drafts.made_safe(made, spot, alignment, rescued), alignment
        return drafts.made_safe(made, spot, alignment), alignment

    def _in_group(self, n: int) -> _Sample:
        timeline = self._shots.timeline
        during = timeline.outputs_during(timeline.moment(n).key)
        if self._shots.resolve(timeline.moment(during[0])).origin != "new":
            during = during[1:]
        group = during[during.index(n) // _GROUP * _GROUP :][:_GROUP]
        spots = [self._shots.resolve(timeline.moment(m)) for m in group]
        return self._made.get(group[0], lambda: self._sample(spots))[group.index(n)]

    def _refine_given(self, given: Planes, spot: Spot) -> tuple[Planes, Alignment]:
        """Its motion is kept, and its pixels are made anew from the keyframes."""
        if not self._plan.steps:
            return given, align(self._drafts.arrival_at(given, spot.pair), float(spot.t))
        [(made, alignment, _)] = self._sample([spot], given)
        made = self._keyframes.bordered(made, spot.pair, float(spot.t))
        return self._drafts.faithful(made, given), alignment

    def _guides(self, view: View, spots: list[Spot], given: Planes | None) -> list[Guide]:
        pair, drafts = spots[0].pair, self._drafts
        arrivals = [
            (
                view.share(float(s.t)),
                drafts.arrival_at(given, pair) if given else drafts.arrival(s, view=view),
            )
            for s in spots
        ]
        return guides(view.pair(view.picture(self._keyframes.pictures(pair))), arrivals)

    def _sample(self, spots: list[Spot], given: Planes | None = None) -> list[_Sample]:
        plan, pair, canvas = self._plan, spots[0].pair, self._keyframes.canvas
        both = self._keyframes.scene(pair)
        views = [PLAIN] if given else self._views
        guided = {view: self._guides(view, spots, given) for view in views}
        alignments = [Alignment(guide.flows[0, :, 0], guide.mix) for guide in guided[PLAIN]]
        flows = [
            torch.stack([v.pair(v.vectors(g[i].flows[0, :, 0])) for v, g in guided.items()])
            for i in range(len(spots))
        ]

        def condition_of(masked: slice, frames: slice) -> Condition:
            return Condition(canvas, both, masked, {v: join(g[frames]) for v, g in guided.items()})

        sweeps = plan_sweeps(
            self._model.sigmas(plan.steps), plan.reinjection_steps, plan.reinjections
        )
        if len(sweeps) == len(spots) == 1:
            # One sweep's result depends on neither the draft's pixels nor the noise.
            [refined] = self._model.make(condition_of(slice(1, 2), slice(1)))
            return [_Sample(refined, alignments[0], flows[0])]
        drafts = [given or canvas.mix(both, a.flows, a.mix.sigmoid()) for a in alignments]
        first, second = encode(both).split(1)
        frames = torch.cat([first, *map(encode, drafts), second])

        windows = []
        for window in plan_windows(len(frames), self._window, plan.stride):
            start, stop = max(window.start, 1), min(window.stop, len(frames) - 1)
            if start < stop:
                masked = slice(start - window.start, stop - window.start)
                windows.append((window, condition_of(masked, slice(start - 1, stop - 1))))

        def denoise(x: Tensor, sigma: float, condition: Condition) -> Tensor:
            self._check()
            return self._model.denoise(x, sigma, condition)

        sampled = diffuse_slide(
            frames,
            denoise,
            windows,
            sweeps,
            seed=self._seed,
            names=[pair.first, *(pair.first + spot.t for spot in spots), pair.second],
            visible=(0, len(frames) - 1),
        )
        made = (decode(x, both) for x in sampled[1:-1].split(1))
        return list(map(_Sample, made, alignments, flows))
