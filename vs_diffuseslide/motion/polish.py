"""Sharpening the matcher's flow at 1/4 size: clean edges, sub-pixel accuracy, and visibility."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .. import kernels
from .choice import Choice, choose
from .layers import Gather, Residual, head, planar
from .matcher import disagreement, opposite
from .warp import (
    box_blur,
    compress,
    distances,
    halve,
    inside,
    length,
    neighbours,
    reached,
    sample,
    solve,
    splat,
    warp,
)

CELL = 4
WIDTH = 32
_CANDIDATES = 11


def _normal_equations(luma: Tensor, moved: Tensor, flow: Tensor) -> Tensor:
    if kernels.suit(luma, moved, flow):
        return kernels.matching.normal_equations(luma, moved, flow)
    error = moved - luma
    padded = F.pad(moved + luma, (1, 1, 1, 1), mode="replicate")
    gx = (padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]) / 2
    gy = (padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]) / 2
    weight = 1 / (0.003 + 0.1 * (gx * gx + gy * gy) + 4 * error * error)
    wx, wy = weight * gx, weight * gy
    xx, xy, yy, ex, ey = (halve(p) for p in (wx * gx, wx * gy, wy * gy, wx * error, wy * error))
    u, v = flow.split(1, 1)
    return torch.cat([xx, xy, yy, xx * u + xy * v - ex, xy * u + yy * v - ey], 1)


def _lucas_kanade(luma: Tensor, flow: Tensor) -> Tensor:
    """Two least-squares refits of the flow, over a small and a large window.

    `luma` has twice the flow's resolution. Badly matched pixels get little weight.
    """
    small = box_blur(_normal_equations(luma, warp(opposite(luma), flow), flow), 1)
    (u, v), fits = flow.split(1, 1), []
    for sums, damping in ((small, 0.1), (box_blur(small, 3), 0.01)):
        xx, xy, yy, bx, by = sums.split(1, 1)
        xx, yy, bx, by = xx + damping, yy + damping, bx + damping * u, by + damping * v
        fits.append(solve(xx, xy, yy, bx, by))
    return torch.stack(fits, 1)


def mismatch_of(picture: Tensor, candidates: Tensor) -> Tensor:
    """How unlike each cell is to where each candidate sends it, on a log scale."""
    if kernels.suit(picture, candidates):
        return kernels.matching.mismatch(picture, candidates)
    batch, count, _, height, width = candidates.shape
    unit = reached(candidates)
    moved = sample(opposite(picture), unit.transpose(1, 2).flatten(2, 3))
    difference = moved.view(batch, -1, count, height, width).sub_(picture[:, :, None])
    return difference.abs_().sum(1).mul_(20).add_(1).log_()


@torch.no_grad()
def reciprocated(half: Tensor, flow: Tensor) -> Tensor:
    """A thing that was followed one way only is followed back, where that fits far better."""
    picture = halve(half)
    weight = box_blur(mismatch_of(picture, flow[:, None]), 1).mul_(-4).exp_()
    sums = opposite(splat(torch.cat([-flow * weight, weight, torch.ones_like(weight)], 1), flow))
    mirrored = sums[:, :2] / (sums[:, 2:3] + 1e-6)
    own, other = box_blur(mismatch_of(picture, torch.stack([flow, mirrored], 1)), 1).split(1, 1)
    return torch.where((sums[:, 3:] > 0.4) & (other < own - 0.6), mirrored, flow)


class Polisher(nn.Module):
    """One pass of choosing among a cell's own flow, its neighbours' and two refits of it."""

    def __init__(self) -> None:
        super().__init__()
        self.read = Gather(WIDTH + _CANDIDATES + 8 + 4 + 3 + 4 + 2, WIDTH)
        self.body = Residual(WIDTH, dilation=2)
        self.decide = head(WIDTH, _CANDIDATES + 4)

    def forward(self, half: Tensor, flow: Tensor, hidden: Tensor) -> tuple[Choice, Tensor, Tensor]:
        """The choice; logits that a cell stays visible and that its flow is right; the state.

        `half` is the picture at twice the flow's resolution, scaled to unit contrast.
        """
        with torch.no_grad():
            picture = halve(half)
            fits = _lucas_kanade(half[:, :1], flow)
            candidates = neighbours(flow, (2,), torch.cat([flow[:, None], fits], 1))
            mismatch = mismatch_of(picture, candidates)
            cues = (
                mismatch,
                distances(candidates, flow, 2)[:, 3:],
                compress((fits - flow[:, None]).flatten(1, 2), 4),
                compress(picture - box_blur(picture, 1), 8),
                compress(disagreement(flow), 2),
                compress(flow) / 2,
                length(flow * 8).log1p() / 2,
                inside(reached(flow)),
            )
        hidden = self.body(self.read(hidden, *cues))
        out = self.decide(hidden)
        correction, belief = planar(out[:, _CANDIDATES:]).split(2, 1)
        return choose(candidates, out, -mismatch, correction * 0.1), belief, hidden
