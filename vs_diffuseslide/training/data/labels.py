"""Flow and acceleration labels, derived from an example's target frame.

Real footage is labelled by self-distillation: the two flows from the target to its source frames
are shorter than the flow between those, and so more often right.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ...models.mivid.paths import Paths
from ...models.protocol import Flow
from ...ops.filters import blur, enlarge, resize, size_of
from ...ops.pairs import paired, sides, swapped, twice
from ...ops.warp import inside, resize_flow, splat, warp


class Labels(NamedTuple):
    """A batch of pairs, at 1/8 of the working size."""

    inward: Tensor
    """The flows from the target to each source frame."""
    confidence: Tensor
    """In both of those flows, from 0 to 1."""
    flow: Tensor
    """With `acceleration`, each source cell's quadratic path through the target."""
    acceleration: Tensor
    seen: Tensor
    """Each source cell's visibility in the target, from 0 to 1."""


def labels_of(found: Flow, exact: Tensor, sources: Tensor, target: Tensor, t: Tensor) -> Labels:
    """From the flows that start at the target, and the three lumas at the working size.

    Those flows are `exact`, at 1/2 size, for the first examples, and `found` for the rest.
    """
    exact = F.avg_pool2d(exact, 4) / 4
    inward = torch.cat([exact, resize_flow(found.vectors, size_of(exact))])
    each = resize(found.confidence, size_of(exact)).sigmoid()
    confidence = torch.cat([torch.ones_like(exact[:, :1]), twice(torch.mul(*sides(each)))])
    warped = warp(F.avg_pool2d(sources, 4), enlarge(inward) * 2)
    error = F.avg_pool2d((warped - twice(F.avg_pool2d(target, 4))).abs(), 2)
    visible = (-error / (0.15 * twice(target.std((2, 3), keepdim=True)) + 0.002)).exp()
    weight, s = visible * inside(inward) * confidence, paired(t, 1 - t)
    flow = swapped(inward) - inward
    path = torch.cat([flow, (inward + s * flow) / (s * (1 - s))], 1)
    sums, total = splat(torch.cat([path * weight, weight], 1), inward).split(4, 1)
    flow, acceleration = (sums / (total + 1e-6)).split(2, 1)
    return Labels(inward, confidence, flow, acceleration, total.clamp_max(1))


def fit_acceleration(paths: Paths, labels: Labels) -> Paths:
    """Use the labels' acceleration. Occluded cells take their neighbours', or keep their own."""
    sums = torch.cat([labels.acceleration * labels.seen, labels.seen], 1)
    sums = sums + 0.05 * blur(sums, 2)
    fitted = (sums[:, :2] + 0.002 * paths.acceleration) / (sums[:, 2:] + 0.002)
    return paths._replace(acceleration=fitted)
