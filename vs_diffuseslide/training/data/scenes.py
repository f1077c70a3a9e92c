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
from . import grading, graphics, overlays, painting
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
"""From back to front: each layer's kind, and the layer whose position, size and texture it uses."""
_DRAWN = 0.4
"""The share of graphic examples whose background is drawn."""
_REPEATED = 0.04
"""The share of examples whose neighbours repeat the source frames, as in a cartoon on threes.
Without them, whatever rests before and after a pair would be taken for a title that switches."""


class Draw(NamedTuple):
    """The random choices for a batch that are made on the host."""

    frames: Tensor
    """(examples, 5) indices into the pool."""
    textures: Tensor
    """(layers, examples with layers) indices into the pool."""
    t: Tensor
    gaps: Tensor
    """(examples, 2) neighbour gaps as given to the model, with some dropped to 0."""
    times: Tensor
    sizes: Tensor
    """The width and height of each example's footage."""
    drawn: Tensor
    """Whether each graphic example's background is drawn, and not a frame of footage."""


class Batch(NamedTuple):
    sources: Planes
    neighbours: Planes
    """`sources` and `neighbours` are batches of pairs."""
    target: Planes
    t: Tensor
    gaps: Tensor
    pair_flows: Tensor
    """Exact flow between source frames at 1/8 working size, for the leading synthetic examples."""
    frame_flows: Tensor
    """Their exact flow from the target to each source frame, at 1/2 working size."""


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
        generated = (count + 4) // 8, max(1, count * 3 // 8), count // 8
        return Mix(*generated, count - sum(generated))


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

        `faithful` examples get no flips, rotation or colour augmentation.
        """
        self._pool, self._count, self._size, self._working = pool, sum(mix), size, working
        self._faithful, self._device = faithful, pool.frames.device
        self._graphic, self.synthetic = mix.graphic, mix.graphic + mix.layered
        self._layered = mix.layered + mix.composite
        self._variants = 6 * self._layered + 4
        self._shapes = shapes(self._variants).to(self._device) if self._layered else None
        if self._layered:
            self._backgrounds = graphics.backgrounds(variety).to(self._device)
            self._overlays = overlays.drawn(variety, size).to(self._device)
        self._kinds, self._leaders = torch.tensor(_LAYERS, device=self._device).unbind(1)
        self._paint_background = compiled(painting.paint_background)
        self._paint_layer = compiled(painting.paint_layer)
        self._move_layer = compiled(painting.move_layer)
        self._grade = compiled(grading.grade)

    def draw(self, rng: Random, masking: str, progress: float) -> Draw:
        windows = [self._window(rng, n, masking, progress) for n in range(self._count)]
        drawn = [rng.random() < _DRAWN for _ in range(self._graphic)]
        windows[: self._graphic] = [
            w._replace(size=LARGEST) if is_drawn else w
            for w, is_drawn in zip(windows, drawn, strict=False)
        ]
        times = [[0, 1, -(w.gaps[0] or 1), 1 + (w.gaps[1] or 1), w.t] for w in windows]
        frames = [list(w.frames) for w in windows]
        for own, when in zip(frames, times, strict=True):
            if not self._faithful and rng.random() < _REPEATED:
                own[2:4], when[2:4] = own[:2], when[:2]
        textures = [
            [self._pool.window(rng).frames[0] for _ in range(self._layered)] for _ in _LAYERS
        ]
        return Draw(
            torch.tensor(frames),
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
        """A window with unevenly spaced frames, from a segment masked as in the MiVID paper."""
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
            overlaid, flows = self._overlaid(torch.cat([frames[:graphic], top]), flows, draw)
            frames = torch.cat([overlaid, frames[own.stop :]])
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
        variants = variants.clamp_max(self._variants - 1)
        outlines = self._shapes[self._kinds[:, None] * self._variants + variants]
        for n, (_, leader) in enumerate(_LAYERS):
            texture, shape = self._pool.frames[draw.textures[leader]], outlines[n].clone()
            now, later = map(_dense, poses[:, n].chunk(2, 1))
            look = Appearance(*[_dense(x[:, n]) for x in looks])
            frames = self._paint_layer(frames, texture, shape, now, later, look)
            flows = self._moved(flows, shape, now, [margin[:, n] for margin in margins])
        return frames, flows

    def _overlaid(
        self, frames: Tensor, flows: list[Tensor], draw: Draw
    ) -> tuple[Tensor, list[Tensor]]:
        """Add overlays that move, or that stay put and may be translucent, fade or switch.

        The flow labels follow only those that move.
        """
        count, times = len(frames), draw.times[: len(frames)]
        shown, solid, level, fades, rate, moves, switches, how = self._uniform(8, count, 1)
        shown = F.pad(~draw.drawn, (0, count - self._graphic))[:, None] | (shown < 0.35)
        moves = shown & (moves < 0.7)
        fade = (fades < 0.2) * (rate - 0.5) * 0.5 * (times - 0.5)
        opaque = moves | ((solid < 0.6) & (fades >= 0.2))
        opacity = torch.where(opaque, 1, 0.3 + 0.55 * level + fade).clamp(0, 1) * shown
        offsets = self._slides(times) * moves[..., None]
        placed = overlays.placed(self._any(self._overlays, count), offsets)
        switches = ~moves & (switches < 0.4)
        goes, comes = switches & (how < 0.8), switches & (how > 0.2)
        placed = overlays.switched(placed, times >= 1, goes, comes)
        tint = (self._uniform(count, 2) - 0.5) ** 3 * 3

        alpha, ends = (placed[:, :, 1] * moves[..., None, None])[: self.synthetic], offsets[:, :2]
        # Strokes are thinner than the network's cells, so the new frame's flow is dilated.
        target = F.max_pool2d(alpha[:, -1:], 5, 1, 2).expand(-1, 2, -1, -1)
        spans = (alpha[:, :2], ends.flip(1) - ends), (target, ends - offsets[:, -1:])
        return overlays.paint(frames, placed, opacity, tint), [
            overlays.label(flow, where, move[: self.synthetic])
            for flow, (where, move) in zip(flows, spans, strict=True)
        ]

    def _slides(self, times: Tensor) -> Tensor:
        """(examples, times, 2) offsets of overlays that crawl, roll or slide. Some ease in."""
        speed, heading, free, whole, eases, ease = self._uniform(6, len(times), 1)
        angle = torch.where(free < 0.3, heading * 4, (heading * 4).floor()) * (math.pi / 2)
        step = _step(angle, _between(2, 56, speed**0.8), whole < 0.5)
        curve = (eases < 0.2) * (ease - 0.5) * 0.3 * times * (times - 1)
        return step * (times + curve)[..., None]

    def _any(self, choices: Tensor, count: int) -> Tensor:
        return choices[(self._uniform(count) * len(choices)).long().clamp_max(len(choices) - 1)]

    def _moved(
        self, flows: list[Tensor], shape: Tensor, pose: Tensor, margins: list[Tensor]
    ) -> list[Tensor]:
        count = len(flows[0])
        ends = _dense(pose[:count, :2])
        spans = (ends, ends.flip(1)), (pose[:count, -1:].repeat(1, 2, 1), ends)
        return [
            self._move_layer(flow, self._size, shape[:count].clone(), *span, _dense(margin[:count]))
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
        sides = torch.where(turned, height, width), torch.where(turned, width, height)
        span = torch.cat(sides, 1)
        least = (span / draw.sizes).amax(1, True).clamp(0.6, 1.3)
        # Footage at its own size is read on whole pixels, so it stays sharp.
        native = uniform() < 0.55
        zoom = torch.where(native, 1.0, least * ((1 + 0.3 * free) / least) ** uniform() ** 1.3)
        drawn = F.pad(draw.drawn, (0, count - self._graphic))[:, None]
        # Some synthetic backgrounds are magnified until they have little texture to track.
        zoom = zoom * (1 + 9 * fake * uniform() * ((uniform() < 0.2) & ~drawn))
        slack = (draw.sizes - span / zoom).clamp_min(0)
        centre = (draw.sizes / 2 + slack * (self._uniform(count, 2) - 0.5)).floor() - 0.5
        moves = uniform()
        moving = (fake * (moves < 0.82)).maximum((moves < 0.25) * 0.5 * free)
        pace = _between(1.5, 125, uniform() ** (0.8 - 0.25 * fake)) * moving
        flex = pace * uniform() ** 2 * 0.0008
        shear = 2 * flex * fake
        speeds = [pace, pace * 0.6, 2 * flex, 4 * flex, flex * fake, shear, shear]
        moved = self._motion(speeds, draw.times)[:, 0]
        moved = self._scrolls(draw.times).where((drawn & (uniform() < 0.8))[..., None], moved)
        x, y, angle, growth, stretch, *shears = moved.unbind(2)
        scale = growth.clamp(-0.6, 0.6).exp() * painting.BACKGROUND_UNIT * zoom
        across, down = (torch.where(uniform() < chance * free, -1, 1) for chance in (0.5, 0.15))
        place = x + (width - 1) / 2, y + (height - 1) / 2, angle + turned * (math.pi / 2)
        pose = torch.stack([*place, scale * across, scale * stretch.exp() * down, *shears], 2)
        waves = self._waves(1, count).expand(-1, pose.shape[1], -1)
        return torch.cat([pose, waves], 2), centre, moved

    def _scrolls(self, times: Tensor) -> Tensor:
        """Steady changes of pose, mostly along one axis and by whole pixels, as on a screen."""
        speed, heading, free, whole, rests = self._uniform(5, self._count, 1)
        quarter_turns = torch.where(free < 0.25, heading * 4, (heading * 4).floor())
        # A page scrolls up or down more often than it crawls sideways.
        angle = torch.where(free > 0.75, 1 + 2 * (heading < 0.5), quarter_turns) * (math.pi / 2)
        step = _step(angle, 1 + 54 * speed**1.3, whole < 0.6) * (rests[..., None] > 0.15)
        return F.pad(step * times[..., None], (0, 5))

    def _fences(self, pose: Tensor, drawn: Tensor) -> Tensor:
        draws = self._uniform(9, self._count)
        period, share, middle, height, bar, gap, opaque, slant, shown = draws
        shown = (shown < 0.35) & (torch.arange(self._count, device=self._device) < self.synthetic)
        shown &= ~F.pad(drawn, (0, self._count - self._graphic))
        middle, height = (middle - 0.5) * 200, torch.where(shown, _between(12, 70, height), -1)
        ends, slant = (middle - height, middle + height), (slant - 0.7).clamp_min(0) * 3
        lumas = 0.1 + 0.8 * bar, 0.1 + 0.8 * gap, (opaque < 0.5).float()
        unit = painting.BACKGROUND_UNIT / pose[:, 0, 3].abs()
        period, top, bottom = (x * unit for x in (_between(8, 36, period), *ends))
        return torch.stack([period, 0.15 + 0.35 * share, top, bottom, *lumas, slant], 1)

    def _layers(self, times: Tensor, camera: Tensor) -> tuple[Tensor, Appearance, list[Tensor]]:
        """For each example and layer: ten poses (five times, then each at shutter close), its
        appearance, and how far its flow extends past its outline in `pair_flows`, `frame_flows`."""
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
        radius = torch.where(ball, _between(9, 30, size), radius)
        radius = torch.where(text, 110 + 130 * size, radius)
        radius = radius * torch.where(limb, 1.3 + own(), 1)
        pace = torch.where(ball, _between(8, 45, own()), _between(2.5, 80, shared() ** 0.7)) * ~text
        # Footage has few things that turn as they rush at the camera, so many layers must.
        spin, bulge = (most * shared() ** 1.8 * loose + 0.01 * wide for most in (0.5, 0.55))
        soft = 0.12 * shared() ** 2 * loose
        shutter = 0.2 * self._uniform(count, 1) * (self._uniform(count, 1) < 0.6)
        times = torch.cat([times, times + shutter / (1 + pace.amax(1, True) / 30)], 1)
        body = self._motion([pace, pace * 0.6, spin, bulge, soft, soft, soft], times)
        x, y, turn, growth, stretch, *shears = body[:, self._leaders].unbind(3)
        swing = self._motion([limb * 0.55 * own() ** 1.5] * 7, times)[..., 2]

        # Text stays put, or it rolls or crawls steadily. Other things may go with the camera.
        rolls, upwards = text & (own() < 0.7), own() < 0.7
        roll_speed = _between(1, 16, own()) * rolls * (own() - 0.5).sign()
        roll = roll_speed[..., None] * (times[:, None] - 0.5)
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
        angle = angle[..., None] + turn + swing
        poses = torch.stack([*place, angle, scale, scale * stretch.exp(), *shears], 3)
        waves = self._waves(1.5, count, layers)[:, self._leaders].expand(-1, -1, poses.shape[2], -1)

        chance = torch.where(text, 0.4, torch.where(wide, 0.3, torch.where(ball, 0.65, 0.78)))
        shown = (shared() < chance) & (own() < torch.where(limb, 0.8, 1))
        flat = text | (shared() < torch.where(ball, 0.7, 0.14))
        level, tint = shared(), shared() * (0.3 + 0.5 * ball - 0.15 * text)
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
        # Small objects fall between flow cells, so their flow is dilated. Flow ignores static text.
        hidden = torch.where(shown & (rolls | ~text), 0, -1e9)
        pixel = (ball | text) * (SIDE / 2) / radius
        return torch.cat([poses, waves], 3), look, [hidden + 4 * pixel, hidden + 1.5 * pixel]


def _dense(x: Tensor) -> Tensor:
    """A contiguous copy, so that a compiled function sees the same strides on every call."""
    return x.clone(memory_format=torch.contiguous_format)


def _step(angle: Tensor, speed: Tensor, whole: Tensor) -> Tensor:
    """(examples, 1, 2) pixels a frame, rounded where `whole`. The arguments are (examples, 1)."""
    step = torch.stack([angle.cos(), angle.sin()], 2) * speed[..., None]
    return torch.where(whole[..., None], step.round(), step)


def _between(low: float, high: float, share: Tensor) -> Tensor:
    """Interpolate on a logarithmic scale."""
    return low * (share * math.log(high / low)).exp()
