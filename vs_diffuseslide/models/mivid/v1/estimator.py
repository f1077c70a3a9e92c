"""Flow at 1/4 size: the matcher's, with clean edges, sub-pixel accuracy and visibility."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ....ops.filters import CROSS, halve, shifted, size_of
from ....ops.pairs import swapped
from ....ops.warp import length, resize_flow, splat, warp
from ...protocol import Flow
from .layers import ResidualV1, choose, conv, head
from .matcher import EncoderV1, MatcherV1, inconsistency
from .resampling import box_blur, compress, distances, in_frame, neighbours, read

_WIDTH, _CANDIDATES = 32, 11


def _lucas_kanade(luma: Tensor, flow: Tensor) -> Tensor:
    """Two least-squares refits of the flow, over a small and a large window."""
    moved = warp(swapped(luma), flow)
    error, (_, left, right, up, down) = moved - luma, shifted(moved + luma, CROSS)
    gx, gy, (u, v) = (right - left) / 2, (down - up) / 2, flow.split(1, 1)
    weight = 1 / (0.003 + 0.1 * (gx * gx + gy * gy) + 4 * error * error)
    products = gx * gx, gx * gy, gy * gy, gx * error, gy * error
    xx, xy, yy, ex, ey = (halve(weight * each) for each in products)
    small = box_blur(torch.cat([xx, xy, yy, xx * u + xy * v - ex, xy * u + yy * v - ey], 1), 1)
    fits = []
    for sums, damping in ((small, 0.1), (box_blur(small, 3), 0.01)):
        xx, xy, yy, x, y = sums.split(1, 1)
        xx, yy, x, y = xx + damping, yy + damping, x + damping * u, y + damping * v
        fits.append(torch.cat([yy * x - xy * y, xx * y - xy * x], 1) / (xx * yy - xy * xy))
    return torch.stack(fits, 1)


def _mismatch(picture: Tensor, candidates: Tensor) -> Tensor:
    return ((read(swapped(picture), candidates) - picture[:, :, None]).abs().sum(1) * 20).log1p()


def _reciprocated(picture: Tensor, flow: Tensor) -> Tensor:
    """Where the opposite flow, splatted and negated, matches far better, use it instead."""
    weight = (box_blur(_mismatch(picture, flow[:, None]), 1) * -4).exp()
    sums = swapped(splat(torch.cat([-flow * weight, weight, torch.ones_like(weight)], 1), flow))
    mirrored = sums[:, :2] / (sums[:, 2:3] + 1e-6)
    own, other = box_blur(_mismatch(picture, torch.stack([flow, mirrored], 1)), 1).split(1, 1)
    return torch.where((sums[:, 3:] > 0.4) & (other < own - 0.6), mirrored, flow)


class Polisher(nn.Module):
    """One pass of choosing among a cell's own flow, its neighbours' and two refits of it."""

    def __init__(self) -> None:
        super().__init__()
        self.read = conv(_WIDTH + _CANDIDATES + 21, _WIDTH, 1)
        self.body, self.decide = ResidualV1(_WIDTH, dilation=2), head(_WIDTH, _CANDIDATES + 4)

    def forward(self, half: Tensor, flow: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The flow, the logits of its visibility and confidence, and the hidden state."""
        picture, fits = halve(half), _lucas_kanade(half[:, :1], flow)
        candidates = neighbours(flow, (2,), torch.cat([flow[:, None], fits], 1))
        mismatch = _mismatch(picture, candidates)
        cues = (
            mismatch,
            distances(candidates, flow, 2)[:, 3:],
            compress((fits - flow[:, None]).flatten(1, 2), 4),
            compress(picture - box_blur(picture, 1), 8),
            compress(inconsistency(flow), 2),
            compress(flow) / 2,
            length(flow * 8).log1p() / 2,
            in_frame(flow),
        )
        hidden = self.body(self.read(torch.cat([hidden, *cues], 1)))
        logits, correction, belief = self.decide(hidden).split([_CANDIDATES, 2, 2], 1)
        return choose(candidates, logits - mismatch) + correction * 0.1, belief, hidden


class MotionEstimator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.matcher = EncoderV1(), MatcherV1()
        self.hand_over, self.polisher = nn.Conv2d(64, _WIDTH, 1), Polisher()

    def forward(self, half: Tensor, descriptors: Tensor, context: Tensor, rounds: int) -> Flow:
        """The result's `hidden` is the probability that a cell stays visible."""
        flow, hidden = self.matcher(descriptors, context, rounds)
        spread = half[:, :1].std((2, 3), keepdim=True)
        half = half / ((spread + swapped(spread)) * 2 + 0.1)
        hidden = F.interpolate(self.hand_over(hidden), scale_factor=2.0)
        flow = _reciprocated(halve(half), resize_flow(flow.detach(), size_of(hidden)))
        for _ in range(2):
            flow, belief, hidden = self.polisher(half, flow.detach(), hidden)
        return Flow(flow, belief[:, 1:], belief[:, :1].sigmoid())
