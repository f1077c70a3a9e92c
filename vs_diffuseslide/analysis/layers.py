"""Drawn animation as rigid layers: how the camera moves, and what no layer explains."""

import torch
from torch import Tensor

from ..ops.filters import blur, size_of
from ..ops.warp import grid, length, warp

_DIFFERS = 0.04  # Intensity: the warping error over 5x5 pixels above which a layer does not match.
_SLIDING = 2  # Translating layers to look for, beside the camera's and a static one.
_INLIER = 0.1  # Pixels of the flow's grid: the residual that halves a vector's weight in the fit.
_OTHER_LAYER = 0.15  # Pixels of the flow's grid: a vector this far from every layer is in none.
_SMALLEST_LAYER = 50  # A layer must hold more than one flow vector in this many.
_PATCH = 0.9  # The unmatched fraction of a window that makes it a patch.


def camera_flow(flow: Tensor) -> Tensor:
    """(1, 2, H, W): the pan and zoom that fit most of a flow, by reweighted least squares."""
    vectors = flow[0].flatten(1).T
    positions = grid(flow)[0].flatten(1).T / max(size_of(flow))
    places = torch.cat([positions, torch.ones_like(vectors[:, :1])], 1)
    fitted = vectors.median(0).values.expand_as(vectors)
    for _ in range(4):
        weights = 1 / (1 + (length(vectors - fitted) / _INLIER) ** 4)
        normal = (places * weights).T @ places + 1e-4 * places.new_ones(3).diag()
        fitted = places @ torch.linalg.solve(normal, (places * weights).T @ vectors)
    return fitted.T.reshape(flow.shape)


def unexplained(first: Tensor, second: Tensor, flow: Tensor) -> tuple[float, float]:
    """The fraction of the first luma that no layer matches in the second: in all, and in patches.

    Occlusion by a layer leaves only a thin strip unmatched. A new drawing leaves patches.
    """
    layers = [camera_flow(flow), flow * 0]
    for _ in range(_SLIDING):
        distance = torch.cat([length(flow - x) for x in layers]).amin(0)
        rest = flow[0].flatten(1)[:, (distance > _OTHER_LAYER).flatten()]
        if rest.shape[1] > flow[0, 0].numel() / _SMALLEST_LAYER:
            layers.append(rest.median(1).values.view(1, 2, 1, 1).expand_as(flow))
    errors = torch.cat([blur((first - warp(second, layer)).abs(), 2) for layer in layers])
    pan = int(length(layers[0]).mean() * first.shape[3] / flow.shape[3]) + 1
    # Ignore the border, which the pan moves out of the frame.
    margin = min(pan + 2, min(size_of(first)) // 4)
    lost = (errors.amin(0, True) > _DIFFERS).float()[..., margin:-margin, margin:-margin]
    patches = blur(lost, min(margin, pan // 2 + 4)) > _PATCH
    return float(lost.mean()), float(patches.float().mean())
