"""New frames from a pretrained video model, which refines chunks of the draft in latent space."""

from collections.abc import Callable
from fractions import Fraction
from math import ceil

import torch
from torch import Tensor

from ..layout import Planes
from ..models.backbone import Backbone
from ..motion.canvas import Canvas
from ..motion.paths import Alignment, align, arrive
from ..timeline.chunks import ChunkGrid, sampling_factor
from . import carry
from .memo import Memo
from .runner import Runner
from .runs import Run, RunSampler, require_finite
from .settings import Options
from .source import Chunk, Source


class LatentRefiner:
    def __init__(
        self,
        backbone: Backbone,
        source: Source,
        options: Options,
        runner: Runner,
        key_latents: Callable[[], Tensor] | None = None,
    ) -> None:
        """`key_latents` gives the source's own latents, if the model generated it."""
        self._backbone, self._source, self._runner = backbone, source, runner
        self._key_latents = key_latents
        self._factor = factor = sampling_factor(source.timeline)
        self._plan = plan = options.plan_at(factor)
        self._sampler = RunSampler(backbone, plan, factor, options.seed, runner)
        self._grid = grid = ChunkGrid.plan(factor, self._sampler.window or backbone.frames)
        keys = source.timeline.keys
        halos = (ceil(keys / grid.size) - 1) * 2 * grid.halo
        self._sampler.job_frames = (keys + halos) * factor
        self._pixels = model_pixels(backbone, plan.scale)
        self._block = plan.decode_chunk or backbone.placement.decode_chunk
        self._runs = Memo[tuple[int, range], Run](4)
        self._decoded = Memo[tuple[range, range], tuple[Tensor, Tensor]](4)
        self.span = len(grid.keys(0)) + 2
        """A chunk, its halo, and one keyframe either side for curves and cuts."""
        self.repaints = not plan.finish

    def first_key(self, key: int) -> int:
        return self._grid.keys(key).start - 1

    def render(self, n: int, chunk: Chunk) -> tuple[Planes, Tensor]:
        """Output frame `n`, and the flows from it to its keyframes."""
        source = self._source
        key, t = source.timeline.moment(n)
        if source.cut_after(chunk, key):
            t = Fraction(0)
        canvas, run = self._canvas(chunk, key), self._run(chunk, key)
        frame, rest = divmod((key + t) * self._factor, 1)
        if not rest:
            draft, alignment = self._draft(chunk, frame)
            made = self._correction(chunk, run, frame, draft, alignment)
            return carry.apply(canvas, draft, made), alignment.flows

        # Between two sampled frames, their corrections follow the motion to this moment.
        alignment = align(arrive(source.paths(chunk, key), float(t)), float(t))
        pair = [self._correction(chunk, run, f, *self._draft(chunk, f)) for f in (frame, frame + 1)]
        shares = [float(part / self._factor) for part in (rest / t, (1 - rest) / (1 - t))]
        flows = alignment.flows * alignment.flows.new_tensor(shares).view(2, 1, 1, 1)
        share = torch.full_like(alignment.mix, float(rest))
        made = carry.follow(torch.cat(pair), flows, share, canvas, source.canvas(chunk, key))
        return carry.apply(canvas, source.mixed(chunk, key, alignment), made), alignment.flows

    def _canvas(self, chunk: Chunk, key: int) -> Canvas:
        motion = self._source.canvas(chunk, key)
        return Canvas(motion.layout, motion.frame, self._pixels, cell=8)

    def _draft(self, chunk: Chunk, frame: int) -> tuple[Planes, Alignment]:
        source, (key, step) = self._source, divmod(frame, self._factor)
        if not step or not source.moves_after(chunk, key):
            still = torch.zeros(2, 2, 1, 1, device=source.device)
            return source.planes(chunk, key), Alignment(still, still[:1, :1])
        t = step / self._factor
        alignment = align(arrive(source.draft_paths(chunk, key), t), t)
        return source.mixed(chunk, key, alignment), alignment

    def _run(self, chunk: Chunk, key: int) -> Run:
        source, factor, keys = self._source, self._factor, self._grid.keys(key)
        first = last = key
        while first > max(keys[0], 0) and not source.cut_after(chunk, first - 1):
            first -= 1

        def ends_shot(key: int) -> bool:
            return key == source.timeline.keys - 1 or source.cut_after(chunk, key)

        while last < keys[-1] and not ends_shot(last):
            last += 1
        # As in the paper, a shot's last keyframe is repeated for as long as it lasts.
        frames = range(first * factor, last * factor + (factor if ends_shot(last) else 1))

        def picture(frame: int) -> Tensor:
            canvas = self._canvas(chunk, frame // factor)
            return canvas.rgb(self._draft(chunk, frame)[0]).clamp(0, 1)

        def sample() -> Run:
            known = self._key_latents() if self._key_latents else None
            return self._sampler.sample(frames, picture, known)

        return self._runs.get((self._grid.index(key), frames), sample)

    def _correction(
        self, chunk: Chunk, run: Run, frame: int, draft: Planes, alignment: Alignment
    ) -> Tensor:
        key, step = divmod(frame, self._factor)
        canvas = self._canvas(chunk, key)
        before, after = self._decode(run, frame)
        if self.repaints:
            return carry.replacement(canvas, after)
        if not step:
            return torch.zeros_like(carry.replacement(canvas, after))
        # Source frames go out untouched. Whatever the model did to them too, such as a shift in
        # colour or grain, would flicker if only the frames between them had it.
        ends = [self._decode(run, k * self._factor) for k in (key, key + 1)]
        drift = torch.cat([after - before for before, after in ends])
        motion = self._source.canvas(chunk, key)
        drift = carry.follow(drift, alignment.flows, alignment.mix.sigmoid(), canvas, motion)
        return carry.correction(canvas, draft, before, after - before - drift)

    def _decode(self, run: Run, frame: int) -> tuple[Tensor, Tensor]:
        """A frame before sampling and after. SVD decodes frames together, so on a fixed grid."""
        start = frame - frame % self._block
        block = range(max(start, run.frames.start), min(start + self._block, run.frames.stop))

        def decode(latents: Tensor) -> Tensor:
            self._runner.check()
            latents = latents[block.start - run.frames.start :][: len(block)]
            return require_finite(self._backbone.decode(latents))

        def both() -> tuple[Tensor, Tensor]:
            after = decode(run.refined)
            return after if self.repaints else decode(run.start), after

        before, after = self._decoded.get((run.frames, block), both)
        return before[block.index(frame)][None], after[block.index(frame)][None]


def model_pixels(backbone: Backbone, scale: float) -> int:
    height, width = backbone.entry.size
    return round(height * width * scale**2)
