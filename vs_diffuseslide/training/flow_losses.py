"""Supervising flow: by a scene's exact motion, or on real footage by self-distillation."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..models.mivid.denoiser import flows_of
from ..models.mivid.flow import match_logits
from ..ops.filters import blur, enlarge, resize, size_of
from ..ops.pairs import sides, swapped, twice
from ..ops.warp import axis, grid, inside, length, resize_flow, splat, warp


def _robust(error: Tensor) -> Tensor:
    return (length(error) * 2).log1p()


def emphasis(flows: Tensor) -> Tensor:
    """1, and up to 13 where a few cells move unlike those round them, as viewers watch those."""
    apart = (flows - blur(flows, 2)).square().sum(1, True)
    return 1 + (apart / (blur(apart, 4) + 0.02)).clamp_max(12)


def pseudo_labels(
    flows: Tensor, confidence: Tensor, sources: Tensor, target: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """From the two shorter flows that start at the target, and the three lumas at working size.

    They are the pair's flows, their weights, and the weight of the shorter flows themselves.
    """
    warped = warp(F.avg_pool2d(sources, 4), enlarge(flows) * 2)
    error = F.avg_pool2d((warped - twice(F.avg_pool2d(target, 4))).abs(), 2)
    visible = (-error / (0.15 * twice(target.std((2, 3), keepdim=True)) + 0.002)).exp()
    both = twice(torch.mul(*sides(confidence.sigmoid())))
    weight = visible * inside(flows) * both
    sums = splat(torch.cat([(swapped(flows) - flows) * weight, weight], 1), flows)
    label = sums[:, :2] / (sums[:, 2:] + 1e-6)
    apart = (length(label - blur(label, 4)) / 2).clamp_max(1.5)
    return label, sums[:, 2:].clamp_max(1) * (1 + apart), both


def flow_loss(
    flows: list[Tensor],
    confidences: list[Tensor],
    volume: Tensor | None,
    label: Tensor,
    weight: Tensor,
) -> Tensor:
    """Over every round, and the likelihood that global matching gives the right place."""
    size = size_of(label)
    terms = []
    for flow, logit, share in zip(
        flows[::-1], confidences[::-1], (0.8, 0.45, 0.25, 0.1), strict=False
    ):
        error = resize_flow(flow, size) - label
        right = (length(error.detach()) < 0.3 + 0.04 * length(label)).float()
        belief = F.binary_cross_entropy_with_logits(resize(logit, size), right, reduction="none")
        terms.append(share * ((_robust(error) + 0.25 * belief) * weight).mean())
    if volume is not None:
        x, y = ((grid(label) + label - 0.5) / 2)[..., None].unbind(1)
        down, across = (
            (1 - (place.clamp(0, n // 2 - 1) - axis(n // 2, place)).abs()).clamp_min(0)
            for place, n in zip((y, x), size, strict=True)
        )
        logits = match_logits(volume, label)
        found = ((down[..., None] * across[..., None, :]).flatten(3) * logits).sum(3)
        terms.append(0.12 * ((logits.logsumexp(3) - found) * (weight * inside(label))[:, 0]).mean())
    return torch.stack(terms).sum()


def alignment_loss(
    fields: tuple[Tensor, ...], t: Tensor, exact: Tensor, taught: Tensor, weight: Tensor
) -> Tensor:
    """The new frame's flows at 1/8, 1/4 and 1/2 size, against exact ones or else the teacher's."""
    count = len(exact) // 2
    terms = [0.6 * (_robust(flows_of(fields[0][count:], t[count:]) - taught) * weight).mean()]
    weight = emphasis(F.avg_pool2d(exact, 4) / 4) if count else weight
    for field, cell in zip(fields, (4, 2, 1) if count else (), strict=False):
        error = flows_of(field[:count], t[:count]) * cell - F.avg_pool2d(exact, cell)
        terms.append((_robust(error / 3) * resize(weight, size_of(error))).mean() / 3)
    return torch.stack(terms).sum()
