"""MiVID's diffusion: DDPM on the masked frames of a segment, with the visible frames clamped."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import torch
from torch import Tensor

LEVELS = 1000

type PredictNoise = Callable[[Tensor, float], Tensor]
"""Maps a noisy segment and its alpha-bar to the noise in its masked frames."""


@cache
def signal_shares() -> list[float]:
    """The paper's alpha-bar at levels 0 to `LEVELS`, on DDPM's linear schedule."""
    betas = torch.linspace(1e-4, 0.02, LEVELS, dtype=torch.float64, device="cpu")
    return [1.0, *(1 - betas).cumprod(0).tolist()]


def add_noise(clean: Tensor, masked: Tensor, noise: Tensor, signal: Tensor | float) -> Tensor:
    """Equation 5."""
    return torch.where(masked, signal**0.5 * clean + (1 - signal) ** 0.5 * noise, clean)


def remove_noise(noisy: Tensor, noise: Tensor, signal: Tensor | float) -> Tensor:
    """Equation 7."""
    return (noisy - (1 - signal) ** 0.5 * noise) / signal**0.5


def sample_ancestrally(
    frames: Tensor, masked: Tensor, predict: PredictNoise, steps: int, draw: Callable[[int], Tensor]
) -> Tensor:
    """Equations 10 to 14, at `steps` evenly spaced levels. `draw(level)` is unit noise."""
    levels = [round(LEVELS * step / steps) for step in range(steps, -1, -1)]
    z = torch.where(masked, draw(LEVELS), frames)
    for level, lower in pairwise(levels):
        signal, after = signal_shares()[level], signal_shares()[lower]
        alpha = signal / after
        clean = remove_noise(z, predict(z, signal), signal)
        z = (after**0.5 * (1 - alpha) * clean + alpha**0.5 * (1 - after) * z) / (1 - signal)
        if lower:
            z += draw(lower) * ((1 - alpha) * (1 - after) / (1 - signal)) ** 0.5
        z = torch.where(masked, z, frames)
    return z
