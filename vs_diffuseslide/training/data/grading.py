"""Photometric augmentation: colour grades, fades, flashes, highlights, grain and black bars."""

import math

import torch
from torch import Tensor

from ...ops.filters import blur, halve, size_of
from ...ops.layout import Planes
from ...ops.warp import axis

_BLACK, _RANGE = 16 / 255, 219 / 255
DRAWS = 22
"""Uniform random numbers for each example."""


def grade(frames: Tensor, times: Tensor, draws: Tensor) -> Tensor:
    """(examples, times, 3, H, W) frames. The first two times are 0 and 1, and the last is t."""
    y, u, v = frames.unbind(2)
    each, times = iter(draws[..., None, None, None].unbind(1)), times[..., None, None]

    def draw() -> Tensor:
        return next(each)

    def sometimes(chance: float) -> Tensor:
        return (draw() < chance).float()

    graded = sometimes(0.6)
    y = ((y - _BLACK).clamp_min(1e-4) / _RANGE) ** (1 + graded * (draw() - 0.45) * 0.9)
    y = y * (1 - graded * (draw() ** 2 * 0.7 - 0.15)) + graded * (draw() - 0.7).clamp_min(0) * 0.6
    hue = graded * (draw() - 0.5) * 2 * math.pi * sometimes(0.5)
    saturation = (1 + graded * (draw() - 0.5) * 1.4) * sometimes(0.95)
    cos, sin = hue.cos(), hue.sin()
    u, v = (u * cos - v * sin) * saturation, (u * sin + v * cos) * saturation
    levels = 3 + draw() * 5  # A cartoon's flat colours.
    steps = ((y * levels).floor() + (((y * levels).frac() - 0.5) * 8 + 0.5).clamp(0, 1)) / levels
    y = y.lerp(steps, sometimes(0.06))
    fade = 1 + sometimes(0.1) * (draw() - 0.5) * 0.4 * (times - 0.5)
    flash = 1 + sometimes(0.02) * (1 - times.abs()).clamp_min(0) * 0.6
    light = fade.clamp_min(0) * flash
    grain = grain_like(y, (draw() * 2 - 1).clamp_min(0)) * sometimes(0.25) * draw() ** 2 * 0.04
    y = (_BLACK + y * light * _RANGE + grain).clamp(0, 1)
    y = y + sometimes(0.03) * (y - 0.7).clamp_min(0).square() * 10  # Highlights beyond white.

    (height, width), which, thickness, both = size_of(y), draw(), draw(), sometimes(0.6)
    rows = (thickness * 15).floor() * 2 * (which < 0.08)
    columns = (thickness * 20).floor() * 2 * (which > 0.96)
    row, column = axis(height, y)[:, None], axis(width, y)
    letterbox = (row < rows) | (row >= height - rows * both)
    pillarbox = (column < columns) | (column >= width - columns * both)
    bar = letterbox | pillarbox
    u, v = ((x * light).masked_fill(bar, 0) for x in (u, v))
    return torch.stack([y.masked_fill(bar, _BLACK), u, v], 2)


def grain_like(x: Tensor, coarseness: Tensor) -> Tensor:
    """Noise of about unit variance: white at a `coarseness` of 0, and three pixels wide at 1."""
    grain = torch.randn_like(x)
    return grain.lerp(blur(grain) * 3, coarseness)


def to_420(frames: Tensor) -> Planes:
    """(N, 3, H, W) to 4:2:0 planes, quantised to 8 bits."""
    luma, chroma = frames[:, :1], halve(frames[:, 1:]).clamp(-0.5, 0.5)
    return [(x * 255).round() / 255 for x in (luma, *chroma.split(1, 1))]
