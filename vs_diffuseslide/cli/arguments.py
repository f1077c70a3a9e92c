"""The command's arguments, and every check of them that needs no decoding."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NoReturn

from ..engine.settings import CUTS, DRAFTS, MODELS, PRESETS, Options
from ..errors import Refusal
from ..media.codecs import CODECS, CONTAINERS, check_request
from ..media.destination import check_destination
from ..timeline.rates import parse_fps, parse_positive


@dataclass(frozen=True)
class Job:
    source: Path
    destination: Path
    factor: str | None
    fps: str | None
    codec: str | None
    overwrite: bool
    options: Options


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(message)


def parse(argv: Sequence[str] | None) -> Job:
    parser = _Parser(prog="vs-diffuseslide", description="Change a video's frame rate.")
    commands = parser.add_subparsers(dest="command", required=True)
    about = "raise a video's frame rate, keeping its length, sound and tags"
    command = commands.add_parser("interpolate", help=about, description=about)
    command.add_argument("source", metavar="IN", type=Path, help="a video file")
    command.add_argument("destination", metavar="OUT", type=Path, help=", ".join(CONTAINERS))
    rate = command.add_mutually_exclusive_group(required=True)
    rate.add_argument("--fps", help="the new rate, such as 60, 59.94 or 60000/1001")
    rate.add_argument("--factor", help="output frames per source frame, such as 2 or 5/2")
    command.add_argument("--codec", choices=CODECS, help="default: one that suits IN and OUT")
    command.add_argument("--overwrite", action="store_true", help="replace OUT if it exists")
    command.add_argument("--model", choices=MODELS, help="default: mivid, which is built in")
    command.add_argument("--weights", help="a weights file in place of the model's own")
    command.add_argument("--preset", choices=PRESETS, help="default: standard")
    command.add_argument("--draft", choices=DRAFTS, help="the first guess; default: the preset's")
    command.add_argument("--cuts", choices=CUTS, help="default: hold the last frame of a shot")
    command.add_argument("--device", help="such as cpu or cuda:1; default: the best one present")
    command.add_argument("--seed", type=int, help="keys the sampler's noise; default: 0")
    args = parser.parse_args(argv)

    given = {field.name: getattr(args, field.name, None) for field in fields(Options)}
    options = Options(**{name: value for name, value in given.items() if value is not None})
    if args.fps is not None:
        parse_fps(args.fps)
    if args.factor is not None:
        parse_positive("factor", args.factor)
    check_destination(args.destination, args.source, args.overwrite)
    check_request(args.destination.suffix.lower(), args.codec)
    return Job(
        args.source, args.destination, args.factor, args.fps, args.codec, args.overwrite, options
    )
