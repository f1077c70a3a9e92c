"""Seeded random scenes: a panning background, fast bodies with swinging limbs, still overlays."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import torch

from ..motion.warp import Size
from .footage import Clip
from .scenes import Layer, Scene
from .sprites import altered, log_uniform, outline, plain_colour, streak, texture

_BODIES = ["blob"] * 6 + ["box", "box", "wheel", "strokes"]


@dataclass(frozen=True)
class Cast:
    """Sprites cost more than rendering does, so they may act in several scenes."""

    backgrounds: list[Layer]
    actors: list[list[Layer]]
    overlay: Layer


def arrange(rng: Random, size: Size, cast: Cast) -> Scene:
    def somewhere() -> complex:
        return complex(rng.uniform(0, size[1]), rng.uniform(0, size[0]))

    layers = [background := rng.choice(cast.backgrounds)]
    pace = log_uniform(rng, 0.15, 1.0) if rng.random() < 0.25 else 1.0
    for actor in rng.sample(cast.actors, rng.randint(2, 6)):
        place, carried = somewhere(), background.velocity * rng.choice([0, 0.5, 1, 1.5])
        layers += [_placed(layer, place, carried, pace) for layer in actor]
    if rng.random() < 0.15:
        layers.append(replace(cast.overlay, centre=somewhere()))
    return Scene(size, layers)


class Stage:
    """Makes scenes without end, textured from some clips."""

    def __init__(self, rng: Random, clips: Sequence[Clip], size: Size) -> None:
        self._rng, self._clips, self.size = rng, clips, size

    def scene(self) -> Scene:
        return arrange(self._rng, self.size, self.cast(backgrounds=1, actors=6))

    def cast(self, backgrounds: int, actors: int) -> Cast:
        side = int(self._rng.uniform(0.2, 0.7) * self.size[0])
        return Cast(
            [self._background() for _ in range(backgrounds)],
            [self._actor() for _ in range(actors)],
            self._layer(self._rng.choice(["strokes", "box"]), side, 0j, 0, change=0),
        )

    def _vector(self, length: float) -> complex:
        angle = self._rng.uniform(0, 2 * math.pi)
        return length * complex(math.cos(angle), 0.7 * math.sin(angle))

    def _background(self) -> Layer:
        rng, (height, width) = self._rng, self.size
        pan = self._vector(log_uniform(rng, 0.7, 0.3 * width)) * (rng.random() > 0.15)
        loose = 0.0 if pan == 0 or rng.random() < 0.25 else min(1, 0.1 + abs(pan) / 20)
        blur = pan * rng.choice([0, 0, rng.uniform(0, 0.15)])
        backdrop = texture(rng, self._clips, (height * 5 // 4, width * 5 // 4), flat=0.1)
        return Layer(
            streak(backdrop, blur.real, blur.imag),
            complex(width / 2, height / 2),
            pan,
            self._vector(abs(pan) * rng.uniform(0, 0.3)),
            spin=complex(rng.gauss(0, rng.choice([0.06, 0.06, 0.15])), rng.gauss(0, 0.03)) * loose,
            stretch=rng.gauss(0, 0.03) * loose,
            wave=(
                rng.gauss(0, 2 + abs(pan) / 6) * loose,
                rng.uniform(0.003, 0.02),
                rng.random() * 7,
            ),
            fade=rng.gauss(0, 0.04) * (rng.random() < 0.4),
        )

    def _actor(self) -> list[Layer]:
        """A body round the origin, and its limbs."""
        rng, (height, width) = self._rng, self.size
        if rng.random() < 0.22:
            return [self._token()]
        side = int(log_uniform(rng, 0.12, 1.3) * height)
        velocity = self._vector(log_uniform(rng, 4, 0.35 * width))
        angle = rng.choice([0, rng.uniform(0, 7), rng.uniform(0, 7)])
        loose = rng.choice([0, 0.4, 1, 1])
        # What rushes at the camera can double in size.
        growth = rng.gauss(0, rng.choice([0.1, 0.1, 0.4]))
        body = replace(
            self._layer(rng.choice(_BODIES), side, velocity, angle, loose * rng.random()),
            acceleration=self._vector(abs(velocity) * rng.uniform(0, 0.5)),
            spin=complex(growth, rng.gauss(0, 0.25)) * loose,
            stretch=rng.gauss(0, 0.15) * loose,
            wave=(rng.gauss(0, 0.05) * side * loose, rng.uniform(3, 9) / side, rng.uniform(0, 7)),
            fade=rng.gauss(0, 0.06) * loose,
        )
        layers = [body]
        for _ in range(rng.choice([0, 1, 1, 2]) if side < 0.8 * height else 0):
            angle, swing = rng.uniform(0, 7), rng.gauss(0, 0.65)
            reach = int(side * rng.uniform(1.2, 2.4))
            tip = velocity + swing * reach / 4 * 1j * cmath.rect(1, angle)
            limb = self._layer("limb", reach, tip, angle, rng.random())
            joint = cmath.rect(side / 6, angle)
            layers.append(
                replace(body, sprite=limb.sprite, later=limb.later, angle=angle, centre=joint,
                        spin=1j * swing)
            )  # fmt: skip
        return layers

    def _token(self) -> Layer:
        """A small shape of one colour that outruns its own width, as a ball or a pointer does."""
        rng = self._rng
        side = int(log_uniform(rng, 0.1, 0.4) * self.size[0])
        alpha = outline(rng, rng.choice(["blob", "box"]), side)
        sprite = torch.cat([plain_colour(rng) * alpha, alpha], 1)
        velocity = self._vector(side * rng.uniform(0.5, 1.8))
        return Layer(sprite, 0j, velocity, angle=rng.choice([0, rng.uniform(0, 7)]))

    def _layer(self, kind: str, side: int, velocity: complex, angle: float, change: float) -> Layer:
        rng, size = self._rng, (side, side)
        colour = texture(rng, self._clips, size, flat=0.2)
        if rng.random() < 0.5:
            # Clothes and skin: one colour, with shading on it.
            mean = colour.mean((2, 3), keepdim=True)
            colour = mean + (colour - mean) * torch.tensor([0.6, 0.2, 0.2]).view(3, 1, 1)
        looks = [torch.cat([colour, outline(rng, kind, side)], 1)]
        if change:
            looks.append(altered(rng, looks[0], texture(rng, self._clips, size, 0.0), change))
        blur = velocity * cmath.rect(rng.choice([0, 0.1, 0.25]), -angle)
        blur *= min(1, side / 5 / max(abs(blur), 1))
        sprites = []
        for look in looks:
            look[:, :3] *= look[:, 3:]
            length = blur * rng.random()
            sprites.append(streak(look, length.real, length.imag))
        return Layer(sprites[0], 0j, velocity, angle=angle, later=sprites[1] if change else None)


def _placed(layer: Layer, place: complex, carried: complex, pace: float) -> Layer:
    """A layer put in a scene, moved along with the camera, and slowed to `pace`."""
    return replace(
        layer,
        centre=layer.centre + place,
        velocity=layer.velocity * pace + carried,
        acceleration=layer.acceleration * pace,
        spin=layer.spin * pace,
        stretch=layer.stretch * pace,
        wave=(layer.wave[0] * pace, *layer.wave[1:]),
    )
