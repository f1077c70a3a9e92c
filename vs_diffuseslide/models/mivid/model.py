"""The denoiser as the sampler sees it. A latent is a frame's own planes, laid end to end."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from ...layout import Planes
from ...motion.canvas import Canvas
from ...motion.layers import half_precision
from ...motion.views import PLAIN, View
from ...motion.warp import size_of
from .consensus import agree
from .denoiser import SIGMA_MAX, Denoiser, Recipe
from .guide import Guide


@dataclass(frozen=True)
class Condition:
    canvas: Canvas
    keyframes: Planes
    masked: slice
    """Which frames of the window are masked. The others are visible keyframes."""
    guides: Mapping[View, Guide]
    """For each view that is taken, as it is seen there."""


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
        canvas, guides = condition.canvas, condition.guides
        luma = canvas.luma(noisy) if noisy else None
        recipes = [self._recipe(view, guide, sigma, luma) for view, guide in guides.items()]
        if len(recipes) == 1:
            return _follow(recipes[0], condition, noisy)
        made = [[torch.zeros_like(x[:1]) for x in condition.keyframes] for _ in guides[PLAIN].t]
        for recipe, shares in agree(recipes, guides[PLAIN]):
            frames = zip(made, _follow(recipe, condition, noisy), shares.split(1), strict=True)
            for sums, planes, share in frames:
                spread = {size: canvas.spread(share, size) for size in set(map(size_of, planes))}
                for total, plane in zip(sums, planes, strict=True):
                    total.addcmul_(plane, spread[size_of(plane)])
        return made

    def _recipe(self, view: View, guide: Guide, sigma: float, luma: Tensor | None) -> Recipe:
        """Made in a view, and turned back."""
        seen = luma if luma is None else view.picture(luma)
        with half_precision(guide.t.device):
            recipe, _ = self.network(seen, torch.full_like(guide.t, sigma), guide, len(guide.t))
        return Recipe(
            view.pair(view.vectors(recipe.flows), 1),
            view.picture(1 - recipe.mix if view.backwards else recipe.mix),
            view.picture(recipe.detail),
            recipe.keep if recipe.keep is None else view.picture(recipe.keep),
        )


def _follow(recipe: Recipe, condition: Condition, noisy: Planes | None) -> list[Planes]:
    canvas, made = condition.canvas, []
    for i, detail in enumerate(canvas.spread(recipe.detail, canvas.frame)):
        planes = canvas.mix(condition.keyframes, recipe.flows[i], recipe.mix[i : i + 1])
        for plane in planes[: 3 if canvas.layout.family == "rgb" else 1]:
            plane += detail
        if noisy and recipe.keep is not None:
            for plane, own in zip(planes, noisy, strict=True):
                plane.lerp_(own[i], canvas.spread(recipe.keep[i : i + 1], size_of(plane)))
        made.append(planes)
    return made
