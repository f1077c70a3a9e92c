"""Training the restorer on a motion model's predictions."""

from collections.abc import Sequence
from functools import partial
from random import Random

import torch
from torch import Tensor
from torch.nn import functional as F

from ...models.restorer import Restorer, detail_of
from ...ops.filters import blur, high_pass, size_of
from ...ops.pairs import twice
from ...ops.synthesis import Synthesis, compose
from ..data.clips import PLANES
from ..data.grading import grain_like
from ..data.scenes import Batch
from ..losses.patches import worst_patches
from ..losses.perceptual import Perceptual

type Prediction = tuple[Batch, Synthesis]

_CELL = 32
"""The side in pixels of the windows over which detail energy is compared."""
_FLOOR = (0.4 / 255) ** 2
"""Detail that is weaker than this cannot be seen."""
_AIMS = 0.945, 0.965
"""The fraction of the target's RMS detail to aim for, in texture and grain. The rest costs most."""
_GRAINY = 0.35
"""The share of examples that are given more grain, of 1 to 12 levels."""
_DETAIL, _GRAIN, _LPIPS = 1.0, 12.0, 12.0
"""Loss weights for detail energy, for grain within that, and for LPIPS. Pixels have 1."""


class RestorerTask:
    critic = None

    def __init__(
        self, restorer: Restorer, examples: Sequence[Prediction], perceptual: Perceptual
    ) -> None:
        self.network, self._examples, self._perceptual = restorer, examples, perceptual

    def draw(self, rng: Random, step: int) -> Prediction:
        return rng.choice(self._examples)

    def losses(self, draw: Prediction) -> dict[str, Tensor]:
        batch, synthesis = _with_grain(draw[0]), draw[1]
        restore = partial(self.network, detail_of(batch.sources[0]), synthesis, batch.t)
        blend = compose(synthesis, batch.sources, batch.t, PLANES)[0]
        prediction = compose(synthesis, batch.sources, batch.t, PLANES, restore=restore)
        target = batch.target[0]
        error = (prediction[0] - target).square().mean((1, 2, 3))
        lpips = self._perceptual(*worst_patches(prediction, batch.target, size_of(target)))[1]
        return {
            "pixels": (error + 2 * _FLOOR).log().mean(),  # Log MSE, as in PSNR.
            "detail": _DETAIL * _detail_loss(prediction[0], blend, target),
            "lpips": _LPIPS * lpips,
        }


def _with_grain(batch: Batch) -> Batch:
    chance, level, coarse = torch.rand(3, *batch.t.shape, device=batch.t.device)
    strength, coarse = (chance < _GRAINY) * 12**level / 255, (coarse * 2 - 1).clamp_min(0)
    (pair, *pair_chroma), (target, *target_chroma) = batch.sources, batch.target
    return batch._replace(
        sources=[pair + grain_like(pair, twice(coarse)) * twice(strength), *pair_chroma],
        target=[target + grain_like(target, coarse) * strength, *target_chroma],
    )


def _amount(x: Tensor) -> Tensor:
    return F.avg_pool2d(x.square(), _CELL, _CELL // 2) + _FLOOR


def _detail_loss(prediction: Tensor, blend: Tensor, target: Tensor) -> Tensor:
    """Smooth L1 on the log energy of detail, in three frequency bands.

    It weighs most in grain, where only fine detail is wrong, and least in ghosts, which stay soft.
    """

    def bands(x: Tensor) -> Tensor:
        finest = F.pad(x.diff(dim=2).diff(dim=3), (0, 1, 0, 1)) / 2
        return _amount(torch.cat([finest, high_pass(x), x - blur(x, 2)], 1)).log()

    coarse, fine = _amount(blur(blur(blend - target, 2), 2)), _amount(target - blur(target, 2))
    unforeseen = _amount(high_pass(blend - target)) / (_amount(high_pass(target)) + 4 * _FLOOR)
    grain, agreement = unforeseen.clamp_max(1) ** 4, 1 / (1 + (coarse / fine / 0.15).square())
    wanted = bands(target) + 2 * (_AIMS[0] + (_AIMS[1] - _AIMS[0]) * grain).log()
    miss = F.smooth_l1_loss(bands(prediction), wanted, reduction="none", beta=0.1)
    return (miss * (1 + _GRAIN * grain) * agreement).mean()
