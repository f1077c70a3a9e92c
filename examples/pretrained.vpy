"""Twice the rate, refined by a pretrained video model. It needs a GPU, and downloads gigabytes.

Choose with `vspipe --arg source=FILE --arg model=i2vgen --arg weights=FOLDER --arg preset=fast`.
"""

from pathlib import Path

import vapoursynth as vs

from vs_diffuseslide import interpolate

given = globals()
source = given.get("source", Path(__file__).with_name("sample.mp4"))
interpolate(
    vs.core.bs.VideoSource(str(source), cachemode=0),
    factor=2,
    model=given.get("model", "svd"),
    weights=given.get("weights"),
    preset=given.get("preset", "standard"),
).set_output()
