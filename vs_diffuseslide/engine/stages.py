"""All the device's work on a chunk, as stages that a runtime may batch, trace and capture."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..analysis import cuts
from ..analysis.blank import is_blank
from ..analysis.confidence import agreement, nothing_lost
from ..analysis.windows import Static, find_static
from ..models.protocol import Flow, MotionModel, Neighbours
from ..models.restorer import Restorer, detail_of
from ..models.switches import SwitchNet
from ..ops.canvas import Canvas, Picture
from ..ops.filters import halve
from ..ops.layout import Planes
from ..ops.pairs import sides
from ..ops.synthesis import Synthesis, compose
from ..ops.warp import warp
from .finish import Masks, find_masks, mask_overlays, restore_static


class Encoded(NamedTuple):
    picture: Picture
    features: Any
    detail: Tensor | None = None


class Matched(NamedTuple):
    flow: Flow
    breaks: Tensor
    """1 if the flow cannot follow the picture, as across a cut. NaN if it is not finite."""


class PairState(NamedTuple):
    """What all the new frames of a pair share."""

    paths: Any
    lumas: Tensor
    """At half the working size."""
    blank: Tensor
    """From 0 to 1: how far the pair is cross-faded, as it has no motion to follow."""
    masks: Masks | None
    detail: Tensor | None

    def one_sided(self) -> "PairState":
        """For a frame that is read from one source frame, by flows that ignore overlays.

        No blend takes its grain away, so none is restored.
        """
        return self._replace(masks=self.masks and self.masks.shunning_all(), detail=None)


class Draft(NamedTuple):
    planes: Planes
    restored: Tensor | None
    """The share of the first source frame that the finish puts back."""
    confidence: Tensor


@dataclass(frozen=True)
class Stages:
    """Frames are given as their stored samples."""

    model: MotionModel = field(repr=False)
    canvas: Canvas
    rounds: int
    switch_net: SwitchNet | None
    """None leaves out the finish."""
    restorer: Restorer | None

    def encode(self, samples: list[Tensor]) -> Encoded:
        picture = self.canvas.picture(planes := self.canvas.layout.to_planes(samples))
        detail = detail_of(self.canvas.layout.luma_of(planes)) if self.restorer else None
        return Encoded(picture, self.model.encode(picture), detail)

    def match(self, pairs: Encoded, sensitivity: Tensor) -> Matched:
        flow = self.model.match(pairs.features, self.rounds)
        chance = self.model.chance_matches
        breaks = cuts.breaks(pairs.picture, flow.vectors, chance, sensitivity)
        return Matched(flow, _if_finite(breaks, *sides(flow.vectors)))

    def window(self, *frames: Tensor) -> Static:
        """What stays put in three consecutive frames, given as the samples that hold luma."""
        return find_static([self.canvas.layout.luma(frame) for frame in frames])

    def pair(
        self,
        encoded: Encoded,
        flow: Flow,
        outer: tuple[Any, Flow, Tensor, Tensor, Tensor],
        samples: list[Tensor],
        windows: list[Static],
        protected: Tensor | None,
    ) -> PairState:
        """`outer` is the neighbours, whether each breaks, and whether that could be a cut."""
        features, outward, gap, breaks, may_be_cut = outer
        masks, layout, small = None, self.canvas.layout, halve(encoded.picture.luma)
        if self.switch_net:
            planes, flows = layout.to_planes(samples), flow.vectors
            masks = find_masks(planes, layout, windows, small, flows, protected, self.switch_net)
            masks = masks if self.model.knows_overlays else masks.shunning_all()
        neighbours = Neighbours(features, outward, gap * (1 - breaks * may_be_cut))
        paths = self.model.pair(encoded.picture, encoded.features, flow, neighbours)
        return PairState(paths, small, is_blank(small), masks, encoded.detail)

    def render(
        self, state: PairState, samples: list[Tensor], protected: Tensor | None, t: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        """A new frame's samples, and the confidence in it."""
        pairs = self.canvas.layout.to_planes(samples)
        draft = self.draft(self.model.synthesize(state.paths, t), state, pairs, t)
        return self.finished(draft, pairs, protected), draft.confidence

    def straight(self, encoded: Encoded) -> Any:
        """The paths between any two pictures, with no neighbours to curve them."""
        flow = self.model.match(encoded.features, self.rounds)
        alone = Neighbours(encoded.features, flow, flow.confidence[..., :1, :1] * 0)
        return self.model.pair(encoded.picture, encoded.features, flow, alone)

    def draft(self, synthesis: Synthesis, state: PairState, pairs: Planes, t: Tensor) -> Draft:
        layout, masks, aligned = self.canvas.layout, state.masks, warp(state.lumas, synthesis.flows)
        confidence = agreement(aligned, synthesis.mask, masks.area if masks else 1.0)
        confidence = confidence.minimum(nothing_lost(aligned, synthesis.flows, synthesis.mask))
        confidence = _if_finite(confidence, *sides(synthesis.flows), synthesis.mask)
        synthesis = synthesis._replace(still=synthesis.still.maximum(state.blank))
        if not masks:
            return Draft(compose(synthesis, pairs, t, layout), None, confidence)
        synthesis, restored = mask_overlays(masks, synthesis, state.lumas, aligned)
        restore = None
        if self.restorer and state.detail is not None:
            restore = partial(self.restorer, state.detail, synthesis, t)
        planes = compose(synthesis, pairs, t, layout, masks.bars, masks.insets, restore)
        return Draft(planes, restored, confidence)

    def finished(self, draft: Draft, pairs: Planes, protected: Tensor | None) -> list[Tensor]:
        planes, share = draft.planes, draft.restored
        if share is not None:
            share = share if protected is None else share.maximum(sides(protected)[0])
            planes = restore_static(planes, pairs, share)
        return self.canvas.layout.to_samples(planes)


def _if_finite(score: Tensor, *fields: Tensor) -> Tensor:
    """The (N, 1, 1, 1) score, or NaN where a field is not finite, for the host to notice."""
    total = sum((x.sum((1, 2, 3), True) for x in fields), score)
    return torch.where(total.isfinite(), score, torch.nan)
