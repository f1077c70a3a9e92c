"""Textures and outlines for synthetic scenes."""

import math
from collections.abc import Sequence
from random import Random

import torch
from torch import Tensor
from torch.nn import functional as F

from ..motion.warp import Size, box_blur, pixel_grid, resize, sample, size_of, to_unit, warp
from .footage import Clip, to_picture


def log_uniform(rng: Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _smooth_noise(rng: Random, cells: int, size: Size) -> Tensor:
    values = torch.tensor([rng.gauss(0, 1) for _ in range(cells * cells)])
    return F.interpolate(values.view(1, 1, cells, cells), size, mode="bicubic")


def plain_colour(rng: Random) -> Tensor:
    luma = rng.choice([rng.random(), rng.random(), rng.uniform(0.05, 0.2), rng.uniform(0.8, 0.95)])
    return torch.tensor([luma, rng.gauss(0, 0.08), rng.gauss(0, 0.08)]).view(1, 3, 1, 1)


def _stripes(rng: Random, size: Size) -> Tensor:
    """Evenly spaced bars, or a mesh of them, from 0 to 1."""
    x, y = pixel_grid(torch.empty(size)).split(1, 1)
    angle = rng.choice([0, math.pi / 2, rng.uniform(0, math.pi)])
    period, duty = log_uniform(rng, 6, 40), rng.uniform(0.15, 0.5)
    bars = torch.zeros_like(x)
    for turn in (angle, angle + math.pi / 2)[: rng.choice([1, 1, 2])]:
        phase = ((x * math.cos(turn) + y * math.sin(turn)) / period) % 1
        bars = bars.maximum(((duty / 2 - (phase - 0.5).abs()) * period + 0.5).clamp(0, 1))
    return bars


def _ripples(rng: Random, size: Size) -> Tensor:
    """Strong, smooth waves of luma round 0.25, like tiles or cloth out of focus."""
    x, y = pixel_grid(torch.empty(size)).split(1, 1)

    def wave() -> Tensor:
        angle, period = rng.uniform(0, math.pi), log_uniform(rng, 24, 200)
        along = x * math.cos(angle) + y * math.sin(angle)
        return (along * (2 * math.pi / period) + rng.uniform(0, 7)).sin()

    luma = 0.25 + wave() * wave() * rng.uniform(0.05, 0.25) + wave() * rng.uniform(0, 0.15)
    return F.pad(luma, (0, 0, 0, 0, 0, 2))


def texture(rng: Random, clips: Sequence[Clip], size: Size, flat: float) -> Tensor:
    """A piece of real footage or, with probability `flat`, cartoon colours. Some get a fence."""
    if rng.random() < flat:
        picture = plain_colour(rng).expand(1, 3, *size)
        for _ in range(rng.randrange(4)):
            field = _smooth_noise(rng, rng.randint(3, 7), size) - rng.random()
            picture = picture.lerp(plain_colour(rng), (field * 30).clamp(0, 1))
            if rng.random() < 0.4:
                picture = picture * (field.abs() * 25).clamp(0.15, 1)
    elif rng.random() < 0.12:
        picture = plain_colour(rng) * 0.5 + _ripples(rng, size)
    else:
        clip = rng.choice(clips)
        height, width = clip.shape[2:]
        zoom = min(log_uniform(rng, 0.8, 3.0), height / size[0], width / size[1])
        rows, columns = max(1, int(size[0] * zoom)), max(1, int(size[1] * zoom))
        top, left = rng.randint(0, height - rows), rng.randint(0, width - columns)
        frame = rng.randrange(len(clip))
        piece = clip[frame : frame + 1, :, top : top + rows, left : left + columns]
        picture = resize(to_picture(piece), size)
        mean = picture.mean((2, 3), keepdim=True)
        picture = (picture - mean) * log_uniform(rng, 0.6, 1.6) + mean.lerp(plain_colour(rng), 0.25)
    if rng.random() < 0.1:
        band = (_smooth_noise(rng, 3, size) * 50 - 10).clamp(0, 1)
        picture = torch.where(band > 0.5, picture.lerp(picture.mean(), rng.random()), picture)
        picture = picture.lerp(plain_colour(rng), _stripes(rng, size) * band)
    return picture


def outline(rng: Random, kind: str, side: int) -> Tensor:
    """The opacity of a square sprite. A limb reaches out from the centre, which is its joint."""
    x, y = to_unit(pixel_grid(torch.empty(side, side)), (side, side)).split(1, 1)
    radius = (x * x + y * y).sqrt()
    if kind == "limb":
        along = x.clamp(0, 0.7)
        bend = rng.gauss(0, 0.3) * along * along
        depth = rng.uniform(0.04, 0.17) - ((x - along) ** 2 + (y - bend) ** 2).sqrt()
    elif kind == "box":
        depth = (0.65 - x.abs()).minimum(rng.choice([0.65, rng.uniform(0.03, 0.6)]) - y.abs())
    elif kind == "wheel":
        spokes = 0.02 - (torch.atan2(y, x) * rng.randint(1, 4)).sin().abs() * radius / 3
        depth = (rng.uniform(0.03, 0.15) - (radius - 0.65).abs()).maximum(
            spokes.minimum(0.65 - radius)
        )
    elif kind == "strokes":
        field = _smooth_noise(rng, rng.randint(4, 12), (side, side))
        depth = ((rng.uniform(0.1, 0.5) - field.abs()) * 0.15).minimum(0.85 - radius)
    else:
        field = _smooth_noise(rng, rng.randint(3, 9), (side, side)) * rng.uniform(0.03, 0.25)
        squashed = (x * x + (y * rng.uniform(1, 2.5)) ** 2).sqrt()
        depth = (0.62 + field - squashed).minimum(0.88 - radius)
    alpha = (depth * side / 2 / rng.uniform(1, 2.5) + 0.5).clamp(0, 1)
    return alpha * _stripes(rng, (side, side)) if kind == "box" and rng.random() < 0.2 else alpha


def altered(rng: Random, sprite: Tensor, other: Tensor, amount: float) -> Tensor:
    """A colour-and-opacity sprite with its light shifted and some detail swapped for `other`'s."""
    size = size_of(sprite)
    colour, alpha = sprite[:, :3], sprite[:, 3:]
    swapped = (_smooth_noise(rng, 4, size) * amount + amount - 0.3).clamp(0, 1)
    detail = other - box_blur(other, 3) - colour + box_blur(colour, 3)
    colour = (colour + swapped * detail) * (1 + _smooth_noise(rng, 3, size) * 0.15 * amount)
    creases = torch.cat([_smooth_noise(rng, 8, size) for _ in "xy"], 1) * 1.5 * amount
    return warp(torch.cat([colour, alpha], 1), creases)


def streak(sprite: Tensor, dx: float, dy: float) -> Tensor:
    """Motion blur over (dx, dy) pixels, by repeatedly averaging two shifted copies."""
    grid = pixel_grid(sprite)
    size = size_of(grid)
    while math.hypot(dx, dy) > 2:
        shift = torch.tensor([dx / 4, dy / 4]).view(1, 2, 1, 1)
        unit = to_unit(torch.cat([grid + shift, grid - shift]), size)
        sprite = sample(sprite.expand(2, -1, -1, -1), unit).mean(0, keepdim=True)
        dx, dy = dx / 2, dy / 2
    return sprite
