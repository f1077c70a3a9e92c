"""The wide search: every cell of one picture against every cell of the other, at 1/8 size.

A pyramid loses whatever moves further than its own width. Here each cell starts from its best
match anywhere in the frame. Then, for a few rounds, a network chooses among candidates: small
steps, its neighbours' motion, that best match, the scene's dominant motion, and standing still.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .. import kernels
from .choice import Choice, choose
from .layers import Gather, Residual, Up, conv, down, head, planar, stack_channels
from .warp import (
    box_blur,
    compress,
    constant,
    distances,
    halve,
    length,
    neighbours,
    pixel_grid,
    resize,
    size_of,
    warp,
)

CELL = 8
_DESCRIPTOR, _CONTEXT, _HIDDEN = 48, 32, 64
_DISTANCES = (1, 3, 8)
_STEPS = [(x, y) for y in range(-2, 3) for x in range(-2, 3) if abs(x) + abs(y) < 4]
_BORROWED = 8 * len(_DISTANCES) + 3
_CANDIDATES = len(_STEPS) + _BORROWED
_TIE = 0.02
SHARPNESS = 20.0
"""Turns the cosine between two descriptors into a log-likelihood."""
_FAR = 0.002 / SHARPNESS
"""What a match loses per squared cell of distance, so that the nearer of two equals wins."""
_UNLIKE = 0.1
"""And per squared difference in colour: descriptors see so widely that they miss plain things."""


def opposite(x: Tensor) -> Tensor:
    """Swap the halves of a batch that holds every pair forwards and then every pair backwards."""
    return x.roll(len(x) // 2, 0)


def disagreement(flow: Tensor) -> Tensor:
    """How far from its start a cell ends when it follows the flow there and back."""
    return flow + warp(opposite(flow), flow)


class Encoder(nn.Module):
    """A picture's descriptors for matching, and its context for deciding."""

    def __init__(self) -> None:
        super().__init__()
        self.eighth = nn.Sequential(down(4, 32), conv(32, 32), down(32, 64), Residual(64))
        self.sixteenth = nn.Sequential(down(64, 96, 2), Residual(96))
        self.up = Up(96, 64)
        self.out = nn.Sequential(conv(64, 64), nn.Conv2d(64, _DESCRIPTOR + _CONTEXT, 1))

    def forward(self, picture: Tensor) -> tuple[Tensor, Tensor]:
        half = halve(picture)
        luma = half[:, :1]
        spread = luma.std((2, 3), keepdim=True) + 0.03
        detail = luma - box_blur(luma, 2)
        x = self.eighth(
            stack_channels(
                (luma - luma.mean((2, 3), keepdim=True)) / spread,
                half[:, 1:] * 2 / spread,
                detail / (box_blur(detail.abs(), 2) + 0.05 * spread),
            )
        )
        out = self.out(self.up(self.sixteenth(x), x))
        colours = halve(halve(half))
        colours = (colours - colours.mean((2, 3), keepdim=True)) / (spread + 0.1)
        descriptors = F.normalize(planar(out[:, :_DESCRIPTOR]), dim=1)
        return torch.cat([descriptors, colours], 1), out[:, _DESCRIPTOR:]


def similarities(descriptors: Tensor, spare: Tensor | None = None) -> Tensor:
    """(batch, cells here, cells there) cosines, less the penalties for distance and colour.

    They are written into `spare`, if given: mapping 120 MB afresh costs more than filling it.
    """
    points = pixel_grid(descriptors).flatten(2).expand(len(descriptors), -1, -1)
    points = (points - points.mean(2, keepdim=True)) * _FAR**0.5
    descriptors, colours = descriptors.flatten(2).split([_DESCRIPTOR, 3], 1)
    points = torch.cat([points, colours * _UNLIKE**0.5], 1)
    square = points.square().sum(1, keepdim=True)
    one = torch.ones_like(square)
    # -|p - q|^2 = 2pq - p^2 - q^2, so the penalty rides along in the one matrix product.
    here = torch.cat([descriptors, 2 * points, -square, one], 1)
    there = opposite(torch.cat([descriptors, points, one, -square], 1))
    with torch.autocast(descriptors.device.type, enabled=False):
        shape = len(here), here.shape[2], there.shape[2]
        return torch.bmm(here.mT, there, out=None if spare is None else spare.view(shape))


@torch.no_grad()
def _best_matches(volume: Tensor, grid: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell's flow to its best match, and three measures of how clearly that match won.

    Near ties are averaged. An argmax would let rounding, and so the device, decide them.
    """
    x, y = grid[0].flatten(1)
    moments = torch.stack([torch.ones_like(x), x, y, x * x + y * y])
    if kernels.suit(volume):
        peak, sums = kernels.matching.near_peaks(volume, moments, _TIE)
    else:
        peak = volume.amax(2, keepdim=True)
        with torch.autocast(volume.device.type, enabled=False):
            sums = (volume - (peak - _TIE)).relu_() @ moments.T
    sums = sums.view(len(volume), *size_of(grid), 4).permute(0, 3, 1, 2).contiguous()
    mass, mean = sums[:, :1], sums[:, 1:] / sums[:, :1]
    scatter = (mean[:, 2:] - mean[:, :2].square().sum(1, keepdim=True)).clamp_min(0)
    clarity = [peak.view_as(mass) * 4 - 3, (mass / _TIE).log(), scatter.log1p() / 2]
    return mean[:, :2] - grid, torch.cat(clarity, 1)


def look_up(volume: Tensor, candidates: Tensor) -> Tensor:
    """The cosine that each of (batch, candidates, 2, height, width) flows would give its cell."""
    if kernels.suit(volume, candidates):
        return kernels.matching.look_up(volume, candidates)
    batch, count, _, height, width = candidates.shape
    points = (candidates + pixel_grid(candidates)).permute(0, 3, 4, 1, 2)
    unit = (points + 0.5) * constant((2 / width, 2 / height), points.device) - 1
    scores = F.grid_sample(
        volume.view(-1, 1, height, width), unit.reshape(-1, 1, count, 2), align_corners=False
    )
    return scores.view(batch, height, width, count).permute(0, 3, 1, 2).contiguous()


class Matcher(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.start = conv(_CONTEXT + 6, _HIDDEN)
        self.first_trust = head(_HIDDEN, 1, 1)
        self.read = Gather(_HIDDEN + _CANDIDATES + _BORROWED + 8, _HIDDEN)
        self.near = Residual(_HIDDEN)
        self.far = nn.Sequential(down(_HIDDEN, _HIDDEN, 2), Residual(_HIDDEN, dilation=2))
        self.up = Up(_HIDDEN, _HIDDEN)
        self.decide = head(_HIDDEN, _CANDIDATES + 4, 1)

    def forward(self, volume: Tensor, context: Tensor, rounds: int) -> tuple[list[Choice], Tensor]:
        """Every round's choice, and the last hidden state."""
        match, clarity = _best_matches(volume, pixel_grid(context))
        loop = disagreement(match)
        doubt = length(loop).log1p()
        hidden = self.start(stack_channels(context, clarity, doubt, compress(match) / 2))
        trust = planar(self.first_trust(hidden)) - doubt
        steps = constant(sum(_STEPS, ()), match.device).view(1, -1, 2, 1, 1)
        flow, choices = match, []
        for _ in range(rounds):
            dominant = _dominant(flow, trust.detach())
            others = torch.stack([match, dominant, torch.zeros_like(flow)], 1)
            candidates = torch.cat([flow[:, None] + steps, neighbours(flow, _DISTANCES), others], 1)
            scores = look_up(volume.detach(), candidates).sub_((clarity[:, :1] + 3) / 4)
            reach = distances(candidates, flow)[:, len(_STEPS) :]
            cues = (compress(loop), doubt, compress(flow) / 2, clarity)
            hidden = self.read(hidden, (scores * 4).add_(1), reach, *cues)
            hidden = self.near(self.up(self.far(hidden), hidden))
            out = self.decide(hidden)
            correction, weight, new_trust = planar(out[:, _CANDIDATES:]).split([2, 1, 1], 1)
            # A neighbour's motion counts for more the more that neighbour is trusted.
            prior = scores * (SHARPNESS * weight.sigmoid())
            prior[:, len(_STEPS) : -3] += neighbours(trust, _DISTANCES)[:, :, 0] - trust
            choices.append(choose(candidates, out, prior, correction * 0.25))
            flow = choices[-1].flow.detach()
            loop = disagreement(flow)
            doubt = length(loop).log1p()
            trust = new_trust - doubt
        return choices, hidden


def _dominant(flow: Tensor, trust: Tensor) -> Tensor:
    """The motion of the trusted cells round about, for cells with no evidence of their own."""
    weight = (2 * trust.clamp(-6, 3)).exp()
    sums = F.avg_pool2d(torch.cat([flow * weight, weight], 1), 4, ceil_mode=True)
    sums = resize(box_blur(box_blur(sums, 1), 2), size_of(flow))
    return sums[:, :2] / sums[:, 2:]
