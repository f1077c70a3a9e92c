"""Evidence of a cut, and of the effects that look like one. Shots may be of any length."""

import torch
from torch import Tensor

from .estimator import Features, Flow
from .matcher import disagreement, opposite
from .warp import box_blur, fit, halve, length, resize, resize_flow, size_of, warp

_CELLS = 4000
"""Evidence is gathered at about 84x48, where grain and small errors in the flow vanish."""
_LIMITS = ((0.11, 1.0), (0.07, 0.45))
"""The most detail followed and the least change left: for unlike shots, and for similar ones."""


def breaks(
    first: Features, second: Features, forward: Flow, backward: Flow, sensitivity: float = 1
) -> bool:
    """Whether motion follows almost none of the detail, and the pictures really differ."""
    followed, unexplained = map(float, evidence(first, second, forward, backward))
    return any(
        followed < most * sensitivity and unexplained * sensitivity > least
        for most, least in _LIMITS
    )


def is_whip(first: Tensor, second: Tensor) -> bool:
    """Whether both pictures are streaked the same way, as in a pan too fast to follow."""

    def streaks(picture: Tensor) -> complex:
        """Its size is how far all edges lie one way, and its angle is twice theirs."""
        luma = resize(picture[0, :1][None], fit(size_of(picture), 0, 30_000, multiple=2))
        rows, columns = (n // 4 for n in size_of(luma))
        # Only the middle counts and strength is capped, or a black bar or horizon would decide it.
        detail = (luma - box_blur(luma, 2))[0, 0, rows:-rows, columns // 2 : -columns // 2]
        across, down = detail.diff(dim=1), detail.diff(dim=0)
        edges = torch.complex(across[1:] + across[:-1], down[:, 1:] + down[:, :-1]).square()
        edges = edges / (edges.abs() + 3 * edges.abs().mean() + 1e-9)
        return complex(edges.sum() / (edges.abs().sum() + 1e-9))

    return (streaks(first) * streaks(second).conjugate()).real > 0.4


def starts_whip(first: Tensor, second: Tensor, third: Tensor) -> bool:
    """Whether the second picture could be the first, smeared by a whip pan that goes on."""
    return is_whip(second, third) and bool((second - first).mean((2, 3)).abs().sum() < 0.04)


def is_gradual(first: Tensor, second: Tensor, third: Tensor) -> bool:
    """Whether a change carries on into the next frame, as in a fade or a dissolve."""
    step, onward = _thumbnail(second - first), _thumbnail(third - second)
    alike = torch.cosine_similarity(step, onward, dim=0)
    return bool((alike > 0.8) & (onward.norm() > 0.4 * step.norm()))


def is_lit(dim: Tensor, bright: Tensor) -> bool:
    """Whether the second picture is much brighter, and darker nowhere, as in a flash."""
    gain = _thumbnail(bright[:, :1] - dim[:, :1])
    return bool((gain.mean() > 0.1) & (gain.quantile(0.03) > -0.03))


def _thumbnail(picture: Tensor) -> Tensor:
    return resize(picture, (16, 16)).flatten()


def evidence(
    first: Features, second: Features, forward: Flow, backward: Flow
) -> tuple[Tensor, Tensor]:
    """The share of detail that motion follows, and the change it leaves, relative to contrast."""
    picture = torch.cat([halve(first.half), halve(second.half)])
    size = fit(size_of(picture), 0, _CELLS, multiple=2)
    picture = resize(picture, size)
    flow = resize_flow(torch.cat([forward.vectors, backward.vectors]), size)
    luma = picture[:, :1]

    # Black bars and logos last through a cut, so what does not change is no evidence against one.
    fixed = ((picture - opposite(picture)).abs().amax(1, keepdim=True) < 0.003).float()
    live = (box_blur(fixed, 4) < 0.1).float()
    detail = luma - box_blur(luma, 2)
    moved = warp(opposite(detail), flow)
    energy = box_blur(detail * detail, 2)
    likeness = box_blur(detail * moved, 2) / (energy * box_blur(moved * moved, 2) + 1e-12).sqrt()
    returns = length(disagreement(flow)) < 1 + 0.05 * length(flow)
    weight = energy.sqrt()
    weight = (weight.minimum(weight.mean((2, 3), keepdim=True)) + 1e-6) * (live + 0.02)
    followed = ((likeness > 0.7) * returns * weight).sum() / weight.sum()

    ordered = picture.flatten(2).sort(2).values
    palette = (ordered[0] - ordered[1]).abs().mean(1).sum()
    residue = (picture - warp(opposite(picture), flow)).abs().sum(1).mean()
    # Bars would dilute the change and inflate the contrast, so both are taken without them.
    framed = (fixed.mean(2, keepdim=True) < 0.95) & (fixed.mean(3, keepdim=True) < 0.95)
    area = framed.float().mean().clamp_min(0.3)
    mean = (luma * framed).mean((2, 3), keepdim=True) / area
    contrast = (((luma - mean) * framed).square().mean() / area).sqrt()
    return followed, (palette + residue) / area / (contrast + 0.02)
