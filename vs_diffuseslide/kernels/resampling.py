"""Resizing and blurring."""

from functools import lru_cache
from math import ceil

import numpy as np
from torch import Tensor

from .jit import Array, bounded, f32, index, kernel, prange

type Size = tuple[int, int]


@lru_cache(64)
def _taps(source: int, target: int) -> tuple[Array, Array]:
    """The samples that make each one of a resized line, and their weights, as (tap, target)."""
    ratio = source / target
    support, centres = max(ratio, 1), (np.arange(target) + 0.5) * ratio - 0.5
    places = np.floor(centres - support) + 1 + np.arange(ceil(2 * support))[:, None]
    weights = (1 - abs(places - centres) / support).clip(0) * (places >= 0) * (places < source)
    return places.clip(0, source - 1).astype(index), (weights / weights.sum(0)).astype(f32)


def resize(x: Tensor, size: Size) -> Tensor:
    """Resizing across is the slow way, so it is done while there are fewest rows."""
    if size[0] < x.shape[-2]:
        return across(_down(x, size[0]), size[1])
    return _down(across(x, size[1]), size[0])


def _down(x: Tensor, height: int) -> Tensor:
    if height == x.shape[-2]:
        return x
    out = x.new_empty(*x.shape[:-2], height, x.shape[-1])
    _combine_rows(x.flatten(0, -3), out.flatten(0, -3), *_taps(x.shape[-2], height))
    return out


def across(x: Tensor, width: int) -> Tensor:
    if width == x.shape[-1]:
        return x
    out = x.new_empty(*x.shape[:-1], width)
    _combine_columns(x.flatten(0, -2), out.flatten(0, -2), *_taps(x.shape[-1], width))
    return out


@kernel
def _combine_rows(x: Array, out: Array, rows: Array, weights: Array) -> None:
    planes, height, width = out.shape
    for job in prange(planes * height):
        plane, y = job // height, job % height
        made = out[plane, y]
        for tap in range(len(rows)):
            source, weight = x[plane, rows[tap, y]], weights[tap, y]
            for i in range(width):
                made[i] = source[i] * weight + (made[i] if tap else f32(0))


@kernel
def _combine_columns(x: Array, out: Array, columns: Array, weights: Array) -> None:
    for y in prange(len(x)):
        line, made = x[y], out[y]
        if len(made) == 2 * len(line):
            made[0], made[-1] = line[0], line[-1]
            for i in range(len(line) - 1):
                made[2 * i + 1] = f32(0.75) * line[i] + f32(0.25) * line[i + 1]
                made[2 * i + 2] = f32(0.25) * line[i] + f32(0.75) * line[i + 1]
            continue
        for i in range(len(made)):
            made[i] = line[columns[0, i]] * weights[0, i] + line[columns[1, i]] * weights[1, i]
        for tap in range(2, len(columns)):
            for i in range(len(made)):
                made[i] += line[columns[tap, i]] * weights[tap, i]


def halve(x: Tensor) -> Tensor:
    out = x.new_empty(*x.shape[:-2], x.shape[-2] // 2, x.shape[-1] // 2)
    _halve(x.reshape(-1, 2, x.shape[-1]), out.flatten(0, -2))
    return out


@kernel
def _halve(rows: Array, out: Array) -> None:
    for y in prange(len(out)):
        upper, lower = rows[y, 0], rows[y, 1]
        for i in range(out.shape[1]):
            total = upper[2 * i] + lower[2 * i] + upper[2 * i + 1] + lower[2 * i + 1]
            out[y, i] = total * f32(0.25)


def box_blur(x: Tensor, radius: int) -> Tensor:
    out = x.new_empty(x.shape)
    _box_blur(x.flatten(0, -3), out.flatten(0, -3), radius)
    return out


@kernel
def _box_blur(x: Array, out: Array, radius: int) -> None:
    planes, height, width = x.shape
    for plane in prange(planes):
        line = np.empty(width + 2 * radius, f32)
        inner, scale = line[radius : radius + width], f32(1 / (2 * radius + 1) ** 2)
        for y in range(height):
            for step in range(2 * radius + 1):
                source = x[plane, bounded(y + step - radius, 0, height - 1)]
                for i in range(width):
                    inner[i] = source[i] * scale + (inner[i] if step else f32(0))
            for i in range(radius):
                line[i], line[radius + width + i] = inner[0], inner[width - 1]
            made = out[plane, y]
            for step in range(2 * radius + 1):
                shifted = line[step:]
                for i in range(width):
                    made[i] = shifted[i] + (made[i] if step else f32(0))
