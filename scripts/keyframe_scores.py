"""The DiffuseSlide paper's table: how far each method moves the keyframes it was given.

For each picture the model generates keyframes. Each method raises their rate, with the finish off
so that it repaints them, and they are compared with what they were. FVD is left out.
Needs the `benchmark` extra.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import piq
import torch
import vapoursynth as vs
from torch import Tensor

from vs_diffuseslide import Settings, animate
from vs_diffuseslide.models.diffusion.catalogue import BACKBONES


def methods(model: str) -> dict[str, Settings]:
    paper = Settings(finish=False)
    return {
        "direct inference": replace(paper, steps=BACKBONES[model].steps, reinjections=0, window=0),
        "linear blend": replace(paper, steps=0),
        "no windows": replace(paper, window=0),
        "no re-injection": replace(paper, reinjections=0),
        "DiffuseSlide": paper,
    }


def pictures(clip: vs.VideoNode) -> Tensor:
    frames = [[np.array(frame[plane]) for plane in range(3)] for frame in clip.frames()]
    return torch.from_numpy(np.array(frames)) / 255


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--model", choices=BACKBONES, default="svd")
    parser.add_argument("--weights", help="a folder or hub id; default: the model's own")
    parser.add_argument("--prompt", default="")
    parser.add_argument("--factors", type=int, nargs="+", choices=range(2, 9), default=[2, 4])
    parser.add_argument("--device")
    args = parser.parse_args()
    logging.getLogger("vs_diffuseslide").addFilter(lambda record: "download" in record.msg)

    def clip(path: Path, factor: int, settings: Settings | None = None) -> vs.VideoNode:
        shared = {name: getattr(args, name) for name in ("model", "weights", "prompt", "device")}
        return animate(path, factor, preset="paper", settings=settings, **shared)

    keyframes = {path: pictures(clip(path, 1)) for path in args.pictures}
    print("| Method |", *(f"PSNR {k}x | SSIM {k}x |" for k in args.factors))
    print("| --- " * (1 + 2 * len(args.factors)) + "|")
    for name, settings in methods(args.model).items():
        cells = []
        for k in args.factors:
            pairs = (
                (pictures(clip(path, k, settings)[::k]), keys) for path, keys in keyframes.items()
            )
            scores = [
                (float(piq.psnr(*pair)), float(torch.as_tensor(piq.ssim(*pair)))) for pair in pairs
            ]
            psnr, ssim = map(fmean, zip(*scores, strict=True))
            cells.append(f"{psnr:.2f} | {ssim:.3f} |")
        print(f"| {name} |", *cells, flush=True)


if __name__ == "__main__":
    main()
