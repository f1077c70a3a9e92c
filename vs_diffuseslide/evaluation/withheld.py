"""The withheld-frame test: keep every k-th frame, rebuild the rest, and compare."""

from collections.abc import Callable, Sequence
from math import log10
from statistics import fmean

import numpy as np
import torch
import vapoursynth as vs
from torch import Tensor

from ..training.perceptual import load_lpips

type Method = Callable[[vs.VideoNode, int], vs.VideoNode]
"""Raises a clip's rate by a whole factor, and keeps its format."""
type Pairs = list[tuple[vs.VideoFrame, vs.VideoFrame]]
"""Each withheld frame as it was rebuilt, and as it really is."""
type Scores = dict[str, float]

FRAMES = 25
_CENTRE = (448, 256)


def psnr(made: vs.VideoFrame, true: vs.VideoFrame) -> float:
    """Of the first plane of an integer format. Identical frames score 100."""
    error = np.square(np.asarray(made[0], np.float64) - np.asarray(true[0])).mean()
    return -10 * log10(max(error / (2**true.format.bits_per_sample - 1) ** 2, 1e-10))


def withhold(clip: vs.VideoNode, method: Method, k: int) -> Pairs:
    true = clip[: (min(FRAMES, clip.num_frames) - 1) // k * k + 1]
    made = method(true[::k], k)
    return [(made.get_frame(n), true.get_frame(n)) for n in range(true.num_frames) if n % k]


def mean(scores: Sequence[Scores]) -> Scores:
    return {name: fmean(score[name] for score in scores) for name in scores[0]}


class Judge:
    """PSNR on every withheld frame; LPIPS and HaarPSI on the centre of every fourth.

    LPIPS is also a training loss. HaarPSI is not, and so checks it.
    """

    def __init__(self) -> None:
        self._lpips = load_lpips()

    def score(self, pairs: Pairs) -> Scores:
        import piq

        looks = []
        with torch.inference_mode():
            for pair in pairs[::4]:
                a, b = map(_centre, pair)
                lpips = self._lpips(a, b, normalize=True)
                looks.append({"lpips": float(lpips), "haarpsi": float(piq.haarpsi(a, b))})
        return {"psnr": fmean(psnr(*pair) for pair in pairs), **mean(looks)}


def _centre(frame: vs.VideoFrame) -> Tensor:
    blank = vs.core.std.BlankClip(None, frame.width, frame.height, frame.format.id, length=1)
    clip = blank.std.ModifyFrame(blank, lambda n, f: frame)
    rgb = clip.resize.Bicubic(format=vs.RGB24, matrix_in=1)
    width, height = min(_CENTRE[0], rgb.width), min(_CENTRE[1], rgb.height)
    crop = rgb.std.CropAbs(width, height, (rgb.width - width) // 2, (rgb.height - height) // 2)
    planes = crop.get_frame(0)
    return torch.from_numpy(np.stack([np.asarray(planes[p]) for p in range(3)]))[None] / 255
