"""Render docs/images/slow-motion.gif: the sample in slow motion, beside a cross-fade."""

import sys
from pathlib import Path

import numpy as np
import vapoursynth as vs
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from vs_diffuseslide import interpolate
from vs_diffuseslide.cli import main as command
from vs_diffuseslide.filters.arrays import clip_of
from vs_diffuseslide.media.destination import writing

ROOT = Path(__file__).parents[1]
SHOWN, FACTOR, RATE = slice(14, 20), 8, 25
WINDOW = {"left": 70, "top": 36, "width": 200, "height": 136}
"""The part of each frame that is shown, which keeps the file small."""
BAR, GAP = 26, 4
"""The height of a label, and the space between the two pictures."""
ENCODING = "max_colors=96 dither=none"


def cross_fade(clip: vs.VideoNode) -> vs.VideoNode:
    following = clip[1:] + clip[-1]
    return vs.core.std.Interleave([clip.std.Merge(following, n / FACTOR) for n in range(FACTOR)])


def labelled(clip: vs.VideoNode, text: str) -> vs.VideoNode:
    clip = clip.resize.Bicubic(format=vs.RGB24).std.CropAbs(**WINDOW)
    bar = Image.new("RGB", (clip.width, BAR))
    font = ImageFont.load_default(15)
    ImageDraw.Draw(bar).text((clip.width / 2, BAR / 2), text, "white", font, anchor="mm")
    planes: list[NDArray[np.uint8]] = [np.asarray(band) for band in bar.split()]
    return vs.core.std.StackVertical(
        [clip_of(clip.std.BlankClip(height=BAR), lambda _: planes), clip]
    )


def comparison() -> vs.VideoNode:
    source = vs.core.bs.VideoSource(str(ROOT / "examples/sample.mp4"), cachemode=0)
    left = labelled(cross_fade(source), f"Cross-fade, {FACTOR}x frames")
    right = labelled(interpolate(source, factor=FACTOR), f"vs-diffuseslide, {FACTOR}x frames")
    both = vs.core.std.StackHorizontal([left.std.AddBorders(right=GAP), right])
    return both[SHOWN.start * FACTOR : SHOWN.stop * FACTOR].std.AssumeFPS(fpsnum=RATE)


def main(path: Path) -> None:
    """`render` runs this file again, as a VapourSynth script."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # `render` overwrites no file that a script names, and this one names the old animation.
    with writing(path, overwrite=True) as partial:
        flags = "--overwrite", "--encoder-options", ENCODING
        if status := command(["render", __file__, str(partial), *flags]):
            sys.exit(status)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "docs/images/slow-motion.gif")
if __name__ == "__vapoursynth__":
    comparison().set_output()
