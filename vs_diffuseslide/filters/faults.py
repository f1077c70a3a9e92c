"""A clip's bad frames."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
import vapoursynth as vs
from torch import Tensor

from ..analysis.faults import SIZE, Faults, find_faults
from ..ops.canvas import Canvas
from .frames import to_source


def faults_of(clip: vs.VideoNode, done: Callable[[], object] = lambda: None) -> Faults:
    """Reads the whole clip. `done` is called after each frame."""
    small = clip.resize.Bilinear(
        SIZE[1], SIZE[0], clip.format.replace(subsampling_w=0, subsampling_h=0)
    )

    def pictures() -> Iterator[Tensor]:
        for frame in small.std.RemoveFrameProps(["_Alpha"]).frames(close=True):
            source = to_source(frame)
            planes = source.layout.to_planes(
                [torch.from_numpy(np.array(x, np.float32))[None] for x in source.planes]
            )
            rgb = Canvas(source.layout, SIZE).rgb(planes)
            yield source.layout.separate(rgb.clamp(-0.5, 2))
            done()

    with torch.inference_mode():
        return find_faults(pictures())
