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
from ..analysis.windows import Static
from ..errors import Refusal
from ..memo import Memo
from ..models.protocol import MotionModel
from ..models.restorer import Restorer
from ..models.switches import SwitchNet
from ..ops.canvas import Canvas, Picture, motion_size
from ..ops.filters import Size
from ..ops.layout import Planes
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


type Window = tuple[int, ...]
"""The indices of three consecutive source frames."""
type FindNeighbours = Callable[[Pair], tuple[Neighbour | None, Neighbour | None]]

_stages: Callable[..., Stages] = lru_cache(16)(Stages)
"""Runtimes cache programs by bound method, so equal stages must be one object."""


def canvas_size(preset: Preset, frame: Size) -> Size:
    """The size at which the network works on such a frame."""
    return motion_size(frame, preset.pixels_at(frame), preset.zoom)


def finite(score: float) -> float:
    """A stage's score, once the host has read it. It is NaN if the stage's flow was not finite."""
    if not isfinite(score):
        raise Refusal(
            "the network's flow is not finite. Some GPUs fail in half precision: "
            "give the setting float32=true, or use another device"
        )
    return score


class StageCache:
    """Each stage's results by source frame or pair. It lasts as long as the renderer."""

    def __init__(self, model: MotionModel, runtime: Eager, preset: Preset, memory: int) -> None:
        """Requests may come `memory` source frames apart without any flow being matched twice."""
        self.model, self.runtime, self.preset, batch = model, runtime, preset, runtime.batch
        where = runtime.device, runtime.precision
        self.switch_net = SwitchNet.bundled(*where) if preset.finish else None
        self.restorer = Restorer.bundled(*where) if preset.finish and preset.steady_detail else None
        self.samples = Memo[int, list[Tensor]](6 + 3 * batch)
        self.encoded = Memo[int, Encoded](min(memory, 48) + 2 * batch)
        self.matched = Memo[Pair, Matched](memory + 2 * batch)
        self.windows = Memo[Window, Static](4 + 2 * batch)
        self.pairs = Memo[Pair, PairState](2 * batch)
        self.changes = Memo[int, float](memory + batch)
        self.cuts, self.identical = Memo[Pair, bool](memory), Memo[Pair, bool](64)

    def share(self, other: "StageCache") -> None:
        """Use another renderer's flows, if they would be the same. Its frames must be too."""
        if (self.model, self.preset) == (other.model, other.preset):
            self.samples, self.encoded, self.matched = other.samples, other.encoded, other.matched


class BatchContext:
    """One batch's source frames, and the stages run on them through the cache."""

    def __init__(self, cache: StageCache, chunk: Chunk, speculative: bool) -> None:
        """A `speculative` batch assumes that there are no cuts, to avoid a device sync."""
        self.cache, self.runtime, self.chunk = cache, cache.runtime, chunk
        self.speculative = speculative
        self.assumed: list[Pair] = []
        """The pairs that it has taken for no cut. They are checked when its frames come back."""

    def __getitem__(self, index: int) -> Source:
        return self.chunk.sources[index]

    def stages(self, *indices: int) -> Stages:
        """For a frame's format or a pair's. Alpha counts only if both have the same kind."""
        layout, preset = self[indices[0]].layout, self.cache.preset
        if layout.alpha != self[indices[-1]].layout.alpha:
            layout = replace(layout, alpha=None)
        canvas = Canvas(layout, canvas_size(preset, self[indices[0]].size))
        finish = self.cache.switch_net, self.cache.restorer
        return _stages(self.cache.model, canvas, preset.rounds, *finish)

    def samples(self, index: int) -> list[Tensor]:
        return self.cache.samples.get(index, lambda: self.runtime.upload(self[index].planes))

    def planes(self, *indices: int) -> Planes:
        """A frame's planes as floats, or a pair's as a batch of two."""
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
        """How much a frame differs from the one before. A batch of these costs one sync."""
        if index not in self.cache.changes:
            indices = [
                k for k in range(index, index + self.runtime.batch) if k in self.chunk.sources
            ]
            found = self.encoded([index - 1, *indices])
            scores = [duplicates.change(found[k - 1].picture, found[k].picture) for k in indices]
            self.cache.changes.update(dict(zip(indices, torch.cat(scores).tolist(), strict=True)))
        return self.cache.changes[index]

    def encoded(self, indices: Iterable[int]) -> dict[int, Encoded]:
        def call(index: int) -> StageCall:
            return self.stages(index).encode, index, [[self.samples(index)]]

        return self.cache.encoded.get_all(indices, lambda missing: self._run(missing, call))

    def matched(self, pairs: Iterable[Pair]) -> dict[Pair, Matched]:
        def match(missing: list[Pair]) -> dict[Pair, Matched]:
            encoded = self.encoded(index for pair in missing for index in pair)

            def call(pair: Pair) -> StageCall:
                item = [encoded[index] for index in pair], [self.cache.preset.cut_sensitivity]
                return self.stages(pair.first).match, pair.first, item

            return self._run(missing, call)

        return self.cache.matched.get_all(pairs, match)

    def breaks(self, pair: Pair) -> bool:
        """Whether the flow fails to explain the pair, as at a cut. This syncs with the device."""
        return bool(finite(float(self.matched([pair])[pair].breaks)))

    def flow(self, pair: Pair) -> Tensor:
        """Both frames' flows, for the host to read."""
        self.breaks(pair)  # This refuses a flow that is not finite.
        return self.matched([pair])[pair].flow.vectors.float()

    def pair_states(
        self, pairs: Iterable[Pair], neighbours: FindNeighbours
    ) -> dict[Pair, PairState]:
        def build(missing: list[Pair]) -> dict[Pair, PairState]:
            beside = {pair: neighbours(pair) for pair in missing}
            every = [*missing, *(n.pair for two in beside.values() for n in two if n)]
            matched = self.matched(sorted(every))
            encoded = self.encoded(index for pair in every for index in pair)
            around = {pair: self._windows_around(pair) for pair in missing}
            static = self._static(window for four in around.values() for window in four)

            def call(pair: Pair) -> StageCall:
                outer = [
                    _outer(pair, n, end, encoded, matched) for end, n in enumerate(beside[pair])
                ]
                own = [encoded[index] for index in pair], [matched[pair].flow], outer
                windows = [static[window] for window in around[pair]]
                frames = self._paired_samples(*pair), [windows], self._masks(pair)
                return self.stages(*pair).pair, pair.first, own + frames

            return self._run(missing, call)

        return self.cache.pairs.get_all(pairs, build)

    def rendered(
        self,
        moments: Sequence[tuple[Pair, float]],
        neighbours: FindNeighbours,
        stage: Callable[[Pair], Stage] | None = None,
    ) -> list[Any]:
        """Finished new frames, with the confidence in each, or what another `stage` gives."""
        pair_states = self.pair_states((pair for pair, _ in moments), neighbours)

        def call(n: int) -> StageCall:
            pair, t = moments[n]
            item = [pair_states[pair]], self._paired_samples(*pair), self._masks(pair), [t]
            return stage(pair) if stage else self.stages(*pair).render, n, item

        made = self._run(range(len(moments)), call)
        return [made[n] for n in range(len(moments))]

    def _paired_samples(self, *indices: int) -> list[list[Tensor]]:
        layout = self.stages(*indices).canvas.layout
        return [self.samples(index)[: layout.colours + bool(layout.alpha)] for index in indices]

    def _masks(self, pair: Pair) -> list[Tensor | None]:
        return [self.protected(index) for index in pair]

    def _windows_around(self, pair: Pair) -> list[Window]:
        """Each run of three frames that holds one of the pair's. Only the finish needs them."""
        if not self.cache.preset.finish:
            return []
        first, second = pair
        six = first - 2, first - 1, first, second, second + 1, second + 2
        runs = [six[n : n + 3] for n in range(4)]
        whole = [run for run in runs if {*run} <= self.chunk.sources.keys()]
        # Where the clip ends, other runs stand in. Nothing that switches is static in a run that
        # holds both frames, and one frame held three times shows no steady overlay.
        outer = first, second, second
        inner = next((run for run in runs[1:3] if run in whole), (first,) * 3)
        stand_ins = outer, inner, inner, outer
        return [run if run in whole else other for run, other in zip(runs, stand_ins, strict=True)]

    def _static(self, windows: Iterable[Window]) -> dict[Window, Static]:
        def call(window: Window) -> StageCall:
            stages = self.stages(window[1])
            plane = 0 if stages.canvas.layout.packed else stages.canvas.layout.brightest
            return stages.window, window[1], [[self.samples(index)[plane]] for index in window]

        return self.cache.windows.get_all(windows, lambda missing: self._run(missing, call))

    def _run[Key](self, keys: Iterable[Key], call: Callable[[Key], StageCall]) -> dict[Key, Any]:
        return self.runtime.run({key: call(key) for key in keys})


def _outer(
    pair: Pair,
    neighbour: Neighbour | None,
    end: int,
    encoded: Mapping[int, Encoded],
    matched: Mapping[Pair, Matched],
) -> tuple[Any, ...]:
    """The neighbour beyond one end of a pair. With none, the pair itself stands in, at gap 0."""
    other, gap, may_be_cut = neighbour or Neighbour(pair, 0.0, False)
    outward = mapped(lambda x: x[1 - end : 2 - end], matched[other].flow)
    return encoded[other[end]].features, outward, gap, matched[other].breaks, float(may_be_cut)
