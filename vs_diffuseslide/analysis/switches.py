"""Titles that come, go or give way to another between the two frames of a pair."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops.filters import blur, dilate, size_of
from ..ops.pairs import swapped
from .windows import EDGE, REACH, Static, enough_edges

_CELLS, _CELLS_ROUND = 30, 4  # Cells along a frame's shorter side, and how many count as nearby.
_TALLEST = 10  # The most rows of cells that a title changes when it switches.
_REDRAWN = 0.15  # The fraction of a cell that must change for its row to count.
_TEXT = 0.25  # The least length of edge in each cell of a word, where a cell's side is 1.
_SOLID = 0.8  # The fraction of 3x3 grid points that the inside of a panel or a bold letter fills.


def switch_zone(outer: Static, absent: Tensor, change: Tensor) -> Tensor:
    """For each frame: the points round what is static in the window beyond it, and then jumps.

    A panel or a bold letter has edges only here and there, so its rows are searched for the rest.
    """
    fixed, lasting, passing = outer.parts()
    jumps, sudden = change > EDGE, fixed & swapped(fixed)
    rows = _rows_lost(lasting, absent, jumps), _rows_of_text(lasting & jumps & sudden, passing)
    in_pan, at_rest = (F.interpolate(blur(x, _CELLS_ROUND), size_of(jumps)) > 0 for x in rows)
    # At rest, all that a subject covers was static too. But the subject does not then stay put.
    switches = jumps & (in_pan | (at_rest & sudden)) & ~_is_redrawn(lasting & jumps, sudden, change)
    letters, solid = enough_edges((lasting & switches).float()), blur((fixed & switches).float())
    return dilate((letters | (solid > _SOLID)).byte(), REACH)


def _rows_lost(lasting: Tensor, absent: Tensor, jumps: Tensor) -> Tensor:
    """The rows of cells in which edges that were `lasting` jump, over a picture that moves.

    Some must also be `absent` along the flow, or they merely start to move. Not all are, as flow
    matches like letters of two subtitles.
    """
    gone = enough_edges((lasting & jumps & absent).float()).float()
    # An overlay switches as a whole. Round a still thing that a subject covers, most edges stay.
    balance = (2 * jumps.float() - 1) * lasting.float().sum(1, True)
    cells = _cells(torch.cat([gone, balance], 1))
    return _rows(torch.cat([cells, blur(cells, _CELLS_ROUND)], 1).amin(1, True) > 0)


def _rows_of_text(edges: Tensor, passing: Tensor) -> Tensor:
    """The rows of cells in which either frame's `edges` are as dense as a word's, on both axes.

    Edges that are `passing` beyond the other frame count against them, as that text slides.
    """
    per_cell = _cells(edges.float() - swapped(passing.float())) * _cell(edges)
    word = F.avg_pool2d(per_cell, (3, 2 * _CELLS_ROUND + 1), 1, (1, _CELLS_ROUND)).amin(1, True)
    return _rows(word.maximum(swapped(word)) > _TEXT)


def _is_redrawn(edges: Tensor, sudden: Tensor, change: Tensor) -> Tensor:
    """(2N, 1, 1, 1): whether one still picture is replaced by another, and is too tall for a title.

    A cartoon's figure on threes, or a repeated frame, would be held only in part and so be torn.
    """
    changed = _cells((sudden & (change > EDGE / 2)).float()) > _REDRAWN
    has_edges = enough_edges(edges.float()).float().amax((2, 3), True) > 0
    return (_rows(changed).sum(2, True) > _TALLEST) & has_edges & swapped(has_edges)


def _cell(points: Tensor) -> int:
    return max(min(size_of(points)) // _CELLS, 1)


def _cells(points: Tensor) -> Tensor:
    return F.avg_pool2d(points, _cell(points))


def _rows(cells: Tensor) -> Tensor:
    """(N, 1, H, 1): 1 for each row in which a cell is true."""
    return cells.float().amax(3, True)
