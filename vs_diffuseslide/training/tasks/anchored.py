"""Fine-tuning on graphics and on layers in fast motion, without regressing on real footage.

A small batch's gradient noise costs more on footage than a short run can win back. So only the
synthetic examples use ground truth. The rest are distilled from the anchor: a frozen copy of the
network from before any such fine-tuning.
"""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ...models.mivid.denoiser import flows_of
from ...ops.filters import blur, resize, size_of
from ...ops.pairs import mapped
from ...ops.synthesis import compose
from ...ops.warp import length
from ..data.clips import PLANES
from ..data.labels import Labels
from ..data.scenes import Mix
from .motion import ROUNDS, Draws, Examples, MotionTask

_ANCHOR = 8.0
"""The weight of the distillation loss on footage, relative to that on synthetic flow."""
_ARCS = 4.0
"""The weight of a change in the paths' acceleration, in cells."""
_PLAINLY_WRONG = 0.02
"""The local RMS error in luma from which the denoiser is taught the truth."""


class AnchoredTask(MotionTask):
    @staticmethod
    def mix(count: int) -> Mix:
        each = max(count * 3 // 8, 1)
        return Mix(each, each, 0, count - 2 * each)

    def __init__(self, anchor: Any, *arguments: Any) -> None:
        self._anchor = deepcopy(anchor).requires_grad_(False)
        super().__init__(*arguments)

    def examples(self, draws: Draws) -> tuple[Examples, dict[str, Tensor]]:
        """For training the denoiser. Its targets are the anchor's own results, except where the
        anchor gets a synthetic example plainly wrong.

        Ground truth everywhere would teach it the blur that pixel losses reward.
        """
        examples, losses = super().examples(draws)
        batch, labels, count = examples.batch, examples.labels, self._scenes.synthetic
        given = examples.paired_by(self._anchor)
        synthesis, (fields, lumas) = self._anchor.denoiser["frame"](given, batch.t, None)
        planes = compose(synthesis, batch.sources, batch.t, PLANES)
        error = blur(F.avg_pool2d((planes[0] - batch.target[0]).square(), 4))
        wrong = (error / _PLAINLY_WRONG**2 - 1).clamp(0, 1)
        wrong[count:] = 0

        def corrected(own: Tensor, true: Tensor) -> Tensor:
            # Bilinear resizing would spread the truth to cells that the anchor has right.
            return own.lerp(true, resize(wrong, size_of(own), "nearest"))

        return examples._replace(
            batch=batch._replace(target=mapped(corrected, planes, batch.target)),
            target=corrected(lumas[1], examples.target),
            labels=labels._replace(inward=flows_of(fields[0], batch.t)),
            acceleration=given.paths.acceleration,
        ), losses

    def denoiser_losses(self, examples: Examples, critic_weight: Tensor) -> dict[str, Tensor]:
        """Graphics mostly move at a steady speed, so unanchored they would flatten real arcs."""
        given = examples.paired_by(self._model)
        drift = _ARCS * length(given.paths.acceleration - examples.acceleration).mean()
        return self._frame_losses(examples, given, critic_weight) | {"acceleration": drift}

    def losses(self, draws: Draws) -> dict[str, Tensor]:
        if self._recipe.config == "denoiser":
            return super().losses(draws)
        model, draw = self._model, draws.usual
        rows = 2 * self._scenes.synthetic
        with torch.no_grad():
            # Only the two source frames are painted.
            pairs_only = draw._replace(frames=draw.frames[:, :2], times=draw.times[:, :2])
            batch = self._scenes.make(pairs_only)
            pictures, exact = self._picture(batch.sources), batch.pair_flows[:rows]
            old_features = self._anchor.encode(mapped(lambda x: x[rows:], pictures))
            old = self._anchor.match(old_features, ROUNDS)
        features: Any = model.encode(pictures)
        flows, volume = self._match(features)
        assert volume is not None
        vectors, confidences, _ = zip(*mapped(lambda x: x[:rows], flows), strict=True)
        labels = Labels(exact, exact, exact, exact, exact[:, :1])
        synthetic = self._flow_loss([*vectors], [*confidences], volume[:rows], labels, exact)

        new, own = mapped(lambda x: x[rows:], (flows[-1], features))
        # These are all that the denoiser reads.
        kept = [
            (own.quarter, old_features.quarter),
            (own.eighth, old_features.eighth),
            (new.hidden, old.hidden),
            (new.confidence.sigmoid(), old.confidence.sigmoid()),
        ]
        # Where the anchor is unsure of its flow, what the synthetic examples teach may replace it.
        drift = ((length(new.vectors - old.vectors) * 2).log1p() * old.confidence.sigmoid()).mean()
        drift = sum((F.mse_loss(a.float(), b.float()) for a, b in kept), drift)
        return {"synthetic": 0.35 * synthetic, "anchor": 0.35 * _ANCHOR * drift}
