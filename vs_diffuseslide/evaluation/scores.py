"""Full-reference metrics between a predicted frame and its target."""

from collections.abc import Callable, Sequence
from math import log10

import numpy as np
import torch
import vapoursynth as vs
from torch import Tensor
from torch.nn import functional as F

from ..errors import needing
from ..training.data.clips import centre
from ..training.losses.perceptual import Perceptual

type Scores = dict[str, float]
type Crop = Callable[[Tensor], Tensor]
"""Selects the part of a picture that the slow metrics, LPIPS and HaarPSI, are computed on."""

METRICS = {
    "psnr": "PSNR",
    "worst": "Worst 1%",
    "ssim": "SSIM",
    "lpips": "LPIPS",
    "haarpsi": "HaarPSI",
}
_CROP, _GRID, _PATCH = (256, 448), 32, 16


def luma(frame: vs.VideoFrame) -> Tensor:
    """From 0 to 1, at the frame's own depth."""
    form = frame.format
    planes = [torch.from_numpy(np.array(frame[p], np.float32)) for p in range(form.num_planes)]
    if form.color_family == vs.RGB:
        planes = [0.2126 * planes[0] + 0.7152 * planes[1] + 0.0722 * planes[2]]
    peak = 1 if form.sample_type == vs.FLOAT else 2**form.bits_per_sample - 1
    return planes[0][None, None] / peak


def rgb(frame: vs.VideoFrame) -> Tensor:
    """As (3, height, width) bytes. Untagged YUV is taken as BT.709."""
    blank = vs.core.std.BlankClip(None, frame.width, frame.height, frame.format.id, length=1)
    matrix = 0 if frame.format.color_family == vs.RGB else 1
    clip = blank.std.ModifyFrame(blank, lambda n, f: frame)
    planes = clip.resize.Bicubic(format=vs.RGB24, matrix_in=matrix).get_frame(0)
    return torch.from_numpy(np.stack([np.asarray(planes[p]) for p in range(3)]))


def psnr(prediction: vs.VideoFrame, target: vs.VideoFrame) -> float:
    """Luma PSNR in dB. Identical frames score 100."""
    return -10 * log10(max(float((luma(prediction) - luma(target)).square().mean()), 1e-10))


def central(picture: Tensor) -> Tensor:
    return centre(picture, _CROP)


def busiest(frames: Sequence[vs.VideoFrame]) -> Crop:
    """Where these frames change most. The centre of a large frame often holds no motion."""
    change = torch.cat([luma(frame) for frame in frames]).diff(dim=0).abs().mean(0)
    totals = F.avg_pool2d(F.avg_pool2d(change, _GRID), [n // _GRID for n in _CROP], 1)[0]
    top, left = (_GRID * n for n in divmod(int(totals.argmax()), totals.shape[1]))
    return lambda picture: picture[..., top : top + _CROP[0], left : left + _CROP[1]]


class Judge:
    """LPIPS is also a training loss. HaarPSI is not, and so checks it."""

    def __init__(self) -> None:
        with needing("train"):
            import piq
        self._piq, self._perceptual = piq, Perceptual()

    @torch.inference_mode()
    def score(self, prediction: vs.VideoFrame, target: vs.VideoFrame, crop: Crop | None) -> Scores:
        """Scores of luma and, given a `crop`, its LPIPS and HaarPSI."""
        lumas = [luma(frame).clamp(0, 1) for frame in (prediction, target)]
        scores = {"psnr": self._piq.psnr(*lumas), "ssim": self._piq.ssim(*lumas, downsample=False)}
        patches = F.avg_pool2d(torch.sub(*lumas).square(), _PATCH).flatten()
        scores["worst"] = -10 * (patches.topk(-(-len(patches) // 100)).values.mean() + 1e-8).log10()
        if crop:
            a, b = (crop(rgb(frame))[None] / 255 for frame in (prediction, target))
            scores["lpips"] = self._perceptual(a * 2 - 1, b * 2 - 1)[1]
            scores["haarpsi"] = self._piq.haarpsi(a, b)
        return {name: float(score) for name, score in scores.items()}
