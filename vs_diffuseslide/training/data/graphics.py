"""What footage lacks: pages of text, line drawings, grids and fences."""

import string
from functools import cache, lru_cache
from random import Random

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from .clips import LARGEST

_LETTERS = string.ascii_lowercase * 6 + string.ascii_uppercase + string.digits + ".,:()=_"
font_of = lru_cache(64)(ImageFont.load_default)


@cache
def backgrounds(count: int) -> Tensor:
    """(count, 3, *LARGEST) 8-bit YUV, as footage is held."""
    kinds = (_page, _page, _drawing, _page, _grid, _page, _fence, _page, _fence, _fence)
    drawn = []
    for n in range(count):
        rng = Random(f"background {n}")
        ink = np.asarray(kinds[n % len(kinds)](rng), np.float32)[None] / 255
        light = rng.choice([235, 235, rng.uniform(150, 235)])
        dark = rng.choice([16, rng.uniform(16, 90)])
        colours = [[y, *(rng.gauss(128, rng.choice([0, 12])) for _ in "uv")] for y in (light, dark)]
        paper, pen = np.array(rng.sample(colours, 2))[..., None, None]
        drawn.append((paper + (pen - paper) * ink).round().astype(np.uint8))
    return torch.from_numpy(np.stack(drawn))


def random_words(rng: Random, count: int) -> list[str]:
    return ["".join(rng.choices(_LETTERS, k=rng.randint(1, 9))) for _ in range(count)]


def _page(rng: Random) -> Image.Image:
    """Prose, code or credits. With few words to choose from, its lines are much alike."""
    image, pitch = Image.new("L", LARGEST[::-1]), round(9 * 6 ** rng.random())
    font = font_of(max(6, min(pitch * rng.uniform(0.45, 0.85), 30)) // 1)
    words = random_words(rng, rng.choice([12, 30, 300]))
    centred, ragged = rng.random() < 0.2, rng.choice([0.1, 0.1, 0.8])
    bold = pitch > 24 and rng.random() < 0.2
    margin, pen = rng.choice([0, 0, 60, 200]), ImageDraw.Draw(image)
    for top in range(0, LARGEST[0], pitch):
        most = (LARGEST[1] - margin) * 2.8 / pitch / 5
        text = " ".join(rng.choices(words, k=round(most * (1 - ragged * rng.random())) + 1))
        left = LARGEST[1] / 2 if centred else margin + pitch * rng.randrange(4) * (ragged > 0.5)
        if rng.random() > 0.1 * ragged:
            pen.text((left, top), text, 255, font, "ma" if centred else "la", stroke_width=bold)
    return image


def _drawing(rng: Random) -> Image.Image:
    """Thin lines and outlined shapes on flat colour."""
    height, width = (2 * n for n in LARGEST)
    pen, weight = ImageDraw.Draw(image := Image.new("L", (width, height))), rng.randint(2, 7)
    for _ in range(rng.randint(8, 60)):
        x, y, across, down = (rng.randrange(n) for n in (width, height, 700, 400))
        box, fill = (x, y, x + across // 2, y + down), rng.choice([None, rng.randint(0, 160)])
        match rng.randrange(5):
            case 0:
                pen.ellipse(box, fill, 255, weight)
            case 1:
                pen.rectangle(box, fill, 255, weight)
            case 2:
                pen.arc(box, rng.uniform(0, 360), rng.uniform(0, 360), 255, weight)
            case _:
                pen.line((x - across, y + rng.choice([-1, 1]) * down, x + across, y), 255, weight)
    return image.reduce(2)


def _grid(rng: Random) -> Image.Image:
    """A table. Only what its cells hold can tell one of its lines from the next."""
    pen = ImageDraw.Draw(image := Image.new("L", LARGEST[::-1]))
    rows, filled = round(10 * 5 ** rng.random()), rng.uniform(0.05, 0.6)
    columns, level = rng.choice([rows, rng.randint(40, 110)]), rng.randint(70, 255)
    for y in range(0, LARGEST[0], rows):
        for x in range(0, LARGEST[1], columns):
            shaded = rng.randint(0, 120) if rng.random() < filled / 4 else None
            pen.rectangle((x, y, x + columns, y + rows), shaded, level)
            if rng.random() < filled:
                text = random_words(rng, 1)[0][: max(1, 2 * columns // rows - 1)]
                pen.text((x + 3, y + 1), text, 255, font_of(min(rows * 2 // 3, 24)))
    return image


def _fence(rng: Random) -> Image.Image:
    """Periodic bars over a smooth background, which gives few cues to resolve their motion."""
    y, x = np.mgrid[: LARGEST[0], : LARGEST[1]].astype(np.float32)
    cells = np.random.default_rng(rng.getrandbits(32)).standard_normal((3, 5), np.float32)
    bends = np.asarray(Image.fromarray(cells).resize(LARGEST[::-1], Image.Resampling.BICUBIC))
    phase = bends * rng.uniform(1, 6) + x * rng.gauss(0, 0.02) + y * rng.gauss(0, 0.04)
    ink = 128 + rng.uniform(30, 90) * np.sin(phase)
    top = rng.randrange(120)
    while top < LARGEST[0]:
        period, band = 8 * 5 ** rng.random(), np.s_[top : (top := top + rng.randint(30, 110))]
        width = period * rng.uniform(0.12, 0.5)
        bars = np.clip(width / 2 - abs(x[band] % period - period / 2) + 0.5, 0, 1)
        bar, gap = rng.sample([rng.uniform(0, 60), rng.uniform(180, 255)], 2)
        ink[band] = bars * bar + (1 - bars) * (gap if rng.random() < 0.6 else ink[band])
        top += rng.randint(70, 200)
    return Image.fromarray(ink.astype(np.uint8))
