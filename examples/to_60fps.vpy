"""Any video to 60 fps. Choose it with `vspipe --arg source=FILE`; the default is the sample."""

from pathlib import Path

import vapoursynth as vs

from vs_diffuseslide import interpolate

source = globals().get("source", Path(__file__).with_name("sample.mp4"))
clip = vs.core.bs.VideoSource(str(source), cachemode=0)
interpolate(clip, fps=60).set_output()
