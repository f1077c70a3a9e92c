"""Layered scenes whose motion is known exactly at any time.

Time is counted in keyframes. Each layer is a sprite under a map that can be inverted in closed
form (a shift, a turn, a zoom and two wavy shears), so any pixel can be followed to any other time.
"""

import cmath
import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ..motion.warp import Size, inside, pixel_grid, size_of, to_unit


@dataclass(frozen=True)
class Layer:
    """Positions are complex numbers, x + iy. Poses are given at time 0.5."""

    sprite: Tensor
    """(1, 4, height, width): colour premultiplied by opacity, then opacity."""
    centre: complex
    velocity: complex = 0j
    acceleration: complex = 0j
    angle: float = 0.0
    spin: complex = 0j
    """Growth in log size, and turn in radians, per keyframe."""
    stretch: float = 0.0
    wave: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """Amplitude in pixels per keyframe, radians per pixel, and phase."""
    fade: float = 0.0
    later: Tensor | None = None
    """The sprite as it looks at odd times. Real things turn, crease and blur as they move."""

    def pose(self, time: float) -> tuple[complex, complex]:
        t = time - 0.5
        rotation = cmath.exp(self.spin * t + 1j * self.angle)
        return self.centre + self.velocity * t + self.acceleration * t * t / 2, rotation

    def to_sprite(self, x: Tensor, y: Tensor, time: float) -> tuple[Tensor, Tensor]:
        centre, rotation = self.pose(time)
        u, v = _rotate(x - centre.real, y - centre.imag, 1 / rotation)
        u = u * math.exp(-self.stretch * (time - 0.5))
        u = u + self._shear(v, time)
        return u, v + self._shear(u, time)

    def to_screen(self, u: Tensor, v: Tensor, time: float) -> tuple[Tensor, Tensor]:
        centre, rotation = self.pose(time)
        v = v - self._shear(u, time)
        u = (u - self._shear(v, time)) * math.exp(self.stretch * (time - 0.5))
        x, y = _rotate(u, v, rotation)
        return x + centre.real, y + centre.imag

    def _shear(self, along: Tensor, time: float) -> Tensor | float:
        amplitude, frequency, phase = self.wave
        return amplitude and (along * frequency + phase).sin() * (amplitude * (time - 0.5))

    def read(
        self, x: Tensor, y: Tensor, time: float, channels: slice, padding: str = "zeros"
    ) -> Tensor:
        """The layer at these places on the screen."""
        sprite = self.sprite[:, channels]
        if self.later is not None:
            sprite = sprite.lerp(self.later[:, channels], 1 - abs(time % 2 - 1))
        (u, v), (height, width) = self.to_sprite(x, y, time), size_of(sprite)
        unit = torch.stack([u * (2 / width), v * (2 / height)], -1)[None]
        return F.grid_sample(sprite, unit, "bilinear", padding, align_corners=False)


def _rotate(x: Tensor, y: Tensor, by: complex) -> tuple[Tensor, Tensor]:
    return x * by.real - y * by.imag, x * by.imag + y * by.real


@dataclass(frozen=True)
class Scene:
    size: Size
    layers: list[Layer]
    """From back to front. The first is the background, mirrored without end."""

    def render(self, time: float) -> Tensor:
        """The (1, 3, height, width) picture."""
        x, y = pixel_grid(torch.empty(self.size))[0]
        back, *rest = self.layers
        picture = back.read(x, y, time, slice(3), "reflection")
        picture *= 1 + back.fade * (time - 0.5)
        for layer in rest:
            centre, rotation = layer.pose(time)
            span = abs(time - 0.5)
            reach = layer.sprite.shape[-1] / 2 + 1.5 * abs(layer.wave[0]) * span
            reach *= abs(rotation) * math.exp(abs(layer.stretch) * span)
            box = tuple(
                slice(max(0, int(c - reach)), max(0, int(c + reach) + 2))
                for c in (centre.imag, centre.real)
            )
            if x[box].numel():
                rgba = layer.read(x[box], y[box], time, slice(4))
                under = picture[..., box[0], box[1]]
                under.mul_(1 - rgba[:, 3:]).add_(rgba[:, :3], alpha=1 + layer.fade * (time - 0.5))
        return picture.clamp_(-0.5, 1)

    def motion(self, start: float, end: float, cell: int) -> tuple[Tensor, Tensor]:
        """The flow of each `cell`-sized block's centre, in cells, and whether it stays in sight."""
        cells = self.size[0] // cell, self.size[1] // cell
        x, y = (pixel_grid(torch.empty(cells))[0] + 0.5) * cell - 0.5
        owner = self._owner(x, y, start)
        goal = torch.zeros(2, *cells)
        for index, layer in enumerate(self.layers):
            moved = torch.stack(layer.to_screen(*layer.to_sprite(x, y, start), end))
            goal = torch.where(owner == index, moved, goal)
        uncovered = self._owner(goal[0], goal[1], end) <= owner
        visible = inside(to_unit(goal[None], self.size)) * uncovered
        return (goal - torch.stack([x, y]))[None] / cell, visible

    def _owner(self, x: Tensor, y: Tensor, time: float) -> Tensor:
        owner = torch.zeros_like(x)
        for index, layer in enumerate(self.layers[1:], 1):
            alpha = layer.read(x, y, time, slice(3, 4))[0, 0]
            owner.masked_fill_(alpha > 0.35, index)
        return owner
