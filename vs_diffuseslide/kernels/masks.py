"""Masks of single pixels, as bytes."""

import numpy as np
import torch
from torch import Tensor

from .jit import Array, bounded, f32, kernel, prange


def differ(first: Tensor, second: Tensor, limit: float) -> Tensor:
    out = torch.empty(first.shape, dtype=torch.uint8)
    _differ(first.flatten(), second.flatten(), limit, out.flatten())
    return out.view(torch.bool)


@kernel
def _differ(first: Array, second: Array, limit: float, out: Array) -> None:
    for i in prange(len(out)):
        out[i] = abs(first[i] - second[i]) > limit


def mean_at(mask: Tensor, x: Tensor, radius: int) -> Tensor:
    out = torch.zeros_like(x)
    _mean_at(mask.view(torch.uint8)[0, 0], x[0, 0], radius, out[0, 0])
    return out


@kernel
def _mean_at(mask: Array, x: Array, radius: int, out: Array) -> None:
    height, width = x.shape
    for y in prange(height):
        for i in np.flatnonzero(mask[y]):
            total = f32(0)
            for row in range(y - radius, y + radius + 1):
                line = x[bounded(row, 0, height - 1)]
                for column in range(i - radius, i + radius + 1):
                    total += line[bounded(column, 0, width - 1)]
            out[y, i] = total / f32((2 * radius + 1) ** 2)


def grow(mask: Tensor, radius: int) -> Tensor:
    out = torch.empty(mask.shape, dtype=torch.uint8)
    _grow(mask.view(torch.uint8).flatten(0, 1), radius, out.flatten(0, 1))
    return out.view(torch.bool)


@kernel
def _grow(mask: Array, radius: int, out: Array) -> None:
    planes, height, width = mask.shape
    for job in prange(planes * height):
        plane, y, line = job // height, job % height, np.zeros(width + 2 * radius, np.uint8)
        inner, made = line[radius:], out[plane, y]
        for row in range(max(y - radius, 0), min(y + radius + 1, height)):
            source = mask[plane, row]
            for i in range(width):
                inner[i] |= source[i]
        for i in range(width):
            made[i] = line[i]
        for step in range(1, 2 * radius + 1):
            shifted = line[step:]
            for i in range(width):
                made[i] |= shifted[i]
