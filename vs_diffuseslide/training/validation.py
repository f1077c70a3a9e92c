"""Scores on frames that training never sees, rendered by the engine as they would be in use."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from ..engine.loading import Model
from ..engine.renderer import Renderer
from ..engine.settings import Options
from ..engine.sources import Chunk, Source
from ..models.mivid.paper import SEGMENT, Published
from ..models.mivid.weights import Weights
from ..ops.filters import size_of
from ..timeline import Timeline
from .data.clips import STORED, Clip, to_planes, to_rgb
from .losses.pixels import squared


@dataclass(frozen=True)
class Sample:
    """A withheld frame and its prediction, each as a clip of one frame."""

    prediction: Clip
    target: Clip

    @property
    def psnr(self) -> float:
        """Luma PSNR in dB."""
        error = to_planes(self.prediction)[0] - to_planes(self.target)[0]
        return float(-10 * squared(error).clamp_min(1e-10).log10())

    @property
    def rgb(self) -> tuple[Tensor, Tensor]:
        return to_rgb(to_planes(self.prediction)), to_rgb(to_planes(self.target))


def mean_psnr(samples: Iterable[Sample]) -> float:
    return fmean(sample.psnr for sample in samples)


def middle_of(clip: Clip) -> Clip:
    """The clip's central frames: an odd number, at most `SEGMENT`."""
    count = min(SEGMENT, len(clip) - 1 | 1)
    return clip[(len(clip) - count) // 2 :][:count].clone()


def rebuild(
    network: Weights, clip: Clip, withheld: Iterable[int] | None = None
) -> Iterator[Sample]:
    """Interpolate some or all of a clip's odd frames from its even ones."""
    device = str(next(network.parameters()).device)
    preset = "fast" if isinstance(network, Published) else "standard"
    options = Options(preset=preset, cuts="off", device=device)
    chunk = Chunk({n: Source(list(frame), STORED) for n, frame in enumerate(clip[::2])})
    timeline = Timeline.plan(len(chunk.sources), None, factor=2)
    model = Model(options, quiet=True, given=network)
    renderer = Renderer(timeline, options, size_of(clip), model=model)
    for n in withheld or range(1, len(clip), 2):
        planes = renderer.render(n, chunk).planes or list(clip[n - 1])
        yield Sample(torch.stack(list(planes))[None], clip[n, None])
