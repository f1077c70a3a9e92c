"""Black bars and dimmed edge lines. They belong to the frame, and must not move with the scene."""

from functools import reduce

import torch
from torch import Tensor

from ..ops.filters import size_of
from ..ops.layout import Layout, Planes
from ..ops.pairs import sides
from ..ops.warp import axis

_FRINGE = 4
"""The most lines over which resampling and coding spread a bar's edge."""
_DIMMED = 0.93
"""Of the brightness of the next line in."""
_WIDEST = 0.4
"""Of the frame, at each side. A portrait picture in a 16:9 frame leaves 0.34."""
_SMALLEST = 64


def find_insets(pairs: Planes, layout: Layout) -> Tensor:
    """(N, 4): the lines at the left, right, top and bottom that both frames of each pair share."""
    luma = pairs[layout.brightest]
    if min(size_of(luma)) < _SMALLEST:
        return luma.new_zeros(luma.shape[0] // 2, 4)
    lit = pairs[:3] if layout.family == "rgb" else [luma]
    change = reduce(torch.maximum, [torch.sub(*sides(plane)).abs() for plane in lit])[:, 0]
    insets = []
    for across in (1, 2):
        step = int(change.shape[across]) // 150 + 1
        lines = luma[:, 0, ::step].transpose(1, 2) if across == 1 else luma[:, 0, :, ::step]
        profiles = lines - layout.levels[0], change.mean(across), change.amax(across)
        count = int(int(lines.shape[1]) * _WIDEST)
        insets.append(_shared(*[x[:, :count] for x in profiles]))
        insets.append(_shared(*[x[:, -count:].flip(1) for x in profiles]))
    return torch.cat(insets, 1)


def bars(insets: Tensor, like: Tensor) -> Tensor:
    """The (N, 1, H, W) mask of those lines."""
    height, width = size_of(like)
    left, right, top, bottom = insets[:, :, None, None].split(1, 1)
    x, y = axis(width, like), axis(height, like)[:, None]
    return (((x < left) | (x >= width - right)) | ((y < top) | (y >= height - bottom))).byte()


def _leading(truths: Tensor) -> Tensor:
    """How many are true before the first that is not."""
    count = int(truths.shape[1])
    return torch.where(truths, count, axis(count, truths)).amin(1, True)


def _shared(lines: Tensor, mean_change: Tensor, most_change: Tensor) -> Tensor:
    """An edge that moves is part of the scene. A bar may hold text, but nothing that changes."""
    first, second = sides(_inset(lines))
    least, place = first.minimum(second), axis(int(lines.shape[1]), lines)
    bar = (place < least - _FRINGE).float()
    # The picture shows through all along the last lines. A thing that passes them does not.
    fringe = (place < least).float() * (1 - bar) * (least > _FRINGE).float()
    moves = bar * (most_change - 0.07) + fringe * (most_change - 0.25 - 6 * mean_change)
    still = (moves.amax(1, True) <= 0) & ((bar * (mean_change - 0.006)).sum(1, True) <= 0)
    return first.maximum(second) * (still & (least > 0) & ((first - second).abs() < 2)).float()


def _inset(lines: Tensor) -> Tensor:
    """Of (N, lines, samples): the mostly black lines that come first, and the dimmed ones after."""
    means = lines.mean(2)
    # Bars are often coded at the other range's black.
    black = torch.where(means[:, :1].abs() < 0.075, means[:, :1], 0)
    dark = _leading((lines > black[:, :, None] + 0.03).float().mean(2) <= 0.5)
    start, last = (dark - 1).clamp_min(0), int(lines.shape[1]) - 1
    edge = means.gather(1, (start + axis(_FRINGE + 2, lines)).clamp_max(last).long()) - black
    dimmed = _leading(edge[:, :-1] < _DIMMED * edge[:, 1:])
    steep = edge[:, :1] < 0.25 * edge.gather(1, dimmed.clamp_max(2).long())
    sharp = ((start > 0) & steep) | ((start == 0) & (dimmed <= _FRINGE))
    return (start + dimmed.clamp_max(_FRINGE)) * (sharp & (dark <= last)).float()
