"""New frames from a pretrained video model, which refines chunks of the draft in latent space."""

from collections.abc import Callable
from fractions import Fraction
from math import ceil

import torch
from torch import Tensor

from ...memo import Memo
from ...ops.canvas import Canvas, working_size
from ...ops.synthesis import Synthesis
from ...timeline import Moment, Streamed, Timeline
from ...timeline.chunks import ChunkGrid
from ..modes.drafts import Drafts
from ..modes.protocol import Mode, Output
from ..shots import Position, Shots
from ..stages import Draft
from . import residual_transfer
from .sampler import RunSampler, SampledRun

_AT_A_CUT = ("blended", "extended")


class LatentRefiner(Mode):
    """Sampled frames are numbered so that keyframe k is frame k times the sampler's factor."""

    grid: ChunkGrid

    def __init__(
        self, sampler: RunSampler, timeline: Timeline, key_latents: Callable[[], Tensor] | None
    ) -> None:
        """`key_latents` gives the source's own latents, if the model generated it."""
        self._sampler, self._key_latents, plan = sampler, key_latents, sampler.plan
        self._factor = self.draft_factor = sampler.factor
        self.grid = grid = ChunkGrid.plan(sampler.factor, sampler.window or sampler.backbone.frames)
        if not isinstance(timeline, Streamed):
            halos = (ceil(timeline.source_count / grid.size) - 1) * 2 * grid.halo
            sampler.job_frames = (timeline.source_count + halos) * self._factor
        height, width = sampler.backbone.entry.size
        self._pixels = round(height * width * plan.scale**2)
        self._block = plan.decode_chunk or sampler.backbone.placement.decode_chunk
        self._runs = Memo[tuple[int, range], SampledRun](4)
        self._decoded = Memo[tuple[range, range], tuple[Tensor, Tensor]](4)
        self._linear, self._repaints = plan.draft == "linear", not plan.finish
        """Without the finish, source frames are replaced by what the model decodes too."""

    def render(self, shots: Shots, n: int, position: Position) -> Output | None:
        if position.origin != "new" and (position.origin in _AT_A_CUT or not self._repaints):
            return None
        drafts, (key, t) = Drafts(shots), shots.timeline.moment(n)
        run = self._run(drafts, key)
        frame, rest = divmod((key + t * (position.origin == "new")) * self._factor, 1)
        if not rest:
            draft, correction = self._corrected(drafts, run, frame)
        else:
            # Between two sampled frames, their corrections follow the motion to this moment.
            synthesis = drafts.synthesis(position)
            draft = drafts.draft(position, synthesis)
            both = [self._corrected(drafts, run, f)[1] for f in (frame, frame + 1)]
            ends = [abs(k * self._factor - frame - rest) for k in position.pair]
            shares = [drafts.time(x) for x in (rest / ends[0], (1 - rest) / ends[1])]
            flows = synthesis.flows * torch.cat(shares)
            correction = residual_transfer.follow(torch.cat(both), flows, drafts.time(rest))
        planes = residual_transfer.apply(self._canvas(drafts), draft.planes, correction)
        return drafts.finished(draft._replace(planes=planes), *position.pair)

    def _canvas(self, drafts: Drafts) -> Canvas:
        source = next(iter(drafts.batch.chunk.sources.values()))
        return Canvas(source.layout, working_size(source.size, self._pixels, 8))

    def _draft(self, drafts: Drafts, frame: int) -> tuple[Draft, Synthesis, Position]:
        position = drafts.shots.resolve(Moment(*divmod(Fraction(frame, self._factor), 1)))
        synthesis = drafts.synthesis(position, self._linear or position.origin != "new")
        if position.origin != "new":
            planes = drafts.batch.planes(frame // self._factor)
            return Draft(planes, None, drafts.time(1)), synthesis, position
        draft = drafts.draft(position, synthesis)
        if frame in drafts.batch.chunk.drafts:
            draft = draft._replace(planes=drafts.given(frame, draft))
        return draft, synthesis, position

    def _run(self, drafts: Drafts, key: int) -> SampledRun:
        """The part of a chunk that shares this keyframe's shot."""
        shots, factor, keys = drafts.shots, self._factor, self.grid.source_range(key)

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
            return self._canvas(drafts).rgb(self._draft(drafts, frame)[0].planes).clamp(0, 1)

        def sample() -> SampledRun:
            known = self._key_latents() if self._key_latents else None
            return self._sampler.sample(frames, picture, known)

        return self._runs.get((self.grid.index(key), frames), sample)

    def _corrected(self, drafts: Drafts, run: SampledRun, frame: int) -> tuple[Draft, Tensor]:
        """A sampled frame's draft, and the correction that the model makes to it."""
        (draft, synthesis, position), canvas = self._draft(drafts, frame), self._canvas(drafts)
        before, after = self._decode(run, frame)
        if self._repaints:
            return draft, residual_transfer.replacement(canvas, after)
        if position.origin != "new":
            return draft, torch.zeros_like(residual_transfer.replacement(canvas, after))
        # Source frames go out untouched. Whatever the model did to them too, such as a shift in
        # colour or grain, would flicker if only the frames between them had it.
        ends = (
            min(max(key * self._factor, run.frames[0]), run.frames[-1]) for key in position.pair
        )
        drift = torch.cat([late - early for early, late in (self._decode(run, f) for f in ends)])
        drift = residual_transfer.follow(drift, synthesis.flows, synthesis.mask)
        change = after - before - drift
        return draft, residual_transfer.correction(canvas, draft.planes, before, change)

    def _decode(self, run: SampledRun, frame: int) -> tuple[Tensor, Tensor]:
        """A frame before sampling and after. SVD decodes frames together, so on a fixed grid."""
        start = frame - frame % self._block
        block = range(max(start, run.frames.start), min(start + self._block, run.frames.stop))

        def decode(latents: Tensor) -> Tensor:
            return self._sampler.decode(latents[block.start - run.frames.start :][: len(block)])

        def both() -> tuple[Tensor, Tensor]:
            after = decode(run.refined)
            return after if self._repaints else decode(run.start), after

        before, after = self._decoded.get((run.frames, block), both)
        return before[block.index(frame)][None], after[block.index(frame)][None]
