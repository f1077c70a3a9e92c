"""Any video to 60 fps. Choose it with `--arg source=FILE`; the default is the sample."""

import os
from contextlib import suppress
from pathlib import Path

import vapoursynth as vs

from vs_diffuseslide import interpolate

# vspipe runs a script in the script's own folder. PWD is where the shell was.
source = Path(os.getenv("PWD", ""), globals().get("source", Path("sample.mp4").absolute()))
clip = vs.core.bs.VideoSource(str(source), cachemode=0)
# The durations put a variable rate right. Leave them out to start sooner on a constant one.
interpolate(clip, fps=60, timestamps="durations").set_output()

# `vs-diffuseslide render` writes audio outputs too. A video without sound has none to give.
with suppress(vs.Error):
    vs.core.bs.AudioSource(str(source), cachemode=0).set_output(1)
