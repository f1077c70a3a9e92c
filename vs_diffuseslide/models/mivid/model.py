"""The denoiser as the sampler sees it. A latent is a frame's own planes, laid end to end."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...layout import Planes
from ...motion.canvas import Canvas
from ...motion.layers import half_precision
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
        clean = x.clone()
        made = self.make(condition, sigma, decode(x[condition.masked], condition.keyframes))
        clean[condition.masked] = torch.cat([encode(planes) for planes in made])
        return clean

    def make(
        self, condition: Condition, sigma: float = SIGMA_MAX, noisy: Planes | None = None
    ) -> list[Planes]:
        """Each masked frame, clean. The first step needs no noisy ones."""
        canvas, guide, count = condition.canvas, condition.guide, len(condition.guide.t)
        luma = canvas.luma(noisy) if noisy else None
        with half_precision(guide.t.device):
            recipe, _ = self.network(luma, torch.full_like(guide.t, sigma), guide, count)
        detail = canvas.spread(recipe.detail, canvas.frame)
        made = []
        for i in range(count):
            planes = canvas.mix(condition.keyframes, recipe.flows[i], recipe.mix[i : i + 1])
            for plane in planes[: 3 if canvas.layout.family == "rgb" else 1]:
                plane += detail[i]
            for plane, own in zip(planes, noisy or (), strict=False):
                plane.lerp_(own[i], canvas.spread(recipe.keep[i : i + 1], size_of(plane)))
            made.append(planes)
        return made
