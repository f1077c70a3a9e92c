"""Residual transfer: what a latent model changed, added to the full-size draft.

A VAE's round trip loses too much to stand beside untouched source frames. So the output is the
draft plus the difference between two decodings, before and after sampling, in which the loss
cancels. Only where that difference is large is the draft's own fine detail wrong too, and faded.

A correction is one tensor at the model's size: what to add to each colour plane, and then the
share of the draft to take away.
"""

import torch
from torch import Tensor

from ...ops.canvas import Canvas
from ...ops.filters import blur, resize, size_of
from ...ops.layout import Planes
from ...ops.pairs import sides
from ...ops.warp import warp

_CAUTION = 2.0
"""Detail is half faded where the change has this many times the energy of what the VAE loses."""


def correction(canvas: Canvas, draft: Planes, before: Tensor, change: Tensor) -> Tensor:
    """`before` is the decoded start, and `change` what sampling did to it. Both are RGB."""
    layout = canvas.layout
    rgb = canvas.rgb(draft)
    shown = rgb.clamp(0, 1)
    changed, lost = (
        blur(blur(x.square().mean(1, keepdim=True), 2), 2) for x in (change, shown - before)
    )
    fade = changed / (changed + _CAUTION * lost + 1e-4)
    # The model sees nothing beyond black and white, so that part always comes from the draft.
    base = before + rgb - shown
    added = layout.from_rgb(base + change) - layout.from_rgb(base) * (1 - fade)
    return torch.cat([added, fade], 1)


def replacement(canvas: Canvas, decoded: Tensor) -> Tensor:
    """The correction that keeps nothing of the draft."""
    return torch.cat([canvas.layout.from_rgb(decoded), torch.ones_like(decoded[:, :1])], 1)


def follow(fields: Tensor, flows: Tensor, share: Tensor) -> Tensor:
    """Read two fields along a flow each, and mix in `share` of the second."""
    return torch.lerp(*sides(warp(fields, flows)), resize(share, size_of(fields)))


def apply(canvas: Canvas, draft: Planes, made: Tensor) -> Planes:
    """Alpha stays the draft's."""
    colours, sizes = canvas.layout.colours, {size_of(plane) for plane in draft}
    kept = {size: 1 - resize(made[:, -1:], size) for size in sizes}
    return [
        plane * kept[size_of(plane)] + resize(made[:, i : i + 1], size_of(plane))
        for i, plane in enumerate(draft[:colours])
    ] + draft[colours:]
