"""Clips whose frames are computed as arrays."""

from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np
import vapoursynth as vs
from numpy.typing import ArrayLike


def blank_like(clip: vs.VideoNode, length: int, rate: Fraction | None) -> vs.VideoNode:
    numerator, denominator = rate.as_integer_ratio() if rate else (0, 1)
    return clip.std.BlankClip(length=length, fpsnum=numerator, fpsden=denominator, keep=True)


def clip_of(blank: vs.VideoNode, planes: Callable[[int], Sequence[ArrayLike]]) -> vs.VideoNode:
    """A clip like `blank` whose frame `n` has `planes(n)`."""

    def fill(n: int, f: vs.VideoFrame) -> vs.VideoFrame:
        frame = f.copy()
        for index, plane in enumerate(planes(n)):
            np.asarray(frame[index])[:] = plane
        return frame

    return blank.std.ModifyFrame(blank, fill)
