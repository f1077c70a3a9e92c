"""The withheld-frame test: keep every k-th frame, rebuild the rest, and compare."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from math import gcd
from statistics import fmean

import vapoursynth as vs

from ..errors import Refusal
from .scores import METRICS, Crop, Judge, Scores, busiest, central

type Method = Callable[[vs.VideoNode, int], vs.VideoNode]
"""Raises a clip's rate by a whole factor, and keeps its format."""

_LEAST_SIDE = 32
_EXACT = 79.99
"""piq gives identical frames 80 dB."""


@dataclass(frozen=True)
class Trial:
    frame: int
    prediction: vs.VideoFrame
    target: vs.VideoFrame


@dataclass(frozen=True)
class Protocol:
    factor: int
    frames: range = range(25)
    centre: bool = False
    """As in the MiVID paper: each pair of kept frames stands alone, and only its centre counts."""
    large: bool = False
    """For HD: LPIPS and HaarPSI use every second withheld frame, cropped where it changes most."""

    @property
    def name(self) -> str:
        return f"centre of {self.factor + 1}" if self.centre else f"{self.factor}x"

    def trials(self, clip: vs.VideoNode, method: Method) -> Iterator[Trial]:
        k, first = self.factor, self.frames.start
        kept = range(first, min(self.frames.stop, clip.num_frames), k)
        if len(kept) < 2:
            raise Refusal(f"it has {clip.num_frames} frames, and the test needs {first + k + 1}")
        if min(clip.width, clip.height) < _LEAST_SIDE:
            raise Refusal(f"the test needs frames of at least {_LEAST_SIDE}x{_LEAST_SIDE}")
        if self.centre:
            for n in kept[:-1]:
                prediction = method(clip[n] + clip[n + k], 2)
                yield Trial(n + k // 2, prediction.get_frame(1), clip.get_frame(n + k // 2))
            return
        prediction = method(clip[first : kept[-1] + 1 : k], k)
        for n in (n for n in range(first, kept[-1]) if n not in kept):
            yield Trial(n, prediction.get_frame(n - first), clip.get_frame(n))


def judged(
    judge: Judge, protocol: Protocol, clip: vs.VideoNode, method: Method
) -> Iterator[tuple[Trial, Scores]]:
    """LPIPS and HaarPSI are computed on every centre frame, or on every fourth withheld one.

    The stride is raised until it is coprime with factor - 1, so that it visits every t.
    """
    trials: Iterable[Trial] = protocol.trials(clip, method)
    crop: Crop = central
    if protocol.large:
        trials = list(trials)
        crop = busiest([trial.target for trial in trials])
    stride = next(n for n in count(2 if protocol.large else 4) if gcd(n, protocol.factor - 1) == 1)
    for index, trial in enumerate(trials):
        closely = protocol.centre or index % stride == 0
        yield trial, judge.score(trial.prediction, trial.target, crop if closely else None)


def mean(scores: Iterable[Scores]) -> Scores:
    """Exact copies, as in a hold, would swamp PSNR. They count only if there is nothing else."""
    every = list(scores)
    means = {name: fmean(each[name] for each in every if name in each) for name in METRICS}
    inexact = [each["psnr"] for each in every if each["psnr"] < _EXACT]
    return means | {"psnr": fmean(inexact)} if inexact else means
