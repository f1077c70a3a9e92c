"""Train for a given time on a machine that has torch and OpenCV, but no VapourSynth.

It is the loop of `vs-diffuseslide train`. docs/model-card.md has the commands.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch

from vs_diffuseslide.models.mivid.paper import Published
from vs_diffuseslide.models.mivid.weights import load_weights, save_weights
from vs_diffuseslide.ops.canvas import working_size
from vs_diffuseslide.runtime.devices import choose_device
from vs_diffuseslide.training.data.clips import (
    HD_LINES,
    HD_PIXELS,
    LARGEST,
    LONGEST,
    Clip,
    busiest_tile,
)
from vs_diffuseslide.training.recipe import RECIPES
from vs_diffuseslide.training.run import Run, untrained

_TO_YUV = np.array(
    [[24.966, 128.553, 65.481, 16], [112, -74.203, -37.797, 128], [-18.214, -93.786, 112, 128]]
) / [255, 255, 255, 1]
"""It undoes OpenCV's conversion to BGR."""


def read(path: Path, most: int, hd: bool = False) -> list[Clip]:
    """Up to `most` clips, spread evenly, so that one long film does not outweigh the rest.

    With `hd` they are tiles at their own scale, and a file that is not HD has none.
    """
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        if hd and min(frame.shape[:2]) < HD_LINES:
            return []
        size = working_size(frame.shape[:2], HD_PIXELS if hd else LARGEST[0] * LARGEST[1], 1)
        small = cv2.resize(frame, size[::-1], interpolation=cv2.INTER_AREA)
        frames.append(cv2.transform(small, _TO_YUV))
    if not frames:
        print(f"Skipped: OpenCV cannot read {path}")
        return []
    parts = np.array_split(range(len(frames)), -(-len(frames) // LONGEST))
    chosen = sorted({n * len(parts) // most for n in range(most)})
    clips = (
        torch.from_numpy(np.stack([frames[i] for i in parts[n]])).permute(0, 3, 1, 2)
        for n in chosen
    )
    return [busiest_tile(clip) if hd else clip for clip in clips]


def read_all(folder: Path, most: int, hd: bool = False) -> list[Clip]:
    with ThreadPoolExecutor() as pool:
        found = pool.map(lambda path: read(path, most, hd), sorted(folder.rglob("*.mp4")))
        return [clip for each in found for clip in each]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="searched at any depth for .mp4 files")
    parser.add_argument("--out", type=Path, required=True, help="rewritten every half minute")
    parser.add_argument("--seconds", type=float, required=True, help="of steps, after compiling")
    parser.add_argument("--config", choices=RECIPES, default="whole")
    parser.add_argument("--start", type=Path, help="default: random weights")
    parser.add_argument("--widths", type=int, nargs=4, help="of a new network, for --config paper")
    parser.add_argument("--trunk", type=Path, help="VGG16's convolutions, in place of a download")
    parser.add_argument("--clips", type=int, default=12, help="the most from one file")
    parser.add_argument("--size", type=int, nargs=2)
    for name in ("rate", "shrink", "perceptual", "critic"):
        parser.add_argument(f"--{name}", type=float)
    for name in ("batch", "hd", "seed"):
        parser.add_argument(f"--{name}", type=int)
    about = "for motion or denoiser: teach drawn scenes, and stay like these weights on footage"
    parser.add_argument("--anchor", type=Path, help=about)
    parser.add_argument("--bfloat16", action="store_true", help="a GPU uses it unasked")
    args, began = parser.parse_args(), time.monotonic()
    args.size = args.size and tuple(args.size)
    given = {k: v for k, v in vars(args).items() if v is not None and hasattr(RECIPES["whole"], k)}
    recipe = replace(RECIPES[args.config], **given)
    clips = read_all(args.folder, args.clips)
    hd_clips = read_all(args.folder, args.clips, hd=True) if recipe.hd else []
    network = load_weights(args.start) if args.start else untrained(recipe)
    network = Published(args.widths, cues=True) if args.widths else network
    device = choose_device(None)
    anchor = load_weights(args.anchor).to(device) if args.anchor else None
    torch.backends.cudnn.benchmark = True
    run = Run(
        network.to(device),
        clips,
        recipe,
        trunk=args.trunk,
        hd_clips=hd_clips,
        anchor=anchor,
    )
    print(f"{len(clips)} clips read at {time.monotonic() - began:.0f} s", flush=True)
    run.step(0)
    print(f"first step taken at {time.monotonic() - began:.0f} s", flush=True)
    began = saved = time.monotonic()
    while (progress := (time.monotonic() - began) / args.seconds) < 1:
        run.step(progress)
        if time.monotonic() - saved > 30:
            save_weights(run.result(), args.out, torch.float16)
            saved, losses = time.monotonic(), run.losses[-1] if run.losses else {}
            told = (f"{name} {value:.5g}" for name, value in losses.items())
            print(f"{(saved - began) / run.steps * 1e3:.1f} ms a step:", *told, flush=True)
    save_weights(run.result(), args.out, torch.float16)
    print(f"{run.steps} steps", flush=True)


if __name__ == "__main__":
    main()
