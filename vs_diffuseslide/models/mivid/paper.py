"""MiVID as published: a noise-predicting 3D U-Net with temporal attention, and no optical flow.

Segments are (batch, 3, frames, height, width) RGB from -1 to 1, with sides a multiple of `CELL`.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...ops.filters import blur, squash

SEGMENT = 9
"""Frames that are denoised together."""
CELL = 16
_SPREAD = 0.2
"""About how far a masked frame lies from the cross-fade of the visible ones."""
_WAVES, _HEADS = 16, 4


def _waves(x: Tensor) -> Tensor:
    angles = x[..., None] * 2.0 ** (-torch.arange(_WAVES // 2, device=x.device) / 2 + 1)
    return torch.cat([angles.sin(), angles.cos()], -1)


class _Block(nn.Module):
    def __init__(self, width: int, frames: int) -> None:
        super().__init__()
        self.level = nn.Linear(64, 2 * width)
        self.wide = nn.Conv3d(width, width, (frames, 3, 3), padding=(frames // 2, 1, 1))
        self.mix = nn.Conv3d(width, width, 1)

    def forward(self, x: Tensor, level: Tensor) -> Tensor:
        gain, offset = self.level(level)[..., None, None, None].chunk(2, 1)
        return x + self.mix(F.gelu(self.wide(x) * (1 + gain) + offset))


class _Attention(nn.Module):
    """Equation 3: temporal self-attention at each spatial position."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.when = nn.Linear(_WAVES, width)
        self.norm = nn.LayerNorm(width)
        self.attend = nn.MultiheadAttention(width, _HEADS, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        places = x.permute(0, 3, 4, 2, 1)
        order = _waves(torch.arange(x.shape[2], device=x.device))
        tokens = self.norm(places.flatten(0, 2)) + self.when(order)
        mixed = self.attend(tokens, tokens, tokens, need_weights=False)[0]
        return x + mixed.reshape(places.shape).permute(0, 4, 3, 1, 2)


class Published(nn.Module):
    def __init__(self, widths: Sequence[int] = (16, 32, 64, 96), cues: bool = False) -> None:
        """`widths` are the channels at a half, a quarter, an eighth and a sixteenth of the size.

        With `cues`, it also gets the visible frames' difference and high-pass detail, amplified.
        Otherwise those are so faint in its input that it takes very long to learn them.
        """
        super().__init__()
        self.widths = list(widths)
        step, spans = (1, 2, 2), (1, 3, 3, 3)
        self.level = nn.Sequential(nn.Linear(_WAVES, 64), nn.GELU())
        self.down = nn.ModuleList(nn.Conv3d(a, b, step, step) for a, b in pairwise([7, *widths]))
        self.encoder = nn.ModuleList(map(_Block, widths, spans))
        self.attention = _Attention(widths[-1])
        self.decoder = nn.ModuleList(map(_Block, widths, spans))
        self.up = nn.ModuleList(
            nn.ConvTranspose3d(b, a, step, step) for a, b in pairwise([3, *widths])
        )
        self.cues = nn.Conv3d(6, widths[0], step, step, bias=False) if cues else None
        for parameter in self.up[0].parameters():
            nn.init.zeros_(parameter)

    def forward(self, noisy: Tensor, masked: Tensor, signal: Tensor) -> Tensor:
        """Predict the noise in the frames that `masked`, (batch, 1, frames, 1, 1), marks.

        Equation 7 amplifies any error in it up to 157 times. So the part that follows from the
        visible frames' cross-fade is computed in closed form, and the layers predict the rest.
        """
        signal = signal.view(-1, 1, 1, 1, 1)
        sigma, fade = (1 / signal - 1).sqrt(), cross_fade(noisy, masked)
        deviation = (sigma**2 + _SPREAD**2).sqrt()
        surprise = (noisy * signal.rsqrt() - fade) * masked / deviation
        x = torch.cat([surprise, fade * 2, masked.expand_as(fade[:, :1])], 1)
        x = x.contiguous(memory_format=torch.channels_last_3d)
        level, skips = self.level(_waves(sigma.log().flatten())), list[Tensor]()
        for down, block in zip(self.down, self.encoder, strict=True):
            x = down(x)
            if self.cues and not skips:
                x = x + self.cues(_cues(noisy, masked))
            skips.append(x := block(x, level))
        x = self.attention(skips.pop())
        for block, up in zip(reversed(self.decoder), reversed(self.up), strict=True):
            x = up(block(x, level))
            x = x + skips.pop() if skips else x
        return (surprise * sigma + x * _SPREAD) / deviation


def cross_fade(frames: Tensor, masked: Tensor) -> Tensor:
    """Each masked frame as the blend of the nearest visible ones."""
    return torch.lerp(*_nearest(frames, masked))


def _cues(frames: Tensor, masked: Tensor) -> Tensor:
    first, second, share = _nearest(frames, masked)
    fade = first.lerp(second, share)
    detail = fade - blur(fade.flatten(1, 2)).view_as(fade)
    cues = squash(torch.cat([second - first, detail], 1), 16)
    return cues.contiguous(memory_format=torch.channels_last_3d)


def _nearest(frames: Tensor, masked: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each frame's nearest visible frames, and its t between them. The ends must be visible."""
    count, hidden = frames.shape[2], masked.flatten(1)
    index = torch.arange(count, device=frames.device)
    before = index.where(~hidden, 0).cummax(1).values
    after = index.where(~hidden, count).flip(1).cummin(1).values.flip(1)
    share = ((index - before) / (after - before).clamp_min(1)).view_as(masked)
    first, second = (frames.gather(2, i.view_as(masked).expand_as(frames)) for i in (before, after))
    return first, second, share
