"""Moving pictures along flows. Flows are widened first, and stretched downwards row by row."""

import numpy as np
import torch
from torch import Tensor

from .bicubic import read_row
from .jit import Array, bilinear, bounded, corner, f32, index, inline, kernel, locate, prange
from .resampling import Size, across

_BAND = 8
"""Rows that share their working memory."""


@inline
def _row(field: Array, y: int, height: int, gain: float, offset: float, out: Array) -> None:
    """Row `y` of a field that is stretched to `height`."""
    rows = len(field)
    top, bottom, tall = corner((f32(y) + f32(0.5)) * f32(rows / height) - f32(0.5), rows)
    upper, lower = field[top], field[bottom]
    for i in range(len(out)):
        out[i] = (upper[i] + tall * (lower[i] - upper[i])) * f32(gain) + f32(offset)


@inline
def _positions(flow: Array, y: int, height: int, widened: float, xs: Array, ys: Array) -> None:
    """Where a flow sends each pixel of row `y`."""
    _row(flow[0], y, height, widened, 0.0, xs)
    _row(flow[1], y, height, height / flow.shape[1], float(y), ys)
    for i in range(len(xs)):
        xs[i] += f32(np.int32(i))


def _widen(flow: Tensor, covers: Size) -> tuple[Tensor, int, float]:
    return across(flow, covers[1]), covers[0], covers[1] / flow.shape[-1]


def warp(source: Tensor, flow: Tensor) -> Tensor:
    """The flow may be smaller than the source."""
    out = source.new_empty(source.shape)
    _warp(source.flatten(2), *_widen(flow, (source.shape[2], source.shape[3])), out)
    return out


@kernel
def _warp(source: Array, flow: Array, height: int, widened: float, out: Array) -> None:
    batch, channels, _, width = out.shape
    bands = (height + _BAND - 1) // _BAND
    for job in prange(batch * bands):
        n, xs, ys, at = (
            job // bands,
            np.empty(width, f32),
            np.empty(width, f32),
            np.empty(width, index),
        )
        for y in range(job % bands * _BAND, min(job % bands * _BAND + _BAND, height)):
            _positions(flow[n], y, height, widened, xs, ys)
            locate(xs, ys, height, width, at)
            for channel in range(channels):
                plane, made = source[n, channel], out[n, channel, y]
                for i in range(width):
                    made[i] = bilinear(plane, at[i], width, xs[i], ys[i])


def mix(pairs: list[Tensor], flows: Tensor, share: Tensor, covers: Size) -> list[Tensor]:
    """Of planes that have one size. The fields are stretched to the size `covers`."""
    fields = *_widen(flows, covers), across(share, covers[1])[0, 0]
    outs = [pair.new_empty(1, *pair.shape[1:]) for pair in pairs]
    for pair, out in zip(pairs, outs, strict=True):
        _mix(pair[:, 0], *fields, out[0, 0])
    return outs


@kernel
def _mix(pair: Array, flows: Array, covered: int, widened: float, share: Array, out: Array) -> None:
    height, width = out.shape
    for band in prange((height + _BAND - 1) // _BAND):
        xs, ys, read = np.empty(width, f32), np.empty(width, f32), np.empty((2, width), f32)
        cells, edge = np.empty((3, width), np.int32), np.empty(16, f32)
        for y in range(band * _BAND, min(band * _BAND + _BAND, height)):
            for key in range(2):
                _positions(flows[key], y, covered, widened, xs, ys)
                read_row(pair[key], xs, ys, cells, edge, read[key])
            _row(share, y, covered, 1.0, 0.0, xs)
            for i in range(width):
                out[y, i] = read[0, i] + xs[i] * (read[1, i] - read[0, i])


def crossings(luma: Tensor, changed: Tensor, flows: Tensor, covers: Size) -> Tensor:
    out = torch.empty_like(changed)
    flat = luma.flatten(1), changed.flatten().view(torch.uint8)
    _crossings(*flat, *_widen(flows, covers), out[0, 0].view(torch.uint8))
    return out


@kernel
def _crossings(
    luma: Array, changed: Array, flows: Array, covered: int, widened: float, out: Array
) -> None:
    height, width = out.shape
    for y in prange(height):
        xs, ys, at = np.empty(width, f32), np.empty(width, f32), np.empty((2, width), index)
        for key in range(2):
            _positions(flows[key], y, covered, widened, xs, ys)
            for i in range(width):
                row = bounded(np.rint(ys[i]), 0, height - 1)
                at[key, i] = row * index(width) + bounded(np.rint(xs[i]), 0, width - 1)
        first, second, here, made = luma[0], luma[1], luma[0, y * width :], out[y]
        for i in range(width):
            xs[i], ys[i] = first[at[0, i]], second[at[1, i]]
            made[i] = changed[at[0, i]] & changed[at[1, i]]
        for i in range(width):
            made[i] |= abs(xs[i] - ys[i]) * f32(8) < abs(xs[i] + ys[i] - f32(2) * here[i])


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
