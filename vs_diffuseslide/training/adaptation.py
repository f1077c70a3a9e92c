"""Fitting the bundled denoiser to one clip's own frames, within a time budget."""

import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from random import Random
from statistics import fmean

from ..errors import Refusal
from ..models.mivid.weights import Networks
from .denoiser_task import DenoiserTask
from .examples import Segment
from .footage import SIZE, Clip, Excerpt, centre, to_picture
from .loop import Trainer
from .losses import Perceptual
from .recipe import Recipe
from .validation import mean_psnr, rebuild

_HELD_EVERY, _MOST_CHECKS, _LEAST_CHECKS = 6, 8, 2
_TRUST = 0.6
"""The share of the change that is kept. It was learnt on twice the motion that it will meet."""
_LEAST_GAIN = 0.05
"""In dB. On so few frames, less is chance."""
_SOFTER = 1.03
"""The most that LPIPS may rise, because blur raises PSNR too."""


@dataclass(frozen=True)
class Check:
    psnr: float
    lpips: float
    """0 if it was not measured."""


@dataclass(frozen=True)
class Adapted:
    networks: Networks
    frames: int
    """How many were held out, and checked before and after."""
    before: Check
    after: Check
    steps: int

    @property
    def improved(self) -> bool:
        gain = self.after.psnr - self.before.psnr
        return gain >= _LEAST_GAIN and self.after.lpips <= self.before.lpips * _SOFTER


def held_out(clips: Sequence[Clip]) -> list[tuple[int, int]]:
    """A few frames, spread over the clips, as (clip, frame)."""
    held = [(i, n) for i, clip in enumerate(clips) for n in range(3, len(clip) - 1, _HELD_EVERY)]
    if len(held) < _LEAST_CHECKS:
        raise Refusal("adapt needs a shot of at least 11 different frames")
    count = min(len(held), _MOST_CHECKS)
    return [held[(2 * k + 1) * len(held) // (2 * count)] for k in range(count)]


def adapt(
    networks: Networks,
    clips: Sequence[Clip],
    recipe: Recipe,
    deadline: float,
    report: Callable[[float], object],
) -> Adapted:
    """`deadline` is on the monotonic clock. `report` is told the share that is done."""
    held, device = held_out(clips), next(networks.parameters()).device
    perceptual = Perceptual().to(device) if recipe.perceptual else None
    checks, began = [_around(clips[i], n) for i, n in held], time.monotonic()

    def check(networks: Networks) -> Check:
        samples = list(rebuild(networks, checks))
        centres = ([centre(x, (256, 256)).to(device) for x in (s.made, s.true)] for s in samples)
        lpips = fmean(float(perceptual(*pair)[1]) for pair in centres) if perceptual else 0
        return Check(mean_psnr(samples), lpips)

    before, start = check(networks), time.monotonic()
    seconds = deadline - start - 1.2 * (start - began)
    if seconds <= 0:
        raise Refusal("the time ran out before adapting began: give more --minutes")
    times = [[n for n in range(len(c)) if (i, n) not in held] for i, c in enumerate(clips)]
    seen = [(clip[kept], kept) for clip, kept in zip(clips, times, strict=True) if len(kept) > 2]

    def segment(rng: Random, _: int) -> Segment:
        return _alternate(rng, *rng.choice(seen))

    task = DenoiserTask(deepcopy(networks), segment, recipe, f"{recipe.seed}", perceptual, True)
    trainer, result = Trainer(task, recipe, f"{recipe.seed}"), deepcopy(networks)
    most = recipe.steps * len(seen)
    while (progress := max((time.monotonic() - start) / seconds, trainer.steps / most)) < 1:
        trainer.step(progress)
        report(progress)
    for own, learnt in zip(
        result.denoiser.parameters(), trainer.averaged.parameters(), strict=True
    ):
        own.detach().lerp_(learnt, _TRUST)
    return Adapted(result, len(held), before, check(result), trainer.steps)


def _around(clip: Clip, n: int) -> Segment:
    rows, columns = (side // 4 * 4 for side in clip.shape[2:])
    near = [m for m in (n - 3, n - 1, n, n + 1, n + 3) if m < len(clip)]
    visible: dict[float, Clip] = {m: to_picture(clip[m, None, :, :rows, :columns]) for m in near}
    return Segment(visible, {n: visible.pop(n)})


def _alternate(rng: Random, clip: Clip, times: list[int]) -> Segment:
    """Every second frame masked. That doubles the motion, so the picture is often shrunk.

    It keeps its way up and its colours, since those are among the things to learn.
    """
    rows, columns = (
        max(128, min(a, b // 32 * 16)) for a, b in zip(SIZE, clip.shape[2:], strict=True)
    )
    zoom = rng.choice([1, 1.4, 2, 2])
    run = Excerpt(
        rng, [clip], (rows, columns), gap=1, pairs=rng.choice([7, 8]), zoom=zoom, faithful=True
    )
    frames = [(abs(times[n] - times[run.order[0]]), run.frame(i)) for i, n in enumerate(run.order)]
    frames = frames[len(frames) % 2 == 0 :]
    return Segment(dict(frames[::2]), dict(frames[1::2]))
