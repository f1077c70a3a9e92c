"""The order of the work: sweeps through noise levels, and windows through time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import sqrt


@dataclass(frozen=True)
class Sweep:
    """Add noise of deviation `noise` to reach `sigma`, then denoise every window to `after`."""

    noise: float
    sigma: float
    after: float


def plan_sweeps(sigmas: Sequence[float], reinjection_steps: int, reinjections: int) -> list[Sweep]:
    """Algorithms 1 and 3 as a flat list. `sigmas` falls from sigma_tau to 0.

    Each of the first delta (`reinjection_steps`) steps is undone with fresh noise and taken again
    M (`reinjections`) times, which gives tau + delta * M sweeps. That follows the paper's
    equation 3 and its authors' code. Its printed Algorithm 3 re-injects on tau - delta steps.
    """
    sweeps = []
    for step, (sigma, after) in enumerate(pairwise(sigmas)):
        sweeps.append(Sweep(0.0 if step else sigma, sigma, after))
        if step < reinjection_steps:
            sweeps += [Sweep(sqrt(sigma**2 - after**2), sigma, after)] * reinjections
    return sweeps


def plan_windows(frames: int, window: int, stride: int, offset: int = 0) -> list[range]:
    """Algorithm 2's windows over a run that starts `offset` frames into the clip.

    They start at multiples of `stride` in the clip, so overlapping runs share them. One more
    starts at the run's first frame, and the last is cut short. A window of 0 is the whole run.
    """
    if not window:
        return [range(frames)]
    if not 0 < stride <= window:
        raise ValueError(f"a stride of {stride} would leave gaps between windows of {window}")
    windows = [range(min(window, frames))]
    start = -offset % stride or stride
    while windows[-1].stop < frames:
        windows.append(range(start, min(start + window, frames)))
        start += stride
    return windows
