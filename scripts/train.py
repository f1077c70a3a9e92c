"""Train one of the bundled model's networks for a set time. docs/model-card.md has the recipe."""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import torch

from vs_diffuseslide.engine.devices import choose_device
from vs_diffuseslide.media.footage import read_clips
from vs_diffuseslide.models.mivid.weights import Networks, load_weights, save_weights
from vs_diffuseslide.training.denoiser_task import DenoiserTask
from vs_diffuseslide.training.loop import Task, train
from vs_diffuseslide.training.motion_task import MotionTask
from vs_diffuseslide.training.perceptual import load_lpips

VALIDATION = (
    "desert_car",
    "kids_jumping",
    "live_biker",
    "live_polevault",
    "sintel_climb",
    "street_bikes2",
)
"""Clips whose names start so are kept out of training, for tuning."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=["motion", "denoiser"])
    parser.add_argument("folder", type=Path, help=".mp4 files, each a single shot")
    parser.add_argument("--out", type=Path, required=True, help="rewritten as training goes")
    parser.add_argument("--start", type=Path, help="weights to go on from; default: random ones")
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--rate", type=float, default=1.5e-3, help="the peak learning rate")
    parser.add_argument("--tracking", action="store_true", help="motion: also learn on real clips")
    parser.add_argument("--lpips", type=float, default=0.0, help="denoiser: this loss's weight")
    parser.add_argument("--bfloat16", action="store_true", help="faster where the hardware has it")
    parser.add_argument("--device")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.out.exists() and not (args.start and args.out.samefile(args.start)):
        parser.error(f"{args.out} exists: name it as --start too, or choose another --out")

    torch.manual_seed(args.seed)
    torch.set_flush_denormal(True)
    device = choose_device(args.device)
    clips = [c for name, c in read_clips(args.folder).items() if not name.startswith(VALIDATION)]
    networks = (load_weights(args.start) if args.start else Networks()).to(device)
    kept = Networks()
    kept.load_state_dict(networks.state_dict())
    task: Task
    if args.network == "motion":
        task = MotionTask(networks.motion, clips, args.seed, args.tracking)
    else:
        lpips = load_lpips().to(device) if args.lpips else None
        task = DenoiserTask(networks.denoiser, networks.motion, clips, args.seed, lpips, args.lpips)

    seconds, recent = args.minutes * 60, defaultdict(list)
    for done in train(task, seconds=seconds, rate=args.rate, bfloat16=args.bfloat16):
        for name, loss in done.losses.items():
            recent[name].append(loss)
        if done.step % 100 == 0 or done.seconds >= seconds:
            kept.get_submodule(args.network).load_state_dict(done.averaged.state_dict())
            save_weights(kept, args.out)
            losses = ", ".join(f"{name} {fmean(values):.3f}" for name, values in recent.items())
            print(f"step {done.step}, {done.seconds / 60:.1f} min: {losses}", flush=True)
            recent.clear()


if __name__ == "__main__":
    main()
