"""Quarter speed: four frames for each one, played at the source's rate."""

from pathlib import Path

import vapoursynth as vs

from vs_diffuseslide import interpolate

source = globals().get("source", Path(__file__).with_name("sample.mp4"))
clip = vs.core.bs.VideoSource(str(source), cachemode=0)
interpolate(clip, factor=4).std.AssumeFPS(src=clip).set_output()
