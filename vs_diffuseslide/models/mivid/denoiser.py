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

from ...motion.layers import Gather, Residual, Up, conv, down, head, planar, stack_channels
from ...motion.warp import box_blur, compress, halve, length, neighbours, size_of
from .guide import CUES, Guide

SIGMA_MAX = 0.04
"""The noise that sampling starts from, as a share of the signal's full range."""

_CANDIDATES = 12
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
    keep: Tensor
    """The noisy frame's share, at half size. It is 0 at the first step."""


@dataclass(frozen=True)
class Workings:
    """The first stage's results, which training supervises."""

    logits: Tensor
    options: Tensor
    """Both keyframes at quarter size, aligned by each candidate."""
    luma: Tensor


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
        tokens = torch.cat([masked[:, None], keyframes.unflatten(0, (frames, 2))], 1)
        t = t.view(-1)
        zero, one = torch.zeros_like(t), torch.ones_like(t)
        times = torch.stack([t, one, zero, zero, one, zero], 1).view(frames, 3, 1, 2)
        tokens = self.norm(tokens.flatten(3).transpose(2, 3)) + self.when(times)
        split = (frames // window, -1, rows * columns, self.heads, width // self.heads)
        query = self.query(tokens[:, 0]).view(split)[:, :, None]
        key, value = (x.reshape(split)[:, None] for x in self.key_value(tokens).chunk(2, -1))
        weights = ((query * key).sum(-1, keepdim=True) * split[-1] ** -0.5).softmax(2)
        mixed = self.out((weights * value).sum(2).reshape(frames, rows, columns, width))
        return masked + mixed.permute(0, 3, 1, 2)


def _double(flows: Tensor) -> Tensor:
    """(frames, 2, 2, height, width) flows at twice the resolution."""
    doubled = F.interpolate(flows.flatten(1, 2) * 2, scale_factor=2.0, mode="bilinear")
    return doubled.unflatten(1, (2, 2))


def _cells(aligned: Tensor, contrast: Tensor) -> tuple[Tensor, Tensor]:
    """Two aligned lumas as their local detail and their difference, four pixels to a cell."""
    first, second = F.pixel_unshuffle(aligned, 2).unbind(1)
    mean = (first + second) / 2
    return (mean - box_blur(mean.mean(1, keepdim=True), 1)) / contrast, (second - first) / contrast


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
        self, noisy: Tensor, sigma: Tensor, guide: Guide, window: int = 1
    ) -> tuple[Recipe, Workings]:
        """Denoise the luma of masked frames, of which every `window` in a row belong together."""
        level = sigma.view(-1, 1, 1, 1) / SIGMA_MAX
        flows, mix, hidden, logits, options = self._steer(guide, level, window)
        flows = _double(flows)
        mix = F.interpolate(mix, scale_factor=2.0, mode="bilinear")
        aligned = guide.read(guide.luma, _double(flows))
        luma = aligned[:, 0].lerp(aligned[:, 1], F.interpolate(mix.sigmoid(), scale_factor=2.0))

        aligned = aligned.detach()
        detail, difference = _cells(aligned, guide.contrast)
        surprise = F.pixel_unshuffle(noisy - luma.detach(), 2) * (1 - level) / guide.contrast
        chord = flows[:, 1].detach() - flows[:, 0].detach()
        edge = chord - box_blur(chord, 1)
        cues = (compress(edge * 4), mix.detach() / 2, (1 - level).expand_as(mix))
        squashed = compress(torch.cat([detail, difference, surprise], 1).mul_(16))
        fine = self.read_half(stack_channels(squashed, *cues))
        hidden = self.merge(hidden + self.context(fine))
        out = planar(self.finish(self.half_body(fine + self.up_half(hidden))))
        shift, lean, paint, steepen, sharpen, soften, keep = out.split([4, 4, 4, 1, 1, 1, 1], 1)

        share = torch.stack([-guide.t, 1 - guide.t], 1)
        flows = flows + (shift.unflatten(1, (2, 2)) + (edge * steepen * 4)[:, None]) * share
        # Everything added is in proportion to what the keyframes hold, so flat stays flat.
        activity = (detail.abs() + difference.abs()).mean(1, keepdim=True)
        added = paint * box_blur(activity, 1) + (sharpen * detail + soften * difference) / 2
        # The closer a frame is to a keyframe, the less there is to add to it.
        added = added * (guide.contrast * (4 * guide.t * (1 - guide.t)).sqrt())
        recipe = Recipe(
            flows,
            F.pixel_shuffle(mix + lean, 2).sigmoid(),
            F.pixel_shuffle(added, 2),
            keep.sigmoid() * (1 - level) ** 2,
        )
        return recipe, Workings(logits, options, luma)

    def _steer(self, guide: Guide, level: Tensor, window: int) -> tuple[Tensor, ...]:
        """Choose each cell's flows: the draft's, one keyframe's, a neighbour's, or none at all."""
        drafted = guide.flows[:, :, 0]
        around = neighbours(drafted.flatten(0, 1), (3,)).unflatten(0, (-1, 2))
        candidates = torch.cat([guide.flows, torch.zeros_like(around[:, :, :1]), around], 2)
        options = guide.read(guide.quarter, candidates)
        contrast = guide.contrast
        mismatch = (options[:, 0] - options[:, 1]).abs_().sum(1).mul_(16 / contrast).add_(1).log_()
        reach = length(candidates[:, 0] - drafted[:, :1])[:, :, 0].add_(1).log_()
        aligned = options[:, :, :, 0]
        centre = guide.quarter.mean((1, 3, 4))[:, None, :, None, None]
        colours = (aligned - centre) * (2 / contrast[:, None])
        texture = _cells(guide.read(guide.half[:, :, :1], _double(drafted)), contrast)
        own = options[:, :, 0, 1:3] - aligned[:, :, :1]
        x = self.read(
            None,
            guide.cues,
            mismatch,
            reach,
            compress(torch.cat(texture, 1) * 16),
            colours.flatten(1, 2),
            compress(own.flatten(1, 2) * (8 / contrast)),
            (guide.t * 4 - 2).expand_as(guide.mix),
            (1 - level).expand_as(guide.mix),
        )
        quarter = self.quarter(x)
        eighth = self.eighth(quarter)
        keyframes = self.keyframe(stack_channels(colours.flatten(0, 1)))
        x = self.middle(self.attention(self.sixteenth(eighth), keyframes, guide.t, window))
        x = self.out_eighth(self.up_eighth(x, eighth))
        hidden = quarter + self.out_quarter(self.up_quarter(x, quarter))
        out = planar(self.steer(hidden))
        logits, shift, apart, curve, late, hurry, lean = out.split(
            [_CANDIDATES, 2, 2, 1, 1, 2, 1], 1
        )

        logits = logits + F.pad(logits.new_full((1, 1, 1), 4.0), (0, 0, 0, 0, 0, _CANDIDATES - 1))
        flows = (candidates * logits.softmax(1)[:, None, :, None]).sum(2)
        chord = (flows[:, 1] - flows[:, 0]).detach()
        slack = 4 * guide.t * (1 - guide.t)
        together = (shift * 0.25 + (late * chord + hurry * length(chord)) * 0.05) * slack
        share = torch.stack([-guide.t, 1 - guide.t], 1)
        flows = flows + (together + curve * guide.bend)[:, None] + apart[:, None] * share * 0.5
        return flows, guide.mix + lean * 2, hidden, logits, options


def compose(recipe: Recipe, guide: Guide, noisy: Tensor) -> tuple[Tensor, Tensor]:
    """The luma and the half-size chroma that a recipe makes of the guide's own keyframes."""
    first, second = guide.read(guide.luma, _double(recipe.flows), "bicubic").unbind(1)
    luma = first.lerp(second, recipe.mix) + recipe.detail
    keep = F.interpolate(recipe.keep, size_of(luma), mode="bilinear")
    first, second = guide.read(guide.half[:, :, 1:], recipe.flows).unbind(1)
    return luma.lerp(noisy, keep), first.lerp(second, halve(recipe.mix))


def drafted_luma(guide: Guide) -> Tensor:
    """The draft that sampling starts from."""
    first, second = guide.read(guide.luma, _double(_double(guide.flows[:, :, 0]))).unbind(1)
    return first.lerp(second, F.interpolate(guide.mix, size_of(first), mode="bilinear").sigmoid())
