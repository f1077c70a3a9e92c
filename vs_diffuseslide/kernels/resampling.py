"""Resizing, blurring, warping and splatting."""

from functools import lru_cache
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .bicubic import read_row
from .jit import Array, bilinear, bounded, corner, f32, index, inline, kernel, prange

type Size = tuple[int, int]

_BAND = 8
"""Rows that share their working memory."""


@lru_cache(64)
def _taps(source: int, target: int) -> tuple[Array, Array]:
    """The samples that make each one of a resized line, and their weights, as (tap, target)."""
    ratio = source / target
    support, centres = max(ratio, 1), (np.arange(target) + 0.5) * ratio - 0.5
    places = np.floor(centres - support) + 1 + np.arange(ceil(2 * support))[:, None]
    weights = (1 - abs(places - centres) / support).clip(0) * (places >= 0) * (places < source)
    return places.clip(0, source - 1).astype(index), (weights / weights.sum(0)).astype(f32)


def resize(x: Tensor, size: Size) -> Tensor:
    out = x.new_empty(*x.shape[:-2], *size)
    taps = *_taps(x.shape[-2], size[0]), *_taps(x.shape[-1], size[1])
    _resize(x.flatten(0, -3), out.flatten(0, -3), *taps)
    return out


@kernel
def _resize(x: Array, out: Array, rows: Array, tall: Array, columns: Array, wide: Array) -> None:
    planes, height, width = out.shape
    bands = (height + _BAND - 1) // _BAND
    for job in prange(planes * bands):
        plane, line = job // bands, np.empty(x.shape[2], f32)
        for y in range(job % bands * _BAND, min(job % bands * _BAND + _BAND, height)):
            for tap in range(len(rows)):
                source, weight = x[plane, rows[tap, y]], tall[tap, y]
                for i in range(len(line)):
                    line[i] = source[i] * weight + (line[i] if tap else f32(0))
            made = out[plane, y]
            for i in range(width):
                made[i] = line[columns[0, i]] * wide[0, i] + line[columns[1, i]] * wide[1, i]
            for tap in range(2, len(columns)):
                for i in range(width):
                    made[i] += line[columns[tap, i]] * wide[tap, i]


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


@inline
def _stretch(field: Array, y: int, covers: Size, line: Array, out: Array, gain: Any) -> None:  # noqa: ANN401
    """Row `y` of a field that is stretched to the size `covers`."""
    rows, columns = field.shape
    top, bottom, tall = corner((f32(y) + f32(0.5)) * f32(rows / covers[0]) - f32(0.5), rows)
    upper, lower, inner = field[top], field[bottom], line[1:]
    for i in range(columns):
        inner[i] = (upper[i] + tall * (lower[i] - upper[i])) * gain
    line[0], line[columns + 1] = inner[0], inner[columns - 1]
    if columns == covers[1]:
        for i in range(len(out)):
            out[i] = inner[i]
    elif 2 * columns == covers[1] == len(out):
        for i in range(columns):
            out[2 * i] = f32(0.75) * inner[i] + f32(0.25) * line[i]
            out[2 * i + 1] = f32(0.75) * inner[i] + f32(0.25) * inner[i + 1]
    else:
        ratio = f32(columns / covers[1])
        for i in range(len(out)):
            position = (f32(i) + f32(0.5)) * ratio + f32(0.5)
            left = index(position)
            out[i] = line[left] + (position - f32(left)) * (line[left + index(1)] - line[left])


@inline
def _positions(flow: Array, y: int, covers: Size, line: Array, xs: Array, ys: Array) -> None:
    """Where a stretched flow sends each pixel of row `y`."""
    _stretch(flow[0], y, covers, line, xs, f32(covers[1] / flow.shape[2]))
    _stretch(flow[1], y, covers, line, ys, f32(covers[0] / flow.shape[1]))
    for i in range(len(xs)):
        xs[i] += f32(i)
        ys[i] += f32(y)


def warp(source: Tensor, flow: Tensor) -> Tensor:
    """The flow may be smaller than the source."""
    out = source.new_empty(source.shape)
    _warp(source, flow, out)
    return out


@kernel
def _warp(source: Array, flow: Array, out: Array) -> None:
    batch, channels, height, width = source.shape
    bands = (height + _BAND - 1) // _BAND
    for job in prange(batch * bands):
        n, line = job // bands, np.empty(flow.shape[3] + 2, f32)
        xs, ys = np.empty(width, f32), np.empty(width, f32)
        for y in range(job % bands * _BAND, min(job % bands * _BAND + _BAND, height)):
            _positions(flow[n], y, (height, width), line, xs, ys)
            for channel in range(channels):
                plane, made = source[n, channel], out[n, channel, y]
                for i in range(width):
                    made[i] = bilinear(plane, corner(xs[i], width), corner(ys[i], height))


def mix(pair: Tensor, flows: Tensor, share: Tensor, covers: Size) -> Tensor:
    """The fields are stretched to the size `covers`."""
    out = pair.new_empty(1, *pair.shape[1:])
    _mix(pair[:, 0], flows, share[0, 0], out[0, 0], covers)
    return out


@kernel
def _mix(pair: Array, flows: Array, share: Array, out: Array, covers: Size) -> None:
    height, width = out.shape
    for band in prange((height + _BAND - 1) // _BAND):
        line = np.empty(max(flows.shape[3], share.shape[1]) + 2, f32)
        xs, ys, read = np.empty(width, f32), np.empty(width, f32), np.empty((2, width), f32)
        left, top = np.empty(width, np.int32), np.empty(width, np.int32)
        for y in range(band * _BAND, min(band * _BAND + _BAND, height)):
            for key in range(2):
                _positions(flows[key], y, covers, line, xs, ys)
                read_row(pair[key], xs, ys, left, top, read[key])
            _stretch(share, y, covers, line, xs, f32(1))
            for i in range(width):
                out[y, i] = read[0, i] + xs[i] * (read[1, i] - read[0, i])


def crossings(luma: Tensor, changed: Tensor, wanted: Tensor, flows: Tensor, covers: Size) -> Tensor:
    """Only where `wanted`."""
    out = torch.zeros_like(changed)
    _crossings(luma[:, 0], changed[0, 0], wanted[0, 0], flows, out[0, 0], covers)
    return out


@kernel
def _crossings(
    luma: Array, changed: Array, wanted: Array, flows: Array, out: Array, covers: Size
) -> None:
    height, width = out.shape
    for y in prange(height):
        if not wanted[y].any():
            continue
        line, at = np.empty(flows.shape[3] + 2, f32), np.empty((4, width), f32)
        _positions(flows[0], y, covers, line, at[0], at[1])
        _positions(flows[1], y, covers, line, at[2], at[3])
        for i in range(width):
            if wanted[y, i]:
                x0, x1 = (
                    bounded(np.rint(at[0, i]), 0, width - 1),
                    bounded(np.rint(at[2, i]), 0, width - 1),
                )
                y0, y1 = (
                    bounded(np.rint(at[1, i]), 0, height - 1),
                    bounded(np.rint(at[3, i]), 0, height - 1),
                )
                first, second = luma[0, y0, x0], luma[1, y1, x1]
                agreed = abs(first - second) * f32(8) < abs(first + second - f32(2) * luma[0, y, i])
                out[y, i] = agreed | (changed[y0, x0] & changed[y1, x1])


def splat(values: Tensor, flow: Tensor) -> Tensor:
    batch, channels, height, width = values.shape
    sums = values.new_zeros(batch, height + 4, width + 4, channels)
    _splat(values, flow, sums)
    return sums[:, 2:-2, 2:-2].permute(0, 3, 1, 2).contiguous()


@kernel
def _splat(values: Array, flow: Array, sums: Array) -> None:
    batch, channels, height, width = values.shape
    for n in prange(batch):
        for y in range(height):
            for x in range(width):
                left, right, wide = corner(flow[n, 0, y, x] + f32(x + 2), width + 4)
                top, bottom, tall = corner(flow[n, 1, y, x] + f32(y + 2), height + 4)
                for channel in range(channels):
                    value = values[n, channel, y, x]
                    upper, lower = value - value * tall, value * tall
                    sums[n, top, left, channel] += upper - upper * wide
                    sums[n, top, right, channel] += upper * wide
                    sums[n, bottom, left, channel] += lower - lower * wide
                    sums[n, bottom, right, channel] += lower * wide
