"""Teaching the denoiser to rebuild masked frames."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor

from ..models.mivid.denoiser import SIGMA_MAX, Workings, compose, drafted_luma
from ..models.mivid.guide import Guide, join
from ..models.mivid.weights import Networks
from ..motion.warp import box_blur, halve
from .crops import CROP, MARGIN, choose_crop, difficulty, in_colour, steadying
from .examples import Segment, draft_segment
from .footage import to_rgb
from .losses import Perceptual, absolute, squared
from .pool import Pool
from .recipe import Recipe

_STEPS_PER_SEGMENT = 10
"""Drafting costs more than a step, so each drafted frame serves for many crops."""


@dataclass(frozen=True)
class _Pair:
    frames: list[tuple[Guide, Tensor]]
    difficulty: Tensor
    """The draft's error in each possible crop."""


class DenoiserTask:
    def __init__(
        self,
        networks: Networks,
        segments: Callable[[Random, int], Segment],
        recipe: Recipe,
        seed: str,
        perceptual: Perceptual | None,
        one_clip: bool = False,
    ) -> None:
        """`segments` makes one for a step of the run.

        For `one_clip`, its worst places count in full, and LPIPS is taken half as often.
        """
        self._one_clip = one_clip
        self.network, self._recipe, self._perceptual = networks.denoiser, recipe, perceptual

        def draft(rng: Random, step: int) -> list[_Pair]:
            return [
                _rated(frames) for frames in draft_segment(networks.motion, segments(rng, step))
            ]

        self._pool = Pool(draft, seed, size=32, steps_each=_STEPS_PER_SEGMENT)

    def losses(self, rng: Random, step: int) -> dict[str, Tensor]:
        pairs = [rng.choice(self._pool.draw(rng, step)) for _ in range(self._recipe.batch)]
        doubles = [pair for pair in pairs if len(pair.frames) > 1]
        window = 2 if doubles and rng.random() < 0.1 else 1
        pairs = doubles[: (len(pairs) + 1) // 2] if window == 2 else pairs
        crops = [crop for pair in pairs for crop in _crops(rng, pair, window)]
        guide, true = join([guide for guide, _ in crops]), torch.cat([true for _, true in crops])

        # Only masked frames are noised. The sampler starts from the draft and not from the truth,
        # so its states lie on the line between them, and these do too.
        levels = [1.0 if rng.random() < 0.92 else rng.random() for _ in pairs]
        level = true.new_tensor(levels).repeat_interleave(window).view(-1, 1, 1, 1)
        draft, sigma = drafted_luma(guide), level * SIGMA_MAX
        noisy = true[:, :1].lerp(draft, level) + sigma * torch.randn_like(draft)

        recipe, workings = self.network(noisy, sigma, guide, window)
        luma, chroma = compose(recipe, guide, noisy)
        weight = steadying(draft, true)
        error = (luma - true[:, :1]) * weight
        losses = {
            "pixels": absolute(error, 3) + 0.5 * (squared(error) + 1e-6).sqrt().mean(),
            "chroma": absolute((chroma - halve(true[:, 1:])) * weight) * 0.5,
            "steering": absolute((workings.luma - true[:, :1]) * weight, 3) * 0.2,
            "choice": _regret(workings, guide, true, weight) * 0.3,
        }
        if self._one_clip:
            losses["squares"] = (squared(luma - true[:, :1]).mean() + 1e-8).sqrt() * 40
        every = 2 if self._one_clip else 1
        if self._perceptual and step % every == 0:
            # The trunk costs more than the whole denoiser, so it sees two crops of each batch.
            both = (to_rgb(x[:2, :, *MARGIN]) for x in (in_colour(luma, chroma, true), true))
            losses["lpips"] = self._perceptual(*both)[1] * 3 * every * self._recipe.perceptual
        return losses


def _rated(frames: list[tuple[Guide, Tensor]]) -> _Pair:
    guide, true = frames[0]
    return _Pair(frames, difficulty(drafted_luma(guide), true))


def _crops(rng: Random, pair: _Pair, count: int) -> list[tuple[Guide, Tensor]]:
    """The same crop of `count` masked frames, more likely where the draft is worse."""
    top, left = choose_crop(rng, pair.difficulty)
    box = (..., slice(4 * top, 4 * (top + CROP)), slice(4 * left, 4 * (left + CROP)))
    chosen = rng.sample(pair.frames, count)
    return [(guide.crop(top, left, CROP), true[box]) for guide, true in chosen]


def _regret(workings: Workings, guide: Guide, true: Tensor, weight: Tensor) -> Tensor:
    """The expected error of the chosen candidate over the best one's.

    Gradients through a warp see only a pixel away. This reaches candidates at any distance.
    """
    misses = (
        guide.read(guide.quarter, workings.choice.candidates) - halve(halve(true))[:, None, :, None]
    )
    error = misses.abs().sum(2).amin(1).minimum(misses.mean(1).abs().sum(1))
    error = box_blur(error, 1) * weight
    return (workings.choice.logits.softmax(1) * (error - error.amin(1, keepdim=True))).sum(1).mean()
