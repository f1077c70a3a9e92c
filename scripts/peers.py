"""The interpolators that the benchmark compares against, each as a `Method`."""

import subprocess
from fractions import Fraction
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import torch
import vapoursynth as vs
from numpy.typing import NDArray
from rife import RifeNetwork
from torch import Tensor

from vs_diffuseslide.filters.arrays import clip_of

RIFE = "RIFE 4.25"


def blend(clip: vs.VideoNode, k: int) -> vs.VideoNode:
    following = clip[1:] + clip[-1]
    return vs.core.std.Interleave([clip.std.Merge(following, [j / k]) for j in range(k)])


def raw_video(clip: vs.VideoNode) -> bytes:
    """A clip of three planes, as the ffmpeg program reads it with `-f rawvideo`."""
    return b"".join(np.asarray(frame[p]).tobytes() for frame in clip.frames() for p in range(3))


def minterpolate(clip: vs.VideoNode, k: int) -> vs.VideoNode:
    """The ffmpeg program's filter, on 8-bit 4:2:0. It runs whole at the first request."""
    width, height = clip.width, clip.height

    @cache
    def made() -> NDArray[np.uint8]:
        raw = raw_video(clip + clip[-1] * 2)  # It drops its last frames.
        settings = "mi_mode=mci:mc_mode=aobmc:me_mode=bidir:vsbmc=1"
        command = (
            f"ffmpeg -v error -f rawvideo -pix_fmt yuv420p -s {width}x{height} -r 1 -i - "
            f"-vf minterpolate=fps={k}:{settings} -f rawvideo -"
        )
        out = subprocess.run(command.split(), input=raw, capture_output=True, check=True).stdout
        return np.frombuffer(out, np.uint8).reshape(-1, width * height * 3 // 2)

    def planes(n: int) -> list[NDArray[np.uint8]]:
        luma, chroma = np.split(made()[min(n, len(made()) - 1)], [width * height])
        return [luma.reshape(height, width), *chroma.reshape(2, height // 2, width // 2)]

    return clip_of(vs.core.std.Interleave([clip] * k), planes)


def mvtools(clip: vs.VideoNode, k: int) -> vs.VideoNode:
    mv = vs.core.mv
    levels = mv.Super(clip, pel=2)
    backward, forward = (mv.Analyse(levels, isb=isb, blksize=16, overlap=8) for isb in (1, 0))
    rate = Fraction(clip.fps_num, clip.fps_den) * k
    return mv.FlowFPS(clip, levels, backward, forward, num=rate.numerator, den=rate.denominator)


class Rife:
    """RIFE 4.25 as vs-rife runs it: on float RGB padded to a multiple of 64, with each frame
    encoded once, and at half scale above 1440p."""

    def __init__(self, weights: Path) -> None:
        self._weights = weights

    def __call__(self, clip: vs.VideoNode, k: int) -> vs.VideoNode:
        rgb, size = clip.resize.Bicubic(format=vs.RGBS, matrix_in=1), (clip.height, clip.width)
        network = RifeNetwork(size, self._weights)

        @lru_cache(4)
        def encoded(n: int) -> tuple[Tensor, Tensor]:
            frame = rgb.get_frame(min(n, len(clip) - 1))
            return network.encode(torch.from_numpy(np.array([frame[p] for p in range(3)]))[None])

        @torch.inference_mode()
        def planes(n: int) -> list[NDArray[np.float32]]:
            return list(network(encoded(n // k), encoded(n // k + 1), n % k / k)[0].numpy())

        made = clip_of(vs.core.std.Interleave([rgb] * k), planes)
        made = made.resize.Bicubic(format=clip.format.id, matrix=1)
        return vs.core.std.Interleave([clip, *(made[j::k] for j in range(1, k))])
