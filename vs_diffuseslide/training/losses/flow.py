"""The losses on motion: on the flow between source frames, and on the new frame's flows."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ...models.mivid.denoiser import flows_of
from ...models.mivid.flow import match_logits
from ...ops.filters import blur, resize, size_of
from ...ops.warp import axis, grid, inside, length, resize_flow
from ..data.labels import Labels


def _robust(error: Tensor) -> Tensor:
    return (length(error) * 2).log1p()


def emphasis(flows: Tensor) -> Tensor:
    """Loss weights from 1 to 13, highest on small objects that move against their surroundings."""
    apart = (flows - blur(flows, 2)).square().sum(1, True)
    return 1 + (apart / (blur(apart, 4) + 0.02)).clamp_max(12)


def flow_loss(
    flows: list[Tensor],
    confidences: list[Tensor],
    volume: Tensor | None,
    labels: Labels,
    exact: Tensor,
) -> Tensor:
    """Flow and confidence losses at every round, plus a cross-entropy on the correlation volume.

    `exact` is the flow of the synthetic examples.
    """
    taught, seen = labels.flow[len(exact) :], labels.seen[len(exact) :]
    apart = (length(taught - blur(taught, 4)) / 2).clamp_max(1.5)
    label, weight = torch.cat([exact, taught]), torch.cat([emphasis(exact), seen * (1 + apart)])
    size = size_of(label)
    terms, shares = [], (0.8, 0.45, 0.25, 0.1)
    for flow, logit, share in zip(flows[::-1], confidences[::-1], shares, strict=False):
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
        logits = match_logits(volume).flatten(3)
        found = ((down[..., None] * across[..., None, :]).flatten(3) * logits).sum(3)
        terms.append(0.12 * ((logits.logsumexp(3) - found) * (weight * inside(label))[:, 0]).mean())
    return torch.stack(terms).sum()


def alignment_loss(fields: tuple[Tensor, ...], t: Tensor, exact: Tensor, labels: Labels) -> Tensor:
    """The new frame's flows, against exact labels at 1/8, 1/4 and 1/2 or distilled ones at 1/8."""
    count = len(exact) // 2
    taught, weight = labels.inward[len(exact) :], labels.confidence[len(exact) :]
    terms = [0.6 * (_robust(flows_of(fields[0][count:], t[count:]) - taught) * weight).mean()]
    weight = emphasis(F.avg_pool2d(exact, 4) / 4) if count else weight
    for field, cell in zip(fields, (4, 2, 1) if count else (), strict=False):
        error = flows_of(field[:count], t[:count]) * cell - F.avg_pool2d(exact, cell)
        terms.append((_robust(error / 3) * resize(weight, size_of(error))).mean() / 3)
    return torch.stack(terms).sum()
