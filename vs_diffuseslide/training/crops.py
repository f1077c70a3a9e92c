"""The small parts of frames that the denoiser learns from."""

from random import Random

import torch
from torch import Tensor
from torch.nn import functional as F

from ..motion.warp import halve, resize, size_of

CROP = 32
"""The side of one, in cells of four pixels."""
MARGIN = (slice(16, -16),) * 2
"""Cuts off the pixels that a network has no surroundings for."""
_STRIDE = 4


def difficulty(luma: Tensor, true: Tensor) -> Tensor:
    """The error in each possible crop."""
    return F.avg_pool2d(halve(halve((luma - true[:, :1]).abs())), CROP, _STRIDE)[0, 0].cpu()


def choose_crop(rng: Random, errors: Tensor) -> tuple[int, int]:
    """Its top and left cell. It is more likely where the error is larger."""
    weights = (errors.flatten() + 1e-3) ** 1.5
    row, column = divmod(rng.choices(range(len(weights)), weights.tolist())[0], errors.shape[1])
    return row * _STRIDE, column * _STRIDE


def steadying(luma: Tensor, true: Tensor) -> Tensor:
    """Weights that keep hard crops from drowning out those that are nearly right, as most are."""
    return ((luma - true[:, :1]).abs().mean((1, 2, 3), keepdim=True) + 0.004).rsqrt() * 7


def in_colour(luma: Tensor, chroma: Tensor, true: Tensor) -> Tensor:
    """A whole picture, whose chroma is as far from the true one's as the half-size `chroma` is."""
    return torch.cat([luma, true[:, 1:] + resize(chroma - halve(true[:, 1:]), size_of(luma))], 1)
