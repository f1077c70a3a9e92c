"""Quadratic motion through four source frames, with splat weights that order it in depth."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...ops.filters import blur, squash
from ...ops.pairs import swapped
from ...ops.warp import inside, length, warp
from ..protocol import Flow
from .layers import Conv, Head, Level, Residual


class Paths(NamedTuple):
    """At 1/8 size. By time s in 0..1, a cell has moved s * flow + s * (s - 1) * acceleration."""

    flow: Tensor
    acceleration: Tensor
    splat_weight: Tensor
    """As in softmax splatting: where two cells land together, the heavier is in front."""
    cues: Tensor
    """(2N, 9, H, W) features and confidence, which are splatted with the flow."""


class PathNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.read = Conv(88, 48, 1)
        self.body = nn.Sequential(nn.SiLU(), Level(48, 64, Residual(64, 2)), Residual(48))
        self.cues, self.head = Conv(48, 8, 1), Head(48, 8)

    def forward(self, inward: Flow, outward: Flow, gap: Tensor) -> Paths:
        flow, present = inward.vectors.detach(), (gap > 0).float()
        confidence = inward.confidence.detach().sigmoid()
        outer_confidence = outward.confidence.sigmoid() * present
        both_confidence = confidence * outer_confidence
        acceleration = (flow + outward.vectors / gap.clamp_min(0.01)) / (1 + gap) * present

        # The other frame's estimates, backward-warped to this one.
        own = torch.cat([acceleration, both_confidence, confidence, flow], 1)
        theirs, their_confidences, back = warp(swapped(own), flow).split(2, 1)
        weight = both_confidence.square()
        sums = blur(blur(torch.cat([acceleration * weight, weight], 1), 2), 2)
        smooth, inconsistency = sums[:, :2] / (sums[:, 2:] + 0.02), flow + back
        differences = acceleration, acceleration - theirs, acceleration - smooth, inconsistency
        x = self.read(
            inward.hidden,
            *[squash(each, 2) for each in differences],
            *[length(each).log1p() for each in (inconsistency, acceleration, flow)],
            squash(flow) / 2,
            squash(flow - blur(flow, 2), 2),
            both_confidence,
            confidence,
            their_confidences,
            outer_confidence,
            inside(flow),
            present.expand_as(confidence),
        )
        x = self.body(x)
        gates, depth, _ = self.head(x).split([3, 1, 4], 1)
        here, there, around = ((gates - 0.7).sigmoid() * 1.3).split(1, 1)
        return Paths(
            inward.vectors,
            acceleration * here * both_confidence
            + theirs * there * their_confidences[:, :1]
            + smooth * around * 0.5,
            (4 * ((depth - length(inconsistency).log1p()) / 4).tanh()).exp(),
            torch.cat([self.cues(x).float(), confidence], 1),
        )
