"""For a previewer: each frame is labelled with how it was made, and doubtful ones get a border."""

import os
from pathlib import Path

import vapoursynth as vs

from vs_diffuseslide import interpolate

# vspipe runs a script in the script's own folder. PWD is where the shell was.
source = Path(os.getenv("PWD", ""), globals().get("source", Path("sample.mp4").absolute()))
clip = interpolate(vs.core.bs.VideoSource(str(source), cachemode=0), fps=60)
labelled = clip.text.FrameProps(["DiffuseSlideOrigin", "DiffuseSlideConfidence"])
bordered = labelled.std.Crop(8, 8, 8, 8).std.Invert().std.AddBorders(8, 8, 8, 8).std.Invert()


def choose(n: int, f: vs.VideoFrame) -> vs.VideoNode:
    return bordered if f.props["DiffuseSlideConfidence"] < 0.5 else labelled


labelled.std.FrameEval(choose, prop_src=clip).set_output()
