"""Drawing layered scenes, and their exact flow.

A layer is a texture under an invertible map: translation, rotation, scale and two sine shears. Its
pose is (x, y, angle, x scale, y scale, two wave heights, wave number, two phases). Frames are
(examples, times, 3, H, W), with luma from 0 to 1 and chroma around 0.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ...ops.filters import Size, size_of
from ...ops.layout import Planes
from ...ops.warp import axis
from .shapes import SIDE

BACKGROUND_UNIT = 256
"""Texture pixels to one unit of the background's own coordinates."""


class Appearance(NamedTuple):
    """How one layer of each example is coloured."""

    centre: Tensor
    """The layer's centre in its texture, in pixels."""
    reach: Tensor
    """Texture pixels per unit of the layer's coordinates."""
    colour: Tensor
    """A flat colour, mixed with the texture, whose weight is `contrast`."""
    contrast: Tensor
    outline: Tensor
    edge: Tensor
    """Frame pixels to one pixel of the shape. Less makes its edge soft."""
    opacity: Tensor


def to_layer(pose: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    px, py, angle, sx, sy, a, b, k, p, q = pose[..., None, None].unbind(-3)
    x, y, cos, sin = x - px, y - py, angle.cos(), angle.sin()
    u, v = (cos * x + sin * y) / sx, (cos * y - sin * x) / sy
    u = u + a * (k * v + p).sin()
    return u, v + b * (k * u + q).sin()


def to_frame(pose: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    px, py, angle, sx, sy, a, b, k, p, q = pose[..., None, None].unbind(-3)
    v = v - b * (k * u + q).sin()
    u = (u - a * (k * v + p).sin()) * sx
    v, cos, sin = v * sy, angle.cos(), angle.sin()
    return px + cos * u - sin * v, py + sin * u + cos * v


def _centres(frame: Size, cells: Size, like: Tensor) -> tuple[Tensor, Tensor]:
    x = (axis(cells[1], like) + 0.5) * (frame[1] / cells[1]) - 0.5
    y = (axis(cells[0], like) + 0.5) * (frame[0] / cells[0]) - 0.5
    return x, y[:, None]


def _read(source: Tensor, x: Tensor, y: Tensor, mode: str = "bilinear") -> Tensor:
    """Sample each example's single plane at (examples, times, H, W) positions from -1 to 1."""
    places = torch.stack([x, y], -1).flatten(1, 2)
    return F.grid_sample(source.float(), places, mode, "border", align_corners=False).view_as(x)


def _texture(frames: Tensor, x: Tensor, y: Tensor, mode: str = "bilinear") -> Planes:
    """Sample with mirrored tiling. Separate planes let torch.compile share the index arithmetic."""
    sides = size_of(frames)[::-1]
    x, y = (1 - (((2 * w + 1) / n) % 4 - 2).abs() for w, n in zip((x, y), sides, strict=True))
    luma, u, v = (_read(plane, x, y, mode) for plane in frames.split(1, 1))
    return [luma / 255, (u - 128) / 255, (v - 128) / 255]


def _distance(shape: Tensor, u: Tensor, v: Tensor) -> Tensor:
    return _read(shape, u, v) - (u.abs().maximum(v.abs()) - 1).clamp_min(0) * SIDE


def paint_background(
    textures: Tensor, pose: Tensor, centre: Tensor, fence: Tensor, size: Size
) -> Tensor:
    """Each time step has its own texture, so the background can be real footage.

    `fence` is (period, duty cycle, top, bottom, bar luma, gap luma, gap opacity, slant). It is
    periodic, so only its surroundings show how far it has moved.
    """
    u, v = to_layer(pose, *_centres(size, size, pose))
    x, y = (centre[:, n, None, None, None] + w * BACKGROUND_UNIT for n, w in enumerate((u, v)))
    flat = _texture(textures, x.flatten(0, 1)[:, None], y.flatten(0, 1)[:, None], "bicubic")
    frames = torch.stack([plane.view_as(u) for plane in flat], 2)
    fence = fence[..., None, None, None, None]
    period, share, top, bottom, bar, gap, opacity, slant = fence.unbind(1)
    x, y = ((w * BACKGROUND_UNIT)[:, :, None] for w in (u, v))
    pixel = pose[:, :, 3, None, None, None].abs() / BACKGROUND_UNIT
    band = ((y - top).minimum(bottom - y) * pixel + 0.5).clamp(0, 1)
    from_centre = ((x + slant * y) / period % 1 - 0.5).abs()
    bars = ((share / 2 - from_centre) * period * pixel + 0.5).clamp(0, 1)
    is_luma = (axis(3, pose) == 0).view(3, 1, 1)
    return frames.lerp(gap * is_luma, band * opacity).lerp(bar * is_luma, band * bars)


def paint_layer(
    frames: Tensor, texture: Tensor, shape: Tensor, pose: Tensor, later: Tensor, look: Appearance
) -> Tensor:
    """`later` is the pose as the shutter closes. Three samples along the way make motion blur."""
    places = _centres(size_of(frames), size_of(frames), pose)
    (u, v), (u1, v1) = to_layer(pose, *places), to_layer(later, *places)
    exposure = [(u + n * (u1 - u), v + n * (v1 - v)) for n in (-1, 0, 1)]
    centre, reach, colour, contrast, outline, edge, opacity = (x[..., None, None] for x in look)
    distances = [_distance(shape, *at) * edge for at in exposure]
    alpha = sum((distance + 0.5).clamp(0, 1) for distance in distances) * opacity / 3
    (x, y), ink = centre.split(1, 1), 1 - outline * (2.5 - distances[1]).clamp(0, 1)
    early, late = (_texture(texture, x + u * reach, y + v * reach) for u, v in exposure[::2])
    planes = zip(frames.unbind(2), colour.split(1, 1), early, late, strict=True)
    painted = [
        under.lerp(flat.lerp((a + b) / 2, contrast) * ink, alpha) for under, flat, a, b in planes
    ]
    return torch.stack(painted, 2)


def move_layer(
    flows: Tensor, frame: Size, shape: Tensor, source: Tensor, target: Tensor, margin: Tensor
) -> Tensor:
    """Paint a layer's motion between two poses on (examples, 2, 2, H, W) flows, in their cells.

    It covers the cells that lie within `margin` of its outline.
    """
    (height, width), (x, y) = size_of(flows), _centres(frame, size_of(flows), flows)
    u, v = to_layer(source, x, y)
    x1, y1 = to_frame(target, u, v)
    own = torch.stack([(x1 - x) * (width / frame[1]), (y1 - y) * (height / frame[0])], 2)
    covered = _distance(shape, u, v)[:, :, None] > -margin.view(-1, 1, 1, 1, 1)
    return torch.where(covered, own, flows)
