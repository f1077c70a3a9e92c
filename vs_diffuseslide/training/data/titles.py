"""Six coded frames in which a title may switch between the middle two.

Much else stays put for three frames and then changes, and is no switch: repeated frames, a drawing
on threes, a title that starts to slide or fade, and whatever a subject passes in front of.
"""

from functools import cache
from io import BytesIO
from pathlib import Path
from random import Random
from string import digits

import av
import matplotlib as mpl
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torch.nn import functional as F

from ...ops.filters import size_of
from . import graphics, overlays

SIZE = 256, 448
_EVEN = 0, 1, 2, 3, 4, 5
_STARTS, _STOPS, _ON_THREES = (0, 0, 0, 1, 2, 3), (0, 1, 2, 3, 3, 3), (0, 0, 0, 1, 1, 1)
_UNEVEN = _STARTS, _STOPS, _ON_THREES, _ON_THREES, (0, 1, 1, 2, 2, 3), (0, 0, 1, 1, 2, 2)
"""Each frame's time. The pair is the third frame and the fourth."""
_OVERLAYS, _PAGES = 600, 80
_INKED = 0.1
"""The alpha from which a pixel belongs to a title."""


def scene(rng: Random, lumas: Tensor) -> tuple[Tensor, Tensor]:
    """From (frames, H, W) 8-bit footage: six such frames, and a mask for each of the middle two.

    It is of the ink that goes after the first, and of the ink that comes with the second.
    """
    frames, switching = _ground(rng, lumas), torch.zeros(2, *SIZE, dtype=torch.bool)
    if rng.random() < 0.45:
        frames = _under(frames, _no_switch(rng))
    for _ in range(rng.choice([0, 0, 1, 2])):
        frames = _with_figure(rng, frames, lumas)
    if rng.random() < 0.15:
        bar = rng.randint(12, 60)
        frames[:, :bar] = frames[:, -bar:] = 16 / 255
    if rng.random() < 0.65:
        old, new = _two_titles(rng)
        at = rng.choice([3] * 12 + [1, 2, 4, 5])
        frames = _under(frames, torch.stack([old] * at + [new] * (6 - at)))
        switching = (torch.stack([old[1], new[1]]) > _INKED) & (at == 3 and not old.equal(new))
    return _coded(rng, frames), switching


def _ground(rng: Random, lumas: Tensor) -> Tensor:
    """A crop of the footage or of a drawn page, which may pan, stand still or repeat frames."""
    times = rng.choice([_EVEN] * 11 + [*_UNEVEN])
    gap, pans = min(rng.choice([0, 1, 1, 1, 2, 2, 3]), (len(lumas) - 1) // 5), rng.random() < 0.3
    if rng.random() < 0.1:
        lumas, gap, pans = rng.choice(graphics.backgrounds(_PAGES))[:1], 0, True
    first = rng.randrange(len(lumas) - 5 * gap)
    frames = lumas[[first + gap * time for time in times]].float()[None] / 255
    zoom = max(rng.choice([1, 1, 1.5]), *np.divide(SIZE, size_of(frames)) * 1.01)
    frames = F.interpolate(frames, scale_factor=zoom, mode="bicubic")[0]
    (top, down), (left, across) = (
        _path(rng, has - needs, reach * pans)
        for has, needs, reach in zip(frames.shape[1:], SIZE, (5, 14), strict=True)
    )
    crops = [
        frame[top + down * time :, left + across * time :][: SIZE[0], : SIZE[1]]
        for frame, time in zip(frames, times, strict=True)
    ]
    gain = rng.choice([1, 1, rng.uniform(0.3, 1)])
    return torch.stack(crops) * gain + (1 - gain) * rng.uniform(0.06, 0.8)


def _path(rng: Random, room: int, reach: int) -> tuple[int, int]:
    """Where a crop starts on one axis, and its step in each frame."""
    step = rng.randint(-(most := min(reach, room // 5)), most)
    return rng.randint(max(-5 * step, 0), room - max(5 * step, 0)), step


def _under(frames: Tensor, layers: Tensor) -> Tensor:
    """Composite (6, 2, H, W) premultiplied luma and alpha."""
    return frames * (1 - layers[:, 1]) + layers[:, 0]


def _no_switch(rng: Random) -> Tensor:
    """A title that stays, fades or slides."""
    title, times = _title(rng), torch.tensor(rng.choice([_EVEN, *[_STARTS, _STOPS] * 2]))
    if (kind := rng.random()) < 0.3:
        return title.expand(6, -1, -1, -1)
    if kind < 0.42:
        fade = (times / rng.randint(4, 12)).clamp_max(1)
        return title * rng.choice([fade, 1 - fade]).view(6, 1, 1, 1)
    step = rng.choice([-1, 1]) * 2 * 20 ** rng.random()
    offsets = times[:, None] * torch.tensor(rng.choice([(step, 0), (step, 0), (0, step / 2)]))
    return overlays.placed(title[None] * 255, offsets[None])[0]


def _two_titles(rng: Random) -> tuple[Tensor, Tensor]:
    """What goes and what comes. One may be nothing, and two subtitles share a style and a place."""
    if rng.random() < 0.6:
        style = rng.getrandbits(32)
        return _subtitle(Random(style), rng), _subtitle(Random(style), rng)
    old, new = rng.sample([title := _title(rng), title * 0], 2)
    return old, new


def _title(rng: Random) -> Tensor:
    if rng.random() < 0.5:
        return _subtitle(rng, rng)
    title = rng.choice(overlays.drawn(_OVERLAYS, SIZE)) / 255
    # Some are cut down to a strip, as a lower third is.
    top = rng.randrange(SIZE[0])
    return title * ((torch.arange(SIZE[0])[:, None] - top).abs() < rng.choice([25, 45, SIZE[0]]))


@cache
def _fonts() -> list[Path]:
    """The text faces that come with Matplotlib."""
    folder = Path(mpl.get_data_path(), "fonts", "ttf")
    names = "DejaVuSans.*", "DejaVuSans-*", "DejaVuSerif-*", "DejaVu*Mono*", "STIXGeneral*", "cmss*"
    return sorted(path for name in names for path in folder.glob(name))


def _subtitle(style: Random, rng: Random) -> Tensor:
    """(2, H, W) premultiplied luma and alpha. `style` draws its look, and `rng` its words."""
    size = round(12 * 6 ** style.random())
    faces = graphics.font_of(size), ImageFont.truetype(style.choice(_fonts()), size)
    level = style.choice([235, 235, 235, 210, 16, style.randint(16, 235)])
    backing = 16 if level > 110 else 235
    x, y = style.uniform(0.1, 0.7) * SIZE[1], style.uniform(0.1, 0.9) * SIZE[0]
    lines = (graphics.random_words(rng, rng.randint(1, 6)) for _ in range(rng.choice([1, 1, 2])))
    text = "\n".join(" ".join(words) for words in lines)
    if style.random() < 0.3:  # A score or a clock.
        text = style.choice(["{}", "{}{}", "{} - {}", "{}:{}{}"]).format(*rng.choices(digits, k=3))
    font, anchor = style.choice(faces), style.choice(["mm", "lm"])
    pen = ImageDraw.Draw(image := Image.new("LA", SIZE[::-1]))
    pen.fontmode = style.choice("LLLLL1")  # A DVD's subtitles have no anti-aliasing.
    outline, shadow = style.choice([0, 0, 1, 1 + size // 16]), 1 + size // 20
    if (kind := style.random()) < 0.2:
        box = np.add(pen.textbbox((x, y), text, font, anchor), np.array([-2, -1, 2, 1]) * size / 4)
        pen.rectangle(box.tolist(), (backing, style.choice([255, style.randint(110, 230)])))
    elif kind < 0.3:
        pen.text((x + shadow, y + shadow), text, (backing, 255), font, anchor)
    pen.text(
        (x, y), text, (level, 255), font, anchor, stroke_width=outline, stroke_fill=(backing, 255)
    )
    return torch.from_numpy(np.array(image.convert("La").split())) / 255


def _with_figure(rng: Random, frames: Tensor, lumas: Tensor) -> Tensor:
    """Draw a flat or textured body or limb that moves and bends, as a subject or a drawing."""
    times = rng.choice([_EVEN, _EVEN, _ON_THREES, _ON_THREES, *_UNEVEN])
    dice = np.random.default_rng(rng.getrandbits(32))
    reach, corners = 30 * 5 ** rng.random(), rng.randint(4, 10)
    turns = np.exp(2j * np.pi * (np.arange(corners) + dice.random(corners)) / corners)
    centre = complex(rng.uniform(0, SIZE[1]), rng.uniform(0, SIZE[0]))
    shape = centre + turns * reach * dice.uniform(0.3, 1.2, corners)
    step = complex(rng.gauss(0, 14), rng.gauss(0, 5)) * (rng.random() < 0.6)
    bends = dice.normal(0, rng.uniform(0.02, 0.12) * reach, (corners, 2)) @ [1, 1j]
    fill = torch.full(SIZE, rng.uniform(0.06, 0.92))
    if rng.random() < 0.4:
        fill = _ground(rng, lumas)[0]
    line, level = rng.choice([0, 2, 3, 5]), rng.uniform(0.06, 0.25)
    limb, made = rng.choice([0, round(reach * rng.uniform(0.1, 0.4))]), []
    for frame, time in zip(frames, times, strict=True):
        points = [(p.real, p.imag) for p in shape + (step + bends) * (time - times[2])]
        pen = ImageDraw.Draw(image := Image.new("L", SIZE[::-1]))
        if limb:
            pen.line(points[:4], 2, limb + 2 * line, "curve")
            pen.line(points[:4], 1, limb, "curve")
        else:
            pen.polygon(points, 1, 2 if line else None, line)
        part = torch.from_numpy(np.array(image))
        moved = fill.roll((round(step.imag * time), round(step.real * time)), (0, 1))
        made.append(torch.where(part == 2, level, torch.where(part == 1, moved, frame)))
    return torch.stack(made)


def _coded(rng: Random, frames: Tensor) -> Tensor:
    """As 8 bits, sometimes with noise, and usually through x264."""
    noise = torch.randn(frames.shape, generator=torch.Generator().manual_seed(rng.getrandbits(32)))
    levels = frames * 255 + noise * rng.choice([0, 0, 0, 0.5 * 8 ** rng.random()])
    levels = levels.round().clamp(0, 255).byte()
    if rng.random() < 0.3:
        return levels
    options = {"crf": str(rng.randint(14, 32)), "preset": "veryfast", "threads": "1"}
    with av.open(file := BytesIO(), "w", "h264") as container:
        stream = container.add_stream("libx264", 24, options, pix_fmt="gray")
        stream.codec_context.height, stream.codec_context.width = SIZE
        for frame in [*(av.VideoFrame.from_ndarray(x, "gray") for x in levels.numpy()), None]:
            container.mux(stream.encode(frame))
    with av.open(BytesIO(file.getvalue()), "r", "h264") as container:
        planes = [np.asarray(x.to_ndarray())[: SIZE[0]] for x in container.decode(video=0)]
    return torch.from_numpy(np.stack(planes))
