"""A clip from one picture: `vspipe --arg source=PICTURE`. It needs a GPU, and downloads gigabytes.

`model`, `weights` and `preset` may be given in the same way.
"""

import os
from pathlib import Path

import vapoursynth as vs

from vs_diffuseslide import animate

given = globals()
clip = animate(
    Path(os.getenv("PWD", ""), given["source"]),  # vspipe runs a script in the script's folder.
    factor=4,
    model=given.get("model", "svd"),
    weights=given.get("weights"),
    preset=given.get("preset", "standard"),
)
clip.resize.Bicubic(format=vs.YUV420P8, matrix_s="709").set_output()  # Y4M cannot hold RGB.
