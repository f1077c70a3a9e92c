"""The resampling that these weights were trained with, where it differs from `ops`."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ....ops.filters import shifted, squash
from ....ops.warp import length, sampling_grid, warp


def per_side(first: float, second: float, like: Tensor) -> Tensor:
    return like.new_tensor([first, second]).view(2, 1, 1, 1)


def in_frame(flow: Tensor) -> Tensor:
    """1 where a flow ends inside the frame, else 0."""
    return (sampling_grid(flow).abs().amax(3)[:, None] <= 1).float()


def box_blur(x: Tensor, radius: int) -> Tensor:
    """With the border repeated."""
    return F.avg_pool2d(F.pad(x, (radius,) * 4, mode="replicate"), 2 * radius + 1, 1)


def neighbours(x: Tensor, distances: tuple[int, ...], first: Tensor | None = None) -> Tensor:
    """The eight neighbours at each distance, after `first`, on a new second axis."""
    steps = [(dx, dy) for d in distances for dy in (-d, 0, d) for dx in (-d, 0, d) if dy or dx]
    moved = torch.stack(shifted(x, steps), 1)
    return moved if first is None else torch.cat([first, moved], 1)


def read(pictures: Tensor, flows: Tensor) -> Tensor:
    """Warp pictures by each of (N, candidates, 2, H, W) flows: (N, C, candidates, H, W)."""
    return torch.stack([warp(pictures, flow) for flow in flows.unbind(1)], 2)


def compress(vectors: Tensor, gain: float = 1) -> Tensor:
    return squash(vectors.detach(), gain)


def distances(candidates: Tensor, flow: Tensor, gain: float = 1) -> Tensor:
    """How far each of (N, candidates, 2, H, W) is from a flow, on a log scale."""
    return (length(candidates - flow[:, None], 2)[:, :, 0] * gain).log1p()
