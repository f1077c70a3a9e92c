"""The outlines of a synthetic scene's layers, as signed distance fields."""

import string
from enum import IntEnum
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from ...errors import needing

SIDE = 256


class Kind(IntEnum):
    BODY = 0
    LIMB = 1
    SCREEN = 2
    """Foliage, a fence or the ground."""
    POLE = 3
    BALL = 4
    TEXT = 5


@cache
def shapes(variants: int) -> Tensor:
    """(kinds x variants, 1, SIDE, SIDE) distances in pixels, positive inside."""
    rng = np.random.default_rng(0)
    drawn = [_Sketch(rng).draw(kind) for kind in Kind for _ in range(variants)]
    return torch.from_numpy(np.stack([_distances(x) for x in drawn]))[:, None].float()


def _distances(coverage: NDArray[np.float64]) -> NDArray[np.float64]:
    with needing("train"):
        from scipy.ndimage import distance_transform_edt as distance
        from scipy.ndimage import gaussian_filter

    coverage[:2] = coverage[-2:] = coverage[:, :2] = coverage[:, -2:] = 0
    inside = coverage > 0.5
    whole = np.where(inside, distance(inside) - 1.5, 0.5 - distance(~inside)) + coverage
    return gaussian_filter(whole.clip(-64, 20), 0.4)


class _Sketch:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._image = rng, Image.new("L", (SIDE, SIDE))
        self._pen = ImageDraw.Draw(self._image)
        self._y, self._x = np.mgrid[:SIDE, :SIDE]
        self._radius = np.hypot(self._x / SIDE * 2 - 1, self._y / SIDE * 2 - 1)

    def draw(self, kind: Kind) -> NDArray[np.float64]:
        filled = getattr(self, f"_{kind.name.lower()}")(self._rng.random())
        return np.asarray(self._image) / 255 if filled is None else filled.astype(float)

    def _noise(self, least: int, most: int) -> NDArray[np.float32]:
        cells = self._rng.standard_normal((self._rng.integers(least, most),) * 2, np.float32)
        return np.asarray(Image.fromarray(cells).resize((SIDE, SIDE), Image.Resampling.BICUBIC))

    def _point(self, reach: float = 0.45, x: float = 0.5) -> tuple[float, float]:
        across, down = self._rng.uniform(-reach, reach, 2)
        return SIDE * (x + across), SIDE * (0.5 + down)

    def _line(self, *points: tuple[float, float], width: float) -> None:
        self._pen.line(points, 255, max(2, round(width)), "curve")

    def _body(self, style: float) -> NDArray[np.bool_] | None:
        rng, middle = self._rng, (SIDE / 2, SIDE / 2)
        if style < 0.45:
            rough = 0.17 * self._noise(3, 8) + 0.03 * rng.random() * self._noise(24, 25)
            return self._radius + rough < 0.65
        if style < 0.7:
            corners = [self._point() for _ in range(self._whole(4, 9))]
            corners.sort(key=lambda p: np.arctan2(p[1] - SIDE / 2, p[0] - SIDE / 2))
            self._pen.polygon(corners, 255)
        elif style < 0.87:  # A frame of tubes.
            for _ in range(self._whole(3, 8)):
                self._line(self._point(0.4), self._point(0.4), width=self._whole(4, 32))
            self._pen.circle(self._point(0.2), self._whole(26, 66), None, 255, self._whole(4, 14))
        else:  # A wheel.
            self._pen.circle(middle, 100, None, 255, self._whole(8, 40))
            width = self._whole(2, 9)
            for angle in np.linspace(0, 2 * np.pi, self._whole(4, 14)):
                end = SIDE / 2 + 96 * np.cos(angle), SIDE / 2 + 96 * np.sin(angle)
                self._line(middle, end, width=width)
        return None

    def _whole(self, low: int, high: int) -> int:
        return int(self._rng.integers(low, high))

    def _limb(self, _: float) -> None:
        """It reaches out from the centre, which is its joint."""
        knee, width = self._point(0.08, 0.72), self._whole(8, 35)
        self._line((SIDE / 2, SIDE / 2), knee, width=width)
        self._line(knee, (SIDE * 0.92, self._point(0.2)[1]), width=width * 0.7)

    def _screen(self, style: float) -> NDArray[np.bool_]:
        rng = self._rng
        if style < 0.45:
            return self._noise(4, 12) + 0.5 * self._noise(16, 48) > rng.uniform(0.4, 1.2)
        if style < 0.7:
            step, width = self._whole(10, 52), self._whole(2, 5)
            return (self._x % step < width) | (self._y % (step * rng.choice([1, 4])) < width)
        return self._y / SIDE + 0.06 * self._noise(3, 20) > 0.6

    def _pole(self, _: float) -> None:
        self._line((SIDE / 2, 0), (self._point(0.1)[0], SIDE), width=self._whole(2, 40))

    def _ball(self, style: float) -> NDArray[np.bool_]:
        if style < 0.2:
            return np.maximum(abs(self._x - SIDE / 2), abs(self._y - SIDE / 2)) < SIDE / 4
        return self._radius + 0.15 * (style > 0.7) * self._noise(3, 6) < 0.5

    def _text(self, style: float) -> None:
        """A caption, or a column of credits."""
        rng, size = self._rng, self._whole(14, 30)
        letters = [*string.ascii_lowercase * 3, *string.ascii_uppercase, *string.digits, *" " * 14]
        rows = range(self._whole(1, 4) if style < 0.4 else 16)
        font, pitch = ImageFont.load_default(size), size * rng.uniform(1.2, 1.8)
        for row in rows:
            text = "".join(rng.choice(letters, self._whole(4, 480 // size)))
            place = SIDE / 2, SIDE / 2 + (row - len(rows) / 2) * pitch
            self._pen.text(place, text, 255, font, "mm", stroke_width=int(style * 100) % 4 // 3)
        if style < 0.12:
            self._pen.rounded_rectangle((60, 150, 110 + style * 1000, 180), 4, 255)
