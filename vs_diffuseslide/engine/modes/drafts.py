"""Unfinished new frames, one at a time: from the model, from the user, and either side of a cut."""

from typing import Any

import torch
from torch import Tensor

from ...analysis.confidence import agreement
from ...models.protocol import Noisy
from ...ops.filters import blur, halve, ramp, resize, size_of
from ...ops.layout import Planes
from ...ops.pairs import mapped, sides, twice
from ...ops.synthesis import Synthesis
from ...ops.warp import warp
from ..shots import Position, Shots
from ..sources import Pair
from ..stages import Draft, Encoded, PairState
from .protocol import Output

_NEAR = 0.06
"""The closest to a source frame that the model was trained to make a frame."""


class Drafts:
    """Its frames go through the same `Stages.draft` and `Stages.finished` as the default path's."""

    def __init__(self, shots: Shots) -> None:
        self.shots, self.batch = shots, shots.batch

    def pair_state(self, pair: Pair) -> PairState:
        return self.batch.pair_states([pair], self.shots.neighbours)[pair]

    def time(self, t: Any) -> Tensor:
        device = self.batch.runtime.device
        return torch.full((1, 1, 1, 1), float(t), dtype=torch.float32, device=device)

    def synthesis(
        self, position: Position, linear: bool = False, noisy: Noisy | None = None
    ) -> Synthesis:
        """A `linear` one is the plain cross-fade. A sampler step gives its `noisy` frame."""
        if linear:
            t = self.time(position.t).expand(1, 1, 4, 4)
            return Synthesis(t.new_zeros(2, 2, 4, 4), t, torch.ones_like(t))
        return self._synthesize(
            position.pair, self.pair_state(position.pair).paths, float(position.t), noisy
        )

    def draft(
        self, position: Position, synthesis: Synthesis, state: PairState | None = None
    ) -> Draft:
        pair, batch = position.pair, self.batch
        state, planes = state or self.pair_state(pair), batch.planes(*pair)
        return batch.stages(*pair).draft(synthesis, state, planes, self.time(position.t))

    def finished(self, draft: Draft, *indices: int) -> Output:
        """Finish a frame that was made from one source frame or from two."""
        batch = self.batch
        planes, stages = batch.planes(indices[0], indices[-1]), batch.stages(*indices)
        protected = mapped(twice, batch.protected(indices[0]))
        return Output(stages.finished(draft, planes, protected), draft.confidence)

    def cross_fade(self, position: Position) -> Draft:
        planes = [
            torch.lerp(*sides(x), float(position.t)) for x in self.batch.planes(*position.pair)
        ]
        return Draft(planes, torch.zeros_like(planes[0]), self.time(1))

    def extension(self, position: Position) -> Draft:
        """The last frame of a shot, carried on by the motion that led to it."""
        index, batch = position.pair.first, self.batch
        before = self.shots.pair_at(index - 1)
        state = self.pair_state(before).one_sided()
        last = self._synthesize(before, state.paths, 1 - _NEAR)
        back = torch.sub(*sides(last.flows)) * (
            float(position.t) / self.shots.ratio(before, position.pair)
        )
        # The flow is known where each thing starts, and is wanted where it arrives.
        flow = warp(back, warp(back, back))
        planes, stages = batch.planes(*before), batch.stages(*before)
        onward = Synthesis(twice(flow), last.mask * 0 + 1, last.still * 0)
        masks = state.masks and state.masks._replace(labels=twice(sides(state.masks.labels)[1]))
        alone = [twice(sides(plane)[1]) for plane in planes]
        made = stages.draft(onward, state._replace(masks=masks), alone, self.time(0))
        return made._replace(confidence=agreement(warp(state.lumas, last.flows), self.time(0.5)))

    def given(self, n: int, draft: Draft) -> Planes:
        """The user's draft of output frame `n`. If it has no alpha, that is our own draft's."""
        source = self.batch.chunk.drafts[n]
        planes = source.layout.to_planes(self.batch.runtime.upload(source.planes))
        return [*planes, *draft.planes[len(planes) :]][: len(draft.planes)]

    def remade(self, given: Planes, position: Position) -> Draft:
        """A given frame's motion is kept, and its pixels are made anew from the source frames.

        It stays as it is wherever they cannot be brought to match it.
        """
        stages, t = self.batch.stages(*position.pair), self.time(position.t)
        picture = stages.canvas.picture(given)
        own = Encoded(picture, stages.model.encode(picture))
        flows = torch.cat([self._flow_to(index, own) for index in position.pair])
        lumas = self.pair_state(position.pair).lumas
        first, second = sides(blur((warp(lumas, flows) - halve(picture.luma)).abs(), 2) + 0.004)
        mask = t / second**2 / (t / second**2 + (1 - t) / first**2)
        made = self.draft(position, Synthesis(flows, mask, mask * 0))
        miss = halve(stages.canvas.picture(made.planes).at_half() - picture.at_half())
        share = ramp(blur(miss.abs().sum(1, True)), 0.0125, 0.0375)
        both = zip(made.planes, given, strict=True)
        return made._replace(planes=[x.lerp(y, resize(share, size_of(x))) for x, y in both])

    def _flow_to(self, index: int, own: Encoded) -> Tensor:
        other = self.batch.encoded([index])[index]._replace(detail=None)
        both = mapped(lambda *each: torch.cat(each), own, other)
        paths = self.batch.stages(index).straight(both)
        first, second = sides(self._synthesize(Pair(index, index), paths, _NEAR).flows)
        return second - first

    def _synthesize(
        self, pair: Pair, paths: Any, t: float, noisy: Noisy | None = None
    ) -> Synthesis:
        model = self.batch.stages(*pair).model
        return self.batch.runtime.one(model.synthesize, [paths], [t], *([[noisy]] if noisy else []))
