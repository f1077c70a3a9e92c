"""Quadratic paths with a depth order, splatted to a new frame's time. One pair at a time."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ....ops.filters import halve, resize, size_of
from ....ops.pairs import swapped
from ....ops.warp import length, sample, splat, warp
from ...protocol import Flow
from .resampling import box_blur, compress, in_frame, per_side

_BINS = 49
"""Along each axis of a histogram of motions. Their width grows with speed."""


class PathsV1(NamedTuple):
    flow: Tensor
    acceleration: Tensor
    visible: Tensor
    confidence: Tensor
    splat_weight: Tensor


def trace_paths(quarter: Tensor, inward: Flow, outward: Flow, gap: Tensor) -> PathsV1:
    flow, visible, confidence = inward.vectors, inward.hidden, inward.confidence.sigmoid()
    present = (gap > 0).float()
    acceleration = (flow + outward.vectors / gap.clamp_min(0.01)) / (1 + gap)
    # Where either flow has low confidence, take it from confident cells nearby, or fade to zero.
    sums = torch.cat([acceleration, torch.ones_like(visible)], 1)
    sums = sums * (confidence * outward.confidence.sigmoid() * present)
    seen = sums * visible * outward.hidden
    sums = seen + 0.1 * box_blur(seen, 4) + sums * 0.05
    acceleration = sums[:, :2] / (sums[:, 2:] + 0.02)
    # With only one neighbour, share the acceleration, or an object would be splatted to two places.
    acceleration = acceleration.lerp(
        warp(swapped(acceleration), flow), present.diff(dim=0).abs() / 2
    )
    return PathsV1(
        flow, acceleration, visible, confidence, _depth(quarter, flow, visible, confidence)
    )


def _depth(quarter: Tensor, flow: Tensor, visible: Tensor, confidence: Tensor) -> Tensor:
    """Splat weights: high for cells that stay visible, move against the scene or like occluders.

    Low at flow discontinuities, and in flat areas, since a sky fits any motion.
    """
    sign, usual = (
        per_side(1, -1, flow),
        flow[..., ::4, ::4].flatten(2).median(2)[0][..., None, None],
    )
    there = warp(swapped(torch.cat([flow, visible], 1)), flow)
    hidden, hiding = (flow - usual) * sign, (-there[:, :2] - usual) * sign
    votes = (1 - visible) * there[:, 2:] * in_frame(flow)
    votes = votes * (length(hidden - hiding) / 2 - 0.25).clamp(0, 1)
    bins = [(compress(x) * 2.5 + _BINS // 2).clamp(0, _BINS - 1) for x in (hiding, hidden)]
    wins, losses = (_histogram(places, votes) for places in bins)
    standing = ((wins - losses) / (wins + losses + 1)).expand(2, -1, -1, -1)
    front = sample(standing, ((2 * bins[1] + 1) / _BINS - 1).permute(0, 2, 3, 1))
    against = length(flow - usual).clamp_max(10) + 1
    weight = (4 * visible + 2 * confidence + 2.5 * front - 6).exp() * against**1.5
    detail = (quarter - box_blur(quarter, 1)).abs().sum(1, True)
    textured = box_blur(detail, 1) / (quarter[:, :1].std() * 0.04 + 0.001)
    wide, tall = (flow.diff(dim=axis).square().sum(1, True) for axis in (3, 2))
    tear = (
        F.pad(wide, (1, 0))
        + F.pad(wide, (0, 1))
        + F.pad(tall, (0, 0, 1, 0))
        + F.pad(tall, (0, 0, 0, 1))
    )
    return weight * 0.3 * (1 + textured) ** 0.8 / (1 + tear / 4) ** 2


def _histogram(places: Tensor, votes: Tensor) -> Tensor:
    """Summed as integers, so that a GPU repeats exactly."""
    x, y = places.round().int().long().clamp(0, _BINS - 1).unbind(1)
    counts = torch.zeros(_BINS**2, dtype=torch.int32, device=x.device)
    counts.scatter_add_(0, (y * _BINS + x).flatten(), (votes.flatten() * 1024).int())
    return box_blur(counts.view(1, 1, _BINS, _BINS) / 1024, 1)


def _fill_holes(sums: Tensor, levels: int = 3) -> Tensor:
    """Normalise weighted sums by their last channel, and fill holes by push-pull."""
    wider: Tensor | float = 0.0
    if levels:
        height, width = size_of(sums)
        even = F.pad(sums, (0, -width % 4, 0, -height % 4), mode="replicate")
        wider = resize(_fill_holes(halve(halve(even)), levels - 1), (height, width))
    return (sums[:, :-1] + 1e-4 * wider) / (sums[:, -1:] + 1e-4)


class Guide(NamedTuple):
    """The denoiser's inputs, at 1/4 size."""

    flows: Tensor
    """(2, 3, 2, H, W): to each source frame, the draft's flow, then each frame's own proposal."""
    curve: Tensor
    logit: Tensor
    cues: Tensor


def guide(paths: PathsV1, t: float) -> Guide:
    share, weight = per_side(t, 1 - t, paths.flow), paths.splat_weight
    curve = paths.acceleration * (t * (t - 1))
    carried = torch.cat([paths.flow, curve, paths.visible, paths.confidence], 1) * weight
    sums = splat(
        torch.cat([carried, weight, torch.ones_like(weight)], 1), paths.flow * share + curve
    )
    flow, curve, visible, confidence = _fill_holes(sums[:, :7]).split([2, 2, 1, 1], 1)
    home, (weight, cover) = -(flow * share + curve), sums[:, 6:].split(1, 1)
    own = torch.stack(
        [torch.stack([home[0], home[1] + flow[1]]), torch.stack([home[0] + flow[0], home[1]])]
    )
    odds = (weight + 1e-5) * (1 - share)
    draft = (own * odds).sum(1) / odds.sum(0)
    # A source frame with no cells splatted here is occluded here.
    agrees = (-length(own[0] - draft[:1]) / (2 + length(draft[:1]) / 2)).exp()
    logit = ((cover.clamp_max(1) * agrees + 0.03) * (1 - share)).log().diff(dim=0)
    straight, there = draft.diff(dim=0), warp(torch.cat([paths.flow, paths.visible], 1), draft)
    differs, mean_curve = there[:, :2] - (swapped(draft) - draft), -curve.mean(0, True)
    cues = [
        compress(differs, 2),
        compress(length(differs) / (1 + length(straight) / 8), 2),
        there[:, 2:] * 2 - 1,
        cover.clamp_max(3) - 1,
        visible * 2 - 1,
        confidence * 2 - 1,
        (weight + 1e-3).log() / 3,
        in_frame(draft) - 1,
        logit / 2,
        compress(straight) / 2,
        compress(straight - box_blur(straight, 1), 4),
        compress(mean_curve, 4),
        compress(curve.diff(dim=0), 4),
        compress(own[0] - draft[:1], 2),
        compress(straight - box_blur(straight, 4)),
    ]
    cued = torch.cat([cue.flatten(0, 1) for cue in cues])[None]
    return Guide(torch.cat([draft[:, None], own], 1), mean_curve, logit, cued)
