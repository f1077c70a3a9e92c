"""Training batches, made on the device: real footage, and layered scenes whose flow is known.

An example is five frames: source frames at times 0 and 1, their neighbours, and the target at t.
"""

import math
from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ...models.mivid.paper import SEGMENT
from ...ops.filters import Size
from ...ops.layout import Planes
from . import grading, graphics, painting
from .clips import LARGEST
from .masks import draw_mask
from .painting import Appearance
from .pool import Pool, Window
from .shapes import SIDE, Kind, shapes

_LAYERS = (
    (Kind.SCREEN, 0),
    (Kind.LIMB, 2), (Kind.BODY, 2), (Kind.LIMB, 2),
    (Kind.LIMB, 5), (Kind.BODY, 5), (Kind.LIMB, 5), (Kind.LIMB, 5),
    (Kind.POLE, 8), (Kind.BALL, 9), (Kind.BALL, 10), (Kind.TEXT, 11),
)  # fmt: skip
"""From back to front, each with the layer whose place, size and texture it takes."""
_DRAWN = 0.8
"""The share of graphic examples whose background is drawn."""


class Draw(NamedTuple):
    """What the host chooses for a batch."""

    frames: Tensor
    """(examples, 5) places in the pool."""
    textures: Tensor
    """(layers, examples with layers) places in the pool."""
    t: Tensor
    gaps: Tensor
    """(examples, 2), as the model is told them."""
    times: Tensor
    sizes: Tensor
    """The width and height of each example's footage."""
    drawn: Tensor
    """Whether each graphic example's background is drawn, and not a frame of footage."""


class Batch(NamedTuple):
    sources: Planes
    neighbours: Planes
    """Each is a batch of pairs."""
    target: Planes
    t: Tensor
    gaps: Tensor
    pair_flows: Tensor
    """Of the synthetic examples, which come first: between source frames, at 1/8 working size."""
    frame_flows: Tensor
    """And from the target to each, at 1/2."""


class Mix(NamedTuple):
    """How many of a batch's examples are of each kind. They come in this order."""

    graphic: int
    """A page, a drawing or a still picture that scrolls, often under an overlay."""
    layered: int
    """Layers that move over a still picture. These two kinds are the synthetic examples."""
    composite: int
    """Layers that move over real footage."""
    real: int

    @staticmethod
    def usual(count: int) -> "Mix":
        made = (count + 4) // 8, max(1, count * 3 // 8), count // 8
        return Mix(*made, count - sum(made))


class Scenes:
    def __init__(
        self,
        pool: Pool,
        mix: Mix,
        size: Size,
        working: Size,
        compiled: Callable[[Any], Any],
        variety: int = 8,
        faithful: bool = False,
    ) -> None:
        """`variety` is how many backgrounds and overlays are drawn for the graphic examples.

        `faithful` examples keep their own way up and their own colours.
        """
        self._pool, self._count, self._size, self._working = pool, sum(mix), size, working
        self._faithful, self._device = faithful, pool.frames.device
        self._graphic, self.synthetic = mix.graphic, mix.graphic + mix.layered
        self._layered = mix.layered + mix.composite
        self._variants = 6 * self._layered + 4
        self._shapes = shapes(self._variants).to(self._device) if self._layered else None
        if self._layered:
            self._backgrounds = graphics.backgrounds(variety).to(self._device)
            self._overlays = graphics.overlays(variety, size).to(self._device)
        self._kinds, self._leaders = torch.tensor(_LAYERS, device=self._device).unbind(1)
        self._paint_background, self._paint_layer, self._move_layer, self._grade = map(
            compiled,
            (painting.paint_background, painting.paint_layer, painting.move_layer, grading.grade),
        )

    def draw(self, rng: Random, masking: str, progress: float) -> Draw:
        windows = [self._window(rng, n, masking, progress) for n in range(self._count)]
        drawn = [rng.random() < _DRAWN for _ in range(self._graphic)]
        windows[: self._graphic] = [
            w._replace(size=LARGEST) if is_drawn else w
            for w, is_drawn in zip(windows, drawn, strict=False)
        ]
        times = [[0, 1, -(w.gaps[0] or 1), 1 + (w.gaps[1] or 1), w.t] for w in windows]
        textures = [
            [self._pool.window(rng).frames[0] for _ in range(self._layered)] for _ in _LAYERS
        ]
        return Draw(
            torch.tensor([w.frames for w in windows]),
            torch.tensor(textures, dtype=torch.long),
            torch.tensor([w.t for w in windows]),
            torch.tensor([[gap * (rng.random() > 0.07) for gap in w.gaps] for w in windows]),
            torch.tensor(times),
            torch.tensor([w.size[::-1] for w in windows], dtype=torch.float32),
            torch.tensor(drawn, dtype=torch.bool),
        )

    def _window(self, rng: Random, n: int, masking: str, progress: float) -> Window:
        window = self._pool.window(rng)
        if n < self.synthetic:
            before, after = (2 ** rng.uniform(-2, 1) if rng.random() < 0.15 else 1.0 for _ in "ab")
            t = 0.5 if rng.random() < 0.4 else rng.uniform(0.06, 0.94)
            return Window([window.frames[0]] * 5, t, (before, after), window.size)
        if not self._faithful and rng.random() < 0.12:
            window = self._masked(rng, masking, progress) or window
        if rng.random() < 0.5:
            return window
        backwards = [window.frames[i] for i in (1, 0, 3, 2, 4)]
        return Window(backwards, 1 - window.t, window.gaps[::-1], window.size)

    def _masked(self, rng: Random, masking: str, progress: float) -> Window | None:
        """From a segment that is masked as in the MiVID paper, which spaces its frames unevenly."""
        held = self._pool.clip(rng)
        start = rng.randint(0, max(0, len(held.times) - SEGMENT))
        hidden = draw_mask(rng, held.changes[start:][: SEGMENT - 1], masking, progress)
        target = start + rng.choice([n for n, is_hidden in enumerate(hidden) if is_hidden])
        visible = [-1, *(start + n for n, is_hidden in enumerate(hidden) if not is_hidden), -1]
        i = next(i for i, n in enumerate(visible) if n > target)
        if held.runs[visible[i - 1]] != held.runs[visible[i]]:
            return None
        return held.window(visible[i - 2], visible[i - 1], target, visible[i], visible[i + 1])

    def make(self, draw: Draw) -> Batch:
        pose, centre, moved = self._camera(draw)
        textures, graphic = self._pool.frames[draw.frames], self._graphic
        if graphic:
            drawn = self._any(self._backgrounds, graphic)[:, None]
            textures[:graphic] = drawn.where(draw.drawn.view(-1, 1, 1, 1, 1), textures[:graphic])
        fences = self._fences(pose, draw.drawn)
        frames = self._paint_background(textures.flatten(0, 1), pose, centre, fences, self._size)
        cells = [(self._working[0] // n, self._working[1] // n) for n in (8, 2)]
        flows = [pose.new_zeros(self.synthetic, 2, 2, *size) for size in cells]
        if self._shapes is not None:
            everywhere = torch.full_like(draw.t, 1e9)
            flows = self._moved(flows, self._shapes[: self.synthetic], pose, [everywhere] * 2)
            own = slice(graphic, graphic + self._layered)
            layered = frames[own].clone(), [flow[graphic:].clone() for flow in flows]
            top, top_flows = self._with_layers(*layered, draw, draw.times[own], moved[own])
            flows = [torch.cat([a[:graphic], b]) for a, b in zip(flows, top_flows, strict=True)]
            frames = torch.cat(
                [self._overlaid(torch.cat([frames[:graphic], top]), draw), frames[own.stop :]]
            )
        if not self._faithful:
            frames = self._grade(frames, draw.times, self._uniform(self._count, grading.DRAWS))
        parts = frames[:, :2], frames[:, 2:4], frames[:, -1:]
        sources, neighbours, target = (grading.to_420(x.flatten(0, 1)) for x in parts)
        t, gaps = (x.reshape(-1, 1, 1, 1) for x in (draw.t, draw.gaps))
        return Batch(sources, neighbours, target, t, gaps, *(x.flatten(0, 1) for x in flows))

    def _with_layers(
        self, frames: Tensor, flows: list[Tensor], draw: Draw, times: Tensor, camera: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        assert self._shapes is not None
        poses, looks, margins = self._layers(times, camera)
        variants = (self._uniform(len(_LAYERS), self._layered) * self._variants).long()
        outlines = self._shapes[
            self._kinds[:, None] * self._variants + variants.clamp_max(self._variants - 1)
        ]
        for n, (_, leader) in enumerate(_LAYERS):
            texture, shape = self._pool.frames[draw.textures[leader]], outlines[n].clone()
            now, later = (
                x.clone(memory_format=torch.contiguous_format) for x in poses[:, n].chunk(2, 1)
            )
            look = Appearance(
                *[x[:, n].clone(memory_format=torch.contiguous_format) for x in looks]
            )
            frames = self._paint_layer(frames, texture, shape, now, later, look)
            flows = self._moved(flows, shape, now, [margin[:, n] for margin in margins])
        return frames, flows

    def _overlaid(self, frames: Tensor, draw: Draw) -> Tensor:
        """Opaque, translucent or fading. The flow goes on under an overlay."""
        count = len(frames)
        shown, solid, level, fades, rate = self._uniform(5, count, 1)
        over_footage = F.pad(~draw.drawn, (0, count - self._graphic))[:, None]
        fade = (fades < 0.2) * (rate - 0.5) * 0.5 * (draw.times[:count] - 0.5)
        opacity = torch.where((solid < 0.7) & (fades >= 0.2), 1, 0.3 + 0.55 * level + fade)
        opacity = opacity.clamp(0, 1) * (over_footage | (shown < 0.25))
        tint = (self._uniform(count, 2) - 0.5) ** 3 * 3
        return painting.paint_overlay(frames, self._any(self._overlays, count), opacity, tint)

    def _any(self, choices: Tensor, count: int) -> Tensor:
        return choices[(self._uniform(count) * len(choices)).long().clamp_max(len(choices) - 1)]

    def _moved(
        self, flows: list[Tensor], shape: Tensor, pose: Tensor, margins: list[Tensor]
    ) -> list[Tensor]:
        count = len(flows[0])
        ends = pose[:count, :2].clone(memory_format=torch.contiguous_format)
        spans = (ends, ends.flip(1)), (pose[:count, -1:].repeat(1, 2, 1), ends)
        return [
            self._move_layer(
                flow,
                self._size,
                shape[:count].clone(),
                *span,
                margin[:count].clone(memory_format=torch.contiguous_format),
            )
            for flow, span, margin in zip(flows, spans, margins, strict=True)
        ]

    def _uniform(self, *shape: int) -> Tensor:
        return torch.rand(*shape, device=self._device)

    def _motion(self, speeds: list[Tensor], times: Tensor) -> Tensor:
        """From seven (examples, layers) speeds to (examples, layers, times, 7) changes of pose."""
        speed = torch.stack(speeds, -1)[:, :, None]
        drift, swing = torch.randn(2, *speed.shape, device=self._device) * speed
        rate, phase, wild = self._uniform(3, *speed.shape)
        rate, phase, times = 0.3 + 2.4 * rate**2, phase * math.tau, times[:, None, :, None] - 0.5
        wave = ((rate * times + phase).sin() - phase.sin()) / rate
        return drift * times + swing * wild[..., :1] ** 2 * 0.9 * wave

    def _waves(self, least: float, *shape: int) -> Tensor:
        number, phases = self._uniform(*shape, 1, 3).split([1, 2], -1)
        return torch.cat([least + 2.5 * number, phases * math.tau], -1)

    def _camera(self, draw: Draw) -> tuple[Tensor, Tensor, Tensor]:
        """The background's (examples, 5, 10) pose, the middle of its crop, and how it has moved."""
        (height, width), count, free = self._size, self._count, float(not self._faithful)

        def uniform() -> Tensor:
            return self._uniform(count, 1)

        fake = (torch.arange(count, device=self._device)[:, None] < self.synthetic).float()
        turned = uniform() < 0.08 * free
        span = torch.cat(
            [torch.where(turned, height, width), torch.where(turned, width, height)], 1
        )
        least = (span / draw.sizes).amax(1, True).clamp(0.6, 1.3)
        # Footage at its own size is read on whole pixels, so it stays sharp.
        zoom = torch.where(
            uniform() < 0.55, 1.0, least * ((1 + 0.3 * free) / least) ** uniform() ** 1.3
        )
        drawn = F.pad(draw.drawn, (0, count - self._graphic))[:, None]
        # Some are so smooth that they say little of their motion.
        zoom = zoom * (1 + 9 * fake * uniform() * ((uniform() < 0.2) & ~drawn))
        slack = (draw.sizes - span / zoom).clamp_min(0)
        centre = (draw.sizes / 2 + slack * (self._uniform(count, 2) - 0.5)).floor() - 0.5
        moves = uniform()
        pace = _between(1.5, 85, uniform() ** 0.8) * (fake * (moves < 0.82)).maximum(
            (moves < 0.25) * 0.5 * free
        )
        flex = pace * uniform() ** 2 * 0.0008
        speeds = [
            pace,
            pace * 0.6,
            2 * flex,
            4 * flex,
            flex * fake,
            2 * flex * fake,
            2 * flex * fake,
        ]
        moved = self._motion(speeds, draw.times)[:, 0]
        moved = self._scrolls(draw.times).where((drawn & (uniform() < 0.8))[..., None], moved)
        x, y, angle, growth, stretch, *shears = moved.unbind(2)
        scale = growth.clamp(-0.6, 0.6).exp() * painting.BACKGROUND_UNIT * zoom
        across, down = (torch.where(uniform() < chance * free, -1, 1) for chance in (0.5, 0.15))
        place = x + (width - 1) / 2, y + (height - 1) / 2, angle + turned * (math.pi / 2)
        pose = torch.stack([*place, scale * across, scale * stretch.exp() * down, *shears], 2)
        return (
            torch.cat([pose, self._waves(1, count).expand(-1, pose.shape[1], -1)], 2),
            centre,
            moved,
        )

    def _scrolls(self, times: Tensor) -> Tensor:
        """Steady changes of pose, mostly along one axis and by whole pixels, as on a screen."""
        speed, heading, free, whole = self._uniform(4, self._count, 1)
        quarter_turns = torch.where(free < 0.25, heading * 4, (heading * 4).floor())
        # A page scrolls up or down more often than it crawls sideways.
        angle = torch.where(free > 0.75, 1 + 2 * (heading < 0.5), quarter_turns) * (math.pi / 2)
        step = torch.stack([angle.cos(), angle.sin()], 2) * (1 + 54 * speed[..., None] ** 1.3)
        step = torch.where(whole[..., None] < 0.6, step.round(), step)
        return F.pad(step * times[..., None], (0, 5))

    def _fences(self, pose: Tensor, drawn: Tensor) -> Tensor:
        period, share, middle, height, bar, gap, opaque, slant, shown = self._uniform(
            9, self._count
        )
        shown = (shown < 0.35) & (torch.arange(self._count, device=self._device) < self.synthetic)
        shown &= ~F.pad(drawn, (0, self._count - self._graphic))
        middle, height = (middle - 0.5) * 200, torch.where(shown, _between(12, 70, height), -1)
        ends, slant = (middle - height, middle + height), (slant - 0.7).clamp_min(0) * 3
        lumas = 0.1 + 0.8 * bar, 0.1 + 0.8 * gap, (opaque < 0.5).float()
        unit = painting.BACKGROUND_UNIT / pose[:, 0, 3].abs()
        period, top, bottom = (x * unit for x in (_between(8, 36, period), *ends))
        return torch.stack([period, 0.15 + 0.35 * share, top, bottom, *lumas, slant], 1)

    def _layers(self, times: Tensor, camera: Tensor) -> tuple[Tensor, Appearance, list[Tensor]]:
        """For each example and layer: its five poses and five more as the shutter closes, its look,
        and how far beyond its outline its motion counts, in the pair's flow and in the target's."""
        (height, width), count, layers = self._size, self._layered, len(_LAYERS)

        def own() -> Tensor:
            return self._uniform(count, layers)

        def shared() -> Tensor:
            return own()[:, self._leaders]

        limb, screen, pole, ball, text = (
            self._kinds == kind
            for kind in (Kind.LIMB, Kind.SCREEN, Kind.POLE, Kind.BALL, Kind.TEXT)
        )
        wide, size = screen | pole, shared()
        loose = ~(wide | text)
        radius = torch.where(wide, 250 + 250 * size, _between(20, 210, size**0.65))
        radius = torch.where(
            text, 110 + 130 * size, torch.where(ball, _between(9, 30, size), radius)
        )
        radius = radius * torch.where(limb, 1.3 + own(), 1)
        pace = torch.where(ball, _between(8, 45, own()), _between(2.5, 80, shared() ** 0.7)) * ~text
        spin, bulge = (most * shared() ** 3 * loose + 0.01 * wide for most in (0.45, 0.4))
        soft = 0.12 * shared() ** 2 * loose
        shutter = 0.2 * self._uniform(count, 1) * (self._uniform(count, 1) < 0.6)
        times = torch.cat([times, times + shutter / (1 + pace.amax(1, True) / 30)], 1)
        body = self._motion([pace, pace * 0.6, spin, bulge, soft, soft, soft], times)[
            :, self._leaders
        ]
        x, y, turn, growth, stretch, *shears = body.unbind(3)
        swing = self._motion([limb * 0.55 * own() ** 1.5] * 7, times)[..., 2]

        # Text stays put, or it rolls or crawls steadily. Other things may go with the camera.
        rolls, upwards = text & (own() < 0.7), own() < 0.7
        roll = (_between(1, 16, own()) * rolls * (own() - 0.5).sign())[..., None] * (
            times[:, None] - 0.5
        )
        follows = ((shared() < 0.5) * ~text * (0.7 + shared() / 2))[..., None]
        place = [
            (side * (0.05 + 0.9 * shared()) + limb * radius * 0.3 * (own() - 0.5))[..., None]
            + moved
            + camera[:, None, :, n].repeat(1, 1, 2) * follows
            + roll * along[..., None]
            for n, (side, moved, along) in enumerate([(width, x, ~upwards), (height, y, upwards)])
        ]
        angle = torch.where(wide & (own() < 0.7), (own() - 0.5) * 0.3, own() * math.tau * ~text)
        scale = radius[..., None] * growth.clamp(-0.8, 0.8).exp()
        poses = torch.stack(
            [*place, angle[..., None] + turn + swing, scale, scale * stretch.exp(), *shears], 3
        )
        waves = self._waves(1.5, count, layers)[:, self._leaders].expand(-1, -1, poses.shape[2], -1)

        chance = torch.where(text, 0.4, torch.where(wide, 0.3, torch.where(ball, 0.65, 0.78)))
        shown = (shared() < chance) & (own() < torch.where(limb, 0.8, 1))
        flat, level, tint = (
            text | (shared() < torch.where(ball, 0.7, 0.14)),
            shared(),
            shared() * (0.3 + 0.5 * ball - 0.15 * text),
        )
        luma = torch.where(text & (own() < 0.85), 0.65 + 0.3 * level, 0.08 + 0.84 * level)
        look = Appearance(
            torch.stack([150 + 350 * own(), 100 + 150 * own()], 2),
            (radius * (0.7 + 0.8 * shared()))[..., None],
            torch.stack([luma, (shared() - 0.5) * tint, (shared() - 0.5) * tint], 2),
            (~flat * (0.6 + shared()))[..., None],
            ((flat & loose & ~ball & (shared() < 0.6)) * 0.85)[..., None],
            (radius * (2 / SIDE) / (1 + 2 * own() ** 4 * ~text))[..., None],
            (shown * torch.where(text & (own() < 0.15), 0.6, 1))[..., None],
        )
        # Small things fall between cells, so their motion is widened. It goes on under still text.
        hidden = torch.where(shown & (rolls | ~text), 0, -1e9)
        pixel = (ball | text) * (SIDE / 2) / radius
        return torch.cat([poses, waves], 3), look, [hidden + 4 * pixel, hidden + 1.5 * pixel]


def _between(low: float, high: float, share: Tensor) -> Tensor:
    """On a logarithmic scale."""
    return low * (share * math.log(high / low)).exp()
