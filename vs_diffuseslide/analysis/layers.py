"""Drawn animation as rigid layers: how the camera moves, and what no layer explains."""

import torch
from torch import Tensor

from ..ops.filters import blur, size_of
from ..ops.warp import grid, length, warp

_DIFFERS = 0.04
_SLIDING = 2
"""Layers that are looked for, beside the camera's and a still one."""


def camera_flow(flow: Tensor) -> Tensor:
    """(1, 2, H, W): the pan and zoom that fit most of a flow, by reweighted least squares."""
    vectors = flow[0].flatten(1).T
    places = torch.cat(
        [grid(flow)[0].flatten(1).T / max(size_of(flow)), torch.ones_like(vectors[:, :1])], 1
    )
    fitted = vectors.median(0).values.expand_as(vectors)
    for _ in range(4):
        weights = 1 / (1 + (length(vectors - fitted) / 0.1) ** 4)
        normal = (places * weights).T @ places + 1e-4 * torch.eye(3, device=flow.device)
        fitted = places @ torch.linalg.solve(normal, (places * weights).T @ vectors)
    return fitted.T.reshape(flow.shape)


def unexplained(first: Tensor, second: Tensor, flow: Tensor) -> tuple[float, float]:
    """Shares of the first luma that no layer finds in the second: all, and what is in patches.

    What a layer merely covers is a thin strip. A new drawing leaves patches.
    """
    layers = [camera_flow(flow), flow * 0]
    for _ in range(_SLIDING):
        rest = flow[0].flatten(1)[
            :, (torch.cat([length(flow - x) for x in layers]).amin(0) > 0.15).flatten()
        ]
        if rest.shape[1] > flow[0, 0].numel() / 50:
            layers.append(rest.median(1).values.view(1, 2, 1, 1).expand_as(flow))
    errors = torch.cat([blur((first - warp(second, layer)).abs(), 2) for layer in layers]).amin(
        0, True
    )
    pan = int(length(layers[0]).mean() * first.shape[3] / flow.shape[3]) + 1
    # The picture's edges leave the frame.
    margin = min(pan + 2, min(size_of(first)) // 4)
    lost = (errors > _DIFFERS).float()[..., margin:-margin, margin:-margin]
    return float(lost.mean()), float((blur(lost, min(margin, pan // 2 + 4)) > 0.9).float().mean())
