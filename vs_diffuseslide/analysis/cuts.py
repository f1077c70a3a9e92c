"""Evidence of a cut, and of the effects that look like one. Shots may be of any length."""

import torch
from torch import Tensor

from ..ops.canvas import Picture
from ..ops.filters import blur, fit, resize, size_of
from ..ops.pairs import sides, swapped, twice
from ..ops.warp import length, resize_flow, warp

_CELLS = 4000
"""Evidence is gathered at about 84x48, where grain and small errors in the flow vanish."""
_LEAST_CHANGE = 0.45
"""Relative to contrast. Grain on a plain picture cannot be followed either, but changes less."""
_OVERLAID = 0.25
"""The most of the detail that captions and logos, which last through a cut, are taken to hold."""


def breaks(pictures: Picture, flows: Tensor, chance: float, sensitivity: Tensor) -> Tensor:
    """(N, 1, 1, 1): 1 where flow follows no more than it would by `chance`, and much changes."""
    moving, resting, unexplained = evidence(pictures, flows)
    change = unexplained * sensitivity
    allowed = change.clamp_max(1).square() * _OVERLAID
    followed = moving + (resting - allowed).clamp_min(0)
    return ((followed < chance * sensitivity) & (change > _LEAST_CHANGE)).float()


def _mean(x: Tensor) -> Tensor:
    """Over both frames of each pair."""
    return torch.add(*sides(x.mean((1, 2, 3), True))) / 2


def evidence(pictures: Picture, flows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The shares of detail that the flows follow, moving and at rest, and the change they leave."""
    size = fit(size_of(pictures.luma), _CELLS, multiple=2)
    picture, flow = resize(pictures.at_half(), size), resize_flow(flows, size)
    luma = picture[:, :1]

    # Black bars and logos last through a cut, so what does not change is no evidence against one.
    fixed = ((picture - swapped(picture)).abs().amax(1, True) < 0.003).float()
    live = (blur(fixed, 4) < 0.1).float()
    detail = luma - blur(luma, 2)
    other, moved, back = warp(swapped(torch.cat([picture, detail, flow], 1)), flow).split(
        [3, 1, 2], 1
    )
    energy = blur(detail * detail, 2)

    def alike(x: Tensor) -> Tensor:
        return blur(detail * x, 2) > 0.7 * (energy * blur(x * x, 2) + 1e-12).sqrt()

    consistent = length(flow + back) < 1 + 0.05 * length(flow)
    weight = energy.clamp_min(0).sqrt()
    weight = (weight.minimum(weight.mean((2, 3), True)) + 1e-6) * (live + 0.02)
    followed = (alike(moved) & consistent).float() * weight / twice(_mean(weight))
    resting = _mean(followed * alike(swapped(detail)).float())

    first, second = sides(picture[..., ::2, ::2].flatten(2).sort(2).values[..., None])
    palette = (first - second).abs().mean((1, 2, 3), True) * 3
    residue = _mean((picture - other).abs()) * 3
    # Bars would dilute the change and inflate the contrast, so both are taken without them.
    framed = ((fixed.mean(2, True) < 0.95) & (fixed.mean(3, True) < 0.95)).float()
    area = _mean(framed).clamp_min(0.3)
    mean = (luma * framed).mean((2, 3), True) / twice(area)
    contrast = (_mean(((luma - mean) * framed).square()) / area).sqrt()
    return _mean(followed) - resting, resting, (palette + residue) / area / (contrast + 0.02)


def is_whip(first: Picture, second: Picture) -> bool:
    """Whether both pictures are streaked the same way, as in a pan too fast to follow."""

    def streaks(picture: Picture) -> complex:
        """Its size is how far all edges lie one way, and its angle is twice theirs."""
        height, width = size = size_of(picture.luma)
        luma = resize(picture.luma, fit(size, min(height * width, 30_000), multiple=2)).cpu()
        rows, columns = (n // 4 for n in size_of(luma))
        # Only the middle counts and strength is capped, or a black bar or horizon would decide it.
        detail = (luma - blur(luma, 2))[0, 0, rows:-rows, columns // 2 : -columns // 2]
        across, down = detail.diff(dim=1), detail.diff(dim=0)
        edges = torch.complex(across[1:] + across[:-1], down[:, 1:] + down[:, :-1]).square()
        edges = edges / (edges.abs() + 3 * edges.abs().mean() + 1e-9)
        return complex(edges.sum() / (edges.abs().sum() + 1e-9))

    return (streaks(first) * streaks(second).conjugate()).real > 0.4


def starts_whip(first: Picture, second: Picture, third: Picture) -> bool:
    """Whether the second picture could be the first, smeared by a whip pan that goes on."""
    return is_whip(second, third) and bool(_step(first, second).mean(1).abs().sum() < 0.04)


def is_gradual(first: Picture, second: Picture, third: Picture) -> bool:
    """Whether a change carries on into the next frame, as in a fade or a dissolve."""
    step, onward = _step(first, second).flatten(), _step(second, third).flatten()
    alike = torch.cosine_similarity(step, onward, dim=0)
    return bool((alike > 0.8) & (onward.norm() > 0.4 * step.norm()))


def is_lit(dim: Picture, bright: Picture) -> bool:
    """Whether the second picture is much brighter, and darker nowhere, as in a flash."""
    gain = _step(dim, bright)[0]
    return bool((gain.mean() > 0.1) & (gain.quantile(0.03) > -0.03))


def _step(first: Picture, second: Picture) -> Tensor:
    """The change between their thumbnails, (3, 256)."""
    return resize(second.at_half() - first.at_half(), (16, 16)).cpu().view(3, -1)
