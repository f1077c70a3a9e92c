"""Running the stages on a chunk's frames, each once, and remembering what they gave.

A result depends on the frames alone, never on what is remembered or on what shares its batch.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from math import isfinite
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..analysis import duplicates
from ..errors import Refusal
from ..memo import Memo
from ..models.protocol import MotionModel
from ..models.restorer import bundled_restorer
from ..ops.canvas import Canvas, Picture, motion_size
from ..ops.layout import Layout, Planes
from ..ops.pairs import mapped
from ..runtime.eager import Eager, Stage, StageCall
from .settings import Preset
from .sources import Chunk, Pair, Source
from .stages import Encoded, Matched, PairState, Stages


class Neighbour(NamedTuple):
    """A pair whose motion leads into another pair, or out of it."""

    pair: Pair
    gap: float
    """Its length, in units of the other's."""
    may_be_cut: bool


type FindNeighbours = Callable[[Pair], tuple[Neighbour | None, Neighbour | None]]

_stages: Callable[..., Stages] = lru_cache(16)(Stages)
"""A runtime knows a stage again only if it belongs to the same object."""


def finite(score: float) -> float:
    """A stage's score, once the host has read it. It is NaN if the stage's flow was not finite."""
    if not isfinite(score):
        raise Refusal(
            "the network's flow is not finite. Some GPUs fail in half precision: "
            "give the setting float32=true, or use another device"
        )
    return score


class StageCache:
    def __init__(self, model: MotionModel, runtime: Eager, plan: Preset, memory: int) -> None:
        """Requests may come `memory` source frames apart without any flow being matched twice."""
        self.runtime, self._model, self._plan = runtime, model, plan
        restores = plan.finish and plan.steady_detail
        self._restorer = bundled_restorer(runtime.device, runtime.precision) if restores else None
        self.chunk = Chunk({})
        """That of the frames being rendered."""
        batch = self.runtime.batch
        self._samples = Memo[int, list[Tensor]](6 + 3 * batch)
        self._encoded = Memo[int, Encoded](min(memory, 48) + 2 * batch)
        self._matched = Memo[Pair, Matched](memory + 2 * batch)
        self._scenes = Memo[Pair, PairState](2 * batch)
        self._changes = Memo[int, float](memory + batch)

    def __getitem__(self, index: int) -> Source:
        return self.chunk.sources[index]

    def stages(self, *indices: int) -> Stages:
        """Those for a frame or a pair. Alpha counts only if both have the same kind."""
        layout, plan = self[indices[0]].layout, self._plan
        if layout.alpha != self[indices[-1]].layout.alpha:
            layout = replace(layout, alpha=None)
        size = self[indices[0]].size
        canvas = Canvas(layout, motion_size(size, plan.pixels_at(size), plan.zoom))
        return _stages(self._model, canvas, plan.rounds, plan.finish, self._restorer)

    def samples(self, index: int) -> list[Tensor]:
        return self._samples.get(index, lambda: self.runtime.upload(self[index].planes))

    def planes(self, *indices: int) -> Planes:
        """A frame's, or a pair's as a batch of two."""
        joined = mapped(lambda *each: torch.cat(each), *self._paired_samples(*indices))
        return self.stages(*indices).canvas.layout.to_planes(joined)

    def protected(self, index: int) -> Tensor | None:
        if (mask := self[index].protect) is None:
            return None
        [plane] = mask.layout.to_planes(self.runtime.upload(mask.planes))
        return mask.layout.to_rgb(plane)[:, :1].clamp(0, 1)

    def picture(self, index: int) -> Picture:
        return self.encoded([index])[index].picture

    def change(self, index: int) -> float:
        """From the frame before. The host reads a chunk's worth at a time."""
        if index not in self._changes:
            indices = [
                k for k in range(index, index + self.runtime.batch) if k in self.chunk.sources
            ]
            found = self.encoded([index - 1, *indices])
            scores = [duplicates.change(found[k - 1].picture, found[k].picture) for k in indices]
            self._changes.update(dict(zip(indices, torch.cat(scores).tolist(), strict=True)))
        return self._changes[index]

    def encoded(self, indices: Iterable[int]) -> dict[int, Encoded]:
        def job(index: int) -> StageCall:
            return self.stages(index).encode, index, [[self.samples(index)]]

        return self._encoded.get_all(indices, lambda missing: self._run(missing, job))

    def matched(self, pairs: Iterable[Pair]) -> dict[Pair, Matched]:
        def match(missing: list[Pair]) -> dict[Pair, Matched]:
            encoded = self.encoded(index for pair in missing for index in pair)

            def job(pair: Pair) -> StageCall:
                item = [encoded[index] for index in pair], [self._plan.cut_sensitivity]
                return self.stages(pair.first).match, pair.first, item

            return self._run(missing, job)

        return self._matched.get_all(pairs, match)

    def breaks(self, pair: Pair) -> bool:
        """Whether the flow cannot follow the picture. The host waits for the answer."""
        return bool(finite(float(self.matched([pair])[pair].breaks)))

    def flow(self, pair: Pair) -> Tensor:
        """Both frames' flows, for the host to read."""
        self.breaks(pair)  # This refuses a flow that is not finite.
        return self.matched([pair])[pair].flow.vectors.float()

    def scenes(self, pairs: Iterable[Pair], neighbours: FindNeighbours) -> dict[Pair, PairState]:
        def build(missing: list[Pair]) -> dict[Pair, PairState]:
            beside = {pair: neighbours(pair) for pair in missing}
            every = [*missing, *(n.pair for two in beside.values() for n in two if n)]
            matched = self.matched(sorted(every))
            encoded = self.encoded(index for pair in every for index in pair)

            def job(pair: Pair) -> StageCall:
                outer = [
                    _outer(pair, n, end, encoded, matched) for end, n in enumerate(beside[pair])
                ]
                own = [encoded[index] for index in pair], [matched[pair].flow], outer
                frames = self._paired_samples(*pair), [self._around(pair)], self._masks(pair)
                return self.stages(*pair).pair, pair.first, own + frames

            return self._run(missing, job)

        return self._scenes.get_all(pairs, build)

    def rendered(
        self,
        moments: Sequence[tuple[Pair, float]],
        neighbours: FindNeighbours,
        stage: Callable[[Pair], Stage] | None = None,
    ) -> list[Any]:
        """Finished new frames, with the confidence in each, or what another `stage` gives."""
        scenes = self.scenes((pair for pair, _ in moments), neighbours)

        def job(n: int) -> StageCall:
            pair, t = moments[n]
            item = [scenes[pair]], self._paired_samples(*pair), self._masks(pair), [t]
            return stage(pair) if stage else self.stages(*pair).render, n, item

        made = self._run(range(len(moments)), job)
        return [made[n] for n in range(len(moments))]

    def _paired_samples(self, *indices: int) -> list[list[Tensor]]:
        layout = self.stages(*indices).canvas.layout
        return [self.samples(index)[: layout.colours + bool(layout.alpha)] for index in indices]

    def _masks(self, pair: Pair) -> list[Tensor | None]:
        return [self.protected(index) for index in pair]

    def _around(self, pair: Pair) -> list[tuple[Tensor, float]]:
        layout: Layout = self[pair.first].layout
        indices = pair.first - 2, pair.first - 1, pair.second + 1, pair.second + 2
        there = [index if index in self.chunk.sources else pair.first for index in indices]
        plane = 0 if layout.packed else layout.brightest
        return [(self.samples(index)[plane], float(index != pair.first)) for index in there]

    def _run[Key](self, indices: Iterable[Key], job: Callable[[Key], StageCall]) -> dict[Key, Any]:
        return self.runtime.run({index: job(index) for index in indices})


def _outer(
    pair: Pair,
    neighbour: Neighbour | None,
    end: int,
    encoded: Mapping[int, Encoded],
    matched: Mapping[Pair, Matched],
) -> tuple[Any, ...]:
    """What lies beyond one end of a pair. With nothing there, the pair itself fills the slots."""
    other, gap, may_be_cut = neighbour or Neighbour(pair, 0.0, False)
    outward = mapped(lambda x: x[1 - end : 2 - end], matched[other].flow)
    return encoded[other[end]].features, outward, gap, matched[other].breaks, float(may_be_cut)
