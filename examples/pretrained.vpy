"""Twice the rate, refined by a pretrained video model. It needs a GPU, and downloads gigabytes.

Choose with `vspipe --arg source=FILE --arg model=i2vgen --arg weights=FOLDER --arg preset=fast`.
"""

import os
from pathlib import Path

import vapoursynth as vs

from vs_diffuseslide import interpolate

given = globals()
# vspipe runs a script in the script's own folder. PWD is where the shell was.
source = Path(os.getenv("PWD", ""), given.get("source", Path("sample.mp4").absolute()))
interpolate(
    vs.core.bs.VideoSource(str(source), cachemode=0),
    factor=2,
    model=given.get("model", "svd"),
    weights=given.get("weights"),
    preset=given.get("preset", "standard"),
).set_output()
