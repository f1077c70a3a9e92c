"""Motion blur: the mean, in linear light, of new frames over the time that a shutter is open.

They lie a few pixels of motion apart, and their sum is smeared over that step, so no ghosts show.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, reduce
from itertools import batched
from math import ceil, log2
from typing import NamedTuple

import torch
from torch import Tensor

from ...errors import Refusal
from ...ops.filters import blur, size_of
from ...ops.pairs import sides
from ...ops.transfer_functions import Light
from ...ops.warp import length, scaled, smear
from ...timeline import Moment, Timeline
from ..shots import Position, Shots
from ..sources import Pair
from ..stage_cache import BatchContext
from ..stages import PairState, Stages
from .protocol import Mode, Output

_STEP = 3
"""The most that anything moves from one sub-frame to the next, in pixels of the working size."""
_LEAST, _MOST = 2, 96
_LONGEST = 64
"""Source frames that one exposure may span."""


class _SubFrame(NamedTuple):
    """A sub-frame in linear light, or the sum of several."""

    light: list[Tensor]
    confidence: Tensor
    moving: Tensor
    """Above 0 wherever the finish has put nothing back."""
    flow: Tensor
    """The motion per source frame. In a sum, the fastest that passed each pixel."""

    def plus(self, other: "_SubFrame") -> "_SubFrame":
        return _SubFrame(
            [a + b for a, b in zip(self.light, other.light, strict=False)],
            self.confidence.minimum(other.confidence),
            self.moving.maximum(other.moving),
            torch.where(length(self.flow) < length(other.flow), other.flow, self.flow),
        )


@dataclass(frozen=True)
class _Stages:
    frames: Stages
    light: Light

    def new(
        self, state: PairState, samples: list[Tensor], protected: Tensor | None, t: Tensor
    ) -> _SubFrame:
        frames = self.frames
        pairs = frames.canvas.layout.to_planes(samples)
        synthesis = frames.model.synthesize(state.paths, t)
        draft = frames.draft(synthesis, state, pairs, t)
        light = self.light.linear(frames.finished(draft, pairs, protected))
        moving = torch.ones_like(draft.planes[0]) if draft.restored is None else 1 - draft.restored
        back, onward = sides(synthesis.flows)
        return _SubFrame(light, draft.confidence, moving, onward - back)

    def source(self, samples: list[Tensor]) -> _SubFrame:
        light = self.light.linear(samples)
        none = light[0].new_zeros(light[0].shape[0], 1, 1, 1)
        return _SubFrame(light, none + 1, none, none.expand(-1, 2, 1, 1))

    def developed(self, total: _SubFrame, count: Tensor, step: Tensor) -> list[Tensor]:
        """The sum, smeared and averaged. Sub-frames lie `step` source frames apart."""
        zoom = size_of(total.light[0])[1] / self.frames.canvas.size[1]
        passes = max(ceil(log2(_STEP * zoom / 1.5) - 0.1), 1)
        light = smear(torch.cat(total.light, 1), total.flow * step, total.moving > 0, passes)
        return self.light.samples([light[:, :3], light[:, 3:]][: len(total.light)], count)


_stages = lru_cache(16)(_Stages)


class MotionBlur(Mode):
    """An exposure is centred on its frame's time, and cut short by the ends of the shot."""

    def __init__(self, timeline: Timeline, shutter: float) -> None:
        self._half = Fraction(shutter) / 720
        if (frames := timeline.pace() * 2 * self._half) > _LONGEST:
            raise Refusal(
                f"shutter {shutter:g} would span {ceil(frames)} source frames at this speed, and "
                f"the limit is {_LONGEST}: give a smaller one"
            )
        self.reach = ceil(frames / 2)

    def render(self, shots: Shots, n: int, position: Position) -> Output | None:
        """None if nothing moves."""
        timeline, batch = shots.timeline, shots.batch
        first, centre, last = (timeline.position(n + step * self._half) for step in (-1, 0, 1))
        if not shots.exists(centre.source_index):
            return None
        start, end = min(first, centre, last), max(first, centre, last)
        low = next(
            k
            for k in range(centre.source_index, start.source_index - 1, -1)
            if k == start.source_index or shots.cut_after(k - 1) or not shots.exists(k - 1)
        )
        high = next(
            k
            for k in range(centre.source_index, end.source_index + 2)
            if k > end.source_index or shots.cut_after(k) or not shots.exists(k + 1)
        )
        start, end = max(start, Moment(low, Fraction(0))), min(end, Moment(high, Fraction(0)))
        travel = sum(
            _speed(shots, shots.pair_at(index))
            * float(min(end.place - index, Fraction(1)) - max(start.place - index, Fraction(0)))
            for index in range(start.source_index, end.source_index + bool(end.t))
        )
        zoom = batch[centre.source_index].size[1] / batch.stages(centre.source_index).canvas.size[1]
        if travel * zoom < 0.2 or centre > end:
            return None
        whole = abs(last.place - centre.place) + abs(centre.place - first.place)
        count = min(max(ceil(travel * whole / (end.place - start.place) / _STEP), _LEAST), _MOST)
        times = (n + self._half * Fraction(2 * i + 1 - count, count) for i in range(count))
        moments = [x for x in map(timeline.position, times) if start <= x <= end] or [centre]
        total = reduce(_SubFrame.plus, _sub_frames(shots, moments))
        stage, step = _stages_for(batch, centre.source_index).developed, float(whole / count)
        samples = batch.runtime.one(stage, [total], [float(len(moments))], [step])
        return Output(samples, total.confidence, "new")


def _speed(shots: Shots, pair: Pair) -> float:
    """The pair's fastest motion, in pixels of the working size per source frame."""
    if not shots.moves(pair):
        return 0
    flow = shots.batch.flow(pair)
    (height, width), (rows, columns) = shots.batch.stages(*pair).canvas.size, size_of(flow)
    fastest = blur(length(scaled(flow, width / columns, height / rows))).max()
    return float(fastest) / (pair.second - pair.first)


def _stages_for(batch: BatchContext, *indices: int) -> _Stages:
    source, frames = batch[indices[0]], batch.stages(*indices)
    sizes = tuple((x.shape[0], x.shape[1]) for x in source.planes) * 3
    return _stages(frames, Light(frames.canvas.layout, source.transfer, sizes[:3]))


def _sub_frames(shots: Shots, moments: list[Moment]) -> Iterator[_SubFrame]:
    batch = shots.batch
    for group in batched(map(shots.resolve, moments), batch.runtime.batch):
        new = [(at.pair, float(at.t)) for at in group if at.origin == "new"]
        made = batch.rendered(new, shots.neighbours, lambda pair: _stages_for(batch, *pair).new)
        for ((first, second), _), each in zip(new, made, strict=True):
            yield each._replace(flow=each.flow / (second - first))
        for pair in (at.pair for at in group if at.origin != "new"):
            yield batch.runtime.one(_stages_for(batch, *pair).source, [batch.samples(pair.first)])
