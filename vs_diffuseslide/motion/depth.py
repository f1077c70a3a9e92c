"""Which of two things is in front, when both arrive at one place."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .warp import box_blur, compress, detail, inside, length, per_keyframe, reached, sample, warp

_BINS = 49
"""Along each axis of a histogram of motions. Their width grows with speed."""


def claims(quarter: Tensor, chords: Tensor, visible: Tensor, sure: Tensor) -> Tensor:
    """The strength of each cell's claim, for both keyframes of a pair, given at the cells' size.

    It is high for what stays in sight, for what moves against the scene, and for whatever moves
    like the things that are seen to hide others. It is low where the motion is torn: the cells
    on an edge move like neither side, and would be sprayed over both. It is also low where the
    picture is plain: a sky fits any motion, and must not rub out a head that it streams past.
    """
    forwards = per_keyframe(1, -1, chords)
    usual = chords[..., ::4, ::4].flatten(2).median(2).values[..., None, None]
    against = length(chords - usual).clamp_max(10) + 1
    there = warp(torch.cat([chords, visible], 1).flip(0), chords)
    hidden, hiding = (chords - usual) * forwards, (-there[:, :2] - usual) * forwards
    votes = (1 - visible) * there[:, 2:] * inside(reached(chords))
    votes = votes * (length(hidden - hiding) / 2 - 0.25).clamp_(0, 1)
    bins = [(compress(x) * 2.5 + _BINS // 2).clamp_(0, _BINS - 1) for x in (hiding, hidden)]
    wins, losses = (_histogram(places, votes) for places in bins)
    standing = ((wins - losses) / (wins + losses + 1)).expand(2, -1, -1, -1)
    front = sample(standing, (2 * bins[1] + 1) / _BINS - 1)
    claim = (4 * visible + 2 * sure + 2.5 * front - 6).exp() * against * against.sqrt()
    textured = box_blur(detail(quarter), 1) / (quarter[:, :1].std() * 0.04 + 0.001)
    return claim * 0.3 * (1 + textured) ** 0.8 / (1 + _tear(chords)) ** 2


def _tear(flows: Tensor) -> Tensor:
    """The mean square distance from a cell's flow to those of its four neighbours."""
    wide, tall = (flows.diff(dim=axis).square_().sum(1, keepdim=True) for axis in (3, 2))
    wide, tall = F.pad(wide, (1, 1)), F.pad(tall, (0, 0, 1, 1))
    return (wide[..., 1:] + wide[..., :-1]).add_(tall[:, :, 1:]).add_(tall[:, :, :-1]).div_(4)


def _histogram(places: Tensor, votes: Tensor) -> Tensor:
    """Summed as integers, so that a GPU repeats exactly."""
    x, y = places.round().long().clamp_(0, _BINS - 1).unbind(1)
    counts = x.new_zeros(_BINS**2)
    counts.scatter_add_(0, (y * _BINS + x).flatten(), (votes.flatten() * 1024).long())
    return box_blur(counts.view(1, 1, _BINS, _BINS) / 1024, 1)
