"""New frames from a pretrained video model, which refines chunks of the draft in latent space."""

from collections.abc import Callable
from fractions import Fraction
from math import ceil

import torch
from torch import Tensor

from ..layout import Planes
from ..memo import Memo
from ..motion.canvas import Canvas
from ..motion.paths import Alignment
from ..timeline import Moment
from ..timeline.chunks import ChunkGrid
from . import carry
from .drafts import Drafts
from .keyframes import Keyframes
from .runs import Run, RunSampler
from .shots import Shots, Spot


class LatentRefiner:
    """Sampled frames are numbered so that keyframe k is frame k times the sampler's factor."""

    def __init__(
        self,
        sampler: RunSampler,
        grid: ChunkGrid,
        keyframes: Keyframes,
        shots: Shots,
        key_latents: Callable[[], Tensor] | None = None,
    ) -> None:
        """`key_latents` gives the source's own latents, if the model generated it."""
        self._sampler, self._grid, self._keyframes, self._shots = sampler, grid, keyframes, shots
        self._key_latents, self._factor, plan = key_latents, sampler.factor, sampler.plan
        self._drafts = Drafts(keyframes, shots, plan.draft == "linear")
        keys = shots.timeline.keys
        sampler.job_frames = (keys + (ceil(keys / grid.size) - 1) * 2 * grid.halo) * self._factor
        height, width = sampler.backbone.entry.size
        self._pixels = round(height * width * plan.scale**2)
        self._block = plan.decode_chunk or sampler.backbone.placement.decode_chunk
        self._runs = Memo[tuple[int, range], Run](4)
        self._decoded = Memo[tuple[range, range], tuple[Tensor, Tensor]](4)
        self.repaints = not plan.finish

    def render(self, n: int, spot: Spot) -> tuple[Planes, Alignment]:
        key, t = self._shots.timeline.moment(n)
        canvas, run = self._canvas, self._run(key)
        frame, rest = divmod((key + t * (spot.origin == "new")) * self._factor, 1)
        if not rest:
            draft, alignment = self._draft(frame)
            made = self._correction(run, frame, draft, alignment)
            return carry.apply(canvas, draft, made), alignment

        # Between two sampled frames, their corrections follow the motion to this moment.
        draft, alignment = self._drafts.make(spot, follow=True)
        sides = [self._correction(run, f, *self._draft(f)) for f in (frame, frame + 1)]
        ends = [abs(k * self._factor - frame - rest) for k in spot.pair]
        shares = alignment.flows.new_tensor([float(rest / ends[0]), float((1 - rest) / ends[1])])
        flows = alignment.flows * shares.view(2, 1, 1, 1)
        share = torch.full_like(alignment.mix, float(rest))
        made = carry.follow(torch.cat(sides), flows, share, canvas, self._keyframes.canvas)
        return carry.apply(canvas, draft, made), alignment

    @property
    def _canvas(self) -> Canvas:
        motion = self._keyframes.canvas
        return Canvas(motion.layout, motion.frame, self._pixels, cell=8, small=0)

    def _spot(self, frame: int) -> Spot:
        return self._shots.resolve(Moment(*divmod(Fraction(frame, self._factor), 1)))

    def _draft(self, frame: int) -> tuple[Planes, Alignment]:
        if (spot := self._spot(frame)).origin != "new":
            still = torch.zeros(2, 2, 1, 1, device=self._keyframes.device)
            return self._keyframes.planes(frame // self._factor), Alignment(still, still[:1, :1])
        draft, alignment = self._drafts.make(spot)
        given = frame in self._keyframes.chunk.drafts
        return self._drafts.given(frame, spot) if given else draft, alignment

    def _run(self, key: int) -> Run:
        """The part of a chunk that shares this keyframe's shot."""
        shots, factor, keys = self._shots, self._factor, self._grid.keys(key)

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
            return self._canvas.rgb(self._draft(frame)[0]).clamp(0, 1)

        def sample() -> Run:
            known = self._key_latents() if self._key_latents else None
            return self._sampler.sample(frames, picture, known)

        return self._runs.get((self._grid.index(key), frames), sample)

    def _correction(self, run: Run, frame: int, draft: Planes, alignment: Alignment) -> Tensor:
        canvas, spot = self._canvas, self._spot(frame)
        before, after = self._decode(run, frame)
        if self.repaints:
            return carry.replacement(canvas, after)
        if spot.origin != "new":
            return torch.zeros_like(carry.replacement(canvas, after))
        # Source frames go out untouched. Whatever the model did to them too, such as a shift in
        # colour or grain, would flicker if only the frames between them had it.
        ends = (min(max(key * self._factor, run.frames[0]), run.frames[-1]) for key in spot.pair)
        drift = torch.cat([late - early for early, late in (self._decode(run, f) for f in ends)])
        share, motion = alignment.mix.sigmoid(), self._keyframes.canvas
        drift = carry.follow(drift, alignment.flows, share, canvas, motion)
        return carry.correction(canvas, draft, before, after - before - drift)

    def _decode(self, run: Run, frame: int) -> tuple[Tensor, Tensor]:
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
