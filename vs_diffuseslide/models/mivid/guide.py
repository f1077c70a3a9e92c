"""What the denoiser is told about a masked frame: its keyframes, and how motion aligns them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor

from ... import kernels
from ...motion.paths import Arrival, align, found_there, readable
from ...motion.warp import (
    box_blur,
    compress,
    halve,
    length,
    per_axis,
    resize,
    sample,
    size_of,
    warp,
)


@dataclass(frozen=True)
class Guide:
    """A batch of masked frames. Axis 1 of the pictures and flows is the keyframe: first, second."""

    luma: Tensor
    half: Tensor
    quarter: Tensor
    """The keyframes at full, half and quarter size. They stay whole when the guide is cropped."""
    contrast: Tensor
    t: Tensor
    origin: Tensor
    """Where the fields below start in the frame. They are all at quarter size."""
    flows: Tensor
    """(frames, 2, 3, 2, height, width): the draft's flows, then each keyframe's own proposal."""
    bend: Tensor
    mix: Tensor
    cues: Tensor

    def read(self, pictures: Tensor, flows: Tensor, mode: str = "bilinear") -> Tensor:
        """Align one size of keyframes by (frames, 2, ..., 2, height, width) flows of that size."""
        scale = pictures.shape[-1] // self.quarter.shape[-1]
        origin = self.origin.view(-1, *[1] * (flows.ndim - 4), 2, 1, 1) * scale
        (height, width), (rows, columns) = size_of(pictures), size_of(flows)
        unit = flows * per_axis(2 / width, 2 / height, flows)
        xs, ys = (torch.arange(n, device=flows.device) + 0.5 for n in (columns, rows))
        unit[..., 0, :, :] += (xs + origin[..., 0, :, :]) * (2 / width) - 1
        unit[..., 1, :, :] += (ys[:, None] + origin[..., 1, :, :]) * (2 / height) - 1
        tall = unit.flatten(0, 1).movedim(-3, 1).flatten(2, -2)
        moved = sample(pictures.flatten(0, 1), tall, mode)
        return moved.view(*pictures.shape[:3], *flows.shape[2:-3], *size_of(flows))

    def follow(self, pictures: Tensor, flows: Tensor) -> Tensor:
        """The same for one flow to each keyframe, which may have half the pictures' size."""
        if self._whole:
            return warp(pictures.flatten(0, 1), flows.flatten(0, 1)).view(pictures.shape)
        scale = pictures.shape[-1] * self.mix.shape[-1] // self.quarter.shape[-1] // flows.shape[-1]
        return self.read(pictures, double(flows) if scale == 2 else flows)

    def differences(self, candidates: Tensor) -> Tensor:
        """Between the quarter-size keyframes, as each candidate aligns them."""
        if self._whole and kernels.suit(self.quarter, candidates):
            return kernels.matching.differences(self.quarter, candidates)
        with torch.no_grad():
            first, second = self.read(self.quarter, candidates).unbind(1)
            return (first - second).abs_().sum(1)

    @property
    def _whole(self) -> bool:
        return size_of(self.mix) == size_of(self.quarter)

    def crop(self, top: int, left: int, side: int) -> "Guide":
        box = (..., slice(top, top + side), slice(left, left + side))
        cut = {name: getattr(self, name)[box] for name in ("flows", "bend", "mix", "cues")}
        return replace(self, origin=self.origin + self.origin.new_tensor([left, top]), **cut)


def double(flows: Tensor) -> Tensor:
    """(frames, 2, 2, height, width) flows at twice the resolution."""
    height, width = size_of(flows)
    return resize(flows.flatten(1, 2) * 2, (2 * height, 2 * width)).unflatten(1, (2, 2))


def join(guides: Sequence[Guide]) -> Guide:
    if len(guides) == 1:
        return guides[0]
    return Guide(*(torch.cat([getattr(g, field.name) for g in guides]) for field in fields(Guide)))


def guides(keyframes: Tensor, arrivals: Sequence[tuple[float, Arrival]]) -> list[Guide]:
    """One guide for each time between the two pictures in `keyframes`."""
    luma, half = keyframes[None, :, :1].contiguous(), halve(keyframes)[None]
    quarter = halve(half)
    contrast = (quarter[:, :, 0].std() * 2 + 0.05).view(1, 1, 1, 1)
    origin = luma.new_zeros(1, 2)
    return [
        Guide(luma, half, quarter, contrast, luma.new_full((1, 1, 1, 1), t), origin, *_at(a, t))
        for t, a in arrivals
    ]


CUES = 33


def _at(arrival: Arrival, t: float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    draft = align(arrival, t)
    own = torch.stack([arrival.to_first, arrival.to_second])
    flows = torch.cat([draft.flows[:, None], own], 1)
    chord = draft.flows[1:] - draft.flows[:1]
    bend = arrival.bend.mean(0, keepdim=True)
    differs, visible = found_there(arrival, draft.flows)
    cues = [
        compress(differs, 2),
        compress(length(differs) / (1 + length(chord) / 8), 2),
        visible * 2 - 1,
        arrival.cover.clamp_max(3) - 1,
        arrival.visible * 2 - 1,
        arrival.sure * 2 - 1,
        (arrival.weight + 1e-3).log() / 3,
        readable(arrival.paths, draft.flows) - 1,
        draft.mix / 2,
        compress(chord) / 2,
        compress(chord - box_blur(chord, 1), 4),
        compress(bend, 4),
        compress(arrival.bend[:1] - arrival.bend[1:], 4),
        compress(arrival.to_first - draft.flows[:1], 2),
        compress(chord - box_blur(chord, 4)),
    ]
    return flows[None], bend, draft.mix, torch.cat([cue.flatten(0, 1) for cue in cues])[None]
