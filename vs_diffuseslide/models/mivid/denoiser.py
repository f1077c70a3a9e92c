"""The stage that runs once for each new frame, and predicts its flows, blend mask and residual.

A U-Net with temporal attention chooses the motion at 1/8 size, and two smaller stages refine it at
1/4 and 1/2. It is a denoiser at any noise level, and at infinite noise it needs no noisy frame.

The stages pass on a motion field, (N, 5, H, W): the flow from the first source frame to the second,
each cell's offset from that linear path, and the logit of the blend mask.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...ops.canvas import Picture
from ...ops.filters import CROSS, blur, enlarge, halve, shifted, squash
from ...ops.pairs import paired, sides, swapped, twice
from ...ops.synthesis import Synthesis
from ...ops.warp import inside, length, splat, warp
from ..protocol import Noisy
from .layers import Conv, Head, Level, Residual, convex_upsample, deviation, rms_norm
from .paths import Paths

SIGMA_DATA = 0.05
"""The typical error of a frame predicted from its source frames alone."""


class PairInputs(NamedTuple):
    """A batch of pairs."""

    pictures: Picture
    paths: Paths
    quarter: Tensor
    eighth: Tensor
    outer: Tensor
    """The features at 1/8 size of each frame's other neighbour, which is `gap` away."""
    gap: Tensor


class Intermediates(NamedTuple):
    """The intermediate outputs that training supervises."""

    fields: tuple[Tensor, Tensor, Tensor]
    """The motion field at 1/8, 1/4 and 1/2 size."""
    lumas: tuple[Tensor, Tensor]
    """The blended lumas that the 1/4 and 1/2 fields give, at half and at full size."""


def flows_of(field: Tensor, t: Tensor) -> Tensor:
    """From the new frame to each of its source frames."""
    flow, offset = field[:, :2], field[:, 2:4]
    return paired(-t * flow - offset, (1 - t) * flow - offset)


def _updated(field: Tensor, change: Tensor, t: Tensor) -> Tensor:
    """The offset shrinks to nothing at the source frames, so motion is continuous through them."""
    flow, offset, logit = change.split([2, 2, 1], 1)
    return field + torch.cat([flow / 4, offset * (t * (1 - t) / 2), logit], 1)


def _upsampled(motion: Tensor, logit: Tensor, weights: Tensor) -> Tensor:
    return convex_upsample(torch.cat([motion * 2, logit], 1), weights)


def _mask(logit: Tensor, t: Tensor) -> Tensor:
    t = t.clamp(1e-4, 1 - 1e-4)
    return (logit + (t / (1 - t)).log()).sigmoid()


def _side_by_side(x: Tensor) -> Tensor:
    return torch.cat(sides(x), 1)


def _similarity(x: Tensor, y: Tensor) -> Tensor:
    """Group-wise correlation, in four groups."""
    return (x * y).unflatten(1, (4, 8)).mean(2) * 2 - 1


def _misalignment(mean: Tensor, difference: Tensor) -> Tensor:
    """One Lucas-Kanade step, (N, 2, H/2, W/2): the flow left between the warped frames."""
    _, left, right, up, down = shifted(mean, CROSS)
    x, y = (right - left) / 2, (down - up) / 2
    step = difference / (x * x + y * y + difference * difference / 4 + 1e-4)
    return torch.cat([halve(x * step), halve(y * step)], 1) * 2


def _gain(half_lumas: Tensor) -> Tensor:
    """(N, 1, 1, 1): the gain that normalises a pair's contrast."""
    first, second = sides(deviation(half_lumas))
    return 1 / (2 * (first + second) + 0.1)


def _innovation(noisy: Noisy | None, estimate: Tensor, cell: int) -> Tensor:
    """The noisy frame minus the estimate, at 1/`cell` size, scaled as by a Wiener filter."""
    if noisy is None:
        return torch.zeros_like(estimate)
    error = F.avg_pool2d(noisy.luma, cell) - estimate.detach()
    return error * SIGMA_DATA / ((noisy.sigma / cell).square() + SIGMA_DATA**2)


class TemporalAttention(nn.Module):
    """At each position, the new frame attends to the warped features of four source frames."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.when = nn.Parameter(torch.empty(4, 32))
        if not self.when.is_meta:
            nn.init.normal_(self.when, std=0.5)
        self.query, self.key_value = Conv(width, 64, 1), Conv(32, 128, 1)
        self.out = Conv(64, width, 1)

    def forward(self, x: Tensor, frames: list[Tensor]) -> Tensor:
        tokens = torch.cat([each + self.when[n, :, None, None] for n, each in enumerate(frames)])
        keys, values = self.key_value(tokens).unflatten(0, (4, -1)).flatten(3).chunk(2, 2)
        query = self.query(rms_norm(x)).flatten(2)
        weights = ((query * keys).unflatten(2, (4, 16)).float().sum(3, True) / 4).softmax(0)
        mixed = (weights * values.unflatten(2, (4, 16))).sum(0)
        return x + self.out(mixed.reshape(-1, 64, *x.shape[2:]))


class Chooser(nn.Module):
    """At 1/8 size: splats both frames' paths to time t, and chooses between them."""

    def __init__(self) -> None:
        super().__init__()
        self.read, self.first = Conv(192, 96, 1), Residual(96)
        self.down, self.attention = Conv(96, 128, 2, 2), TemporalAttention(128)
        self.middle = nn.Sequential(
            Residual(128), Level(128, 160, Residual(160), Residual(160)), Residual(128)
        )
        self.up, self.last, self.head = Conv(128, 96, 1), Residual(96), Head(96, 48)
        self.onward = Conv(96, 4 * 48, 1)

    def forward(
        self, given: PairInputs, t: Tensor, noisy: Noisy | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The field at 1/8 size and at 1/4, and the hidden state at 1/4."""
        paths, s = given.paths, paired(t, 1 - t)
        sign = paired(torch.ones_like(t), -torch.ones_like(t))
        curve = paths.acceleration * (s * (s - 1))
        own, weight = torch.cat([paths.flow * sign, curve, paths.cues], 1), paths.splat_weight
        moves = (paths.flow * s + curve).detach()
        sums = splat(torch.cat([own * weight, weight, torch.ones_like(weight)], 1), moves)
        total, weight, cover = sums.split([13, 1, 1], 1)
        weight = weight + 0.003
        proposals, carried = ((total + 0.003 * own) / weight).split([4, 9], 1)

        flow, offset = proposals.detach().split(2, 1)
        home, away = -s * sign * flow - offset, (1 - s) * sign * flow - offset
        gap = torch.where(given.gap > 0, given.gap, 1)
        beyond = home - gap * (sign * flow + (1 + gap) * offset / (s * (1 - s)).clamp_min(0.02))
        eighth = given.eighth.float()
        both = torch.cat([eighth, F.avg_pool2d(given.pictures.luma, 8)], 1)
        near, near_luma = warp(both, home).split(32, 1)
        far, far_luma = warp(swapped(both), away).split(32, 1)
        outer = warp(given.outer, beyond)
        repeated = noisy and Noisy(twice(noisy.luma), twice(noisy.sigma))
        cues = [
            near,
            near - far,
            carried,
            _similarity(near, far),
            _similarity(near, outer).mean(1, True),
            cover.clamp_max(3) - 1,
            weight.log() / 3,
            squash(flow) / 2,
            squash(offset, 4),
            squash(flow - blur(flow), 2),
            inside(home),
            inside(away),
            _innovation(repeated, near_luma.lerp(far_luma, s), 8),
        ]
        first, second = sides(proposals)
        clarity = torch.zeros_like(t) if noisy is None else (SIGMA_DATA * 8 / noisy.sigma).log1p()
        x = self.read(
            *sides(torch.cat(cues, 1)),
            _similarity(*sides(eighth)),
            squash((first - second).detach(), 2),
            torch.cat([t * 4 - 2, clarity], 1).expand(-1, -1, *first.shape[2:]),
        )
        x = self.first(F.silu(x))
        inner = self.attention(self.down(x), [*sides(halve(near)), *sides(halve(outer))])
        x = self.last(x + F.interpolate(self.up(self.middle(inner)), scale_factor=2.0))

        logits, change, upsampling, _ = self.head(x).split([3, 5, 36, 4], 1)
        prior = _side_by_side((weight * (1.02 - s)).log())
        prior = F.pad(prior - prior.amax(1, True).detach(), (0, 0, 0, 0, 0, 1), value=-5)
        odds = (logits + prior).softmax(1)  # The third choice is no motion.
        seen_first, seen_second = sides((cover.clamp_max(1) + 0.1).log().detach())
        chosen = first * odds[:, :1] + second * odds[:, 1:2]
        field = _updated(torch.cat([chosen, seen_second - seen_first], 1), change, t)
        finer = _upsampled(field[:, :4], field[:, 4:], upsampling)
        return field, finer, F.pixel_shuffle(self.onward(x), 2)


class Refiner(nn.Module):
    """At 1/4 size: corrects the field by how well it aligns the source frames."""

    def __init__(self) -> None:
        super().__init__()
        self.read = Conv(72, 48, 1)
        self.body = nn.Sequential(nn.SiLU(), Residual(48, 2), Residual(48))
        self.head, self.onward = Head(48, 48), Conv(48, 4 * 24, 1)

    def forward(
        self, given: PairInputs, t: Tensor, noisy: Noisy | None, field: Tensor, hidden: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The field and hidden state at 1/2 size, and the luma blended with the input field."""
        half = given.pictures.at_half()
        gain, flows = _gain(half[:, :1]), flows_of(field, t)
        first, second = sides(warp(half, flows))
        estimate = first[:, :1].lerp(second[:, :1], _mask(enlarge(field[:, 4:]), t))
        mean = (first[:, :1] + second[:, :1]).detach() * gain / 2
        difference = (second - first).detach() * gain
        here, there = sides(warp(given.quarter, flows.detach()))
        correlation = torch.cat([(here * x).mean(1, True) for x in shifted(there, CROSS)], 1)
        unmoved = torch.sub(*sides(half[:, :1])).abs() * gain
        fine = squash(mean - blur(mean), 16), squash(difference, 16), squash(unmoved, 32) / 2
        flow = field[:, :2].detach()
        x = self.read(
            here,
            here - there,
            F.pixel_unshuffle(torch.cat(fine, 1), 2),
            _misalignment(mean, difference[:, :1]),
            correlation * 2 - 1,
            squash(flow - blur(flow), 2),
            length(flow).log1p() / 2,
            field[:, 4:].detach().tanh(),
            *sides(inside(flows.detach())),
            F.pixel_unshuffle(_innovation(noisy, estimate, 2), 2),
        )
        x = self.body(hidden * 0.5 + x)
        change, stops, upsampling, _ = self.head(x).split([5, 1, 36, 6], 1)
        motion, logit = _updated(field, change, t).split([4, 1], 1)
        finer = _upsampled(motion * (1.018 - (stops - 4).sigmoid()), logit, upsampling)
        return finer, F.pixel_shuffle(self.onward(x), 2), estimate


class Detailer(nn.Module):
    """At 1/2 size: the last correction, the masks and the residual."""

    def __init__(self) -> None:
        super().__init__()
        self.read = Conv(24, 24)
        self.body, self.head = nn.Sequential(nn.SiLU(), Conv(24, 24), nn.SiLU()), Head(24, 24)

    def forward(
        self, given: PairInputs, t: Tensor, noisy: Noisy | None, field: Tensor, hidden: Tensor
    ) -> tuple[Synthesis, Tensor]:
        """The synthesis fields, and the luma blended with the input field."""
        lumas = given.pictures.luma
        gain, flows = _gain(halve(lumas)), flows_of(field, t)
        first, second = sides(warp(lumas, flows))
        estimate = first.lerp(second, _mask(enlarge(field[:, 4:]), t))
        draft, difference = estimate.detach(), (second - first).detach()
        detail, unmoved = draft - blur(draft), torch.sub(*sides(lumas)).abs()
        fine = (
            squash(detail * gain, 32),
            squash(difference * gain, 16),
            squash(unmoved * gain, 32) / 2,
            _innovation(noisy, draft, 1),
        )
        flow = field[:, :2].detach()
        x = self.read(
            *[F.pixel_unshuffle(each, 2) for each in fine],
            _misalignment(draft * gain, difference * gain),
            squash(flow - blur(flow), 2),
            field[:, 4:].detach().tanh(),
            (sides(flows.detach())[0] * (4 * torch.pi)).cos(),  # The sub-pixel phase.
        )
        out = self.head(self.body(hidden * 0.5 + x))
        change, full_size, chroma, _ = out.split([5, 16, 2, 1], 1)
        field = _updated(field, change, t)
        logit, still, paint, sharpen = F.pixel_shuffle(full_size, 2).split(1, 1)
        # The residual scales with local detail and warping error, so flat areas stay flat.
        activity = blur(halve(detail.abs() + difference.abs() / 2))
        distance = (4 * t * (1 - t)).sqrt()
        return Synthesis(
            flows_of(field, t),
            _mask(enlarge(field[:, 4:]) + logit, t),
            (still * 2 - 5).sigmoid(),
            Picture(
                (paint * enlarge(activity) + sharpen * detail) * distance,
                chroma * activity * distance / 4,
            ),
        ), estimate


class Denoiser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.chooser, self.refiner, self.detailer = Chooser(), Refiner(), Detailer()

    def forward(
        self, given: PairInputs, t: Tensor, noisy: Noisy | None
    ) -> tuple[Synthesis, Intermediates]:
        eighth, quarter, hidden = self.chooser(given, t, noisy)
        half, hidden, rough = self.refiner(given, t, noisy, quarter, hidden)
        synthesis, fine = self.detailer(given, t, noisy, half, hidden)
        return synthesis, Intermediates((eighth, quarter, half), (rough, fine))
