"""New frames from MiVID as published, which samples a segment of frames together."""

import torch
from torch import Tensor

from ...memo import Memo
from ...models.mivid.paper import CELL, SEGMENT, Published, cross_fade
from ...ops.canvas import Canvas, working_size
from ...ops.filters import resize, size_of
from ...sampling import keyed_noise
from ...sampling.ancestral import sample_ancestrally
from ...timeline.chunks import ChunkGrid
from ..settings import PUBLISHED_STEPS, Options
from ..shots import Position, Shots
from ..sources import Pair
from ..stage_cache import BatchContext
from ..worker import Worker
from .drafts import Drafts
from .protocol import Mode, Output


class SegmentRefiner(Mode):
    grid: ChunkGrid

    def __init__(self, network: Published, factor: int, options: Options, worker: Worker) -> None:
        self._network, self._worker, self._seed = network, worker, options.seed
        self._factor, self.grid = max(factor, 2), ChunkGrid((SEGMENT - 1) // factor, 0)
        given = options.settings.steps if options.settings else None
        self._steps = PUBLISHED_STEPS[options.preset] if given is None else given
        self._changes = Memo[tuple[int, ...], Tensor](3)

    def render(self, shots: Shots, n: int, position: Position) -> Output | None:
        """What the model changed goes onto the full-size cross-fade, so that any format is kept."""
        if position.origin != "new":
            return None
        drafts, pair = Drafts(shots), position.pair
        draft = drafts.draft(position, drafts.synthesis(position, linear=True))
        if self._steps:
            indices = self._visible(shots, pair)
            changes = self._changes.get(indices, lambda: self._sample(shots.batch, indices))
            frame, rest = divmod((indices.index(pair.first) + position.t) * self._factor, 1)
            change = changes[frame].lerp(changes[frame + 1], float(rest))
            for plane, own in zip(draft.planes[: len(change)], change, strict=True):
                plane += resize(own[None, None], size_of(plane), "bicubic")
        return drafts.finished(draft, *pair)

    def _visible(self, shots: Shots, pair: Pair) -> tuple[int, ...]:
        """The visible frames of a pair's segment: those of its chunk that are in its shot."""

        def moves(index: int) -> bool:
            pair = shots.pair_at(index)
            return pair == (index, index + 1) and shots.moves(pair)

        if not moves(pair.first):
            return pair
        chunk, (first, last) = self.grid.source_range(pair.first), pair
        while first > chunk[0] and moves(first - 1):
            first -= 1
        while last < chunk[-1] and moves(last):
            last += 1
        return tuple(range(first, last + 1))

    def _sample(self, batch: BatchContext, indices: tuple[int, ...]) -> Tensor:
        """For each frame of the segment, what to add to each colour plane of its cross-fade."""
        source, factor = batch[indices[0]], self._factor
        canvas = Canvas(source.layout, working_size(source.size, 960 * 540, CELL))
        visible = torch.cat([canvas.rgb(batch.planes(index)) for index in indices])
        frames = visible.clamp(0, 1).repeat_interleave(factor, 0)[: 1 - factor] * 2 - 1
        frames = frames.transpose(0, 1)[None]
        masked = (torch.arange(frames.shape[2], device=frames.device) % factor > 0).view(
            1, 1, -1, 1, 1
        )

        def predict(z: Tensor, signal: float) -> Tensor:
            self._worker.check(f"sampling from source frame {indices[0]}")
            return self._network(z, masked, z.new_tensor(signal))

        def draw(level: int) -> Tensor:
            return keyed_noise(frames.shape, self._seed, "segment", indices, level).to(
                frames.device
            )

        made = sample_ancestrally(frames, masked, predict, self._steps, draw).clamp_(-1, 1)
        after, before = (
            canvas.layout.from_rgb(x[0].transpose(0, 1) / 2 + 0.5)
            for x in (made, cross_fade(frames, masked))
        )
        return after - before
