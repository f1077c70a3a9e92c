"""The `vs-diffuseslide` command. Heavy libraries load only once the arguments are known good."""

import signal
import sys
from collections.abc import Sequence

from ..errors import Refusal
from .arguments import parse


def main(argv: Sequence[str] | None = None) -> int:
    # A polite kill unwinds like Ctrl-C, so that no partial file is left.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        job = parse(argv)
        from .commands import run

        run(job)
    except (Refusal, OSError) as error:
        print("vs-diffuseslide:", *str(error).splitlines(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("vs-diffuseslide: interrupted, and nothing was written", file=sys.stderr)
        return 130
    return 0
