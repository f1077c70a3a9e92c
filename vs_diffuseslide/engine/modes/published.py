"""New frames from MiVID as published, which samples a segment of frames together."""

from collections.abc import Callable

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
from ..stage_cache import StageCache
from ..stages import Draft
from .drafts import Drafts


def segment_grid(factor: int) -> ChunkGrid:
    return ChunkGrid((SEGMENT - 1) // factor, 0)


class SegmentRefiner:
    repaints = False

    def __init__(
        self,
        network: Published,
        factor: int,
        motion: StageCache,
        shots: Shots,
        options: Options,
        check: Callable[[str], None],
    ) -> None:
        self._network, self._motion, self._shots = network, motion, shots
        self._factor, self._seed, self._check = max(factor, 2), options.seed, check
        self._grid, self._drafts = segment_grid(factor), Drafts(motion, shots)
        given = options.settings.steps if options.settings else None
        self._steps = PUBLISHED_STEPS[options.preset] if given is None else given
        self._changes = Memo[tuple[int, ...], Tensor](3)

    def render(self, n: int, position: Position) -> Draft:
        """What the model changed goes onto the full-size cross-fade, so that any format is kept."""
        draft = self._drafts.draft(position, self._drafts.synthesis(position, linear=True))
        if self._steps:
            indices = self._keys(position.pair)
            changes = self._changes.get(indices, lambda: self._sample(indices))
            frame, rest = divmod(
                (indices.index(position.pair.first) + position.t) * self._factor, 1
            )
            change = changes[frame].lerp(changes[frame + 1], float(rest))
            for plane, own in zip(draft.planes[: len(change)], change, strict=True):
                plane += resize(own[None, None], size_of(plane), "bicubic")
        return draft

    def _keys(self, pair: Pair) -> tuple[int, ...]:
        """The visible frames of a pair's segment: those of its chunk that are in its shot."""

        def moves(index: int) -> bool:
            pair = self._shots.pair_at(index)
            return pair == (index, index + 1) and self._shots.moves(pair)

        if not moves(pair.first):
            return pair
        chunk, (first, last) = self._grid.source_range(pair.first), pair
        while first > chunk[0] and moves(first - 1):
            first -= 1
        while last < chunk[-1] and moves(last):
            last += 1
        return tuple(range(first, last + 1))

    def _sample(self, indices: tuple[int, ...]) -> Tensor:
        """For each frame of the segment, what to add to each colour plane of its cross-fade."""
        source, factor = self._motion[indices[0]], self._factor
        canvas = Canvas(source.layout, working_size(source.size, 960 * 540, CELL))
        visible = torch.cat([canvas.rgb(self._motion.planes(index)) for index in indices])
        frames = visible.clamp(0, 1).repeat_interleave(factor, 0)[: 1 - factor] * 2 - 1
        frames = frames.transpose(0, 1)[None]
        masked = (torch.arange(frames.shape[2], device=frames.device) % factor > 0).view(
            1, 1, -1, 1, 1
        )

        def predict(z: Tensor, signal: float) -> Tensor:
            self._check(f"sampling from source frame {indices[0]}")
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
