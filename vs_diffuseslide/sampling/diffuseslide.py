"""The sampling loop."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .noise import keyed_noise
from .schedule import Sweep

type Denoise[Condition] = Callable[[Tensor, float, Condition], Tensor]
"""From a window of noisy frames, their sigma and a condition to an estimate of the clean frames."""


@dataclass(frozen=True)
class Pull:
    """After every sweep, move the estimate of these frames a share of the way back to the draft."""

    frames: Sequence[int]
    share: float


def diffuse_slide[Condition](
    draft: Tensor,
    denoise: Denoise[Condition],
    windows: Sequence[tuple[range, Condition]],
    sweeps: Sequence[Sweep],
    *,
    seed: int,
    names: Sequence[object],
    visible: Collection[int] = (),
    pull: Pull | None = None,
) -> Tensor:
    """Refine a draft. `names` identify its frames within the clip, and key their noise.

    `visible` frames get no noise and are clamped to the draft throughout, as in MiVID.
    """
    x = draft.float().clone()
    masked = [frame for frame in range(len(x)) if frame not in visible]
    covering = [sum(frame in window for window, _ in windows) for frame in range(len(x))]
    for index, sweep in enumerate(sweeps):
        if sweep.noise:  # Equation 2 on the first sweep, and re-injection on later ones.
            for frame in masked:
                noise = keyed_noise(x.shape[1:], seed, "sweep", index, names[frame])
                x[frame].add_(noise.to(x.device), alpha=sweep.noise)
        # Algorithm 2. The Euler step is linear, so averaging before it equals averaging after.
        total = torch.zeros_like(x)
        for window, condition in windows:
            span = slice(window.start, window.stop)
            total[span] += denoise(x[span], sweep.sigma, condition)
        for frame in masked:
            clean = total[frame].div_(covering[frame])
            if pull and frame in pull.frames:
                clean.lerp_(draft[frame], pull.share)
            x[frame] = clean.lerp_(x[frame], sweep.after / sweep.sigma)
    return x
