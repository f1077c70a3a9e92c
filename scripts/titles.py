"""The withheld-frame test round titles that are laid over footage, which is then coded again."""

import subprocess
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
import vapoursynth as vs
from numpy.typing import NDArray
from peers import raw_video
from PIL import Image, ImageDraw, ImageFont
from tables import header, row

from vs_diffuseslide.evaluation.withheld import Method
from vs_diffuseslide.filters.arrays import clip_of
from vs_diffuseslide.media.read.source import open_video

_FRAMES, _WITHHELD = 11, 5
_DESIGN = 854, 480
"""The size at which titles are placed. They are scaled with the frame."""
_BOXES = {
    "Caption": (50, 410, 450, 460),
    "Small print": (50, 170, 310, 205),
    "Panel": (30, 30, 270, 120),
    "Switch": (480, 290, 800, 340),
    "Crawl": (480, 60, 820, 100),
}


def _titles(n: int, size: tuple[int, int]) -> Image.Image:
    """Grey and alpha. Each is white text, and the switch comes just after the withheld frame."""
    zoom = 4
    layer = Image.new("LA", (_DESIGN[0] * zoom, _DESIGN[1] * zoom))
    pen = ImageDraw.Draw(layer)

    def write(x: int, y: int, words: str, height: int, outline: int = 0) -> None:
        font, place = ImageFont.load_default(height * zoom), (x * zoom, y * zoom)
        pen.text(place, words, (235, 255), font, stroke_width=outline, stroke_fill=(16, 255))

    write(60, 420, "We should have left an hour ago,", 24, outline=6)
    write(60, 180, "All rights reserved in every territory", 14)
    pen.rectangle([x * zoom for x in (40, 40, 260, 110)], (16, 150))
    write(52, 46, "1  NORTH  +0.4\n2  SOUTH  +1.2", 22)
    write(490, 300, "Nobody told me about it." if n <= _WITHHELD else "Then why come at all?", 24)
    write(520 - 3 * n, 68, "Ferries stay in harbour as gales blow", 18)
    return layer.resize(size, Image.Resampling.BOX)


def _titled(clip: vs.VideoNode, path: Path) -> vs.VideoNode:
    def luma(n: int) -> list[NDArray[np.float64]]:
        level, alpha = np.asarray(_titles(n, (clip.width, clip.height)), float).transpose(2, 0, 1)
        ground = np.asarray(clip.get_frame(n)[0])
        return [(ground + (level - ground) * alpha / 255).round()]

    raw = raw_video(clip_of(clip[:_FRAMES], luma))
    command = f"ffmpeg -y -v error -f rawvideo -s {clip.width}x{clip.height} -i - -crf 18"
    subprocess.run([*command.split(), path], input=raw, check=True)
    return open_video(path).clip


def _scores(method: Method, clip: vs.VideoNode) -> list[float]:
    made, true = (
        np.asarray(each.get_frame(_WITHHELD)[0], float) for each in (method(clip[::2], 2), clip)
    )
    errors, scale = (made - true) ** 2, np.tile(np.divide(made.shape[::-1], _DESIGN), 2)
    boxes = ((scale * box).astype(int) for box in _BOXES.values())
    return [
        10 * np.log10(255**2 / errors[top:bottom, left:right].mean())
        for left, top, right, bottom in boxes
    ]


def titles(clips: dict[str, vs.VideoNode], methods: dict[str, Method]) -> None:
    header("Method", *_BOXES)
    with TemporaryDirectory() as folder:
        titled = [_titled(clip, Path(folder, f"{name}.mp4")) for name, clip in clips.items()]
        for name, method in methods.items():
            each = zip(*map(partial(_scores, method), titled), strict=True)
            row(name, *(f"{fmean(scores):.2f}" for scores in each))
