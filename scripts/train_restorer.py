"""Train the restorer on what the bundled network makes. docs/model-card.md has the command."""

import argparse
import time
from dataclasses import replace
from pathlib import Path

from train_arrays import read_all

from vs_diffuseslide.models.mivid.weights import load_weights
from vs_diffuseslide.models.restorer import RESTORER, Restorer, load_restorer
from vs_diffuseslide.runtime.devices import choose_device
from vs_diffuseslide.training.loop import Trainer
from vs_diffuseslide.training.motion_task import MotionTask
from vs_diffuseslide.training.perceptual import Perceptual
from vs_diffuseslide.training.recipe import RECIPES
from vs_diffuseslide.training.restorer_task import RestorerTask
from vs_diffuseslide.training.runs import Run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="searched at any depth for .mp4 files")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--start", type=Path, help="default: an untrained restorer")
    parser.add_argument("--trunk", type=Path, help="VGG16's convolutions, in place of a download")
    parser.add_argument("--rate", type=float, default=4e-3)
    parser.add_argument("--batch", type=int, default=20)
    parser.add_argument("--hd", type=int, default=12)
    args, device = parser.parse_args(), choose_device(None)
    recipe = replace(RECIPES["whole"], rate=args.rate, batch=args.batch, hd=args.hd)
    clips, hd_clips = (read_all(args.folder, 6, hd) for hd in (False, True))
    frozen = replace(recipe, perceptual=0)
    examples = Run(load_weights().to(device), clips, frozen, hd_clips=hd_clips).task
    assert isinstance(examples, MotionTask)
    restorer = (load_restorer(args.start) if args.start else Restorer()).to(device)
    task = RestorerTask(restorer, examples, recipe, Perceptual(args.trunk).to(device))
    trainer = Trainer(task, recipe, "restorer", capture=device.type == "cuda")
    losses, began = trainer.step(0), time.monotonic()
    while (progress := (time.monotonic() - began) / args.seconds) < 1:
        losses = trainer.step(progress)
    RESTORER.write(args.out, trainer.averaged, {})
    print(f"{trainer.steps} steps:", *(f"{name} {x:.5g}" for name, x in losses.items()))


if __name__ == "__main__":
    main()
