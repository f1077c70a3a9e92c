"""The command's arguments, and every check of them that needs no decoding."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NoReturn

from ..engine.settings import CUTS, DRAFTS, MODELS, PRESETS, Options, Settings
from ..errors import Refusal, require_choice
from ..media.codecs import CODECS, CONTAINERS, check_request
from ..media.destination import check_destination
from ..models.catalogue import BACKBONES
from ..timeline.rates import parse_fps, parse_positive


@dataclass(frozen=True)
class Job:
    command: str
    source: Path
    destination: Path
    factor: str | None
    fps: str | None
    codec: str | None
    overwrite: bool
    options: Options


@dataclass(frozen=True)
class Check:
    source: Path
    options: Options


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(message)


def parse(argv: Sequence[str] | None) -> Job | Check:
    args = _parser().parse_args(argv)
    given = {field.name: getattr(args, field.name, None) for field in fields(Options)}
    given["settings"] = _settings(args.settings)
    options = Options(**{name: value for name, value in given.items() if value is not None})
    if args.command == "check":
        return Check(args.source, options)
    if args.fps is not None:
        parse_fps(args.fps)
    if args.factor is not None:
        parse_positive("factor", args.factor)
    check_destination(args.destination, args.source, args.overwrite)
    check_request(args.destination.suffix.lower(), args.codec)
    return Job(**{f.name: getattr(args, f.name) for f in fields(Job)[:-1]}, options=options)


def _parser() -> _Parser:
    parser = _Parser(prog="vs-diffuseslide", description="Change a video's frame rate.")
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, about: str, source: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=about, description=about)
        command.add_argument("source", metavar="IN", type=Path, help=source)
        return command

    command = add(
        "interpolate",
        "raise a video's frame rate, keeping its length, sound and tags",
        "a video file",
    )
    _add_output(command, needs_rate=True)
    _add_model(command, MODELS)
    command.add_argument("--cuts", choices=CUTS, help="default: hold the last frame of a shot")
    command = add(
        "animate", "generate a clip from one picture, by default at factor 4", "a picture file"
    )
    _add_output(command, needs_rate=False)
    _add_model(command, list(BACKBONES))
    command = add(
        "check",
        "test a pretrained model against diffusers, and score it",
        "a video that opens with one moving shot",
    )
    _add_model(command, list(BACKBONES))
    return parser


def _add_output(command: argparse.ArgumentParser, needs_rate: bool) -> None:
    command.add_argument("destination", metavar="OUT", type=Path, help=", ".join(CONTAINERS))
    rate = command.add_mutually_exclusive_group(required=needs_rate)
    rate.add_argument("--fps", help="the new rate, such as 60, 59.94 or 60000/1001")
    rate.add_argument("--factor", help="output frames per source frame, such as 2 or 5/2")
    command.add_argument("--codec", choices=CODECS, help="default: one that suits IN and OUT")
    command.add_argument("--overwrite", action="store_true", help="replace OUT if it exists")


def _add_model(command: argparse.ArgumentParser, models: Sequence[str]) -> None:
    command.add_argument("--model", choices=models, default=models[0], help="default: %(default)s")
    command.add_argument("--weights", help="a file, folder or hub id in place of the model's own")
    command.add_argument("--preset", choices=PRESETS, help="default: standard")
    command.add_argument("--draft", choices=DRAFTS, help="the first guess; default: the preset's")
    command.add_argument("--prompt", help="what the picture shows, for i2vgen")
    command.add_argument("--device", help="such as cpu or cuda:1; default: the best one present")
    command.add_argument("--seed", type=int, help="keys the sampler's noise; default: 0")
    command.add_argument("--settings", help="override the preset, as in steps=4,curves=false")


def _settings(text: str | None) -> Settings | None:
    if text is None:
        return None
    values = {}
    for part in text.split(","):
        name, _, value = map(str.strip, part.partition("="))
        require_choice("each setting", name, [field.name for field in fields(Settings)])
        try:
            values[name] = json.loads(value.lower())
        except ValueError:
            raise Refusal(
                f"settings: {name} needs a value such as 2, 0.5 or true, not {value!r}"
            ) from None
    return Settings(**values)
