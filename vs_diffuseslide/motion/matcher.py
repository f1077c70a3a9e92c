"""The wide search: every cell of one picture against every cell of the other, at 1/8 size.

A pyramid loses whatever moves further than its own width. Here each cell starts from its best
match anywhere in the frame. Then, for a few rounds, a network chooses among candidates: small
steps, its neighbours' motion, that best match, the scene's dominant motion, and standing still.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .layers import Gather, Residual, Up, conv, down, head, planar, stack_channels
from .warp import box_blur, compress, halve, length, neighbours, pixel_grid, size_of, warp

CELL = 8
_DESCRIPTOR, _CONTEXT, _HIDDEN = 48, 32, 64
_DISTANCES = (1, 3, 8)
_STEPS = [(x, y) for y in range(-2, 3) for x in range(-2, 3) if abs(x) + abs(y) < 4]
_BORROWED = 8 * len(_DISTANCES) + 3
_CANDIDATES = len(_STEPS) + _BORROWED
SHARPNESS = 20.0
"""Turns the cosine between two descriptors into a log-likelihood."""
_FAR = 0.002 / SHARPNESS
"""What a match loses per squared cell of distance, so that the nearer of two equals wins."""


@dataclass(frozen=True)
class Choice:
    """One round's flow, with the candidates and scores it came from, which training supervises."""

    flow: Tensor
    candidates: Tensor
    logits: Tensor


def choose(candidates: Tensor, logits: Tensor, correction: Tensor) -> Choice:
    mean = (logits.softmax(1).unsqueeze(2) * candidates).sum(1)
    return Choice(mean + correction, candidates, logits)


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
        return F.normalize(planar(out[:, :_DESCRIPTOR]), dim=1), out[:, _DESCRIPTOR:]


def similarities(descriptors: Tensor, spare: Tensor | None = None) -> Tensor:
    """(batch, cells here, cells there) cosines, less the penalty for distance.

    They are written into `spare`, if given: mapping 120 MB afresh costs more than filling it.
    """
    points = pixel_grid(descriptors).flatten(2).expand(len(descriptors), -1, -1)
    points = (points - points.mean(2, keepdim=True)) * _FAR**0.5
    square = points.square().sum(1, keepdim=True)
    one = torch.ones_like(square)
    # -|p - q|^2 = 2pq - p^2 - q^2, so the penalty rides along in the one matrix product.
    here = torch.cat([descriptors.flatten(2), 2 * points, -square, one], 1)
    there = torch.cat([opposite(descriptors).flatten(2), points, one, -square], 1)
    with torch.autocast(descriptors.device.type, enabled=False):
        shape = len(here), here.shape[2], there.shape[2]
        return torch.bmm(here.mT, there, out=None if spare is None else spare.resize_(shape))


@torch.no_grad()
def _best_matches(volume: Tensor, grid: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell's flow to its best match, and three measures of how clearly that match won.

    Near ties are averaged. An argmax would let rounding, and so the device, decide them.
    """
    x, y = grid[0].flatten(1)
    moments = torch.stack([torch.ones_like(x), x, y, x * x + y * y])
    peak = volume.amax(2, keepdim=True)
    rows = zip(volume.flatten(0, 1).split(128), peak.flatten(0, 1).split(128), strict=True)
    with torch.autocast(volume.device.type, enabled=False):
        sums = torch.cat([(v - (top - 0.02)).relu_() @ moments.T for v, top in rows])
    sums = sums.view(len(volume), *size_of(grid), 4).permute(0, 3, 1, 2).contiguous()
    mass, mean = sums[:, :1], sums[:, 1:] / sums[:, :1]
    scatter = (mean[:, 2:] - mean[:, :2].square().sum(1, keepdim=True)).clamp_min(0)
    clarity = [peak.view_as(mass) * 4 - 3, (mass / 0.02).log(), scatter.log1p() / 2]
    return mean[:, :2] - grid, torch.cat(clarity, 1)


def look_up(volume: Tensor, candidates: Tensor) -> Tensor:
    """The cosine that each of (batch, candidates, 2, height, width) flows would give its cell."""
    batch, count, _, height, width = candidates.shape
    points = (candidates + pixel_grid(candidates)).permute(0, 3, 4, 1, 2)
    unit = (points + 0.5) * points.new_tensor([2 / width, 2 / height]) - 1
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
        doubt = length(disagreement(match)).log1p()
        hidden = self.start(stack_channels(context, clarity, doubt, compress(match) / 2))
        trust = planar(self.first_trust(hidden)) - doubt
        steps = match.new_tensor(_STEPS)[None, :, :, None, None]
        flow, choices = match, []
        for _ in range(rounds):
            dominant = _dominant(flow, trust.detach())
            others = torch.stack([match, dominant, torch.zeros_like(flow)], 1)
            borrowed = torch.cat([neighbours(flow, _DISTANCES), others], 1)
            candidates = torch.cat([flow[:, None] + steps, borrowed], 1)
            scores = look_up(volume.detach(), candidates) - (clarity[:, :1] + 3) / 4
            reach = length(borrowed - flow[:, None])[:, :, 0].add_(1).log_()
            loop = disagreement(flow)
            cues = (compress(loop), length(loop).log1p(), compress(flow) / 2, clarity)
            hidden = self.read(hidden, scores * 4 + 1, reach, *cues)
            hidden = self.near(self.up(self.far(hidden), hidden))
            logits, correction, weight, new_trust = planar(self.decide(hidden)).split(
                [_CANDIDATES, 2, 1, 1], 1
            )
            # A neighbour's motion counts for more the more that neighbour is trusted.
            lent = neighbours(trust, _DISTANCES)[:, :, 0] - trust
            logits = logits + F.pad(lent, (0, 0, 0, 0, len(_STEPS), 3))
            logits = logits + scores * SHARPNESS * weight.sigmoid()
            choices.append(choose(candidates, logits, correction * 0.25))
            flow = choices[-1].flow.detach()
            trust = new_trust - length(disagreement(flow)).log1p()
        return choices, hidden


def _dominant(flow: Tensor, trust: Tensor) -> Tensor:
    """The motion of the trusted cells round about, for cells with no evidence of their own."""
    weight = (2 * trust.clamp(-6, 3)).exp()
    sums = F.avg_pool2d(torch.cat([flow * weight, weight], 1), 4, ceil_mode=True)
    sums = F.interpolate(box_blur(box_blur(sums, 1), 2), size_of(flow), mode="bilinear")
    return sums[:, :2] / sums[:, 2:]
