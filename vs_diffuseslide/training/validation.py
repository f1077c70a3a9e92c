"""Scores on frames that training never sees."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from ..layout import Layout
from ..models.mivid.denoiser import SIGMA_MAX, compose
from ..models.mivid.guide import Guide
from ..models.mivid.published import CELL, SEGMENT, Published
from ..models.mivid.weights import Networks
from ..motion.canvas import Canvas
from ..motion.patches import choose_patches, lay_patches
from ..motion.warp import halve, size_of
from ..sampling import keyed_noise
from ..sampling.ancestral import sample_ancestrally
from .crops import in_colour
from .examples import Segment, draft_segment
from .footage import SIZE, Clip, centre, to_picture, to_rgb
from .losses import squared


@dataclass(frozen=True)
class Sample:
    """A masked frame as RGB from -1 to 1."""

    made: Tensor
    true: Tensor

    @property
    def psnr(self) -> float:
        """Of luma."""
        weights = self.made.new_tensor([0.2126, 0.7152, 0.0722]).view(3, 1, 1) * 219 / 255 / 2
        error = ((self.made - self.true) * weights).sum(1, keepdim=True)
        return float(-10 * squared(error).clamp_min(1e-10).log10())


def mean_psnr(samples: Iterable[Sample]) -> float:
    return fmean(sample.psnr for sample in samples)


def middle_of(clip: Clip) -> Segment:
    """The centre of a shot's middle frames, with every second one masked."""
    count = min(SEGMENT, len(clip) - 1 | 1)
    rows, columns = (min(a, b) // CELL * CELL for a, b in zip(SIZE, size_of(clip), strict=True))
    frames = to_picture(centre(clip[(len(clip) - count) // 2 :][:count], (rows, columns)))
    visible, masked = (range(first, count, 2) for first in (0, 1))
    return Segment({n: frames[n, None] for n in visible}, {n: frames[n, None] for n in masked})


@torch.no_grad()
def rebuild(networks: Networks | Published, segments: Sequence[Segment]) -> Iterator[Sample]:
    for segment in segments:
        if isinstance(networks, Published):
            yield from _sampled(networks, segment)
        else:
            yield from _refined(networks, segment)


def _refined(networks: Networks, segment: Segment) -> Iterator[Sample]:
    for pair in draft_segment(networks.motion, segment):
        for guide, true in pair:
            recipe, _ = networks.denoiser(None, true.new_tensor(SIGMA_MAX), guide)
            made = _patched(in_colour(*compose(recipe, guide, None), true), guide)
            yield Sample(to_rgb(made).cpu(), to_rgb(true).cpu())


def _patched(made: Tensor, guide: Guide) -> Tensor:
    """With luma as the filter would leave it, since a gain under its patches would not show."""
    size, t = size_of(made), float(guide.t)
    canvas = Canvas(Layout("grey", None), size, size[0] * size[1], small=0)
    patches = choose_patches(halve(halve(made)), guide.quarter[0], guide.flows[:, :, 0], t)
    [luma] = lay_patches(patches, [made[:, :1]], [guide.luma[0]], canvas)
    return torch.cat([luma, made[:, 1:]], 1)


def _sampled(network: Published, segment: Segment) -> Iterator[Sample]:
    frames, device = segment.visible | segment.masked, next(network.parameters()).device
    true = to_rgb(torch.cat([frames[time] for time in sorted(frames)])).to(device)
    hidden = [time in segment.masked for time in sorted(frames)]
    masked = torch.tensor(hidden, device=device).view(1, 1, -1, 1, 1)
    clean = true.transpose(0, 1)[None]
    made = sample_ancestrally(
        clean,
        masked,
        lambda z, signal: network(z, masked, z.new_tensor(signal)),
        steps=4,
        draw=lambda level: keyed_noise(clean.shape, "validation", level).to(device),
    )
    for n in (n for n, is_hidden in enumerate(hidden) if is_hidden):
        yield Sample(made[:, :, n].cpu(), true[n, None].cpu())
