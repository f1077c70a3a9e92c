"""Preparing what networks read, and applying what they decide."""

import numpy as np
from torch import Tensor

from .jit import Array, bounded, compressed, decay, f32, index, kernel, log1p, prange
from .resampling import box_blur


def compress(x: Tensor, gain: float) -> Tensor:
    out = x.new_empty(x.shape)
    _compress(x.reshape(-1), out.view(-1), float(gain))
    return out


@kernel
def _compress(x: Array, out: Array, gain: float) -> None:
    for i in prange(len(x)):
        out[i] = compressed(x[i] * gain)


def distances(candidates: Tensor, flow: Tensor, gain: float) -> Tensor:
    out = flow.new_empty(candidates[:, :, 0].shape)
    _distances(candidates.flatten(3), flow.flatten(2), out.flatten(2), float(gain))
    return out


@kernel
def _distances(candidates: Array, flow: Array, out: Array, gain: float) -> None:
    batch, count, cells = out.shape
    for job in prange(batch * count):
        n, k = job // count, job % count
        for i in range(cells):
            x, y = candidates[n, k, 0, i] - flow[n, 0, i], candidates[n, k, 1, i] - flow[n, 1, i]
            out[n, k, i] = log1p(np.sqrt(x * x + y * y + f32(1e-6)) * gain)


def choose(candidates: Tensor, out: Tensor, prior: Tensor) -> Tensor:
    """`out` is channels last. The prior may have one value for each candidate."""
    batch, sides, count, _, height, width = candidates.shape
    flows = out.new_empty(batch, sides, 2, height, width)
    if prior.shape[-1] != width:
        prior = prior.expand(1, count, 1, width)
    _choose(candidates, out.permute(0, 2, 3, 1), prior, flows)
    return flows


@kernel
def _choose(candidates: Array, out: Array, prior: Array, flows: Array) -> None:
    batch, sides, count, _, height, width = candidates.shape
    for job in prange(batch * height):
        n, y = job // height, job % height
        weights, top = np.empty((count, width), f32), np.empty(width, f32)
        for x in range(width):
            for k in range(count):
                weights[k, x] = out[n, y, x, k]
        for k in range(count):
            known = prior[n % len(prior), k, y % prior.shape[2]]
            for x in range(width):
                weights[k, x] += known[x]
                top[x] = max(top[x], weights[k, x]) if k else weights[k, x]
        total = np.empty(width, f32)
        for k in range(count):
            for x in range(width):
                weights[k, x] = decay(weights[k, x] - top[x])
                total[x] = weights[k, x] + (total[x] if k else f32(0))
        for part in range(2 * sides):
            made = flows[n, part // 2, part % 2, y]
            for k in range(count):
                offered = candidates[n, part // 2, k, part % 2, y]
                for x in range(width):
                    made[x] = offered[x] * weights[k, x] + (made[x] if k else f32(0))
            for x in range(width):
                made[x] /= total[x]


def neighbours(x: Tensor, first: Tensor | None, steps: tuple[int, ...]) -> Tensor:
    """`steps` are each neighbour's x and y in turn."""
    lead = 0 if first is None else first.shape[1]
    out = x.new_empty(len(x), lead + len(steps) // 2, *x.shape[1:])
    if first is not None:
        out[:, :lead] = first
    _neighbours(x, np.array(steps), out)
    return out


@kernel
def _neighbours(x: Array, steps: Array, out: Array) -> None:
    batch, channels, height, width = x.shape
    count = len(steps) // 2
    for job in prange(batch * count):
        n, k = job // count, job % count
        across, down = steps[2 * k], steps[2 * k + 1]
        start, stop = min(max(-across, 0), width), max(width - max(across, 0), 0)
        for channel in range(channels):
            for y in range(height):
                source = x[n, channel, bounded(y + down, 0, height - 1)]
                made = out[n, out.shape[1] - count + k, channel, y]
                for i in range(start):
                    made[i] = source[0]
                for i in range(start, stop):
                    made[index(i)] = source[index(i + across)]
                for i in range(stop, width):
                    made[i] = source[width - 1]


def cells(aligned: Tensor, contrast: Tensor) -> Tensor:
    batch, _, _, height, width = aligned.shape
    out = aligned.new_empty(batch, 8, height // 2, width // 2)
    means = aligned.new_empty(batch, 1, height // 2, width // 2)
    _split(aligned[:, :, 0], 1 / contrast.flatten(), out, means[:, 0])
    out[:, :4] -= box_blur(means, 1)
    return out


@kernel
def _split(aligned: Array, gains: Array, out: Array, means: Array) -> None:
    batch, height, width = means.shape
    for job in prange(batch * height):
        n, y = job // height, job % height
        for row in range(2):
            first, second, gain = aligned[n, 0, 2 * y + row], aligned[n, 1, 2 * y + row], gains[n]
            for column in range(2):
                mean, difference = out[n, 2 * row + column, y], out[n, 4 + 2 * row + column, y]
                for x in range(width):
                    a, b = first[index(2 * x + column)], second[index(2 * x + column)]
                    mean[x], difference[x] = (a + b) * f32(0.5) * gain, (b - a) * gain
        for x in range(width):
            total = out[n, 0, y, x] + out[n, 1, y, x] + out[n, 2, y, x] + out[n, 3, y, x]
            means[n, y, x] = total * f32(0.25)


def fine_cues(cells: Tensor, surprise: Tensor, edge: Tensor, mix: Tensor, done: Tensor) -> Tensor:
    """Channels last. A surprise of one value for each frame stands for none."""
    out = cells.new_empty(len(cells), *cells.shape[2:], 16)
    _fine_cues(cells, surprise, edge, mix, done.flatten(), out)
    return out.permute(0, 3, 1, 2)


@kernel
def _fine_cues(
    cells: Array, surprise: Array, edge: Array, mix: Array, done: Array, out: Array
) -> None:
    batch, height, width, _ = out.shape
    for job in prange(batch * height):
        n, y, rows = job // height, job % height, np.zeros((16, width), f32)
        for k in range(8):
            for x in range(width):
                rows[k, x] = compressed(cells[n, k, y, x] * f32(16))
        for k in range(4 if surprise.shape[1] == 4 else 0):
            for x in range(width):
                rows[8 + k, x] = compressed(surprise[n, k, y, x] * f32(16))
        for k in range(2):
            for x in range(width):
                rows[12 + k, x] = compressed(edge[n, k, y, x] * f32(4))
        for x in range(width):
            rows[14, x], rows[15, x] = mix[n, 0, y, x] * f32(0.5), done[n]
        for x in range(width):
            for k in range(16):
                out[n, y, x, k] = rows[k, x]


def apply(out: Tensor, *given: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    batch, _, height, width = out.shape
    flows = out.new_empty(batch, 2, 2, height, width)
    logits, added = (out.new_empty(batch, 1, 2 * height, 2 * width) for _ in range(2))
    _apply(out.permute(0, 2, 3, 1), *given, flows, logits[:, 0], added[:, 0])
    return flows, logits, added


@kernel
def _apply(
    out: Array,
    cells: Array,
    activity: Array,
    flows: Array,
    edge: Array,
    mix: Array,
    t: Array,
    gain: Array,
    moved: Array,
    logits: Array,
    added: Array,
) -> None:
    batch, height, width, _ = out.shape
    for job in prange(batch * height):
        n, y = job // height, job % height
        for k in range(4):
            high, low = k // 2, k % 2
            share, scale = f32(high) - t[n, 0, 0, 0], gain[n, 0, 0, 0]
            for x in range(width):
                step = out[n, y, x, k] + edge[n, low, y, x] * out[n, y, x, 12] * f32(4)
                moved[n, high, low, y, x] = flows[n, high, low, y, x] + step * share
            for x in range(width):
                copied = (
                    out[n, y, x, 13] * cells[n, k, y, x] + out[n, y, x, 14] * cells[n, 4 + k, y, x]
                )
                painted = out[n, y, x, 8 + k] * activity[n, 0, y, x]
                pixel = index(2 * y + high), index(2 * x + low)
                logits[n][pixel] = mix[n, 0, y, x] + out[n, y, x, 4 + k]
                added[n][pixel] = (painted + copied * f32(0.5)) * scale
