"""Black bars and dimmed edge lines. They belong to the frame, and must not move with the scene."""

from functools import reduce

import torch
from torch import Tensor

from ..ops.filters import size_of
from ..ops.layout import Layout, Planes
from ..ops.pairs import sides
from ..ops.warp import axis

_FRINGE = 4  # Lines: the most over which resampling and coding spread a bar's edge.
_DIMMED = 0.93  # A dimmed line's brightness, as a fraction of the next line's inwards.
_STEEP = 0.25  # A bar's last line's brightness, as a fraction of that up to two lines inwards.
_WIDEST = 0.4  # A fraction of the frame, at each side. Portrait video in a 16:9 frame leaves 0.34.
_SMALLEST = 64  # Pixels on the shorter side. A smaller frame is taken to have no bars.
_SAMPLES = 150  # The most pixels read along each line.
_BLACK_OFFSET = 0.075  # Intensity: how far a bar may lie from nominal black.
_LIT = 0.03  # Intensity above a bar's black, from which a pixel is lit.
_MOST_LIT = 0.5  # The fraction of a line in a bar that may be lit.
_BAR_PEAK, _BAR_MEAN = 0.07, 0.006  # Intensity: the peak and mean change allowed in a bar.
_FRINGE_PEAK = 0.25  # Intensity: the peak change allowed in a line of the fringe.
_FRINGE_RATIO = 6  # The multiple of that line's mean change that is allowed on top.
_MISMATCH = 2  # Lines: the two frames' bars must differ in width by less.


def find_insets(pairs: Planes, layout: Layout) -> Tensor:
    """(N, 4): the widths in pixels of the left, right, top and bottom bars of each pair."""
    luma = pairs[layout.brightest]
    if min(size_of(luma)) < _SMALLEST:
        return luma.new_zeros(luma.shape[0] // 2, 4)
    lit = pairs[:3] if layout.family == "rgb" else [luma]
    change = reduce(torch.maximum, [torch.sub(*sides(plane)).abs() for plane in lit])[:, 0]
    insets = []
    for across in (1, 2):
        step = int(change.shape[across]) // _SAMPLES + 1
        lines = luma[:, 0, ::step].transpose(1, 2) if across == 1 else luma[:, 0, :, ::step]
        profiles = lines - layout.levels[0], change.mean(across), change.amax(across)
        count = int(int(lines.shape[1]) * _WIDEST)
        insets.append(_shared(*[x[:, :count] for x in profiles]))
        insets.append(_shared(*[x[:, -count:].flip(1) for x in profiles]))
    return torch.cat(insets, 1)


def bars(insets: Tensor, like: Tensor) -> Tensor:
    """The (N, 1, H, W) mask of the bars that `find_insets` found."""
    height, width = size_of(like)
    left, right, top, bottom = insets[:, :, None, None].split(1, 1)
    x, y = axis(width, like), axis(height, like)[:, None]
    return (((x < left) | (x >= width - right)) | ((y < top) | (y >= height - bottom))).byte()


def _leading(truths: Tensor) -> Tensor:
    """How many are true before the first that is not."""
    count = int(truths.shape[1])
    return torch.where(truths, count, axis(count, truths)).amin(1, True)


def _shared(lines: Tensor, mean_change: Tensor, most_change: Tensor) -> Tensor:
    """(N, 1): the width of a bar that both frames have. It may hold text, but must not change."""
    first, second = sides(_inset(lines))
    least, place = first.minimum(second), axis(int(lines.shape[1]), lines)
    bar = (place < least - _FRINGE).float()
    # The picture bleeds evenly into a bar's fringe. An object crossing it makes a local peak.
    fringe = (place < least).float() * (1 - bar) * (least > _FRINGE).float()
    moves = bar * (most_change - _BAR_PEAK)
    moves = moves + fringe * (most_change - _FRINGE_PEAK - _FRINGE_RATIO * mean_change)
    still = (moves.amax(1, True) <= 0) & ((bar * (mean_change - _BAR_MEAN)).sum(1, True) <= 0)
    same_width = (first - second).abs() < _MISMATCH
    return first.maximum(second) * (still & (least > 0) & same_width).float()


def _inset(lines: Tensor) -> Tensor:
    """(N, lines, samples) to (N, 1): the count of leading black lines, and dimmed ones after."""
    means = lines.mean(2)
    # Bars are often full-range black in limited-range video, or the reverse.
    black = torch.where(means[:, :1].abs() < _BLACK_OFFSET, means[:, :1], 0)
    dark = _leading((lines > black[:, :, None] + _LIT).float().mean(2) <= _MOST_LIT)
    start, last = (dark - 1).clamp_min(0), int(lines.shape[1]) - 1
    edge = means.gather(1, (start + axis(_FRINGE + 2, lines)).clamp_max(last).long()) - black
    dimmed = _leading(edge[:, :-1] < _DIMMED * edge[:, 1:])
    steep = edge[:, :1] < _STEEP * edge.gather(1, dimmed.clamp_max(2).long())
    sharp = ((start > 0) & steep) | ((start == 0) & (dimmed <= _FRINGE))
    return (start + dimmed.clamp_max(_FRINGE)) * (sharp & (dark <= last)).float()
