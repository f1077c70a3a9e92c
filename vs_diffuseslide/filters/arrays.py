"""Clips whose frames are computed as arrays."""

from collections.abc import Callable, Sequence

import numpy as np
import vapoursynth as vs
from numpy.typing import ArrayLike


def clip_of(blank: vs.VideoNode, planes: Callable[[int], Sequence[ArrayLike]]) -> vs.VideoNode:
    """A clip like `blank` whose frame `n` has `planes(n)`."""

    def fill(n: int, f: vs.VideoFrame) -> vs.VideoFrame:
        frame = f.copy()
        for index, plane in enumerate(planes(n)):
            np.asarray(frame[index])[:] = plane
        return frame

    return blank.std.ModifyFrame(blank, fill)
