"""Graphics laid over a scene: captions, tickers, credits, panels, pointers and wire mesh.

An overlay has the frame's size and wraps round at its edges, so it can move any distance.
"""

from functools import cache
from random import Random

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn import functional as F

from ...ops.filters import Size, size_of
from ...ops.warp import axis, sample, scaled
from .graphics import font_of, random_words

_POINTER = ((0, 0), (0, 17), (4, 13), (7, 20), (10, 18), (7, 12), (12, 12))
_COVERED = 0.08
"""The mean alpha from which a cell of the flow belongs to the overlay."""


@cache
def drawn(count: int, size: Size) -> Tensor:
    """(count, 2, H, W) 8-bit luma and alpha. The luma is premultiplied."""
    kinds = (_marks, _ticker, _credits, _panel, _marks, _credits, _ticker, _panel, _mesh, _pointers)
    made = []
    for n in range(count):
        image = Image.new("LA", (2 * size[1], 2 * size[0]))
        kinds[n % len(kinds)](ImageDraw.Draw(image), Random(f"overlay {n}"), *image.size)
        made.append([np.asarray(band) for band in image.convert("La").reduce(2).split()])
    return torch.from_numpy(np.array(made))


def _ink(rng: Random) -> tuple[int, int]:
    return rng.choice([235, 235, rng.randint(16, 235)]), 255


def _write(pen: ImageDraw.ImageDraw, rng: Random, place: tuple[int, int], size: int) -> None:
    """A caption, which may have a dark outline."""
    text, border = " ".join(random_words(rng, rng.randint(1, 4))), rng.choice([0, 0, 2, 4])
    pen.text(place, text, _ink(rng), font_of(size), stroke_width=border, stroke_fill=(16, 255))


def _marks(pen: ImageDraw.ImageDraw, rng: Random, width: int, height: int) -> None:
    """Crosshairs, rings, boxes and captions."""
    for _ in range(rng.randint(2, 5)):
        x, y, reach = rng.randrange(width * 7 // 8), rng.randrange(height), rng.randint(14, 70)
        ink, line = _ink(rng), rng.randint(3, 8)
        match rng.randrange(6):
            case 0:
                for a, b in ((1, 0), (0, 1), (-1, 0), (0, -1)):
                    pen.line([(x + a * n, y + b * n) for n in (reach // 3, reach)], ink, line)
            case 1:
                pen.circle((x, y), reach, None, ink, line)
            case 2:
                fill = rng.choice([None, (rng.randint(16, 235), 255)])
                pen.rectangle((x, y, x + 5 * reach, y + reach), fill, ink, line)
            case _:
                _write(pen, rng, (x, y), reach + 14)


def _ticker(pen: ImageDraw.ImageDraw, rng: Random, width: int, height: int) -> None:
    """Lines of text from edge to edge, some on a band."""
    for top in range(rng.randrange(height // 3), height, height // 2):
        size, text = rng.randint(24, 76), " ".join(random_words(rng, 40))
        banded = rng.random() < 0.4
        ink, ground = _colours(rng) if banded else (_ink(rng), None)
        if banded:
            pen.rectangle((0, top - size // 5, width, top + size * 1.4), ground)
        border = 0 if banded else rng.choice([0, 2, 3, 4])
        pen.text((0, top), text, ink, font_of(size), stroke_width=border, stroke_fill=(16, 255))


def _credits(pen: ImageDraw.ImageDraw, rng: Random, width: int, height: int) -> None:
    size, ink, middle = rng.randint(24, 70), _ink(rng), width * rng.uniform(0.3, 0.7)
    bold = rng.random() < 0.3
    for top in range(0, height - size, round(size * rng.uniform(1.3, 2.6))):
        text = " ".join(random_words(rng, rng.randint(1, 4)))
        pen.text((middle, top), text, ink, font_of(size), "ma", stroke_width=bold)


def _colours(rng: Random) -> tuple[tuple[int, int], tuple[int, int]]:
    """An opaque ink, and a ground that contrasts with it and may be translucent."""
    dark = rng.random() < 0.7
    ground = rng.randint(16, 130) if dark else rng.randint(160, 235)
    return (235 if dark else 16, 255), (ground, rng.choice([255, 255, rng.randint(150, 240)]))


def _panel(pen: ImageDraw.ImageDraw, rng: Random, width: int, height: int) -> None:
    """A lower third or a window, with lines of text."""
    left, top = rng.randrange(width // 3), rng.randrange(height // 2)
    right, bottom = rng.randint(left + width // 3, width), rng.randint(top + height // 5, height)
    ink, ground = _colours(rng)
    pen.rectangle((left, top, right, bottom), ground)
    y = top + rng.randint(4, 30)
    while y + (size := round(20 * 4 ** rng.random() ** 1.5)) < bottom:
        text, font = " ".join(random_words(rng, rng.randint(1, 8))), font_of(size)
        while text and font.getlength(text) > right - left - 40:
            text = text[:-1]
        pen.text((left + 24, y), text, ink, font, stroke_width=size > 50)
        y += round(size * rng.uniform(1.2, 1.9))


def _mesh(pen: ImageDraw.ImageDraw, rng: Random, width: int, height: int) -> None:
    """A chain-link fence."""
    ink, line = (rng.randint(16, 235), 255), rng.randint(3, 9)
    period, run = width // rng.randint(3, 9), height * rng.uniform(0.7, 1.3)
    for x in range(-2 * width, 3 * width, period):
        for lean in (-run, run):
            pen.line((x, 0, x + lean, height), ink, line)


def _pointers(pen: ImageDraw.ImageDraw, rng: Random, width: int, height: int) -> None:
    for _ in range(rng.randint(2, 4)):
        x, y, scale = rng.randrange(width - 40), rng.randrange(height - 40), rng.uniform(2, 5)
        fill, edge = rng.sample([(235, 255), (16, 255)], 2)
        pen.polygon([(x + a * scale, y + b * scale) for a, b in _POINTER], fill, edge, 3)


def placed(overlays: Tensor, offsets: Tensor) -> Tensor:
    """(examples, times, 2, H, W) luma and alpha, moved by (examples, times, 2) pixels."""
    height, width = size_of(overlays)
    x, y = (
        (((axis(n, offsets) - offset + 0.5) % n) * 2 / n - 1)
        for n, offset in zip((width, height), offsets.split(1, 2), strict=True)
    )
    places = torch.stack(torch.broadcast_tensors(x[..., None, :], y[..., None]), -1).flatten(1, 2)
    return sample(overlays / 255, places).unflatten(2, (-1, height)).transpose(1, 2)


def switched(overlays: Tensor, late: Tensor, goes: Tensor, comes: Tensor) -> Tensor:
    """Switch `placed` overlays between two frames, as subtitles do. `late` is (examples, times).

    `goes` and `comes` are (examples, 1). Where both hold, the mirror image takes over, which is
    other ink on the same lines.
    """
    late, goes, comes = (x[..., None, None, None] for x in (late, goes, comes))
    after = torch.where(goes, overlays.flip(-1) * comes, overlays)
    return torch.where(late, after, overlays * (goes | ~comes))


def paint(frames: Tensor, overlays: Tensor, opacity: Tensor, tint: Tensor) -> Tensor:
    """Composite `placed` overlays. `opacity` is (examples, times), and `tint` is their chroma."""
    luma, alpha = (overlays * opacity[..., None, None, None]).split(1, 2)
    return frames * (1 - alpha) + torch.cat([luma, tint[:, None, :, None, None] * alpha], 2)


def label(flows: Tensor, alpha: Tensor, moves: Tensor) -> Tensor:
    """Paint (examples, 2, 2) moves on (examples, 2, 2, H, W) flows, where the overlay is.

    `alpha` is (examples, 2, H, W) at the frame's size, at the times that the flows start from.
    """
    (rows, columns), (height, width) = size_of(flows), size_of(alpha)
    covered = F.adaptive_avg_pool2d(alpha, (rows, columns)) > _COVERED
    own = scaled(moves[..., None, None], columns / width, rows / height)
    return torch.where(covered[:, :, None], own, flows)
