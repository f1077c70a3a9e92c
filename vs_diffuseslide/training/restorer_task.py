"""Teaching the restorer, on what a motion model makes. That model stays as it is."""

from functools import partial
from random import Random

import torch
from torch import Tensor
from torch.nn import functional as F

from ..models.restorer import Restorer, detail_of
from ..ops.filters import blur, high_pass
from ..ops.layout import Layout, Planes
from ..ops.synthesis import Synthesis, compose
from .motion_task import Draws, MotionTask
from .patches import worst_patches
from .perceptual import Perceptual
from .recipe import Recipe
from .scenes import Batch

_LAYOUT = Layout("yuv", None)
_CELL = 32
"""Amounts of detail are compared over this many pixels each way."""
_FLOOR = (0.3 / 255) ** 2
_PIXELS, _DETAIL, _LPIPS = 1.0, 1.0, 1.0


class RestorerTask:
    critic = None

    def __init__(
        self, restorer: Restorer, task: MotionTask, recipe: Recipe, perceptual: Perceptual | None
    ) -> None:
        self.network, self._task, self._recipe = restorer, task, recipe
        self._perceptual = perceptual

    def draw(self, rng: Random, step: int) -> Draws:
        return self._task.draw(rng, step)

    def losses(self, draws: Draws) -> dict[str, Tensor]:
        each = [self.batch_losses(*both) for both in self._task.syntheses(draws)]
        return {name: torch.stack([x[name] for x in each]).mean() for name in each[0]}

    def batch_losses(self, batch: Batch, synthesis: Synthesis) -> dict[str, Tensor]:
        restore = partial(self.network, detail_of(batch.sources[0]), synthesis, batch.t)
        blend: Planes = compose(synthesis, batch.sources, batch.t, _LAYOUT)
        made = compose(synthesis, batch.sources, batch.t, _LAYOUT, restore=restore)
        true = batch.target[0]
        error = (made[0] - true).square().mean((1, 2, 3))
        losses = {
            "pixels": _PIXELS * (error + 4 * _FLOOR).log().mean(),  # As PSNR is taken.
            "detail": _DETAIL * _detail_loss(made[0], true, _agreement(blend[0], true)),
        }
        if self._perceptual:
            lpips = self._perceptual(*worst_patches(made, batch.target, self._recipe.size))[1]
            losses["lpips"] = _LPIPS * self._recipe.perceptual * lpips
        return losses


def _amount(x: Tensor) -> Tensor:
    return F.avg_pool2d(x.square(), _CELL, _CELL // 2) + _FLOOR


def _agreement(blend: Tensor, true: Tensor) -> Tensor:
    """1 where only fine detail is wrong, and 0 in a ghost, whose edges must not be sharpened."""
    coarse, fine = _amount(blur(blur(blend - true, 2), 2)), _amount(true - blur(true, 2))
    return 1 / (1 + (coarse / fine / 0.35).square())


def _detail_loss(made: Tensor, true: Tensor, weight: Tensor) -> Tensor:
    """How far the amount of detail is from the true one, at three scales."""

    def bands(x: Tensor) -> Tensor:
        finest = F.pad(x.diff(dim=2).diff(dim=3), (0, 1, 0, 1)) / 2
        return _amount(torch.cat([finest, high_pass(x), x - blur(x, 2)], 1)).log()

    return (F.smooth_l1_loss(bands(made), bands(true), reduction="none", beta=0.1) * weight).mean()
