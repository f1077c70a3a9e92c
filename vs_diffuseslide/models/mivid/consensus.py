"""One frame from several recipes for it, each made in another view.

Their plain mean would be soft where they nearly agree, and show ghosts where they do not. So those
that nearly agree are first given the same flows, and of the rest, the best supported wins.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...motion.warp import box_blur, halve
from .denoiser import Recipe
from .guide import Guide

_NEAR = 2.0
"""The distance between flows that count as the same, in half-size pixels."""
_SUPPORT, _FIT = 8, 2
"""The powers to which the number that agree, and how well the keyframes fit, count."""
_DETAIL = 0.5
"""What a recipe adds is in part a hedge against being wrong, and a consensus needs less."""


def agree(recipes: Sequence[Recipe], guide: Guide) -> list[tuple[Recipe, Tensor]]:
    """Each recipe, drawn to those near it, and its share of the frame at half size."""
    flows, drawn, supports = torch.stack([recipe.flows for recipe in recipes]), [], []
    for recipe in recipes:
        apart = (flows - recipe.flows).square_().sum((2, 3), keepdim=True)
        nearness = apart.mul_(-0.5 / _NEAR**2).clamp_min_(-20).exp_()
        supports.append(support := nearness.sum(0))
        shared = (nearness * flows).sum(0) / support
        drawn.append(replace(recipe, flows=shared, detail=recipe.detail * _DETAIL))
    misses = torch.stack([_miss(recipe, guide) for recipe in drawn])
    # Where a recipe reads only one keyframe, how well the two fit says nothing for or against it.
    mix = halve(torch.stack([recipe.mix for recipe in recipes]))
    misses = misses.mean(0).lerp(misses, 4 * mix * (1 - mix)).flatten(0, 1)
    scores = _SUPPORT * torch.cat(supports)[:, 0].log() - _FIT * (box_blur(misses, 3) + 0.005).log()
    shares = box_blur(scores, 3).view_as(mix).softmax(0)
    return list(zip(drawn, shares, strict=True))


def _miss(recipe: Recipe, guide: Guide) -> Tensor:
    first, second = guide.follow(guide.luma, recipe.flows).unbind(1)
    return halve((first - second).abs_())
