"""Where in the picture a new frame is doubtful, by block matching against its source frames."""

from math import sqrt

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image, ImageFilter

_BLOCKS, _SIDE, _REACH = 400, 6, 10
"""Blocks in a picture; a block's side, and how far it is searched for, in that picture's pixels."""

type Luma = NDArray[np.float32]


def doubtful_place(
    before: Image.Image, made: Image.Image, after: Image.Image
) -> tuple[float, float]:
    """x and y, as fractions of the picture's width and height.

    A ghost is a block of the new frame that neither source frame has. A lost object is a block of
    a source frame that the new frame lacks.
    """
    columns = max(round(sqrt(_BLOCKS * made.width / made.height)), 1)
    rows = max(round(_BLOCKS / columns), 1)
    first, new, second = (_luma(x, (columns * _SIDE, rows * _SIDE)) for x in (before, made, after))
    ghost = np.minimum(_unmatched(new, first), _unmatched(new, second))
    lacking = _unmatched(first, new), _unmatched(second, new)
    # What only one of them has is most often just covered or uncovered, and so counts for little.
    lost = np.minimum(*lacking) + 0.1 * np.add(*lacking)
    # What leaves the picture has no match either.
    for edge in (lost[:1], lost[-1:], lost[:, :1], lost[:, -1:]):
        edge *= 0.25
    errors = 2 * ghost + lost
    for _ in range(2):
        errors = sliding_window_view(np.pad(errors, 1), (3, 3)).mean((2, 3))
    row, column = divmod(int(errors.argmax()), columns)
    return (column + 0.5) / columns, (row + 0.5) / rows


def _luma(picture: Image.Image, size: tuple[int, int]) -> Luma:
    """Blurred, or a match that is off by half a pixel would look like a fault."""
    small = picture.convert("L").resize(size, Image.Resampling.BILINEAR)
    return np.asarray(small.filter(ImageFilter.GaussianBlur(1)), np.float32)


def _unmatched(luma: Luma, other: Luma) -> Luma:
    """(rows, columns): the squared error between each block and its best match in `other`."""
    (height, width), span = luma.shape, 2 * _REACH + 1
    shifted = sliding_window_view(np.pad(other, _REACH, "edge"), width, axis=1)
    best = np.full((height // _SIDE, width // _SIDE), np.inf, np.float32)
    for dy in range(span):
        errors = np.square(shifted[dy : dy + height] - luma[:, None])  # (height, dx, width)
        strips = errors.reshape(-1, _SIDE, span, width).sum(1)
        blocks = np.add.reduceat(strips, range(0, width, _SIDE), axis=2)
        best = np.minimum(best, blocks.min(1))
    return best
