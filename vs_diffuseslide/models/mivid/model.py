"""The denoiser as the sampler sees it. A latent is a frame's own planes, laid end to end."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...layout import Planes
from ...motion.canvas import Canvas
from ...motion.warp import size_of
from .denoiser import SIGMA_MAX, Denoiser
from .guide import Guide


@dataclass(frozen=True)
class Condition:
    canvas: Canvas
    keyframes: Planes
    masked: slice
    """Which frames of the window are masked. The others are visible keyframes."""
    guide: Guide


def encode(planes: Planes) -> Tensor:
    return torch.cat([plane.flatten(1) for plane in planes], 1)


def decode(latents: Tensor, like: Planes) -> Planes:
    parts = latents.split([plane[0].numel() for plane in like], 1)
    return [part.view(-1, 1, *size_of(plane)) for part, plane in zip(parts, like, strict=True)]


@dataclass(frozen=True)
class Mivid:
    network: Denoiser

    def sigmas(self, steps: int) -> list[float]:
        return [SIGMA_MAX * (1 - step / steps) for step in range(steps)] + [0.0]

    def denoise(self, x: Tensor, sigma: float, condition: Condition) -> Tensor:
        canvas, keyframes, clean = condition.canvas, condition.keyframes, x.clone()
        noisy = decode(x[condition.masked], keyframes)
        count = len(noisy[0])
        sigmas = x.new_full((count,), sigma)
        recipe, _ = self.network(canvas.luma(noisy), sigmas, condition.guide, count)
        detail = canvas.spread(recipe.detail, canvas.frame)
        luma_planes = 3 if canvas.layout.family == "rgb" else 1
        made = decode(clean[condition.masked], keyframes)
        for i in range(count):
            mixed = canvas.mix(keyframes, recipe.flows[i], recipe.mix[i : i + 1], "bicubic")
            for index, plane in enumerate(mixed):
                if index < luma_planes:
                    plane += detail[i]
                if sigma < SIGMA_MAX:
                    keep = canvas.spread(recipe.keep[i : i + 1], size_of(plane))
                    plane.lerp_(noisy[index][i], keep)
                made[index][i] = plane[0]
        return clean
