"""Teaching the restorer, on what a motion model has made."""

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

type Made = tuple[Batch, Synthesis]

_CELL = 32
"""Amounts of detail are compared over this many pixels each way."""
_FLOOR = (0.4 / 255) ** 2
"""Detail that is weaker than this cannot be seen."""
_AIMS = 0.945, 0.965
"""The share of the true detail that is wanted, in texture and in grain. The last costs most."""
_GRAINY = 0.35
"""The share of examples that are given more grain, of 1 to 12 levels."""
_DETAIL, _GRAIN, _LPIPS = 1.0, 12.0, 12.0
"""The weights of the amount of detail, of grain within that, and of LPIPS. Pixels have 1."""


class RestorerTask:
    critic = None

    def __init__(self, restorer: Restorer, made: Sequence[Made], perceptual: Perceptual) -> None:
        self.network, self._made, self._perceptual = restorer, made, perceptual

    def draw(self, rng: Random, step: int) -> Made:
        return rng.choice(self._made)

    def losses(self, draw: Made) -> dict[str, Tensor]:
        batch, synthesis = _with_grain(draw[0]), draw[1]
        restore = partial(self.network, detail_of(batch.sources[0]), synthesis, batch.t)
        blend = compose(synthesis, batch.sources, batch.t, PLANES)[0]
        made = compose(synthesis, batch.sources, batch.t, PLANES, restore=restore)
        true = batch.target[0]
        error = (made[0] - true).square().mean((1, 2, 3))
        lpips = self._perceptual(*worst_patches(made, batch.target, size_of(true)))[1]
        return {
            "pixels": (error + 2 * _FLOOR).log().mean(),  # As PSNR is taken.
            "detail": _DETAIL * _detail_loss(made[0], blend, true),
            "lpips": _LPIPS * lpips,
        }


def _with_grain(batch: Batch) -> Batch:
    chance, level, coarse = torch.rand(3, *batch.t.shape, device=batch.t.device)
    strength, coarse = (chance < _GRAINY) * 12**level / 255, (coarse * 2 - 1).clamp_min(0)
    (pair, *pair_chroma), (true, *true_chroma) = batch.sources, batch.target
    return batch._replace(
        sources=[pair + grain_like(pair, twice(coarse)) * twice(strength), *pair_chroma],
        target=[true + grain_like(true, coarse) * strength, *true_chroma],
    )


def _amount(x: Tensor) -> Tensor:
    return F.avg_pool2d(x.square(), _CELL, _CELL // 2) + _FLOOR


def _detail_loss(made: Tensor, blend: Tensor, true: Tensor) -> Tensor:
    """How far the amount of detail is from the wanted one, at three scales.

    It counts most in grain, where only fine detail is wrong, and not in a ghost, which stays soft.
    """

    def bands(x: Tensor) -> Tensor:
        finest = F.pad(x.diff(dim=2).diff(dim=3), (0, 1, 0, 1)) / 2
        return _amount(torch.cat([finest, high_pass(x), x - blur(x, 2)], 1)).log()

    coarse, fine = _amount(blur(blur(blend - true, 2), 2)), _amount(true - blur(true, 2))
    unforeseen = _amount(high_pass(blend - true)) / (_amount(high_pass(true)) + 4 * _FLOOR)
    grain, agreement = unforeseen.clamp_max(1) ** 4, 1 / (1 + (coarse / fine / 0.15).square())
    wanted = bands(true) + 2 * (_AIMS[0] + (_AIMS[1] - _AIMS[0]) * grain).log()
    miss = F.smooth_l1_loss(bands(made), wanted, reduction="none", beta=0.1)
    return (miss * (1 + _GRAIN * grain) * agreement).mean()
