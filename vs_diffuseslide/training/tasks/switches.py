"""Training the network that finds titles which switch."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...analysis.windows import REACH, find_static, grid_points
from ...models.protocol import MotionModel
from ...models.switches import SwitchNet
from ...ops.canvas import Picture
from ...ops.filters import Size, dilate, halve, resize, size_of
from ...ops.pairs import swapped
from ...ops.warp import resize_flow, warp
from ..data.titles import scene
from .motion import ROUNDS

_WORKING = (224, 384), (128, 224), (128, 224), (64, 128)
"""The sizes at which flow is found, as the presets shrink frames."""
_BATCHES = [(14, (64, 128))] * 3 + [(4, (128, 224))]
"""Counts and sizes of crops, in grid points. Small ones teach faster, and large ones panels."""
_MISSED, _BESIDE, _HELD = 4.0, 0.5, 0.05
"""Loss weights for ink, and for the moving and the still picture round it. The rest has 1."""
_STILL = 3
"""In 8-bit levels."""
_EDGE = 6
"""In grid points."""
_MARGIN = 1.5
"""In logits. Ink and the rest of the picture must clear the threshold by it, or specks remain."""
_SLIGHT = 3e-4
"""A mean error below which the loss is nearly linear."""


class Example(NamedTuple):
    """Each is (2, 1, H, W) and 8-bit. The first two are on the grid."""

    points: Tensor
    warped: Tensor
    change: Tensor
    ink: Tensor


@torch.no_grad()
def example(rng: Random, footage: Tensor, network: MotionModel) -> Example:
    """From (frames, H, W) 8-bit luma. `network` finds the flow."""
    frames, ink = scene(rng, footage)
    lumas, windows = frames[:, None, None] / 255, [[0, 1, 2], [3, 4, 5]]
    if rng.random() < 0.05:  # At the end of a clip, the pair stands in for the missing window.
        windows[end := rng.randrange(2)], ink[end] = [2, 3, 3], False
    change = torch.cat([find_static(list(lumas[window])).change for window in windows])
    small, points = resize(lumas[2:4, 0], rng.choice(_WORKING)), grid_points(lumas[2:4, 0])
    grey = Picture(small, halve(small).expand(-1, 2, -1, -1) * 0)
    flows = network.match(network.encode(grey), ROUNDS).vectors
    warped = warp(swapped(points), resize_flow(flows, size_of(points)))
    points, warped = ((x * 255).round().byte() for x in (points, warped))
    return Example(points, warped, change, ink[:, None].byte())


class SwitchTask:
    critic = None

    def __init__(self, network: SwitchNet, examples: Sequence[Example]) -> None:
        self.network, self._examples = network, examples

    def draw(self, rng: Random, step: int) -> list[Tensor]:
        count, size = rng.choice(_BATCHES)
        each = [_crop(rng, rng.choice(self._examples), size) for _ in range(count)]
        return [torch.cat(parts).float() for parts in zip(*each, strict=True)]

    def losses(self, draw: list[Tensor]) -> dict[str, Tensor]:
        points, warped, change, pixel_change, ink = draw
        tolerance = self.network.logarithmic(points / 255, warped / 255, change)
        logits = 3 * (tolerance - pixel_change.log1p())
        near = dilate(ink.maximum(swapped(ink)).byte(), REACH) > 0
        # A switch bends the flow round it, so a still picture there is held too.
        still = near & (pixel_change < _STILL) & (swapped(pixel_change) < _STILL)
        weights = torch.where(near, _BESIDE * (pixel_change / 32).clamp_max(1), 1)
        # A sliver of ink at a crop's edge looks like a subject that enters the frame.
        inside = F.pad(torch.ones_like(ink)[..., _EDGE:-_EDGE, _EDGE:-_EDGE], [_EDGE] * 4)
        weights = torch.where(ink > 0, _MISSED * inside.clamp_min(0.1), weights)
        # A wrong mask does little harm where the two frames are alike.
        weights = weights * (0.1 + ((points - swapped(points)).abs() / 32).clamp_max(1))
        errors = F.binary_cross_entropy_with_logits(
            logits + _MARGIN * ((~near).float() - ink),
            ink.maximum(still),
            weights.maximum(_HELD * still),
            reduction="none",
        )
        # The root keeps one large panel from outweighing many lines of small text.
        return {"ink": 5 * (errors.mean((1, 2, 3)) + _SLIGHT).sqrt().mean()}


def _crop(rng: Random, own: Example, size: Size) -> list[Tensor]:
    """The network's three inputs, and the change and the ink of one pixel in each point's cell.

    Of a few crops, it is the one in which most was static and then jumps. It is mirrored at
    random, and sometimes made a negative.
    """
    pixels = np.s_[..., rng.randrange(2) :: 2, rng.randrange(2) :: 2]
    parts = *own[:2], grid_points(own.change), own.change[pixels], own.ink[pixels]
    first, second = own.points.float()
    suspect = (first - second).abs() * (parts[2].amin(0) < 8)
    rows, columns = (has - needs for has, needs in zip(size_of(own.points), size, strict=True))
    corners = [(rng.randint(0, rows), rng.randint(0, columns)) for _ in range(4)]
    crops = [np.s_[..., y : y + size[0], x : x + size[1]] for y, x in corners]
    crop = max(crops, key=lambda crop: float(suspect[crop].sum()))
    axes = [axis for axis in (2, 3) if rng.random() < 0.5]
    made = [x[crop].flip(axes) for x in parts]
    return [255 - x for x in made[:2]] + made[2:] if rng.random() < 0.15 else made
