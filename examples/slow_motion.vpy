"""Quarter speed: four frames for each one, played at the source's rate."""

import os
from pathlib import Path

import vapoursynth as vs

from vs_diffuseslide import interpolate

# vspipe runs a script in the script's own folder. PWD is where the shell was.
source = Path(os.getenv("PWD", ""), globals().get("source", Path("sample.mp4").absolute()))
clip = vs.core.bs.VideoSource(str(source), cachemode=0)
interpolate(clip, factor=4).std.AssumeFPS(src=clip).set_output()
