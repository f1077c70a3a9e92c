"""A U-Net with temporal attention that corrects the draft's flows and mask. One frame at a time."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ....ops.canvas import Picture
from ....ops.filters import enlarge, halve
from ....ops.pairs import sides
from ....ops.synthesis import Synthesis
from ....ops.warp import length, warp
from ...protocol import Noisy
from .layers import ResidualV1, Up, choose, conv, down, head
from .paths import Guide
from .resampling import box_blur, compress, distances, neighbours, per_side, read

SIGMA_MAX = 0.04
"""The noise that sampling starts from. There, the noisy frame counts for nothing."""
_CANDIDATES = 12


class TemporalAttentionV1(nn.Module):
    """At each position, the new frame attends to itself and to its two source frames."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.when = nn.LayerNorm(width), nn.Linear(2, width)
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)

    def forward(self, masked: Tensor, sources: Tensor, t: float) -> Tensor:
        tokens = self.norm(torch.cat([masked, sources]).flatten(2).permute(2, 0, 1))
        tokens = tokens + self.when(masked.new_tensor([[t, 1], [0, 0], [1, 0]]))
        projected = self.query(tokens[:, :1]), *self.key_value(tokens).chunk(2, 2)
        query, key, value = (x.unflatten(2, (4, -1)).transpose(1, 2) for x in projected)
        mixed = F.scaled_dot_product_attention(query, key, value).flatten(1)
        return masked + self.out(mixed).T.reshape(masked.shape)


def _cells(aligned: Tensor, contrast: Tensor) -> Tensor:
    """Two warped lumas' local detail and their difference, pixel-unshuffled by 2."""
    first, second = sides(F.pixel_unshuffle(aligned, 2))
    mean = (first + second) / 2
    return torch.cat([mean - box_blur(mean.mean(1, True), 1), second - first], 1) / contrast


class DenoiserV1(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.read, self.quarter = conv(53 + 2 * _CANDIDATES, 32, 1), ResidualV1(32)
        self.eighth = nn.Sequential(down(32, 64, 2), ResidualV1(64))
        self.sixteenth = nn.Sequential(down(64, 96, 2), ResidualV1(96))
        self.keyframe = nn.Sequential(down(3, 16), down(16, 96, 2))
        self.attention, self.middle = TemporalAttentionV1(96), ResidualV1(96, dilation=2)
        self.up_eighth, self.out_eighth = Up(96, 64), conv(64, 64)
        self.up_quarter, self.out_quarter = Up(64, 32), conv(32, 32)
        self.steer, self.read_half = head(32, _CANDIDATES + 9, 1), conv(16, 16)
        self.context, self.merge = nn.Sequential(down(16, 32, 2), conv(32, 32)), ResidualV1(32)
        self.up_half = nn.Sequential(nn.Conv2d(32, 64, 1), nn.PixelShuffle(2))
        self.half_body, self.finish = conv(16, 16), head(16, 16)

    def forward(self, pictures: Picture, guide: Guide, t: float, noisy: Noisy | None) -> Synthesis:
        half = pictures.at_half()
        contrast = halve(half)[:, 0].std() * 2 + 0.05
        done = (1 - noisy.sigma / SIGMA_MAX).clamp_min(0) if noisy else half.new_zeros(1, 1, 1, 1)
        flows, logit, hidden = self._steer(half, guide, t, contrast, done)
        flows, logit = enlarge(flows) * 2, enlarge(logit)
        aligned = warp(pictures.luma, flows).detach()
        draft = torch.lerp(
            *sides(aligned), F.interpolate(logit.detach().sigmoid(), scale_factor=2.0)
        )
        error = F.pixel_unshuffle((noisy.luma if noisy else draft) - draft, 2) * done / contrast
        cells, straight = _cells(aligned, contrast), flows.detach().diff(dim=0)
        edge = straight - box_blur(straight, 1)
        cues = compress(cells, 16), compress(error, 16), compress(edge, 4), logit.detach() / 2
        fine = self.read_half(torch.cat([*cues, done.expand_as(logit)], 1))
        out = self.finish(
            self.half_body(self.up_half(self.merge(hidden + self.context(fine))) + fine)
        )
        shift, lean, paint, steepen, sharpen, soften, _ = out.split([4, 4, 4, 1, 1, 1, 1], 1)
        moved = shift[0].unflatten(0, (2, 2)) + edge * steepen * 4
        added = paint * box_blur(cells.abs().sum(1, True) / 4, 1)
        added = added + (sharpen * cells[:, :4] + soften * cells[:, 4:]) / 2
        residual = F.pixel_shuffle(added * contrast * (4 * t * (1 - t)) ** 0.5, 2)
        return Synthesis(
            flows + moved * per_side(-t, 1 - t, moved),
            F.pixel_shuffle(logit + lean, 2).sigmoid(),
            torch.zeros_like(logit),
            Picture(residual, torch.zeros_like(edge)),
        )

    def _steer(
        self, half: Tensor, guide: Guide, t: float, contrast: Tensor, done: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Choose each cell's flows: the draft's, one frame's, a neighbour's, or none at all."""
        quarter, drafted = halve(half), guide.flows[:, 0]
        candidates = neighbours(drafted, (3,), F.pad(guide.flows, (0, 0, 0, 0, 0, 0, 0, 1)))
        warped = read(quarter, candidates)
        colours = (warped[:, :, 0] - quarter.mean((0, 2, 3), True)) * (2 / contrast)
        proposed = (warped[:, 0, 1:3] - warped[:, 0, :1]) / contrast
        cues = [
            guide.cues,
            compress(warped.diff(dim=0).abs().sum(1) / contrast, 16),
            distances(candidates[:1], drafted[:1]),
            compress(_cells(warp(half[:, :1], drafted), contrast), 16),
            colours.flatten(0, 1)[None],
            compress(proposed.flatten(0, 1)[None], 8),
            torch.full_like(guide.logit, t * 4 - 2),
            done.expand_as(guide.logit),
        ]
        first = self.quarter(self.read(torch.cat(cues, 1)))
        eighth = self.eighth(first)
        x = self.middle(self.attention(self.sixteenth(eighth), self.keyframe(colours), t))
        x = self.out_eighth(self.up_eighth(x, eighth))
        hidden = first + self.out_quarter(self.up_quarter(x, first))
        out = self.steer(hidden).split([1, _CANDIDATES - 1, 2, 2, 1, 1, 2, 1], 1)
        own, others, shift, apart, curve, late, hurry, lean = out
        flows = choose(candidates, torch.cat([own + 4, others], 1))
        straight = flows.detach().diff(dim=0)
        together = (shift / 4 + (late * straight + hurry * length(straight)) / 20) * 4 * t * (1 - t)
        flows = flows + together + curve * guide.curve + apart * per_side(-t, 1 - t, flows) / 2
        return flows, guide.logit + lean * 2, hidden
