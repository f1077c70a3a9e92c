"""Detecting cuts from optical flow, and the whip pans, fades and flashes that resemble them."""

import torch
from torch import Tensor

from ..ops.canvas import Picture
from ..ops.filters import blur, fit, resize, size_of
from ..ops.pairs import sides, swapped, twice
from ..ops.warp import length, resize_flow, warp

_CELLS = 4000  # Pixels, about 84x48. At this size, grain and small flow errors vanish.
_LEAST_CHANGE = 0.45  # Multiples of contrast. Flow cannot track grain either, but it changes less.
_UNRELATED = 1.5  # Multiples of contrast. Two unrelated shots nearly always differ by more.
_CHANCE_PATCH = 32 * 32  # Pixels that may match between those: a large share of a tiny picture.
_OVERLAID = 0.25  # The largest fraction of detail put down to captions and logos that span a cut.
_FIXED = 0.003  # Intensity: a pixel that changes less in every channel is static.
_NEAR_FIXED = 0.1  # The static fraction of a 9x9 window from which its centre is discounted.
_FIXED_WEIGHT = 0.02  # The weight left to a discounted pixel, where others have about 1.
_MATCHING = 0.7  # Normalised cross-correlation over 5x5 pixels.
_FLOW_ERROR, _FLOW_ERROR_SHARE = 1, 0.05  # Forward-backward error: pixels, plus a fraction of flow.
_BAR = 0.95  # The static fraction of a row or column that makes it a letterbox bar.
_LEAST_AREA = 0.3  # The smallest fraction of the frame assumed to lie inside the bars.
_CONTRAST_FLOOR = 0.02  # Intensity, added to luma's standard deviation.
_WHIP_PIXELS = 30_000  # The size at which streaks are measured.
_STREAKED = 0.4  # The dot product of two frames' orientation vectors, each at most 1 long.
_SAME_COLOUR = 0.04  # Intensity: the change in mean colour, summed over Y, U and V.
_FADE_COSINE, _FADE_RATIO = 0.8, 0.4  # Between successive changes: cosine, and ratio of norms.
_FLASH_GAIN, _FLASH_LOSS = 0.1, 0.03  # Intensity: the mean rise in luma, and the most it may fall.
_FLASH_OUTLIERS = 0.03  # The fraction of the frame that may darken by more.


def breaks(pictures: Picture, flows: Tensor, chance: float, sensitivity: Tensor) -> Tensor:
    """(N, 1, 1, 1): 1 where much changes, and flow tracks no more detail than by `chance`."""
    moving, resting, unexplained = evidence(pictures, flows)
    change = unexplained * sensitivity
    allowed = change.clamp_max(1).square() * _OVERLAID
    followed = moving + (resting - allowed).clamp_min(0)
    height, width = size_of(pictures.luma)
    patch = (change > _UNRELATED).float() * (_CHANCE_PATCH / (height * width))
    return ((followed < patch.clamp_min(chance) * sensitivity) & (change > _LEAST_CHANGE)).float()


def _mean(x: Tensor) -> Tensor:
    """(N, 1, 1, 1): the mean over both frames of each pair."""
    return torch.add(*sides(x.mean((1, 2, 3), True))) / 2


def evidence(pictures: Picture, flows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each (N, 1, 1, 1): the fractions of detail tracked moving and at rest; unexplained change."""
    size = fit(size_of(pictures.luma), _CELLS, multiple=2)
    picture, flow = resize(pictures.at_half(), size), resize_flow(flows, size)
    luma = picture[:, :1]

    # Black bars and logos last through a cut, so what does not change is no evidence against one.
    fixed = ((picture - swapped(picture)).abs().amax(1, True) < _FIXED).float()
    live = (blur(fixed, 4) < _NEAR_FIXED).float()
    detail = luma - blur(luma, 2)
    warped = warp(swapped(torch.cat([picture, detail, flow], 1)), flow)
    other, moved, back = warped.split([3, 1, 2], 1)
    energy = blur(detail * detail, 2)

    def alike(x: Tensor) -> Tensor:
        return blur(detail * x, 2) > _MATCHING * (energy * blur(x * x, 2) + 1e-12).sqrt()

    consistent = length(flow + back) < _FLOW_ERROR + _FLOW_ERROR_SHARE * length(flow)
    weight = energy.clamp_min(0).sqrt()
    weight = (weight.minimum(weight.mean((2, 3), True)) + 1e-6) * (live + _FIXED_WEIGHT)
    followed = (alike(moved) & consistent).float() * weight / twice(_mean(weight))
    resting = _mean(followed * alike(swapped(detail)).float())

    first, second = sides(picture[..., ::2, ::2].flatten(2).sort(2).values[..., None])
    palette = (first - second).abs().mean((1, 2, 3), True) * 3
    residue = _mean((picture - other).abs()) * 3
    # Bars would dilute the change and inflate the contrast, so both are taken without them.
    framed = ((fixed.mean(2, True) < _BAR) & (fixed.mean(3, True) < _BAR)).float()
    area = _mean(framed).clamp_min(_LEAST_AREA)
    mean = (luma * framed).mean((2, 3), True) / twice(area)
    contrast = (_mean(((luma - mean) * framed).square()) / area).sqrt()
    unexplained = (palette + residue) / area / (contrast + _CONTRAST_FLOOR)
    return _mean(followed) - resting, resting, unexplained


def is_whip(first: Picture, second: Picture) -> bool:
    """Whether both pictures are streaked the same way, as in a pan too fast to follow."""

    def streaks(picture: Picture) -> complex:
        """The structure tensor's orientation vector: its coherence, at twice the edges' angle."""
        height, width = size = size_of(picture.luma)
        luma = resize(picture.luma, fit(size, min(height * width, _WHIP_PIXELS), multiple=2)).cpu()
        rows, columns = (n // 4 for n in size_of(luma))
        # Only the middle counts and strength is capped, or a black bar or horizon would decide it.
        detail = (luma - blur(luma, 2))[0, 0, rows:-rows, columns // 2 : -columns // 2]
        across, down = detail.diff(dim=1), detail.diff(dim=0)
        edges = torch.complex(across[1:] + across[:-1], down[:, 1:] + down[:, :-1]).square()
        edges = edges / (edges.abs() + 3 * edges.abs().mean() + 1e-9)
        return complex(edges.sum() / (edges.abs().sum() + 1e-9))

    return (streaks(first) * streaks(second).conjugate()).real > _STREAKED


def starts_whip(first: Picture, second: Picture, third: Picture) -> bool:
    """Whether the second picture could be the first, smeared by a whip pan that goes on."""
    return is_whip(second, third) and bool(_step(first, second).mean(1).abs().sum() < _SAME_COLOUR)


def is_gradual(first: Picture, second: Picture, third: Picture) -> bool:
    """Whether a change carries on into the next frame, as in a fade or a dissolve."""
    step, onward = _step(first, second).flatten(), _step(second, third).flatten()
    alike = torch.cosine_similarity(step, onward, dim=0)
    return bool((alike > _FADE_COSINE) & (onward.norm() > _FADE_RATIO * step.norm()))


def is_lit(dim: Picture, bright: Picture) -> bool:
    """Whether the second picture is much brighter, and darker nowhere, as in a flash."""
    gain = _step(dim, bright)[0]
    return bool((gain.mean() > _FLASH_GAIN) & (gain.quantile(_FLASH_OUTLIERS) > -_FLASH_LOSS))


def _step(first: Picture, second: Picture) -> Tensor:
    """The change between their thumbnails, (3, 256)."""
    return resize(second.at_half() - first.at_half(), (16, 16)).cpu().view(3, -1)
