"""Motion between two pictures, both ways."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from . import polish
from .choice import Choice
from .matcher import Encoder, Matcher, opposite, similarities
from .warp import fit, halve, resize, resize_flow, size_of


@dataclass(frozen=True)
class Search:
    """How hard to look for motion."""

    pixels: int = 250_000
    """Pictures are matched at this size at most, so the search spans any frame."""
    rounds: int = 3
    passes: int = 2
    """Of polishing. They are at the picture's size, except the first of several."""


_USUAL = Search()


@dataclass(frozen=True)
class Features:
    """What is computed once for a picture, whichever pairs it is in."""

    half: Tensor
    descriptors: Tensor
    context: Tensor


@dataclass(frozen=True)
class Flow:
    """Where each cell of one picture goes in another, at a quarter of the pictures' size."""

    vectors: Tensor
    visible: Tensor
    """The probability that the cell can be seen in the other picture."""
    sure: Tensor
    """The probability that its vector is right."""


@dataclass(frozen=True)
class Trace:
    """Every stage of an estimate. Batches hold all pairs forwards, then all pairs backwards."""

    volume: Tensor
    coarse: list[Choice]
    fine: list[Choice]
    belief: Tensor


class MotionEstimator(nn.Module):
    """Takes luma (0 to 1) and two chroma channels (around 0), with sides a multiple of 4."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.matcher = Matcher()
        self.hand_over = nn.Conv2d(64, polish.WIDTH, 1)
        self.polisher = polish.Polisher()

    def features(self, picture: Tensor, search: Search = _USUAL) -> Features:
        small = resize(picture, fit(size_of(picture), 0, search.pixels))
        return Features(halve(picture), *self.encoder(small))

    def trace(
        self,
        first: Features,
        second: Features,
        search: Search,
        spare: Tensor | None = None,
    ) -> Trace:
        volume = similarities(torch.cat([first.descriptors, second.descriptors]), spare)
        context = torch.cat([first.context, second.context])
        coarse, hidden = self.matcher(volume, context, search.rounds)
        half = torch.cat([first.half, second.half])
        spread = half[:, :1].std((2, 3), keepdim=True)
        half = half / ((spread + opposite(spread)) * 2 + 0.1)
        flow, hidden, fine = coarse[-1].flow, self.hand_over(hidden), []
        matched = 4 * flow.shape[2], 4 * flow.shape[3]
        for left in range(search.passes, 0, -1):
            early = left == search.passes > 1
            level = resize(half, matched) if early else half
            size = level.shape[2] // 2, level.shape[3] // 2
            if size != size_of(hidden):
                hidden = F.interpolate(hidden, size, mode="nearest-exact")
            flow = resize_flow(flow.detach(), size)
            flow = polish.reciprocated(level, flow) if early else flow
            choice, belief, hidden = self.polisher(level, flow, hidden)
            flow = choice.flow
            fine.append(choice)
        return Trace(volume, coarse, fine, belief)

    def forward(
        self,
        first: Features,
        second: Features,
        search: Search = _USUAL,
        spare: Tensor | None = None,
    ) -> tuple[Flow, Flow]:
        """The flow from `first` to `second`, and the flow back."""
        trace = self.trace(first, second, search, spare)
        halves = zip(trace.fine[-1].flow.chunk(2), trace.belief.sigmoid().chunk(2), strict=True)
        forward, backward = (Flow(flow, belief[:, :1], belief[:, 1:]) for flow, belief in halves)
        return forward, backward
