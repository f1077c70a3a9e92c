"""The `vs-diffuseslide` command. Heavy libraries load only once the arguments are known good."""

__lazy_modules__ = ["tqdm", "vs_diffuseslide.cli.commands"]

import logging
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from .. import interrupts
from ..engine.settings import DRAFTS, Options, Settings
from ..errors import Refusal
from ..jobs.job import Job
from ..jobs.review.destinations import check_reports
from ..media.destination import check_destination
from ..media.options import Reading
from ..media.sequences import files_of
from ..media.write.codecs import STDOUT, EncoderOptions, TrackOptions
from ..timeline.rates import parse_fps, parse_positive
from .arguments import make_parser
from .commands import run
from .training import COMMANDS
from .values import FrameFile


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(record.getMessage(), file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    log = logging.getLogger("vs_diffuseslide")
    log.handlers = [_AboveTheBar()]
    try:
        args = make_parser().parse_args(argv)
        log.setLevel(logging.ERROR if args.quiet else logging.NOTSET)
        with interrupts.interruptible():
            COMMANDS.get(args.command, _convert)(args)
    except (Refusal, OSError) as error:
        print("vs-diffuseslide:", *str(error).splitlines(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("vs-diffuseslide: interrupted", file=sys.stderr)
        return interrupts.STATUS
    finally:
        log.setLevel(logging.NOTSET)
    return 0


def _convert(args: Namespace) -> None:
    job = _job(args)  # Before `run` is looked up, which imports torch.
    run(job, as_json=vars(args).get("json", False))


def _job(args: Namespace) -> Job:
    given = {name: value for name, value in vars(args).items() if value is not None}

    def made(kind: Any) -> Any:
        return kind(**{f.name: given[f.name] for f in fields(kind) if f.name in given})

    if (draft := given.get("draft", DRAFTS[0])) not in DRAFTS:
        if not files_of(Path(draft)):
            raise Refusal(f"draft must be {', '.join(DRAFTS)} or a video file, not {draft!r}")
        given |= {"draft": "clip", "draft_video": Path(draft)}
    if "sensitivity" in given:
        given["settings"] = Settings(cut_sensitivity=args.sensitivity)
    for name in given.keys() & {"fps", "source_fps"}:
        parse_fps(given[name])
    if "factor" in given:
        parse_positive("factor", args.factor)
    given |= {"options": made(Options), "reading": made(Reading), "request": made(EncoderOptions)}
    given["carrying"] = made(TrackOptions)
    given.setdefault("destination", Path())
    job: Job = made(Job)
    if job.command == "repair" and job.frames is None and not job.fixes:
        raise Refusal("repair needs --frames, or --fixes with regions or guides")
    if job.fixes and job.source.is_dir():
        raise Refusal(f"--fixes mends one video, and {job.source} is a folder: name a video")
    if job.command == "frame":
        if job.suffix != ".png":
            raise Refusal(f"a frame is exported as .png, and {job.destination} is not one")
        check_destination(job.destination, [job.source], job.overwrite)
    elif job.command == "inspect":
        job = replace(job, destination=Path(f"out.{args.to}"))
    elif job.command == "cuts":
        if job.suffix != STDOUT:
            check_destination(job.destination, job.inputs, job.overwrite)
    elif job.command in ("animate", "render") or (
        job.command not in ("check", "prepare") and not job.source.is_dir()
    ):
        job.check()
    lists = [x.path for x in given.values() if isinstance(x, FrameFile)]
    check_reports(job, job.inputs + lists)
    return job
