"""Train the network that finds titles which switch. docs/model-card.md has the command."""

import argparse
from dataclasses import replace
from pathlib import Path
from random import Random

from train_arrays import read

from vs_diffuseslide.models.mivid.network import Network
from vs_diffuseslide.models.mivid.weights import load_weights
from vs_diffuseslide.models.switches import SwitchNet
from vs_diffuseslide.training.loop import Trainer
from vs_diffuseslide.training.recipe import RECIPES
from vs_diffuseslide.training.tasks.switches import Example, SwitchTask, example


def made_from(folder: Path, count: int) -> list[Example]:
    """`count` examples from each file. One that is HD keeps its own scale."""
    network, rng, made = load_weights(), Random(0), []
    assert isinstance(network, Network)
    for path in sorted(folder.rglob("*.mp4")):
        if clips := read(path, 2, hd=True) or read(path, 2):
            made += [example(rng, rng.choice(clips)[:, 0], network) for _ in range(count)]
    return made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="searched at any depth for .mp4 files")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--examples", type=int, default=40, help="from each file, of 0.6 MB each")
    parser.add_argument("--start", type=Path, help="default: an untrained network")
    args = parser.parse_args()
    network = SwitchNet.load(args.start) if args.start else SwitchNet()
    task = SwitchTask(network, made_from(args.folder, args.examples))
    trainer = Trainer(task, replace(RECIPES["motion"], rate=3e-3), "switches")
    for step in range(args.steps):
        trainer.step(step / args.steps)
    SwitchNet.FORMAT.write(args.out, trainer.averaged, {})


if __name__ == "__main__":
    main()
