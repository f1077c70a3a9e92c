"""Teaching pages, drawings, fences and overlays in a short run, without changing it on footage.

A small batch's noise costs a trained network more on footage than a short run can win back. So
only the synthetic examples are taught the truth. On the rest, the network is held to what an
anchor gives: the network as it was before any such run.
"""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ...ops.pairs import mapped
from ...ops.synthesis import compose
from ...ops.warp import length
from ..data.clips import PLANES
from ..data.labels import Labels
from ..data.scenes import Mix
from .motion import ROUNDS, Draws, Examples, MotionTask

_ANCHOR = 8.0
"""The weight of staying the same on footage, beside that of the flow on graphics."""


class AnchoredTask(MotionTask):
    @staticmethod
    def mix(count: int) -> Mix:
        graphic = max(count * 5 // 8, 1)
        return Mix(graphic, 1, 0, count - graphic - 1)

    def __init__(self, anchor: Any, *arguments: Any) -> None:
        self._anchor = deepcopy(anchor).requires_grad_(False)
        super().__init__(*arguments)

    def examples(self, draws: Draws) -> tuple[Examples, dict[str, Tensor]]:
        """For the denoiser. The real examples' targets are the frames that the anchor makes."""
        examples, losses = super().examples(draws)
        batch, count = examples.batch, self._scenes.synthetic
        found = examples.pictures, examples.features, examples.flow, examples.neighbours
        synthesis = self._anchor.synthesize(self._anchor.pair(*found), batch.t)
        made = compose(synthesis, batch.sources, batch.t, PLANES)
        target = mapped(
            lambda true, own: torch.cat([true[:count], own[count:]]), batch.target, made
        )
        return examples._replace(batch=batch._replace(target=target)), losses

    def losses(self, draws: Draws) -> dict[str, Tensor]:
        if self._recipe.config == "denoiser":
            return super().losses(draws)
        model, draw = self._model, draws.usual
        rows = 2 * len(draw.drawn)
        with torch.no_grad():
            # Only the two source frames are painted.
            batch = self._scenes.make(
                draw._replace(frames=draw.frames[:, :2], times=draw.times[:, :2])
            )
            pictures, exact = self._picture(batch.sources), batch.pair_flows[:rows]
            old_features = self._anchor.encode(mapped(lambda x: x[rows:], pictures))
            old = self._anchor.match(old_features, ROUNDS)
        features: Any = model.encode(pictures)
        flows, volume = self._match(features)
        assert volume is not None
        vectors, confidences, _ = zip(*mapped(lambda x: x[:rows], flows), strict=True)
        labels = Labels(exact, exact, exact, exact, exact[:, :1])
        graphics = self._flow_loss([*vectors], [*confidences], volume[:rows], labels, exact)

        new, own = mapped(lambda x: x[rows:], (flows[-1], features))
        # These are all that the denoiser reads.
        kept = [
            (own.quarter, old_features.quarter),
            (own.eighth, old_features.eighth),
            (new.hidden, old.hidden),
            (new.confidence.sigmoid(), old.confidence.sigmoid()),
        ]
        drift = (length(new.vectors - old.vectors) * 2).log1p().mean()
        drift = sum((F.mse_loss(a.float(), b.float()) for a, b in kept), drift)
        return {"graphics": 0.35 * graphics, "anchor": 0.35 * _ANCHOR * drift}
