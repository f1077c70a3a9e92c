"""Comparing and laying rigid patches. All of a patch lies at one place between samples."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .jit import Array, bounded, f32, inline, kernel, prange

at = np.uint64


@inline
def _split(position: Any) -> tuple[Any, Any]:  # noqa: ANN401
    whole = np.floor(position)
    return np.int64(np.int32(whole)), position - whole


@inline
def _copy(picture: Array, top: Array, left: Array, rows: int, columns: int, out: Array) -> None:
    """A block of a (height, width, channels) picture, whose border is repeated, as one run."""
    height, width, channels = picture.shape
    flat, run = picture.reshape(-1), columns * channels
    for y in range(rows):
        row = np.int64(bounded(top + y, 0, height - 1)) * width
        if 0 <= left <= width - columns:
            for i in range(run):
                out[at(y * run + i)] = flat[at(channels * (row + left) + i)]
        else:
            for i in range(run):
                x = bounded(left + i // channels, 0, width - 1)
                out[y * run + i] = flat[channels * (row + x) + i % channels]


def moments(made: Tensor, keys: Tensor, candidates: Tensor, amount: Tensor, pitch: int) -> Tensor:
    out = made.new_zeros(*candidates.shape[:2], 4, *amount.shape[2:])
    # Which of a block's samples are each channel's. Its last column is only for interpolating.
    counts = torch.zeros(3, 2 * pitch, 2 * pitch + 1, 3)
    counts[:, :, :-1] = torch.eye(3)[:, None, None] / (2 * pitch) ** 2
    pictures = made[0].permute(1, 2, 0), keys.permute(0, 2, 3, 1)
    _moments(*pictures, candidates, amount[0, 0], counts.flatten(1), pitch, out)
    return out


@inline
def _compare(own: Array, read: Array, wide: Any, tall: Any, run: int, counts: Array) -> Any:  # noqa: ANN401
    first, second, third, square = f32(0), f32(0), f32(0), f32(0)
    for i in range(counts.shape[1]):
        upper = read[i] + wide * (read[at(i + 3)] - read[i])
        lower = read[at(i + run)] + wide * (read[at(i + run + 3)] - read[at(i + run)])
        miss = own[i] - upper - tall * (lower - upper)
        a, b, c = counts[0, i] * miss, counts[1, i] * miss, counts[2, i] * miss
        first, second, third = first + a, second + b, third + c
        square += (a + b + c) * miss
    return first, second, third, square


@kernel
def _moments(
    made: Array, keys: Array, flows: Array, amount: Array, counts: Array, pitch: int, out: Array
) -> None:
    side = 2 * pitch + 1
    for row in prange(len(amount)):
        own, read = np.empty(3 * side**2, f32), np.zeros(3 * side**2 + 3, f32)
        for column in np.flatnonzero(amount[row]):
            top, left = pitch * (np.int64(row) - 1), pitch * (column - 1)
            _copy(made, top, left, side, side, own)
            for key in range(2):
                for n in range(flows.shape[1]):
                    x, wide = _split(flows[key, n, 0, row, column])
                    y, tall = _split(flows[key, n, 1, row, column])
                    _copy(keys[key], top + y, left + x, side, side, read)
                    sums = _compare(own, read, wide, tall, 3 * side, counts)
                    for channel in range(4):
                        out[key, n, channel, row, column] = sums[channel]


def lay(
    plane: Tensor,
    keys: Tensor,
    fields: Tensor,
    rows: tuple[Tensor, Tensor],
    columns: tuple[Tensor, Tensor],
) -> Tensor:
    def starts(before: Tensor, count: int) -> Tensor:
        """The first pixel of each patch. It ends where the next but one starts."""
        return torch.searchsorted(before, torch.arange(-1, count + 1))

    out = plane.new_empty(plane.shape)
    tops, lefts = starts(rows[0], fields.shape[2]), starts(columns[0], fields.shape[3])
    grid = tops, rows[1], lefts, columns[1], int((lefts[2:] - lefts[:-2]).max())
    _lay(plane[0, 0], keys[:, 0, ..., None], fields, *grid, out[0, 0])
    return out


@inline
def _cubic(t: Any) -> tuple[Any, Any, Any, Any]:  # noqa: ANN401
    """The weights of four samples, as torch has them."""
    s = f32(1) - t
    near, far = (f32(1.25) * t - f32(2.25)) * t * t, (f32(1.25) * s - f32(2.25)) * s * s
    return f32(-0.75) * t * s * s, near + f32(1), far + f32(1), f32(-0.75) * s * t * t


@inline
def _add_patch(
    key: Array, patch: Array, top: int, left: int, window: Array, room: Array, sums: Array
) -> None:
    """The last two rows of `sums` take its weight and its amount."""
    height, span, run = len(sums) - 2, len(window), len(window) + 3
    (x, wide), (y, tall) = _split(patch[0]), _split(patch[1])
    weight, level, amount = patch[2], patch[3], patch[4]
    block, lines = room[0], room[1]
    _copy(key, top + y - 1, left + x - 1, height + 3, run, block)
    a, b, c, d = _cubic(tall)
    for i in range(height * run):
        upper = a * block[i] + b * block[at(i + run)]
        lines[i] = upper + c * block[at(i + 2 * run)] + d * block[at(i + 3 * run)]
    a, b, c, d = _cubic(wide)
    for i in range(height * run - 3):
        block[i] = a * lines[i] + b * lines[i + 1] + c * lines[i + 2] + d * lines[i + 3] + level
    for row in range(height):
        for i in range(span):
            sums[row, at(left + i)] += block[at(row * run + i)] * window[i] * weight
    for i in range(span):
        sums[height, at(left + i)] += window[i] * weight
        sums[height + 1, at(left + i)] += window[i] * amount


@kernel
def _lay(
    plane: Array,
    keys: Array,
    fields: Array,
    tops: Array,
    downs: Array,
    lefts: Array,
    overs: Array,
    widest: int,
    out: Array,
) -> None:
    width = out.shape[1]
    for band in prange(fields.shape[2] - 1):
        top, height = tops[band + 1], tops[band + 2] - tops[band + 1]
        # The patches of one row share their window downwards, so each row is summed by itself.
        sums = np.zeros((2, height + 2, width), f32)
        room, window = np.empty((2, (height + 3) * (widest + 3)), f32), np.empty(widest, f32)
        for half in range(2):
            patches = fields[:, :, np.int64(band) + half]
            for column in np.flatnonzero(patches[0, 4]):
                left, middle, right = lefts[column], lefts[column + 1], lefts[column + 2]
                for x in range(left, right):
                    window[x - left] = overs[x] if x < middle else f32(1) - overs[x]
                for key in range(2):
                    patch, fade = patches[key, :, column], window[: right - left]
                    _add_patch(keys[key], patch, top, left, fade, room, sums[half])
        for row in range(height):
            below = downs[top + row]
            above = f32(1) - below
            for i in range(width):
                own = plane[top + row, i]
                total = above * sums[0, height, i] + below * sums[1, height, i]
                covered = above * sums[0, height + 1, i] + below * sums[1, height + 1, i]
                change = above * sums[0, row, i] + below * sums[1, row, i] - own * total
                out[top + row, i] = own + change * covered * f32(0.5) / (total + f32(1e-30))
