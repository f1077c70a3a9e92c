"""Teaching the denoiser to rebuild masked frames."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..models.mivid.denoiser import SIGMA_MAX, Denoiser, Workings, compose, drafted_luma
from ..models.mivid.guide import Guide, join
from ..motion.estimator import MotionEstimator
from ..motion.warp import box_blur, halve, resize, size_of
from .examples import draft_segment, real_segment, synthetic_segment
from .footage import SIZE, Clip
from .perceptual import to_rgb
from .staging import Stage

_CROP = 32
"""The side of a training crop, in cells of four pixels."""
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
        denoiser: Denoiser,
        estimator: MotionEstimator,
        clips: Sequence[Clip],
        seed: int,
        lpips: nn.Module | None = None,
        lpips_weight: float = 0.0,
        batch: int = 6,
    ) -> None:
        self.network, self.estimator, self.clips, self.batch = denoiser, estimator, clips, batch
        self.lpips, self.lpips_weight = lpips, lpips_weight
        self._pool: deque[_Pair] = deque(maxlen=400)
        self._rng = Random(seed)
        self._stage = Stage(self._rng, clips, SIZE)
        self._steps = 0

    def losses(self) -> dict[str, Tensor]:
        rng = self._rng
        if self._steps % (_STEPS_PER_SEGMENT if self._steps > 30 else 1) == 0:
            self._draft_more(rng)
        self._steps += 1
        doubles = [pair for pair in self._pool if len(pair.frames) == 2]
        window = 2 if doubles and rng.random() < 0.1 else 1
        pairs = rng.choices(doubles if window == 2 else self._pool, k=self.batch // window)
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
        # Hard crops would otherwise drown out those that are nearly right, as most footage is.
        weight = ((draft - true[:, :1]).abs().mean((1, 2, 3), keepdim=True) + 0.004).rsqrt() * 7
        error = (luma - true[:, :1]) * weight
        losses = {
            "pixels": _pyramid(error) + 0.5 * (error.square().mean((1, 2, 3)) + 1e-6).sqrt().mean(),
            "chroma": ((chroma - halve(true[:, 1:])) * weight).abs().mean() * 0.5,
            "steering": _pyramid((workings.luma - true[:, :1]) * weight) * 0.2,
            "choice": _regret(workings, true, weight) * 0.3,
        }
        if self.lpips is not None:
            # The trunk costs more than the whole denoiser, so it sees two crops of each batch.
            made = torch.cat([luma, true[:, 1:] + _spread(chroma - halve(true[:, 1:]))], 1)
            both = (to_rgb(x[:2, :, 16:-16, 16:-16]) for x in (made, true))
            losses["lpips"] = self.lpips(*both).float().mean() * self.lpips_weight
        return losses

    def _draft_more(self, rng: Random) -> None:
        synthetic = rng.random() < 0.33
        segment = (
            synthetic_segment(rng, self._stage.scene())
            if synthetic
            else real_segment(rng, self.clips)
        )
        for frames in draft_segment(self.estimator, segment):
            guide, true = frames[0]
            error = halve(halve((drafted_luma(guide) - true[:, :1]).abs()))
            self._pool.append(_Pair(frames, F.avg_pool2d(error, _CROP, 4)[0, 0].cpu()))


def _spread(half: Tensor) -> Tensor:
    height, width = size_of(half)
    return resize(half, (2 * height, 2 * width))


def _crops(rng: Random, pair: _Pair, count: int) -> list[tuple[Guide, Tensor]]:
    """The same crop of `count` masked frames, more likely where the draft is worse."""
    weights = (pair.difficulty.flatten() + 1e-3) ** 1.5
    index = rng.choices(range(len(weights)), weights.tolist())[0]
    top, left = (4 * n for n in divmod(index, pair.difficulty.shape[1]))
    box = (..., slice(4 * top, 4 * (top + _CROP)), slice(4 * left, 4 * (left + _CROP)))
    return [(g.crop(top, left, _CROP), true[box]) for g, true in rng.sample(pair.frames, count)]


def _pyramid(error: Tensor) -> Tensor:
    """The absolute error at three scales, so that it also pulls on what is a few pixels out."""
    half = halve(error)
    return error.abs().mean() + 0.3 * (half.abs().mean() + halve(halve(half)).abs().mean())


def _regret(workings: Workings, true: Tensor, weight: Tensor) -> Tensor:
    """The expected error of the chosen candidate over the best one's.

    Gradients through a warp see only a pixel away. This reaches candidates at any distance.
    """
    misses = workings.options - halve(halve(true))[:, None, :, None]
    error = misses.abs().sum(2).amin(1).minimum(misses.mean(1).abs().sum(1))
    error = box_blur(error, 1) * weight
    return (workings.logits.softmax(1) * (error - error.amin(1, keepdim=True))).sum(1).mean()
