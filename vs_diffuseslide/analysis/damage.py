"""How far a new frame can be relied on, from how well its source frames agree once aligned."""

import torch
from torch import Tensor

from ..ops.filters import blur, fit, halve, ramp, resize, size_of
from ..ops.pairs import sides
from ..ops.synthesis import Synthesis
from ..ops.warp import warp

_HALF_CONFIDENCE = 0.05
"""The disagreement, as a share of the full range, that halves confidence."""


def assess(lumas: Tensor, flow_confidence: Tensor, synthesis: Synthesis) -> tuple[Tensor, Tensor]:
    """From half-size lumas: the (N, 1, 1, 1) squared error, and a coarse mask of lost motion.

    The mask is 1 in wide regions where the flow is unsure, and the aligned details are unrelated.
    Either alone is common: over a flat sky, and round an object that hides what is behind it. It is
    also 1 all over blank frames, which have nothing to follow.
    """
    aligned = warp(lumas, synthesis.flows)
    share = resize(synthesis.mask, size_of(lumas))
    both_used = 4 * share * (1 - share) * (1 - resize(synthesis.still, size_of(lumas)))
    error = (both_used * torch.sub(*sides(aligned)).square()).mean((2, 3), True)

    aligned, both_used = halve(aligned), halve(4 * share * (1 - share))
    first, second = sides(aligned - blur(aligned, 3))
    size = fit(size_of(aligned), 300, multiple=1)
    cues = torch.cat([(first - second).square(), first.square() + second.square()], 1) * both_used
    sure = resize(torch.maximum(*sides(flow_confidence.sigmoid())), size)
    miss, energy, sure = blur(torch.cat([resize(cues, size), sure], 1), 2).split(1, 1)
    lost = ramp(miss / (energy + 2e-4), 0.5, 0.7) * ramp(sure, 0.45, 0.25)
    detail = torch.maximum(first.abs(), second.abs()).amax((2, 3), True)
    return error, lost.maximum(ramp(detail, 0.01, 0.005))


def confidence(error: Tensor) -> Tensor:
    return (error.sqrt() * (-0.693147 / _HALF_CONFIDENCE)).exp()
