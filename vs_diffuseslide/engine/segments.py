"""New frames from MiVID as published, which samples a segment of frames together."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..layout import Planes
from ..memo import Memo
from ..models.mivid.published import CELL, SEGMENT, Published, cross_fade
from ..motion.canvas import Canvas
from ..motion.paths import Alignment, align
from ..motion.warp import size_of
from ..sampling import keyed_noise
from ..sampling.ancestral import sample_ancestrally
from ..timeline.chunks import ChunkGrid
from .drafts import Drafts
from .keyframes import Keyframes, Pair
from .settings import PUBLISHED_STEPS, Options
from .shots import Shots, Spot


def segment_grid(factor: int) -> ChunkGrid:
    return ChunkGrid((SEGMENT - 1) // factor, 0)


class SegmentRefiner:
    repaints = False

    def __init__(
        self,
        network: Published,
        factor: int,
        keyframes: Keyframes,
        shots: Shots,
        options: Options,
        check: Callable[[str], None],
    ) -> None:
        self._network, self._keyframes, self._shots = network, keyframes, shots
        self._factor, self._seed, self._check = max(factor, 2), options.seed, check
        self._grid, self._drafts = segment_grid(factor), Drafts(keyframes, shots, linear=True)
        given = options.settings.steps if options.settings else None
        self._steps = PUBLISHED_STEPS[options.preset] if given is None else given
        self._changes = Memo[tuple[int, ...], Tensor](3)

    def render(self, n: int, spot: Spot) -> tuple[Planes, Alignment]:
        """What the model changed goes onto the full-size cross-fade, so that any format is kept."""
        made, keys, canvas = self._drafts.blend(spot), self._keys(spot.pair), self._canvas
        if self._steps:
            changes = self._changes.get(keys, lambda: self._sample(keys))
            frame, rest = divmod((keys.index(spot.pair.first) + spot.t) * self._factor, 1)
            change = changes[frame].lerp(changes[frame + 1], float(rest))
            for plane, own in zip(made, change, strict=False):
                plane += canvas.spread(own[None, None], size_of(plane))
        return made, align(self._drafts.arrival(spot), float(spot.t))

    @property
    def _canvas(self) -> Canvas:
        motion = self._keyframes.canvas
        return Canvas(motion.layout, motion.frame, cell=CELL, small=0)

    def _keys(self, pair: Pair) -> tuple[int, ...]:
        """The visible frames of a pair's segment: those of its chunk that are in its shot."""

        def moves(key: int) -> bool:
            return self._shots.pair_at(key) == (key, key + 1) and bool(
                self._shots.flows(Pair(key, key + 1))
            )

        if not moves(pair.first):
            return pair
        chunk, (first, last) = self._grid.keys(pair.first), pair
        while first > chunk[0] and moves(first - 1):
            first -= 1
        while last < chunk[-1] and moves(last):
            last += 1
        return tuple(range(first, last + 1))

    def _sample(self, keys: tuple[int, ...]) -> Tensor:
        """For each frame of the segment, what to add to each colour plane of its cross-fade."""
        canvas, factor = self._canvas, self._factor
        visible = torch.cat([canvas.rgb(self._keyframes.planes(key)) for key in keys])
        frames = visible.clamp(0, 1).repeat_interleave(factor, 0)[: 1 - factor] * 2 - 1
        frames = frames.transpose(0, 1)[None]
        masked = (torch.arange(frames.shape[2], device=frames.device) % factor > 0).view(
            1, 1, -1, 1, 1
        )

        def predict(z: Tensor, signal: float) -> Tensor:
            self._check(f"sampling from source frame {keys[0]}")
            return self._network(z, masked, z.new_tensor(signal))

        def draw(level: int) -> Tensor:
            return keyed_noise(frames.shape, self._seed, "segment", keys, level).to(frames.device)

        made = sample_ancestrally(frames, masked, predict, self._steps, draw).clamp_(-1, 1)
        after, before = (
            canvas.layout.from_rgb(x[0].transpose(0, 1) / 2 + 0.5)
            for x in (made, cross_fade(frames, masked))
        )
        return after - before
