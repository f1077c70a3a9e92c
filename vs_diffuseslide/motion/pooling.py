"""One flow from those of several views. Each cell takes the motion that has most support."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .estimator import Flow
from .polish import mismatch_of
from .warp import box_blur, halve, length


def pool(pictures: Tensor, measured: Sequence[tuple[Flow, Flow]]) -> tuple[Flow, Flow]:
    """A view counts by how sure it is, and by how well its flow fits what stays in sight."""
    fields = torch.stack(
        [
            torch.cat([torch.cat([x.vectors, x.visible, x.sure], 1) for x in two])
            for two in measured
        ],
        1,
    )
    vectors, visible, sure = fields[:, :, :2].contiguous(), fields[:, :, 2], fields[:, :, 3]
    quarter = halve(halve(pictures))
    misses = box_blur(mismatch_of(quarter / (quarter[:, :1].std() * 4 + 0.1), vectors), 1)
    weights = (misses * visible.mean(1, keepdim=True)).mul_(-4).clamp_min_(-30).exp_() * (
        sure + 0.1
    )
    tolerance = 0.6 + 0.05 * length(vectors.mean(1))

    def backing(flow: Tensor) -> Tensor:
        apart = (vectors - flow).square_().sum(2).div_(tolerance**2)
        return apart.mul_(-0.5).clamp_min_(-20).exp_() * weights

    support = torch.stack([backing(flow).sum(1) for flow in vectors.split(1, 1)], 1)
    best = box_blur(support.log(), 1).max(1, keepdim=True).indices
    shares = backing(torch.take_along_dim(vectors, best[:, :, None], 1))
    pooled = (fields * shares[:, :, None]).sum(1) / shares.sum(1, keepdim=True)
    forward, backward = (Flow(*x.split([2, 1, 1], 1)) for x in pooled.split(1))
    return forward, backward
