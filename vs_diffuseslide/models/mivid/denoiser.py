"""The MiVID denoiser: a spatio-temporal U-Net with temporal attention at its bottleneck.

Each masked frame is seen between its two keyframes, both aligned to it by motion. The first
convolution spans those three moments, and attention spans every frame of the window. The network
does not paint pixels. It corrects where the keyframes are read and how they are mixed, so the
result keeps their detail and applies to planes of any size or depth.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ... import kernels
from ...motion.choice import Choice, weigh
from ...motion.layers import Gather, Residual, Up, conv, down, head, planar, stack_channels
from ...motion.warp import (
    box_blur,
    compress,
    constant,
    distances,
    halve,
    length,
    neighbours,
    resize,
    size_of,
)
from .guide import CUES, Guide, double

SIGMA_MAX = 0.04
"""The noise that sampling starts from, as a share of the signal's full range."""

_CANDIDATES = 12
_PREFERENCE = (4.0, *[0.0] * (_CANDIDATES - 1))
_FINE, _QUARTER, _EIGHTH, _BOTTLENECK = 16, 32, 64, 96


@dataclass(frozen=True)
class Recipe:
    """A clean frame: the aligned keyframes mixed, plus `detail`, moved towards the noisy frame."""

    flows: Tensor
    """(frames, 2, 2, height, width), at half size."""
    mix: Tensor
    """The second keyframe's share."""
    detail: Tensor
    """What is added to luma."""
    keep: Tensor | None
    """The noisy frame's share, at half size. It has none at the first step."""


@dataclass(frozen=True)
class Workings:
    """The first stage's results, which training supervises."""

    choice: Choice
    luma: Tensor | None


class TemporalAttention(nn.Module):
    """At each place, a masked frame attends to all masked frames and keyframes of its window."""

    def __init__(self, width: int, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.when = nn.Linear(2, width)
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)

    def forward(self, masked: Tensor, keyframes: Tensor, t: Tensor, window: int) -> Tensor:
        frames, width, rows, columns = masked.shape
        own, keys = (x.permute(0, 2, 3, 1).flatten(1, 2) for x in (masked, keyframes))
        tokens = torch.cat([own[:, None], keys.unflatten(0, (frames, 2))], 1)
        t = t.view(-1)
        zero, one = torch.zeros_like(t), torch.ones_like(t)
        times = torch.stack([t, one, zero, zero, one, zero], 1).view(frames, 3, 1, 2)
        tokens = self.norm(tokens) + self.when(times)
        split = (frames // window, -1, rows * columns, self.heads, width // self.heads)
        query = self.query(tokens[:, 0]).view(split)[:, :, None]
        key, value = (x.reshape(split)[:, None] for x in self.key_value(tokens).chunk(2, -1))
        logits = (query * key).sum(-1) * split[-1] ** -0.5
        # Without the floor, denormal weights make a CPU many times slower.
        weights = (logits - logits.amax(2, keepdim=True)).clamp_min(-30).softmax(2)
        mixed = self.out((weights[..., None] * value).sum(2).reshape(frames, rows, columns, width))
        return masked + mixed.permute(0, 3, 1, 2)


def _twice(x: Tensor) -> Tensor:
    return resize(x, (2 * x.shape[-2], 2 * x.shape[-1]))


def _cells(aligned: Tensor, contrast: Tensor) -> Tensor:
    """Two aligned lumas as their local detail and their difference, four pixels to a cell."""
    if kernels.suit(aligned):
        return kernels.cues.cells(aligned, contrast)
    first, second = F.pixel_unshuffle(aligned, 2).unbind(1)
    mean = (first + second) / 2
    detail = mean - box_blur(mean.mean(1, keepdim=True), 1)
    return torch.cat([detail, second - first], 1) / contrast


def _fine_cues(cells: Tensor, surprise: Tensor, edge: Tensor, mix: Tensor, done: Tensor) -> Tensor:
    if kernels.suit(cells, surprise, edge, mix):
        return kernels.cues.fine_cues(cells, surprise, edge, mix, done)
    squashed = compress(cells, 16), compress(surprise, 16).expand(-1, 4, *size_of(mix))
    return stack_channels(*squashed, compress(edge, 4), mix / 2, done.expand_as(mix))


def _apply(
    out: Tensor, cells: Tensor, flows: Tensor, edge: Tensor, mix: Tensor, t: Tensor, gain: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The last layer's corrections: the flows, the second keyframe's logit, and added detail."""
    # Everything added is in proportion to what the keyframes hold, so flat stays flat.
    activity = box_blur(cells.abs().sum(1, keepdim=True) / 4, 1)
    if kernels.suit(out, cells, flows):
        return kernels.cues.apply(out, cells, activity, flows, edge, mix, t, gain)
    shift, lean, paint, steepen, sharpen, soften, _ = planar(out).split([4, 4, 4, 1, 1, 1, 1], 1)
    moved = shift.unflatten(1, (2, 2)) + (edge * steepen * 4)[:, None]
    added = paint * activity + (sharpen * cells[:, :4] + soften * cells[:, 4:]) / 2
    return (
        flows + moved * torch.stack([-t, 1 - t], 1),
        F.pixel_shuffle(mix + lean, 2),
        F.pixel_shuffle(added * gain, 2),
    )


class Denoiser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.read = Gather(CUES + 2 * _CANDIDATES + 8 + 6 + 4 + 2, _QUARTER)
        self.quarter = Residual(_QUARTER)
        self.eighth = nn.Sequential(down(_QUARTER, _EIGHTH, 2), Residual(_EIGHTH))
        self.sixteenth = nn.Sequential(down(_EIGHTH, _BOTTLENECK, 2), Residual(_BOTTLENECK))
        self.keyframe = nn.Sequential(down(3, 16), down(16, _BOTTLENECK, 2))
        self.attention = TemporalAttention(_BOTTLENECK)
        self.middle = Residual(_BOTTLENECK, dilation=2)
        self.up_eighth, self.out_eighth = Up(_BOTTLENECK, _EIGHTH), conv(_EIGHTH, _EIGHTH)
        self.up_quarter, self.out_quarter = Up(_EIGHTH, _QUARTER), conv(_QUARTER, _QUARTER)
        self.steer = head(_QUARTER, _CANDIDATES + 9, 1)
        self.read_half = conv(16, _FINE)
        self.context = nn.Sequential(down(_FINE, _QUARTER, 2), conv(_QUARTER, _QUARTER))
        self.merge = Residual(_QUARTER)
        self.up_half = nn.Sequential(nn.Conv2d(_QUARTER, 4 * _FINE, 1), nn.PixelShuffle(2))
        self.half_body = conv(_FINE, _FINE)
        self.finish = head(_FINE, 16)

    def forward(
        self, noisy: Tensor | None, sigma: Tensor, guide: Guide, window: int = 1
    ) -> tuple[Recipe, Workings]:
        """Denoise the luma of masked frames, of which every `window` in a row belong together.

        At `SIGMA_MAX` the noisy frames count for nothing, and may be left out.
        """
        level = sigma.view(-1, 1, 1, 1) / SIGMA_MAX
        choice, mix, hidden = self._steer(guide, level, window)
        flows, mix, done = double(choice.flow), _twice(mix), 1 - level
        aligned = guide.follow(guide.luma, flows)
        luma, surprise = None, torch.zeros_like(level)
        if noisy is not None:
            luma = aligned[:, 0].lerp(aligned[:, 1], F.interpolate(mix.sigmoid(), scale_factor=2.0))
            surprise = F.pixel_unshuffle(noisy - luma.detach(), 2) * done / guide.contrast

        cells = _cells(aligned.detach(), guide.contrast)
        chord = flows[:, 1].detach() - flows[:, 0].detach()
        edge = chord - box_blur(chord, 1)
        fine = self.read_half(_fine_cues(cells, surprise, edge, mix.detach(), done))
        hidden = self.merge(hidden + self.context(fine))
        out = self.finish(self.half_body(self.up_half(hidden).add_(fine)))
        # The closer a frame is to a keyframe, the less there is to add to it.
        gain = guide.contrast * (4 * guide.t * (1 - guide.t)).sqrt()
        flows, mix, added = _apply(out, cells, flows, edge, mix, guide.t, gain)
        keep = None if noisy is None else planar(out[:, -1:]).sigmoid() * done**2
        return Recipe(flows, mix.sigmoid(), added, keep), Workings(choice, luma)

    def _steer(self, guide: Guide, level: Tensor, window: int) -> tuple[Choice, Tensor, Tensor]:
        """Choose each cell's flows: the draft's, one keyframe's, a neighbour's, or none at all."""
        drafted, contrast = guide.flows[:, :, 0], guide.contrast
        offered = F.pad(guide.flows, (0, 0, 0, 0, 0, 0, 0, 1)).flatten(0, 1)
        candidates = neighbours(drafted.flatten(0, 1), (3,), offered).unflatten(0, (-1, 2))
        aligned, *own = (guide.follow(guide.quarter, flows) for flows in guide.flows.unbind(2))
        centre = guide.quarter.mean((1, 3, 4))[:, None, :, None, None]
        colours = (aligned - centre) * (2 / contrast[:, None])
        proposed = torch.stack([each[:, :, 0] - aligned[:, :, 0] for each in own], 2)
        x = self.read(
            None,
            guide.cues,
            compress(guide.differences(candidates).div_(contrast), 16),
            distances(candidates[:, 0], drafted[:, 0]),
            compress(_cells(guide.follow(guide.half[:, :, :1], drafted), contrast), 16),
            colours.flatten(1, 2),
            compress(proposed.flatten(1, 2) / contrast, 8),
            (guide.t * 4 - 2).expand_as(guide.mix),
            (1 - level).expand_as(guide.mix),
        )
        quarter = self.quarter(x)
        eighth = self.eighth(quarter)
        keyframes = self.keyframe(stack_channels(colours.flatten(0, 1)))
        x = self.middle(self.attention(self.sixteenth(eighth), keyframes, guide.t, window))
        x = self.out_eighth(self.up_eighth(x, eighth))
        hidden = quarter + self.out_quarter(self.up_quarter(x, quarter))
        out, prior = self.steer(hidden), constant(_PREFERENCE, x.device).view(1, -1, 1, 1)
        shift, apart, curve, late, hurry, lean = planar(out[:, _CANDIDATES:]).split(
            [2, 2, 1, 1, 2, 1], 1
        )
        flows = weigh(candidates, out, prior)
        chord = (flows[:, 1] - flows[:, 0]).detach()
        slack = 4 * guide.t * (1 - guide.t)
        together = (shift * 0.25 + (late * chord + hurry * length(chord)) * 0.05) * slack
        share = torch.stack([-guide.t, 1 - guide.t], 1)
        flows = flows + (together + curve * guide.bend)[:, None] + apart[:, None] * share * 0.5
        return Choice(flows, candidates, out, prior), guide.mix + lean * 2, hidden


def compose(recipe: Recipe, guide: Guide, noisy: Tensor | None) -> tuple[Tensor, Tensor]:
    """The luma and the half-size chroma that a recipe makes of the guide's own keyframes."""
    first, second = guide.read(guide.luma, double(recipe.flows), "bicubic").unbind(1)
    luma = first.lerp(second, recipe.mix) + recipe.detail
    if noisy is not None and recipe.keep is not None:
        luma = luma.lerp(noisy, _twice(recipe.keep))
    first, second = guide.follow(guide.half[:, :, 1:], recipe.flows).unbind(1)
    return luma, first.lerp(second, halve(recipe.mix))


def drafted_luma(guide: Guide) -> Tensor:
    """The draft that sampling starts from."""
    first, second = guide.follow(guide.luma, double(guide.flows[:, :, 0])).unbind(1)
    return first.lerp(second, resize(guide.mix, size_of(first)).sigmoid())
