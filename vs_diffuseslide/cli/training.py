"""The commands that train and score weights, and their flags."""

__lazy_modules__ = [
    "vs_diffuseslide.evaluation.command",
    "vs_diffuseslide.evaluation.withheld",
    "vs_diffuseslide.jobs.learning.adapt",
    "vs_diffuseslide.jobs.learning.train",
    "vs_diffuseslide.jobs.stdin",
]

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import fields, replace
from math import isfinite
from pathlib import Path

from ..engine.settings import PRESETS, Options
from ..errors import Refusal
from ..evaluation.command import evaluate
from ..evaluation.withheld import Protocol
from ..jobs.learning.adapt import adapt_to
from ..jobs.learning.train import Training, train
from ..jobs.stdin import as_file
from ..media.destination import check_destination
from ..training.recipe import ADAPTING, MASKINGS, RECIPES, Recipe

type AddCommand = Callable[[str, str, str], ArgumentParser]

DEVICE = "such as cpu or cuda:1; default: the best one present"


def add_commands(add: AddCommand) -> None:
    command = add("train", "train on your own footage", "a folder of videos or numbered pictures")
    _add_learning(command)
    about = (
        "the bundled model's denoiser (default), its flow, the whole of it, or MiVID as published"
    )
    command.add_argument("--config", choices=RECIPES, default="denoiser", help=about)
    command.add_argument("--steps", type=int, help="default: 4000, or 20000 for whole and paper")
    command.add_argument("--rate", type=float, help="the peak learning rate")
    command.add_argument("--batch", type=int, help="for each process")
    about = "more examples for each batch, from HD footage at its own scale; default: 0"
    command.add_argument("--hd", type=int, metavar="COUNT", help=about)
    about = "the weight of a critic, as a share of LPIPS's, such as 0.6; default: 0"
    command.add_argument("--critic", type=float, metavar="WEIGHT", help=about)
    command.add_argument("--masking", choices=MASKINGS, help="default: hybrid, their union")
    command.add_argument("--from-scratch", action="store_true", help="start from random weights")
    about = "clips to keep out of training, such as 'beach*'; default: one in twenty"
    command.add_argument("--validation", nargs="+", default=(), metavar="NAME", help=about)
    command.add_argument("--bfloat16", action="store_true", help="faster on hardware that has it")
    command.add_argument("--restart", action="store_true", help="discard an unfinished run")

    command = add("adapt", "fit the bundled model to one clip", "a video or numbered pictures")
    _add_learning(command)
    command.add_argument("--minutes", type=float, default=5.0, help="default: 5")

    command = add("evaluate", "score presets and weights on frames withheld", "a clip or a folder")
    command.add_argument("--preset", nargs="+", choices=PRESETS, default=["standard"])
    about = "files to score; the word bundled stands for the model's own"
    command.add_argument("--weights", nargs="+", default=["bundled"], help=about)
    about = "keep one frame in this many; default: 2"
    test = command.add_mutually_exclusive_group()
    test.add_argument("--factor", nargs="+", type=int, help=about)
    command.add_argument("--first", type=int, default=0, help="the frame to start at; default: 0")
    command.add_argument("--frames", type=int, default=25, help="of each clip; default: 25")
    about = "the MiVID paper's test: from the ends of each 7 frames, make the centre one"
    test.add_argument("--centre", action="store_true", help=about)
    about = "also score other tools' renders of the kept frames"
    command.add_argument("--render", nargs="+", type=Path, default=[], metavar="FILE", help=about)
    about = "also measure detail and smoothness in 8x slow motion"
    command.add_argument("--playback", action="store_true", help=about)
    command.add_argument("--json", type=Path, metavar="FILE", help="write every score")
    command.add_argument("--report", type=Path, metavar="FILE", help="write a page of HTML")
    command.add_argument("--overwrite", action="store_true", help="replace those if they exist")
    command.add_argument("--device", help=DEVICE)


def _add_learning(command: ArgumentParser) -> None:
    command.add_argument("--out", type=Path, required=True, help="the .safetensors file to write")
    command.add_argument("--overwrite", action="store_true", help="replace it if it exists")
    command.add_argument("--start", type=Path, metavar="WEIGHTS", help="weights to go on from")
    about = "scales the VGG and LPIPS losses; 0 needs no download"
    command.add_argument("--perceptual", type=float, help=about)
    command.add_argument("--seed", type=int)
    command.add_argument("--device", help=DEVICE)


def _changed(recipe: Recipe, args: Namespace) -> Recipe:
    given = {field.name: vars(args).get(field.name) for field in fields(Recipe)}
    return replace(recipe, **{name: value for name, value in given.items() if value is not None})


def _train(args: Namespace) -> None:
    recipe = _changed(RECIPES[args.config], args)
    if not args.source.is_dir():
        raise Refusal(f"{args.source} is not a folder. For one clip, use adapt")
    if args.start and args.from_scratch:
        raise Refusal("give --start or --from-scratch, not both")
    _check_out(args)
    train(
        Training(
            args.source,
            args.out,
            recipe,
            args.start,
            args.from_scratch,
            args.validation,
            args.device,
            args.restart,
        )
    )


def _adapt(args: Namespace) -> None:
    if not (isfinite(args.minutes) and args.minutes > 0):
        raise Refusal(f"--minutes must be above 0, not {args.minutes}")
    _check_out(args)
    recipe = _changed(ADAPTING, args)
    with as_file(args.source) as source:
        adapt_to(source, args.out, args.start, args.minutes * 60, recipe, args.device)


def _check_out(args: Namespace) -> None:
    if args.out.suffix != ".safetensors":
        raise Refusal(f"--out must name a .safetensors file, not {args.out}")
    check_destination(args.out, [args.source], args.overwrite)


def _evaluate(args: Namespace) -> None:
    factors = [6] if args.centre else args.factor or [2]
    if min(factors) < 2 or args.first < 0:
        raise Refusal("--factor must be 2 or more, and --first 0 or more")
    if args.frames <= max(factors):
        raise Refusal(f"--frames must be at least {max(factors) + 1} for this test")
    if args.json and args.report and args.json.resolve() == args.report.resolve():
        raise Refusal("--json and --report must be different files")
    if args.render and (args.centre or len(factors) > 1 or args.source.is_dir()):
        raise Refusal("--render is for one clip at one --factor")
    for path in filter(None, (args.json, args.report)):
        check_destination(
            path, [args.source, *map(Path, args.weights), *args.render], args.overwrite
        )
    methods = {
        (preset if weights == "bundled" else f"{weights}, {preset}"): Options(
            weights=None if weights == "bundled" else weights, preset=preset, device=args.device
        )
        for weights in args.weights
        for preset in args.preset
    }
    frames = range(args.first, args.first + args.frames)
    protocols = [Protocol(factor, frames, args.centre) for factor in factors]
    with as_file(args.source) as source:
        evaluate(source, methods, protocols, args.json, args.report, args.render, args.playback)


COMMANDS = {"train": _train, "adapt": _adapt, "evaluate": _evaluate}
