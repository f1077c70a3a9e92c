"""Titles that come, go or give way to another between the two frames of a pair.

A title is looked for in a few cells where it is sure, and then grown to all that is joined to them.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops.filters import Size, blur, dilate, size_of
from ..ops.pairs import swapped
from .windows import EDGE, REACH, Static, enough_edges

_CELLS, _CELLS_ROUND = 30, 4  # Cells along a frame's shorter side, and how many count as nearby.
_WORD, _LINE = (3, 9), (7, 33)  # In cells: the size of a word, and of a line with room round it.
_TEXT = 0.25  # The least length of edge in each cell of a word, where a cell's side is 1.
_SUDDEN = 0.7  # Of the points that jump in a line, the least fraction that must be sudden.
_SOLID = 0.8  # The fraction of 3x3 grid points that the inside of a panel or a bold letter fills.
_JOINED = 0.3  # The fraction of a cell that must switch for a title to grow through it.
_GROWTH = 10  # Steps, each of which grows a title by half a word.
_TALLEST = _CELLS // 3  # The most rows of cells that titles change when they switch.
_REDRAWN = 0.15  # The fraction of a cell that must change for its row to count.


def switch_zone(outer: Static, absent: Tensor, difference: Tensor) -> Tensor:
    """For each frame: the points round what is static in the window beyond it, and then jumps.

    `difference` is between the pair's frames. A point is *sudden* if it is static beyond both.
    """
    fixed, lasting, _ = outer.parts()
    jumps, sudden = difference > EDGE, fixed & swapped(fixed)
    # Before a still camera, all that a subject covers was static too, so only sudden points count.
    seeds = _lost_in_a_pan(lasting, absent, jumps), _sudden_words(lasting, sudden, jumps)
    jumping = jumps, jumps & sudden
    letters = [enough_edges((lasting & x).float()) for x in jumping]
    # The inside of a panel or of a bold stroke has no edges.
    solid = [blur((fixed & x).float()) > _SOLID for x in jumping]
    ink = torch.cat(letters, 1) | torch.cat(solid, 1)
    titles = _grown(torch.cat(seeds, 1), ink) & ~_is_redrawn(letters[0], sudden, difference)
    return dilate(torch.maximum(*titles.byte().split(1, 1)), REACH)


def _lost_in_a_pan(lasting: Tensor, absent: Tensor, jumps: Tensor) -> Tensor:
    """The cells in which edges that were `lasting` jump, over a picture that moves.

    Some must also be `absent` along the flow, or they merely start to move. Not all are, as flow
    matches like letters of two subtitles.
    """
    gone = enough_edges((lasting & jumps & absent).float()).float()
    # An overlay switches as a whole. Round a still thing that a subject covers, most edges stay.
    balance = (2 * jumps.float() - 1) * lasting.float().sum(1, True)
    cells = _cell_means(torch.cat([gone, balance], 1))
    return torch.cat([cells, blur(cells, _CELLS_ROUND)], 1).amin(1, True) > 0


def _sudden_words(lasting: Tensor, sudden: Tensor, jumps: Tensor) -> Tensor:
    """The cells round which either frame's sudden edges are as dense as a word's, on both axes.

    Little else may jump nearby. Otherwise it is part of something that starts or stops moving.
    """
    edges = _cell_means((lasting & jumps & sudden).float()) * _cell_side(jumps)
    dense = F.avg_pool2d(edges, _WORD, 1, _half(_WORD)).amin(1, True) > _TEXT
    votes = _cell_means(jumps * (sudden.float() - _SUDDEN))
    return (dense | swapped(dense)) & (F.avg_pool2d(votes, _LINE, 1, _half(_LINE)) > 0)


def _grown(seeds: Tensor, ink: Tensor) -> Tensor:
    """The `ink` that is joined to the `seeds`, which are cells. Gaps between words are crossed."""
    joined, reached = (_cell_means(ink.float()) > _JOINED).float(), seeds.float()
    for _ in range(_GROWTH):
        reached = F.max_pool2d(reached, _WORD, 1, _half(_WORD)) * joined
    return ink & (F.interpolate(blur(reached), size_of(ink)) > 0)


def _is_redrawn(letters: Tensor, sudden: Tensor, difference: Tensor) -> Tensor:
    """(2N, 1, 1, 1): whether a still picture is replaced, in too many rows for a title.

    A cartoon's figure on threes, or a repeated frame, would be held only in part and so be torn.
    """
    changed = _cell_means((sudden & (difference > EDGE / 2)).float()) > _REDRAWN
    rows = changed.float().amax(3, True).sum(2, True)
    has_edges = letters.float().amax((2, 3), True) > 0
    return (rows > _TALLEST) & has_edges & swapped(has_edges)


def _half(size: Size) -> Size:
    return size[0] // 2, size[1] // 2


def _cell_side(points: Tensor) -> int:
    return max(min(size_of(points)) // _CELLS, 1)


def _cell_means(points: Tensor) -> Tensor:
    return F.avg_pool2d(points, _cell_side(points))
