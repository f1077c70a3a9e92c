"""Folders of short clips, as arrays for training."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..errors import Refusal
from .probe import open_input


def read_clips(folder: Path) -> dict[str, Tensor]:
    """Each .mp4 file, which must be one shot, as (frames, 3, height, width) 8-bit YUV."""
    clips = {}
    for path in sorted(folder.glob("*.mp4")):
        with open_input(path) as container:
            frames = [frame.to_ndarray(format="yuv444p") for frame in container.decode(video=0)]
        clips[path.stem] = torch.from_numpy(np.stack(frames))
    if not clips:
        raise Refusal(f"{folder} has no .mp4 files")
    return clips
