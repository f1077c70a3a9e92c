"""Flow at 1/8 size: global matching, then rounds of choosing among candidates."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ....ops.filters import halve, resize, size_of
from ....ops.pairs import swapped
from ....ops.warp import grid, length, scaled, warp
from .layers import ResidualV1, Up, choose, conv, down, head
from .resampling import box_blur, compress, distances, neighbours

_DESCRIPTOR, _CONTEXT, _HIDDEN = 48, 32, 64
_DISTANCES = (1, 3, 8)
_STEPS = [(x, y) for y in range(-2, 3) for x in range(-2, 3) if abs(x) + abs(y) < 4]
_BORROWED = 8 * len(_DISTANCES) + 3
_CANDIDATES = len(_STEPS) + _BORROWED
_TIE = 0.02
_FAR, _UNLIKE = 1e-4, 0.1
"""Match penalties, per squared cell of distance and per squared difference in colour."""


def inconsistency(flow: Tensor) -> Tensor:
    """The forward-backward error."""
    return flow + warp(swapped(flow), flow)


class EncoderV1(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.eighth = nn.Sequential(down(4, 32), conv(32, 32), down(32, 64), ResidualV1(64))
        self.sixteenth = nn.Sequential(down(64, 96, 2), ResidualV1(96))
        self.up = Up(96, 64)
        self.out = nn.Sequential(conv(64, 64), nn.Conv2d(64, _DESCRIPTOR + _CONTEXT, 1))

    def forward(self, half: Tensor) -> tuple[Tensor, Tensor]:
        """Descriptors for matching, and context features for refinement."""
        luma = half[:, :1]
        spread, detail = luma.std((2, 3), keepdim=True) + 0.03, luma - box_blur(luma, 2)
        contrast = detail / (box_blur(detail.abs(), 2) + 0.05 * spread)
        levels = (luma - luma.mean((2, 3), True)) / spread
        x = self.eighth(torch.cat([levels, half[:, 1:] * 2 / spread, contrast], 1))
        descriptors, context = self.out(self.up(self.sixteenth(x), x)).split(_DESCRIPTOR, 1)
        colours = halve(halve(half))
        colours = (colours - colours.mean((2, 3), True)) / (spread + 0.1)
        return torch.cat([F.normalize(descriptors, dim=1), colours], 1), context


def _correlations(descriptors: Tensor) -> Tensor:
    """(2N, cells, cells) cosines, less distance and colour penalties, in one matrix product."""
    places = grid(descriptors).flatten(2).expand(len(descriptors), -1, -1)
    places = (places - places.mean(2, True)) * _FAR**0.5
    descriptors, colours = descriptors.flatten(2).split(_DESCRIPTOR, 1)
    points = torch.cat([places, colours * _UNLIKE**0.5], 1)
    square = points.square().sum(1, True)
    one = torch.ones_like(square)
    here = torch.cat([descriptors, 2 * points, -square, one], 1)
    return here.mT @ swapped(torch.cat([descriptors, points, one, -square], 1))


def _best_matches(volume: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell's flow to its best match, and that peak's height, mass and spread."""
    x, y = cells[0].flatten(1)
    peak, moments = volume.amax(2, True), torch.stack([torch.ones_like(x), x, y, x * x + y * y], 1)
    sums = ((volume - (peak - _TIE)).relu_() @ moments).mT.unflatten(2, size_of(cells))
    mass, mean = sums[:, :1], sums[:, 1:] / sums[:, :1]
    scatter = (mean[:, 2:] - mean[:, :2].square().sum(1, True)).clamp_min(0)
    clarity = [peak.view_as(mass) * 4 - 3, (mass / _TIE).log(), scatter.log1p() / 2]
    return mean[:, :2] - cells, torch.cat(clarity, 1)


def _look_up(volume: Tensor, candidates: Tensor) -> Tensor:
    batch, count, _, height, width = candidates.shape
    unit = scaled(candidates + grid(candidates) + 0.5, 2 / width, 2 / height) - 1
    points = unit.permute(0, 3, 4, 1, 2).reshape(-1, 1, count, 2)
    scores = F.grid_sample(volume.view(-1, 1, height, width), points, align_corners=False)
    return scores.view(batch, height, width, count).permute(0, 3, 1, 2)


def _dominant(flow: Tensor, confidence: Tensor) -> Tensor:
    """The confidence-weighted mean flow over a wide neighbourhood."""
    weight = (2 * confidence.clamp(-6, 3)).exp()
    sums = F.avg_pool2d(torch.cat([flow * weight, weight], 1), 4, ceil_mode=True)
    sums = resize(box_blur(box_blur(sums, 1), 2), size_of(flow))
    return sums[:, :2] / sums[:, 2:]


class MatcherV1(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.start, self.first_trust = conv(_CONTEXT + 6, _HIDDEN), head(_HIDDEN, 1, 1)
        self.read = conv(_HIDDEN + _CANDIDATES + _BORROWED + 8, _HIDDEN, 1)
        self.near = ResidualV1(_HIDDEN)
        self.far = nn.Sequential(down(_HIDDEN, _HIDDEN, 2), ResidualV1(_HIDDEN, dilation=2))
        self.up, self.decide = Up(_HIDDEN, _HIDDEN), head(_HIDDEN, _CANDIDATES + 4, 1)

    def forward(self, descriptors: Tensor, context: Tensor, rounds: int) -> tuple[Tensor, Tensor]:
        """The flow, and the last hidden state."""
        volume = _correlations(descriptors.detach())
        match, clarity = _best_matches(volume, grid(context))
        doubt = length(inconsistency(match)).log1p()
        hidden = self.start(torch.cat([context, clarity, doubt, compress(match) / 2], 1))
        flow, logit = match, self.first_trust(hidden)
        steps = match.new_tensor(_STEPS)[..., None, None]
        for _ in range(rounds):
            flow = flow.detach()
            doubt = length(loop := inconsistency(flow)).log1p()
            confidence = logit - doubt
            others = torch.stack([match, _dominant(flow, confidence.detach()), flow * 0], 1)
            candidates = torch.cat([flow[:, None] + steps, neighbours(flow, _DISTANCES), others], 1)
            scores = _look_up(volume, candidates) - (clarity[:, :1] + 3) / 4
            reach = distances(candidates, flow)[:, len(_STEPS) :]
            cues = scores * 4 + 1, reach, compress(loop), doubt, compress(flow) / 2, clarity
            hidden = self.read(torch.cat([hidden, *cues], 1))
            hidden = self.near(self.up(self.far(hidden), hidden))
            logits, correction, weight, logit = self.decide(hidden).split([_CANDIDATES, 2, 1, 1], 1)
            surer = neighbours(confidence, _DISTANCES)[:, :, 0] - confidence
            prior = scores * 20 * weight.sigmoid() + F.pad(surer, (0, 0, 0, 0, len(_STEPS), 3))
            flow = choose(candidates, logits + prior) + correction / 4
        return flow, hidden
