"""Optical flow at 1/8 size: global matching, then a few rounds of recurrent refinement.

A coarse-to-fine pyramid loses objects that move further than their own width. Here every cell (8x8
pixels) is correlated with the whole of the other frame.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...ops.filters import CROSS, SQUARE, blur, enlarge, shifted, size_of, squash
from ...ops.pairs import swapped
from ...ops.warp import axis, grid, inside, length, warp
from ..protocol import Flow
from .encoder import Features
from .layers import Conv, Head, Level, Residual, rms_norm

_SHARPNESS = 20.0
"""Turns the cosine between two descriptors into a logit."""
_DISTANCE_PENALTY = 0.0016
"""In logits per squared cell of distance: a match 200 pixels away loses 1."""
_NEIGHBOURS = (
    *CROSS,
    *((3 * x, 3 * y) for x, y in SQUARE if x or y),
    *((8 * x, 8 * y) for x, y in CROSS[1:]),
)
_CANDIDATES = len(_NEIGHBOURS) + 3


def match_logits(volume: Tensor, scale: float = 1, zero: Tensor | float = 0) -> Tensor:
    """(N, H, W, keys) cosines as logits, less a distance penalty that favours near matches.

    They are (N, H, W, H/2, W/2), and relative to the cosine `zero`, which is (N, H, W, 1, 1).
    """
    height, width, gain = int(volume.shape[1]), int(volume.shape[2]), _SHARPNESS * scale
    down, across = (
        (axis(n, volume)[:, None] - axis(n // 2, volume) * 2 - 0.5).square()
        * (-_DISTANCE_PENALTY * scale)
        for n in (height, width)
    )
    logits = torch.add(across[:, None], volume.unflatten(3, (height // 2, -1)), alpha=gain)
    return logits.add_(down[:, None, :, None] - gain * zero)


def _look_up(volume: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Sample the correlation volume bilinearly at (N, candidates, H, W) positions."""
    (height, width), count = size_of(x), int(x.shape[1])
    # Stacked and then permuted, as OpenVINO is slow to stack along the last axis.
    places = torch.stack([(x + 0.5) * (2 / width) - 1, (y + 0.5) * (2 / height) - 1], 1)
    places = places.permute(0, 3, 4, 2, 1).reshape(-1, 1, count, 2)
    # As in RAFT, each cell's correlations are a picture of their own.
    pictures = volume.view(-1, 1, height // 2, width // 2)
    scores = F.grid_sample(pictures, places, align_corners=False)
    return scores.view(-1, height, width, count).permute(0, 3, 1, 2)


class Round(nn.Module):
    """A refinement: each cell weighs its neighbours' flows, its match, the local mean and zero."""

    def __init__(self) -> None:
        super().__init__()
        self.read = Conv(176, 64, 1)
        self.body = nn.Sequential(
            nn.SiLU(), Level(64, 96, Residual(96), Level(96, 128, Residual(128))), Residual(64)
        )
        self.head = Head(64, _CANDIDATES + 4)

    def forward(
        self, state: Flow, match: Tensor, volume: Tensor, features: Tensor, others: Tensor
    ) -> Flow:
        flow, confidence = state.vectors, state.confidence.clamp(-6, 4)
        weight = (1.5 * confidence).exp()
        sums = enlarge(blur(F.avg_pool2d(torch.cat([flow * weight, weight], 1), 4), 2), 4)
        scene = sums[:, :2] / sums[:, 2:]
        # Each of these is (N, candidates, H, W), for x and then for y.
        own = flow.split(1, 1)
        u, v = (
            torch.cat([*shifted(x, _NEIGHBOURS), best, usual, torch.zeros_like(x)], 1)
            for x, best, usual in zip(own, match.split(1, 1), scene.split(1, 1), strict=True)
        )
        steps = (grid(flow.new_empty(5, 5)) * 2 - 4).view(2, 1, 25, 1, 1)
        places = (
            torch.cat([offered, x + steps[n]], 1) + grid(flow)[:, n : n + 1]
            for n, (offered, x) in enumerate(zip((u, v), own, strict=True))
        )
        scores = _look_up(volume, *places)

        moved, here = warp(others, flow), features.float()
        correlation = torch.cat([(here * x).mean(1, True) for x in shifted(moved, SQUARE)], 1)
        distances = ((u - own[0]).square() + (v - own[1]).square() + 1e-6).sqrt().log1p()[:, 1:]
        motion = squash(flow) / 2, squash(flow - blur(flow), 4), inside(flow)
        cues = here - moved, scores * 3 - 1.5, distances, correlation * 3 - 1.5, *motion
        hidden = rms_norm(self.body(self.read(state.hidden, *cues)))
        logits, step, new_confidence, reliance = self.head(hidden).split([_CANDIDATES, 2, 1, 1], 1)
        confidence_gain = torch.cat(shifted(confidence, _NEIGHBOURS), 1) - confidence
        prior = scores[:, :_CANDIDATES] * _SHARPNESS * reliance.sigmoid()
        odds = (logits * 2 + prior + F.pad(confidence_gain, (0, 0, 0, 0, 0, 3))).softmax(1)
        chosen = torch.cat([(odds * x).sum(1, True) for x in (u, v)], 1)
        return Flow(chosen + step * 0.25, new_confidence, hidden)


class Matcher(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.read, self.head = Conv(72, 64), Head(64, 8)

    def forward(self, features: Features, keys: Tensor) -> tuple[Flow, Tensor]:
        """Each cell's best match, and the (N, H, W, keys) correlation volume."""
        queries = features.queries
        volume = (queries.flatten(2).transpose(1, 2) @ (keys.flatten(2) / 48)).float()
        volume = volume.unflatten(1, size_of(queries))
        best = volume.detach().amax(3)[:, None]
        # A soft argmax. It divides the sums and not the odds, which spares a pass over the volume.
        # The nearest key's logit is at least -80, so the odds never all vanish.
        odds = match_logits(volume.detach(), 2, best[:, 0, ..., None, None]).exp_().flatten(3)
        sums = odds @ F.pad(grid(keys).view(2, -1).t() * 2 + 0.5, (0, 1), value=1)
        places, total = sums.permute(0, 3, 1, 2).contiguous().split(2, 1)
        match, peak = places / total - grid(queries), odds.amax(3)[:, None] / total
        roughness = squash(match - blur(match)), length(match - blur(match, 2)).log1p()
        cues = 4 * peak - 3, best * 4 - 3, squash(match) / 2, *roughness
        hidden = rms_norm(F.silu(self.read(features.context, *cues)))
        return Flow(match, self.head(hidden)[:, :1], hidden), volume


class FlowNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.matcher, self.round = Matcher(), Round()

    def forward(
        self, features: Features, rounds: int, others: Features | None = None
    ) -> tuple[list[Flow], Tensor]:
        """Each frame's flow to its counterpart after every round, and the correlation volume.

        The counterpart is in `others`, or else it is the other frame of the same pair.
        """
        keys = others.keys if others else swapped(features.keys)
        eighth = others.eighth if others else swapped(features.eighth)
        first, volume = self.matcher(features, keys)
        flows = [first]
        for _ in range(rounds):
            # No gradient passes from one round's flow to the next, and every round is given the
            # same strides, so that it is compiled once.
            flow, confidence = (
                x.detach().clone(memory_format=torch.contiguous_format) for x in flows[-1][:2]
            )
            state = Flow(flow, confidence, flows[-1].hidden)
            flows.append(self.round(state, first.vectors, volume, features.eighth, eighth))
        return flows, volume
