"""Where motion was lost, and how far a new frame can be relied on."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops.filters import blur, fit, ramp, resize, size_of
from ..ops.pairs import sides
from ..ops.synthesis import Synthesis
from ..ops.warp import warp

_HALF_CONFIDENCE = 0.05
"""The disagreement, as a share of the full range, that halves confidence."""


def lost_regions(lumas: Tensor, flow_confidence: Tensor) -> Tensor:
    """A coarse mask: 1 in wide regions where neither frame of a pair has any confident flow.

    It is also 1 all over blank frames, which have nothing to follow.
    """
    size = fit(size_of(lumas), 300, multiple=1)
    sure = resize(torch.maximum(*sides(flow_confidence.sigmoid())), size)
    lost = ramp(blur(F.max_pool2d(sure, 5, 1, 2)), 0.15, 0.07)
    spread = torch.maximum(*sides(lumas.amax((2, 3), True) - lumas.amin((2, 3), True)))
    return lost.maximum(ramp(spread, 0.02, 0.01))


def confidence(lumas: Tensor, synthesis: Synthesis, area: Tensor | float = 1.0) -> Tensor:
    """(N, 1, 1, 1): from 1 down to 0, the more the warped frames disagree where both are used.

    `area` is the share of the frame that holds any picture.
    """
    share = resize(synthesis.mask, size_of(lumas))
    errors = 4 * share * (1 - share) * torch.sub(*sides(warp(lumas, synthesis.flows))).square()
    return ((errors.mean((2, 3), True) / area).sqrt() * (math.log(0.5) / _HALF_CONFIDENCE)).exp()
