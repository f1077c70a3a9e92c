"""Fitting the bundled denoiser to one clip's own frames, within a time budget."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from ..errors import Refusal
from ..models.mivid.weights import MotionNetwork, Weights
from .data.clips import Clip, centre
from .losses.perceptual import Perceptual
from .recipe import Recipe
from .run import Run
from .validation import Sample, rebuild

_HELD_EVERY, _MOST_CHECKS, _LEAST_CHECKS = 6, 8, 2
_KEPT = 0.5
"""The fraction of the weight update that is kept, as it was learnt on twice the real motion."""
_LEAST_GAIN = 0.05
"""In dB. On so few frames, a smaller gain is noise."""
_SOFTER = 1.03
"""The most that LPIPS may rise, because blur raises PSNR too."""


@dataclass(frozen=True)
class Check:
    each: Sequence[float]
    """The PSNR of each held-out frame."""
    lpips: float
    """0 if it was not measured."""

    @property
    def psnr(self) -> float:
        return fmean(self.each)


@dataclass(frozen=True)
class Adapted:
    network: Weights
    frames: int
    """How many were held out, and checked before and after."""
    before: Check
    after: Check
    steps: int

    @property
    def improved(self) -> bool:
        """A mean gain that one frame carries says little about the frames that were not tried."""
        gains = [new - old for new, old in zip(self.after.each, self.before.each, strict=True)]
        gain = fmean(gains) - stdev(gains) / len(gains) ** 0.5
        return gain >= _LEAST_GAIN and self.after.lpips <= self.before.lpips * _SOFTER


def held_out(clips: Sequence[Clip]) -> list[tuple[int, int]]:
    """A few frames, spread over the clips, as (clip, frame)."""
    held = [(i, n) for i, clip in enumerate(clips) for n in range(3, len(clip) - 1, _HELD_EVERY)]
    if len(held) < _LEAST_CHECKS:
        raise Refusal("adapt needs a shot of at least 11 different frames")
    count = min(len(held), _MOST_CHECKS)
    return [held[(2 * k + 1) * len(held) // (2 * count)] for k in range(count)]


def adapt(
    network: MotionNetwork,
    clips: Sequence[Clip],
    recipe: Recipe,
    deadline: float,
    report: Callable[[float], object],
) -> Adapted:
    """`deadline` is on the monotonic clock. `report` is called with the progress, from 0 to 1."""
    held, device = held_out(clips), next(network.parameters()).device
    perceptual, began = Perceptual().to(device) if recipe.perceptual else None, time.monotonic()

    def check(network: Weights) -> Check:
        samples = [_around(network, clips[i], n) for i, n in held]
        centres = ([centre(x, (256, 256)).to(device) for x in sample.rgb] for sample in samples)
        lpips = fmean(float(perceptual(*pair)[1]) for pair in centres) if perceptual else 0
        return Check([sample.psnr for sample in samples], lpips)

    before, start = check(network), time.monotonic()
    seconds = deadline - start - 1.2 * (start - began)
    times = [[n for n in range(len(c)) if (i, n) not in held] for i, c in enumerate(clips)]
    seen = [(clip[kept], kept) for clip, kept in zip(clips, times, strict=True) if len(kept) > 2]
    run = Run(network, [clip for clip, _ in seen], recipe, [kept for _, kept in seen])
    most = recipe.steps * len(seen)
    progress = 0.0
    while progress < 1:  # However short the time, it takes one step.
        run.step(progress)
        elapsed = (time.monotonic() - start) / seconds if seconds > 0 else 1
        report(progress := min(max(elapsed, run.steps / most), 1))
    result = run.result()
    for learnt, own in zip(result.parameters(), network.parameters(), strict=True):
        learnt.detach().lerp_(own.detach(), 1 - _KEPT)
    return Adapted(result, len(held), before, check(result), run.steps)


def _around(network: Weights, clip: Clip, n: int) -> Sample:
    [sample] = rebuild(network, clip[n - 3 : n + 4], [3])
    return sample
