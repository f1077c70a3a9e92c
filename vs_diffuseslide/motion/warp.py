"""Resampling pictures and flows."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from .. import kernels

type Size = tuple[int, int]
"""Height and width."""

_FIXED_POINT = 2.0**26


def size_of(x: Tensor) -> Size:
    return x.shape[-2], x.shape[-1]


def pixel_grid(like: Tensor) -> Tensor:
    """Each pixel's own x and y, as (1, 2, height, width)."""
    ys, xs = (torch.arange(n, device=like.device, dtype=torch.float32) for n in size_of(like))
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"))[None]


@lru_cache(512)
@torch.inference_mode(False)
def constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Kept on the device, because a GPU has to catch up before it takes a copy."""
    return torch.tensor(values, dtype=torch.float32, device=device)


def per_keyframe(first: float, second: float, like: Tensor) -> Tensor:
    """A pair of factors that broadcasts over a batch of two."""
    return constant((first, second), like.device).view(2, 1, 1, 1)


def per_axis(x: float, y: float, like: Tensor) -> Tensor:
    """A pair of factors that broadcasts over a flow."""
    return constant((x, y), like.device).view(2, 1, 1)


def to_unit(points: Tensor, size: Size) -> Tensor:
    """Pixel positions as positions from -1 to 1, which mean the same at every resolution."""
    scale = per_axis(2 / size[1], 2 / size[0], points)
    return torch.addcmul(scale / 2 - 1, points, scale)


def displace_(moves: Tensor) -> Tensor:
    """Turn moves in unit lengths into unit positions, in place."""
    height, width = size_of(moves)
    xs, ys = ((torch.arange(n, device=moves.device) * 2 + 1) / n - 1 for n in (width, height))
    moves[..., 0, :, :] += xs
    moves[..., 1, :, :] += ys[:, None]
    return moves


def reached(flow: Tensor) -> Tensor:
    """The unit position that each pixel is sent to."""
    height, width = size_of(flow)
    return displace_(flow * per_axis(2 / width, 2 / height, flow))


def sample(source: Tensor, unit: Tensor, mode: str = "bilinear") -> Tensor:
    """Read `source` at unit positions. Positions outside it read its border."""
    return F.grid_sample(source, unit.permute(0, 2, 3, 1), mode, "border", align_corners=False)


def warp(source: Tensor, flow: Tensor) -> Tensor:
    """Read `source` where `flow` points. A flow of another size is resized to fit."""
    if (
        kernels.suit(source, flow)
        and flow.shape[-2] <= source.shape[-2]
        and min(size_of(source)) > 1
    ):
        return kernels.warping.warp(source, flow)
    return sample(source, reached(resize_flow(flow, size_of(source))))


def splat(values: Tensor, flow: Tensor) -> Tensor:
    """Move each cell's values along the flow, and share them among the four nearest cells.

    The sums are integers, whose order cannot matter, so a GPU's atomic adds repeat exactly.
    """
    if kernels.suit(values, flow):
        return kernels.warping.splat(values, flow)
    batch, channels, height, width = values.shape
    x, y = (flow + pixel_grid(flow)).unbind(1)
    # A margin of two cells collects whatever leaves the frame.
    x, y = x.clamp(-2, width) + 2, y.clamp(-2, height) + 2
    left, top = x.floor(), y.floor()
    rows, columns = height + 4, width + 4
    frames = torch.arange(batch, device=flow.device).view(-1, 1, 1)
    corner = ((frames * rows + top.long()) * columns + left.long()).flatten()
    right, below = (x - left).flatten(), (y - top).flatten()
    scaled = values.transpose(0, 1).flatten(1) * _FIXED_POINT
    sums = corner.new_zeros(channels, batch * rows * columns)
    for row, tall in ((0, 1 - below), (columns, below)):
        for column, wide in ((0, 1 - right), (1, right)):
            index = (corner + (row + column)).expand(channels, -1)
            sums.scatter_add_(1, index, (scaled * (tall * wide)).long())
    inner = sums.view(channels, batch, rows, columns)[..., 2:-2, 2:-2]
    return inner.transpose(0, 1).float().contiguous() / _FIXED_POINT


def inside(unit: Tensor) -> Tensor:
    """1 where a unit position lies in the frame, else 0."""
    return torch.maximum(*unit.abs().split(1, 1)).le_(1)


def resize(x: Tensor, size: Size) -> Tensor:
    if size_of(x) == size:
        return x
    if kernels.suit(x):
        return kernels.resampling.resize(x, size)
    shrinking = size[0] < x.shape[-2] or size[1] < x.shape[-1]
    return F.interpolate(x, size, mode="bilinear", antialias=shrinking)


def resize_flow(flow: Tensor, size: Size) -> Tensor:
    height, width = size_of(flow)
    if (height, width) == size:
        return flow
    return resize(flow * per_axis(size[1] / width, size[0] / height, flow), size)


def fit(size: Size, least: int, most: int, multiple: int = 16) -> Size:
    """The size of about the same shape with `least` to `most` pixels and round sides."""
    area = size[0] * size[1]
    scale = (min(max(area, least), most) / area) ** 0.5
    height, width = (max(2, round(n * scale / multiple)) * multiple for n in size)
    return height, width


def box_blur(x: Tensor, radius: int) -> Tensor:
    """The mean over a square window, with the border repeated."""
    if kernels.suit(x):
        return kernels.resampling.box_blur(x, radius)
    height, width = size_of(x)
    padded = F.pad(x, (radius,) * 4, mode="replicate")
    rows = padded[..., :height, :] + padded[..., 1 : 1 + height, :]
    for i in range(2, 2 * radius + 1):
        rows += padded[..., i : i + height, :]
    total = rows[..., :width] + rows[..., 1 : 1 + width]
    for i in range(2, 2 * radius + 1):
        total += rows[..., i : i + width]
    return total.div_((2 * radius + 1) ** 2)


def detail(picture: Tensor) -> Tensor:
    """How far each pixel is from the mean of those round it, over all channels."""
    return (picture - box_blur(picture, 1)).abs_().sum(1, keepdim=True)


def halve(x: Tensor) -> Tensor:
    """The mean of each 2x2 block."""
    if kernels.suit(x):
        return kernels.resampling.halve(x)
    rows = x[..., ::2, :] + x[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]).mul_(0.25)


def neighbours(x: Tensor, distances: tuple[int, ...], first: Tensor | None = None) -> Tensor:
    """The eight neighbours at each distance, after `first`, on a new second axis."""
    steps = [(dx, dy) for d in distances for dy in (-d, 0, d) for dx in (-d, 0, d) if dy or dx]
    if kernels.suit(x):
        return kernels.cues.neighbours(x, first, sum(steps, ()))
    (height, width), reach = size_of(x), max(distances)
    padded = F.pad(x, (reach,) * 4, mode="replicate")[:, None]
    moved = [padded[..., reach + dy :, reach + dx :][..., :height, :width] for dx, dy in steps]
    return torch.cat(moved if first is None else [first, *moved], 1)


def nothing(shares: Tensor) -> bool:
    """Whether all are 0. A GPU would lose more by stopping to answer than by going on with them."""
    return shares.is_cpu and not shares.any()


def ramp(x: Tensor, zero: float, one: float) -> Tensor:
    return ((x - zero) / (one - zero)).clamp_(0, 1)


def solve(xx: Tensor, xy: Tensor, yy: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The vectors, on axis 1, that symmetric 2x2 matrices turn into (x, y)."""
    return torch.cat([yy * x - xy * y, xx * y - xy * x], 1) / (xx * yy - xy * xy)


def length(vectors: Tensor) -> Tensor:
    """The length of vectors on the third axis from the end, which is kept. Smooth at zero."""
    x, y = vectors.split(1, -3)
    return (x * x).addcmul_(y, y).add_(1e-6).sqrt_()


def compress(vectors: Tensor, gain: float = 1) -> Tensor:
    """Vectors with logarithmic components, so that a network reads any speed. No gradient."""
    if kernels.suit(vectors):
        return kernels.cues.compress(vectors, gain)
    return vectors.detach().abs().mul_(gain).add_(1).log_().copysign_(vectors.detach())


def distances(candidates: Tensor, flow: Tensor, gain: float = 1) -> Tensor:
    """How far each of (batch, candidates, 2, height, width) is from a flow, on a log scale."""
    if kernels.suit(candidates, flow):
        return kernels.cues.distances(candidates, flow, gain)
    return (length(candidates - flow[:, None])[:, :, 0] * gain).log1p()
