"""Backward warping, and forward splatting."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .filters import Size, resize, size_of


def axis(length: int, like: Tensor) -> Tensor:
    return torch.arange(length, device=like.device, dtype=torch.float32)


def grid(like: Tensor) -> Tensor:
    """Each pixel's own x and y, (1, 2, H, W)."""
    height, width = size_of(like)
    xs, ys = axis(width, like), axis(height, like)[:, None]
    return torch.stack([xs.expand(height, width), ys.expand(height, width)])[None]


def scaled(flow: Tensor, across: float, down: float) -> Tensor:
    is_y = axis(2, flow).view(2, 1, 1)
    return flow * ((1 - is_y) * across + is_y * down)


def resize_flow(flow: Tensor, size: Size) -> Tensor:
    height, width = size_of(flow)
    return resize(scaled(flow, size[1] / width, size[0] / height), size)


def sampling_grid(flow: Tensor, size: Size | None = None, insets: Tensor | None = None) -> Tensor:
    """A flow as a `grid_sample` grid for a picture of any size: (N, H, W, 2), from -1 to 1.

    It is clamped inside `insets`: (N, 4) fractions of the picture, left, right, top and bottom.
    """
    (rows, columns), (height, width) = size_of(flow), size or size_of(flow)
    # x and y are interleaved between the two passes of resizing, while there are still few rows.
    wide = resize(scaled(flow, 2 / columns, 2 / rows), (rows, width)).permute(0, 2, 3, 1)
    xs, ys = (axis(n, flow) * (2 / n) + (1 / n - 1) for n in (width, height))
    wide = (wide + F.pad(xs[:, None], (0, 1))).reshape(-1, 1, rows, 2 * width)
    is_y = axis(2, flow).repeat(width)
    places = resize(wide, (height, 2 * width)).addcmul(ys[:, None], is_y)
    if insets is not None:
        margins = zip(
            insets[..., None, None].split(1, 1), (width, width, height, height), strict=True
        )
        left, right, top, bottom = (1 - (2 * (x * n - 1e-3).ceil() + 1) / n for x, n in margins)
        places = places.clamp(-left.lerp(top, is_y), right.lerp(bottom, is_y))
    return places.view(-1, height, width, 2)


def sample(x: Tensor, positions: Tensor, mode: str = "bilinear") -> Tensor:
    if mode == "bicubic" and torch.compiler.is_compiling() and not torch.is_grad_enabled():
        return torch.ops.vs_diffuseslide.bicubic(x.float(), positions)
    return F.grid_sample(x.float(), positions, mode, "border", align_corners=False)


def _sample_bicubic(x: Tensor, positions: Tensor) -> Tensor:
    return F.grid_sample(x, positions, "bicubic", "border", align_corners=False).contiguous()


# A custom operator keeps torch's kernel, which is faster than the one torch.compile generates.
torch.library.define("vs_diffuseslide::bicubic", "(Tensor x, Tensor positions) -> Tensor")
torch.library.impl("vs_diffuseslide::bicubic", "default", _sample_bicubic)
torch.library.register_fake(
    "vs_diffuseslide::bicubic",
    lambda x, positions: x.new_empty(*x.shape[:2], *positions.shape[1:3]),
)


def warp(x: Tensor, flow: Tensor) -> Tensor:
    """Backward-warp `x` by a flow, which may have another size."""
    return sample(x, sampling_grid(flow, size_of(x)))


def smear(x: Tensor, flow: Tensor, where: Tensor, passes: int) -> Tensor:
    """Directional blur: the mean of 2 ** passes samples along the flow, centred on each pixel.

    Only pixels in the `where` mask are read or changed.
    """
    weight = where.float().expand_as(x[:, :1])
    sums = torch.cat([x * weight, weight], 1)
    for n in range(passes):
        part = flow / 2 ** (n + 2)
        sums = warp(sums, part) + warp(sums, -part)
    return torch.where(where & (sums[:, -1:] > 0.1), sums[:, :-1] / sums[:, -1:], x)


def inside(flow: Tensor) -> Tensor:
    """1 where a flow ends in the picture, falling to 0 one pixel outside it."""
    height, width = size_of(flow)
    x, y = (grid(flow) + flow).split(1, 1)
    return (x.minimum(width - 1 - x).minimum(y.minimum(height - 1 - y)) + 1).clamp(0, 1)


def length(vectors: Tensor, dim: int = 1) -> Tensor:
    """The norm of 2-vectors along `dim`, which is kept. It is differentiable at zero."""
    x, y = vectors.split(1, dim)
    return (x * x + y * y + 1e-6).sqrt()


def _bilinear_taps(x: Tensor, y: Tensor, size: Size) -> list[tuple[Tensor, Tensor]]:
    """The flat index and the weight of the four pixels round each point. Outside, weights are 0."""

    def along(place: Tensor, count: int) -> list[tuple[Tensor, Tensor]]:
        before = place.detach().floor()
        ends = (before.clamp(0, count - 1), before), ((before + 1).clamp(0, count - 1), before + 1)
        return [(safe, (1 - (place - own).abs()) * (safe == own)) for safe, own in ends]

    # Clamped after the cast, so that even a NaN position gives a valid index.
    return [
        ((row * size[1] + column).long().clamp(0, size[0] * size[1] - 1), tall * wide)
        for row, tall in along(y, size[0])
        for column, wide in along(x, size[1])
    ]


def splat(values: Tensor, flow: Tensor) -> Tensor:
    """Bilinear forward warping: the sum of all that lands on each pixel."""
    x, y = (grid(flow) + flow).flatten(2).split(1, 1)
    taps = _bilinear_taps(x, y, size_of(flow))
    index = torch.cat([index for index, _ in taps], 2)
    landed = torch.cat([values.flatten(2) * weight for _, weight in taps], 2)

    def summed(terms: Tensor) -> Tensor:
        zeros = torch.zeros_like(values).flatten(2)
        return zeros.scatter_add(2, index.expand_as(terms), terms).view_as(values)

    if values.is_cpu or values.is_meta or landed.requires_grad:  # OpenVINO's stages trace on meta.
        return summed(landed)
    coarse, fine = fixed_point(landed)  # A GPU's atomics add in any order.
    return summed(coarse) + summed(fine)


def fixed_point(terms: Tensor) -> tuple[Tensor, Tensor]:
    """Each term as a coarse and a fine part, whose sums in float32 are exact in any order.

    That holds for up to 512 terms in a sum, whose magnitudes add up to less than a million.
    """
    coarse = (terms * 2**4).round() / 2**4
    return coarse, ((terms - coarse) * 2**20).round() / 2**20
