"""New frames from a pretrained video model, which refines chunks of the draft in latent space."""

from collections.abc import Callable
from fractions import Fraction
from math import ceil

import torch
from torch import Tensor

from ...memo import Memo
from ...ops.canvas import Canvas, working_size
from ...ops.layout import Planes
from ...ops.synthesis import Synthesis
from ...timeline import Moment, Streamed
from ...timeline.chunks import ChunkGrid
from ..modes.drafts import Drafts
from ..shots import Position, Shots
from ..stage_cache import StageCache
from ..stages import Draft
from . import residual_transfer
from .sampler import RunSampler, SampledRun


class LatentRefiner:
    """Sampled frames are numbered so that keyframe k is frame k times the sampler's factor."""

    def __init__(
        self,
        sampler: RunSampler,
        grid: ChunkGrid,
        motion: StageCache,
        shots: Shots,
        key_latents: Callable[[], Tensor] | None = None,
    ) -> None:
        """`key_latents` gives the source's own latents, if the model generated it."""
        self._sampler, self._grid, self._motion, self._shots = sampler, grid, motion, shots
        self._key_latents, self._factor, plan = key_latents, sampler.factor, sampler.plan
        self._drafts, self._linear = Drafts(motion, shots), plan.draft == "linear"
        keys = shots.timeline.source_count
        if not isinstance(shots.timeline, Streamed):
            sampler.job_frames = (
                keys + (ceil(keys / grid.size) - 1) * 2 * grid.halo
            ) * self._factor
        height, width = sampler.backbone.entry.size
        self._pixels = round(height * width * plan.scale**2)
        self._block = plan.decode_chunk or sampler.backbone.placement.decode_chunk
        self._runs = Memo[tuple[int, range], SampledRun](4)
        self._decoded = Memo[tuple[range, range], tuple[Tensor, Tensor]](4)
        self.repaints = not plan.finish

    def render(self, n: int, position: Position) -> Draft:
        key, t = self._shots.timeline.moment(n)
        canvas, run = self._canvas, self._run(key)
        frame, rest = divmod((key + t * (position.origin == "new")) * self._factor, 1)
        if not rest:
            draft, synthesis = self._draft(frame)
            correction = self._correction(run, frame, draft, synthesis)
        else:
            # Between two sampled frames, their corrections follow the motion to this moment.
            synthesis = self._drafts.synthesis(position)
            draft = self._drafts.draft(position, synthesis)
            both = [self._correction(run, f, *self._draft(f)) for f in (frame, frame + 1)]
            ends = [abs(k * self._factor - frame - rest) for k in position.pair]
            shares = [self._drafts.time(x) for x in (rest / ends[0], (1 - rest) / ends[1])]
            flows = synthesis.flows * torch.cat(shares)
            correction = residual_transfer.follow(torch.cat(both), flows, self._drafts.time(rest))
        return draft._replace(planes=residual_transfer.apply(canvas, draft.planes, correction))

    @property
    def _canvas(self) -> Canvas:
        source = next(iter(self._motion.chunk.sources.values()))
        return Canvas(source.layout, working_size(source.size, self._pixels, 8))

    def _position(self, frame: int) -> Position:
        return self._shots.resolve(Moment(*divmod(Fraction(frame, self._factor), 1)))

    def _draft(self, frame: int) -> tuple[Draft, Synthesis]:
        position, drafts = self._position(frame), self._drafts
        synthesis = drafts.synthesis(position, self._linear or position.origin != "new")
        if position.origin != "new":
            planes: Planes = self._motion.planes(frame // self._factor)
            return Draft(planes, None, drafts.time(1)), synthesis
        draft = drafts.draft(position, synthesis)
        if frame in self._motion.chunk.drafts:
            draft = draft._replace(planes=drafts.given(frame, draft))
        return draft, synthesis

    def _run(self, key: int) -> SampledRun:
        """The part of a chunk that shares this keyframe's shot."""
        shots, factor, keys = self._shots, self._factor, self._grid.source_range(key)

        def ends_shot(key: int) -> bool:
            return not (shots.exists(key) and shots.exists(key + 1)) or shots.cut_after(key)

        first = last = key
        while first > keys[0] and not ends_shot(first - 1):
            first -= 1
        while last < keys[-1] and not ends_shot(last):
            last += 1
        # As in the paper, a shot's last keyframe is repeated for as long as it lasts.
        frames = range(first * factor, last * factor + (factor if ends_shot(last) else 1))

        def picture(frame: int) -> Tensor:
            return self._canvas.rgb(self._draft(frame)[0].planes).clamp(0, 1)

        def sample() -> SampledRun:
            known = self._key_latents() if self._key_latents else None
            return self._sampler.sample(frames, picture, known)

        return self._runs.get((self._grid.index(key), frames), sample)

    def _correction(
        self, run: SampledRun, frame: int, draft: Draft, synthesis: Synthesis
    ) -> Tensor:
        canvas, position = self._canvas, self._position(frame)
        before, after = self._decode(run, frame)
        if self.repaints:
            return residual_transfer.replacement(canvas, after)
        if position.origin != "new":
            return torch.zeros_like(residual_transfer.replacement(canvas, after))
        # Source frames go out untouched. Whatever the model did to them too, such as a shift in
        # colour or grain, would flicker if only the frames between them had it.
        ends = (
            min(max(key * self._factor, run.frames[0]), run.frames[-1]) for key in position.pair
        )
        drift = torch.cat([late - early for early, late in (self._decode(run, f) for f in ends)])
        drift = residual_transfer.follow(drift, synthesis.flows, synthesis.mask)
        return residual_transfer.correction(canvas, draft.planes, before, after - before - drift)

    def _decode(self, run: SampledRun, frame: int) -> tuple[Tensor, Tensor]:
        """A frame before sampling and after. SVD decodes frames together, so on a fixed grid."""
        start = frame - frame % self._block
        block = range(max(start, run.frames.start), min(start + self._block, run.frames.stop))

        def decode(latents: Tensor) -> Tensor:
            return self._sampler.decode(latents[block.start - run.frames.start :][: len(block)])

        def both() -> tuple[Tensor, Tensor]:
            after = decode(run.refined)
            return after if self.repaints else decode(run.start), after

        before, after = self._decoded.get((run.frames, block), both)
        return before[block.index(frame)][None], after[block.index(frame)][None]
