"""Finding and scoring candidates for each cell's motion."""

from typing import Any

import numpy as np
from torch import Tensor

from .jit import Array, bilinear, bounded, f32, follow, index, inline, kernel, locate, log1p, prange


def near_peaks(volume: Tensor, moments: Tensor, margin: float) -> tuple[Tensor, Tensor]:
    """Each row's peak, and the moments weighted by how far each score is above peak - margin."""
    rows = volume.flatten(0, 1)
    peaks, sums = rows.new_empty(len(rows)), rows.new_empty(len(rows), 4)
    _near_peaks(rows, moments, margin, peaks, sums)
    return peaks, sums


@kernel
def _near_peaks(rows: Array, moments: Array, margin: float, peaks: Array, sums: Array) -> None:
    for n in prange(len(rows)):
        row, bits, top = rows[n], rows[n].view(np.int32), np.int32(0)
        # Positive floats are in the order of their bits, and integers' maximum vectorises.
        for i in range(len(row)):
            top = max(top, bits[i])
        peak = np.int32(top).view(np.float32) if top else row.max()
        floor, mass, x, y, square = peak - margin, f32(0), f32(0), f32(0), f32(0)
        for i in range(len(row)):
            weight = max(row[i] - floor, f32(0))
            mass += weight
            x += weight * moments[1, i]
            y += weight * moments[2, i]
            square += weight * moments[3, i]
        peaks[n], sums[n, 0], sums[n, 1], sums[n, 2], sums[n, 3] = peak, mass, x, y, square


def look_up(volume: Tensor, candidates: Tensor) -> Tensor:
    batch, count, _, height, width = candidates.shape
    out = volume.new_empty(batch, count, height, width)
    _look_up(volume.view(batch, height, width, -1), candidates, out)
    return out


@kernel
def _look_up(volume: Array, candidates: Array, out: Array) -> None:
    batch, count, height, width = out.shape
    for job in prange(batch * height):
        n, y = job // height, job % height
        xs, ys, at = (
            np.empty((count, width), f32),
            np.empty((count, width), f32),
            np.empty((count, width), index),
        )
        for k in range(count):
            follow(candidates[n, k], y, xs[k], ys[k])
            for x in range(width):  # Outside the picture the score falls to zero within one cell.
                wide = min(max(min(xs[k, x] + f32(1), f32(width) - xs[k, x]), f32(0)), f32(1))
                tall = min(max(min(ys[k, x] + f32(1), f32(height) - ys[k, x]), f32(0)), f32(1))
                out[n, k, y, x] = wide * tall
            locate(xs[k], ys[k], height, width, at[k])
        for x in range(width):
            scores = volume[n, y, x]
            for k in range(count):
                out[n, k, y, x] *= bilinear(scores, at[k, x], width, xs[k, x], ys[k, x])


def mismatch(picture: Tensor, candidates: Tensor) -> Tensor:
    """The batch holds every pair forwards, and then every pair backwards."""
    out = picture.new_empty(candidates[:, :, 0].shape)
    _mismatch(picture.flatten(2), candidates, out)
    return out


@inline
def _read(picture: Array, flow: Array, y: int, work: Array, at: Array) -> None:
    """Row `y` of three flat planes along a flow, into the first three of five rows of `work`."""
    _, height, width = flow.shape
    xs, ys = work[3], work[4]
    follow(flow, y, xs, ys)
    locate(xs, ys, height, width, at)
    for channel in range(3):
        plane, made = picture[channel], work[channel]
        for x in range(width):
            made[x] = bilinear(plane, at[x], width, xs[x], ys[x])


@inline
def _apart(a: Array, b: Array, x: int) -> Any:  # noqa: ANN401
    return abs(a[0, x] - b[0, x]) + abs(a[1, x] - b[1, x]) + abs(a[2, x] - b[2, x])


@kernel
def _mismatch(picture: Array, candidates: Array, out: Array) -> None:
    batch, count, height, width = out.shape
    for job in prange(batch * height):
        n, y = job // height, job % height
        own, other = (
            picture[n, :, y * width : y * width + width].copy(),
            picture[(n + batch // 2) % batch],
        )
        read, at = np.empty((5, width), f32), np.empty(width, index)
        for k in range(count):
            _read(other, candidates[n, k], y, read, at)
            for x in range(width):
                out[n, k, y, x] = log1p(_apart(read, own, x) * f32(20))


def differences(pairs: Tensor, candidates: Tensor) -> Tensor:
    """Between two pictures of three channels, each read along its own flow of each candidate."""
    out = pairs.new_empty(candidates[:, 0, :, 0].shape)
    _differences(pairs.flatten(3), candidates, out)
    return out


@kernel
def _differences(pairs: Array, candidates: Array, out: Array) -> None:
    batch, count, height, width = out.shape
    for job in prange(batch * height):
        n, y = job // height, job % height
        first, second, at = (
            np.empty((5, width), f32),
            np.empty((5, width), f32),
            np.empty(width, index),
        )
        for k in range(count):
            _read(pairs[n, 0], candidates[n, 0, k], y, first, at)
            _read(pairs[n, 1], candidates[n, 1, k], y, second, at)
            for x in range(width):
                out[n, k, y, x] = _apart(first, second, x)


def normal_equations(own: Tensor, moved: Tensor, flow: Tensor) -> Tensor:
    """Lucas and Kanade's five sums for each cell of 2x2 pixels."""
    out = flow.new_empty(len(flow), 5, *flow.shape[2:])
    _normal_equations(own[:, 0], moved[:, 0], flow, out)
    return out


@kernel
def _normal_equations(own: Array, moved: Array, flow: Array, out: Array) -> None:
    batch, height, width = own.shape
    for job in prange(batch * height // 2):
        n, row = job // (height // 2), job % (height // 2)
        line, sums = np.empty(width + 2, f32), np.zeros((5, width), f32)
        for y in range(2 * row, 2 * row + 2):
            up, down = bounded(y - 1, 0, height - 1), bounded(y + 1, 0, height - 1)
            for x in range(width):
                line[x + 1] = own[n, y, x] + moved[n, y, x]
            line[0], line[width + 1] = line[1], line[width]
            for x in range(width):
                gx = (line[x + 2] - line[x]) * f32(0.5)
                gy = (own[n, down, x] + moved[n, down, x] - own[n, up, x] - moved[n, up, x]) * f32(
                    0.5
                )
                error = moved[n, y, x] - own[n, y, x]
                weight = f32(0.25) / (
                    f32(0.003) + f32(0.1) * (gx * gx + gy * gy) + f32(4) * error * error
                )
                sums[0, x] += weight * gx * gx
                sums[1, x] += weight * gx * gy
                sums[2, x] += weight * gy * gy
                sums[3, x] += weight * gx * error
                sums[4, x] += weight * gy * error
        for k in range(5):
            for x in range(width // 2):
                out[n, k, row, x] = sums[k, 2 * x] + sums[k, 2 * x + 1]
        for x in range(width // 2):
            u, v = flow[n, 0, row, x], flow[n, 1, row, x]
            xx, xy, yy = out[n, 0, row, x], out[n, 1, row, x], out[n, 2, row, x]
            out[n, 3, row, x] = xx * u + xy * v - out[n, 3, row, x]
            out[n, 4, row, x] = xy * u + yy * v - out[n, 4, row, x]
