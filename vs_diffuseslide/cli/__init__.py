"""The `vs-diffuseslide` command. Heavy libraries load only once the arguments are known good."""

import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from ..engine.settings import DRAFTS, Options
from ..errors import Refusal
from ..media.codecs import check_request
from ..media.destination import check_destination
from ..timeline.rates import parse_fps, parse_positive
from .arguments import make_parser


def main(argv: Sequence[str] | None = None) -> int:
    # A polite kill unwinds like Ctrl-C, so that no partial file is left.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        args = make_parser().parse_args(argv)
        options = _checked(args)
        from .commands import run

        run(args, options)
    except (Refusal, OSError) as error:
        print("vs-diffuseslide:", *str(error).splitlines(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("vs-diffuseslide: interrupted, and nothing was written", file=sys.stderr)
        return 130
    return 0


def _checked(args: Namespace) -> Options:
    """Every check that needs no decoding."""
    given = {name: value for name, value in vars(args).items() if value is not None}
    sources = [args.source, given.get("protect", args.source)]
    if (draft := given.get("draft", DRAFTS[0])) not in DRAFTS:
        if not Path(draft).is_file():
            raise Refusal(f"draft must be {', '.join(DRAFTS)} or a video file, not {draft!r}")
        sources.append(Path(draft))
        given["draft"] = "clip"
    options = Options(**{f.name: given[f.name] for f in fields(Options) if f.name in given})
    if "fps" in given:
        parse_fps(args.fps)
    if "factor" in given:
        parse_positive("factor", args.factor)
    if "destination" in args:
        check_destination(args.destination, sources, args.overwrite)
    if "codec" in args:
        check_request(args.destination.suffix.lower(), args.codec)
    return options
