"""DiffuseSlide on a pretrained model, over one shot's part of a chunk."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction

import torch
from torch import Tensor

from ...errors import Refusal
from ...models.diffusion.backbone import Backbone, Condition
from ...sampling import Pull, blend, diffuse_slide, keyed_noise, plan_sweeps, plan_windows
from ..settings import Preset
from ..worker import Worker

log = logging.getLogger("vs_diffuseslide")

MOTION_BUCKET = 128
"""SVD's amount of motion between keyframes. Frames r times as close get 1/r of it."""
_DECODING = 5
"""Decoding a frame before and after sampling costs as much as encoding it this many times."""


@dataclass(frozen=True)
class SampledRun:
    frames: range
    """Numbered so that keyframe k is frame k times the factor."""
    start: Tensor
    refined: Tensor
    """The latents before sampling and after it."""


class RunSampler:
    def __init__(
        self, backbone: Backbone, plan: Preset, factor: int, seed: int, worker: Worker
    ) -> None:
        self.backbone, self.plan, self.factor = backbone, plan, factor
        self._seed, self._worker = seed, worker
        self.window = backbone.frames if plan.window is None else plan.window
        # Windows start on keyframes, which they are conditioned on, unless they are too short to.
        widest = self.window or plan.stride
        self.stride = min(plan.stride, widest) // factor * factor or min(factor, widest)
        sigmas = backbone.sigmas[-plan.steps - 1 :]
        self.sweeps = plan_sweeps(sigmas, plan.reinjection_steps, plan.reinjections)
        self.job_frames = 0
        """If set, the next run logs how long this many frames will take."""

    def sample(
        self, frames: range, draft: Callable[[int], Tensor], key_latents: Tensor | None = None
    ) -> SampledRun:
        """`draft` gives a frame's picture. A generated clip has its `key_latents` already."""
        started = time.monotonic()
        start = self._start(frames, draft, key_latents)
        if not self.sweeps:
            return SampledRun(frames, start, start)
        windows = [
            (window, self._condition(frames[window.start], draft))
            for window in plan_windows(len(frames), self.window, self.stride, frames.start)
        ]
        prepared, calls, total = time.monotonic(), 0, len(windows) * len(self.sweeps)

        def denoise(x: Tensor, sigma: float, condition: Condition) -> Tensor:
            nonlocal calls
            self._worker.check(f"sampling a chunk: {calls}/{total}")
            clean = require_finite(self.backbone.denoise(x, sigma, condition))
            calls += 1
            if calls == len(windows) and self.job_frames:
                sweep, coding = time.monotonic() - prepared, (prepared - started) * (1 + _DECODING)
                seconds = (sweep * len(self.sweeps) + coding) * self.job_frames / len(frames)
                log.warning(
                    "going by the first sweep, the whole clip will take about %s",
                    timedelta(seconds=round(seconds)),
                )
                self.job_frames = 0
            return clean

        keys = [i for i, frame in enumerate(frames) if frame % self.factor == 0]
        # With every step of the schedule, nothing of the draft is kept: that is direct inference.
        direct = self.plan.steps == self.backbone.entry.steps
        refined = diffuse_slide(
            torch.zeros_like(start) if direct else start,
            denoise,
            windows,
            self.sweeps,
            seed=self._seed,
            names=[Fraction(frame, self.factor) for frame in frames],
            pull=None if direct else Pull(keys, self.plan.keyframe_pull),
        )
        return SampledRun(frames, start, refined)

    def decode(self, latents: Tensor) -> Tensor:
        self._worker.check()
        return require_finite(self.backbone.decode(latents))

    def _start(self, frames: range, draft: Callable[[int], Tensor], known: Tensor | None) -> Tensor:
        def encode(frame: int) -> Tensor:
            self._worker.check(f"encoding a chunk: {frames.index(frame)}/{len(frames)}")
            return require_finite(self.backbone.encode(draft(frame))[0])

        if self.plan.draft != "linear":
            return torch.stack([encode(frame) for frame in frames])
        factor = self.factor
        keys = [
            encode(f) if known is None else known[f // factor % len(known)]
            for f in frames[::factor]
        ]
        keys.append(keys[-1])
        places = (divmod(i, factor) for i in range(len(frames)))
        slerp = self.plan.slerp
        return torch.stack([blend(keys[k], keys[k + 1], j / factor, slerp) for k, j in places])

    def _condition(self, frame: int, draft: Callable[[int], Tensor]) -> Condition:
        self._worker.check()
        name, bucket = Fraction(frame, self.factor), self.plan.motion_bucket
        return self.backbone.condition(
            draft(frame),
            lambda shape: keyed_noise(shape, self._seed, "condition", name),
            self.plan.guidance,
            round(MOTION_BUCKET / self.factor) if bucket is None else bucket,
        )


def require_finite(x: Tensor) -> Tensor:
    """Half precision can overflow, and the result would be written as black frames."""
    if not x.isfinite().all():
        raise Refusal(
            f"the model's output on {x.device} is not finite: its weights are damaged, "
            "or this device's half precision is too coarse for it. Try another device"
        )
    return x
