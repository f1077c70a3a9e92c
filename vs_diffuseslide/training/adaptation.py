"""Fitting the bundled denoiser to one clip's own frames, within a time budget."""

import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from random import Random

from ..errors import Refusal
from ..models.mivid.weights import Networks
from .denoiser_task import DenoiserTask
from .examples import Segment
from .footage import SIZE, Clip, Excerpt, to_picture
from .loop import Trainer
from .losses import Perceptual
from .recipe import Recipe
from .validation import mean_psnr, rebuild

RECIPE = Recipe(config="denoiser", steps=1, rate=3e-4, batch=6, perceptual=0)
_HELD_EVERY, _MOST_CHECKS, _LEAST_CHECKS = 6, 8, 2


@dataclass(frozen=True)
class Adapted:
    networks: Networks
    frames: int
    """How many were held out."""
    before: float
    after: float
    """Their PSNR."""
    steps: int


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
    deadline: float,
    seed: int,
    report: Callable[[float], object],
) -> Adapted:
    """`deadline` is on the monotonic clock. `report` is told the share of the time that is used."""
    held, began = held_out(clips), time.monotonic()
    checks = [_around(clips[i], n) for i, n in held]
    before = mean_psnr(rebuild(networks, checks))
    start = time.monotonic()
    seconds = deadline - start - 1.2 * (start - began)
    if seconds <= 0:
        raise Refusal("the time ran out before adapting began: give more --minutes")
    times = [[n for n in range(len(c)) if (i, n) not in held] for i, c in enumerate(clips)]
    seen = [(clip[kept], kept) for clip, kept in zip(clips, times, strict=True) if len(kept) > 2]
    networks = deepcopy(networks)
    perceptual = Perceptual() if RECIPE.perceptual else None
    task = DenoiserTask(
        networks, lambda rng, _: _alternate(rng, *rng.choice(seen)), RECIPE, f"{seed}", perceptual
    )
    trainer = Trainer(task, RECIPE, f"{seed}")
    while (progress := (time.monotonic() - start) / seconds) < 1:
        trainer.step(progress)
        report(progress)
    networks.denoiser.load_state_dict(trainer.averaged.state_dict())
    return Adapted(networks, len(held), before, mean_psnr(rebuild(networks, checks)), trainer.steps)


def _around(clip: Clip, n: int) -> Segment:
    rows, columns = (side // 4 * 4 for side in clip.shape[2:])
    near = [m for m in (n - 3, n - 1, n, n + 1, n + 3) if m < len(clip)]
    visible: dict[float, Clip] = {m: to_picture(clip[m, None, :, :rows, :columns]) for m in near}
    return Segment(visible, {n: visible.pop(n)})


def _alternate(rng: Random, clip: Clip, times: list[int]) -> Segment:
    """Every second frame masked. That doubles the motion, so the picture is often shrunk."""
    run = Excerpt(rng, [clip], SIZE, gap=1, pairs=rng.choice([7, 8]), zoom=2)
    frames = [(abs(times[n] - times[run.order[0]]), run.frame(i)) for i, n in enumerate(run.order)]
    frames = frames[len(frames) % 2 == 0 :]
    return Segment(dict(frames[::2]), dict(frames[1::2]))
