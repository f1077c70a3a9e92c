"""Any video to 60 fps. Choose it with `vspipe --arg source=FILE`; the default is the sample."""

import os
from pathlib import Path

import vapoursynth as vs

from vs_diffuseslide import interpolate

# vspipe runs a script in the script's own folder. PWD is where the shell was.
source = Path(os.getenv("PWD", ""), globals().get("source", Path("sample.mp4").absolute()))
clip = vs.core.bs.VideoSource(str(source), cachemode=0)
interpolate(clip, fps=60).set_output()
