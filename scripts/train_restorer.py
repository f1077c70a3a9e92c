"""Train the restorer on what the bundled network makes. docs/model-card.md has the command."""

import argparse
from dataclasses import replace
from pathlib import Path
from random import Random

import torch
from train_arrays import read_all

from vs_diffuseslide.models.mivid.weights import load_weights
from vs_diffuseslide.models.restorer import Restorer
from vs_diffuseslide.ops.pairs import mapped
from vs_diffuseslide.runtime.devices import choose_device
from vs_diffuseslide.training.loop import Trainer
from vs_diffuseslide.training.losses.perceptual import Perceptual
from vs_diffuseslide.training.recipe import RECIPES
from vs_diffuseslide.training.run import Run
from vs_diffuseslide.training.tasks.motion import MotionTask
from vs_diffuseslide.training.tasks.restorer import Prediction, RestorerTask

_EXAMPLES = replace(RECIPES["denoiser"], batch=8, hd=4, perceptual=0, steps=1000)


def made_from(folder: Path, count: int, device: torch.device) -> list[Prediction]:
    """Batches at the three scales at which the network works: 1, 1.35 and, with HD footage, 2."""
    clips, hd_clips = (read_all(folder, 2, hd) for hd in (False, True))
    made: list[Prediction] = []
    for seed, (shrink, size) in enumerate(((1, (160, 224)), (1.35, (216, 304)))):
        recipe = replace(_EXAMPLES, shrink=shrink, size=size, seed=seed)
        task = Run(load_weights().to(device), clips, recipe, hd_clips=hd_clips).task
        assert isinstance(task, MotionTask)
        for n in range(count):
            draws = task.draw(Random(len(made)), 8 * n)  # A new clip comes every 8 steps.
            made += task.syntheses(mapped(lambda x: x.to(device), draws))
    return made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="searched at any depth for .mp4 files")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument(
        "--batches", type=int, default=60, help="that it learns from, at each scale"
    )
    parser.add_argument("--start", type=Path, help="default: an untrained restorer")
    args, device = parser.parse_args(), choose_device(None)
    restorer = (Restorer.load(args.start) if args.start else Restorer()).to(device)
    made = made_from(args.folder, args.batches, device)
    task = RestorerTask(restorer, made, Perceptual().to(device))
    trainer = Trainer(task, replace(_EXAMPLES, rate=4e-3), "restorer")
    for step in range(args.steps):
        trainer.step(step / args.steps)
    Restorer.FORMAT.write(args.out, trainer.averaged, {})


if __name__ == "__main__":
    main()
