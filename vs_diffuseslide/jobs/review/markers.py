"""The doubtful moments as markers: an EDL as DaVinci Resolve writes them, or a table."""

import csv
from io import StringIO
from pathlib import Path

from ...errors import Refusal
from ...timeline.rates import rate_text
from ...timeline.timecode import FASTEST
from ..work import Work
from .report import MOST_NAMED, Finding, output_time, output_timecode, printable

_LONGEST_TITLE = 70
"""CMX 3600's limit."""
_HEADINGS = (
    "Rank", "Confidence", "Output timecode", "Output frame", "Output seconds",
    "Source frame before", "Source frame after", "Source position", "Source timecode", "Source",
)  # fmt: skip


def check_markers(work: Work) -> None:
    """What can be refused only once the output's rate is known."""
    rate = work.timeline.rate
    if work.job.markers and _is_edl(work.job.markers) and not (rate and 1 <= rate <= FASTEST):
        own = rate_text(rate)
        raise Refusal(
            f"an EDL needs a constant rate of 1 to {FASTEST} fps, and the output has {own}: "
            "write --markers to a .csv"
        )


def markers(work: Work, found: list[Finding], path: Path) -> bytes:
    """`found` is worst first."""
    return _edl(work, found) if _is_edl(path) else _table(work, found)


def _is_edl(path: Path) -> bool:
    return path.suffix.lower() == ".edl"


def _edl(work: Work, found: list[Finding]) -> bytes:
    """A marker is an event of one frame, and then a line with its note, colour, name and length."""
    title = printable(work.job.destination.name).replace("|", " ")[:_LONGEST_TITLE]
    drops = ";" in output_timecode(work, work.frames.start)
    lines = [f"TITLE: {title}", f"FCM: {'DROP' if drops else 'NON-DROP'} FRAME", ""]
    in_order = sorted(enumerate(found, 1), key=lambda ranked: ranked[1].doubt.n)
    for event, (rank, finding) in enumerate(in_order, 1):
        span = " ".join(output_timecode(work, finding.doubt.n + i) for i in (0, 1))
        colour = "Red" if rank <= MOST_NAMED else "Yellow"
        name = f"Worth a look {rank}, {finding.score}"
        lines += [
            f"{event:03}  001      V     C        {span} {span}  ",
            f"From {finding.name} |C:ResolveColor{colour} |M:{name} |D:1",
            "",
        ]
    return "".join(f"{line}\r\n" for line in lines).encode()


def _table(work: Work, found: list[Finding]) -> bytes:
    """Excel reads UTF-8 only after a byte order mark."""
    table = csv.writer(out := StringIO())
    table.writerow(_HEADINGS)
    for rank, finding in enumerate(found, 1):
        confidence, n = finding.doubt
        seconds = f"{float(output_time(work, n)):.3f}"
        output = output_timecode(work, n), n - work.frames.start, seconds
        source = *finding.pair, finding.at, finding.timecode, _as_text(work.job.source.name)
        table.writerow([rank, f"{confidence:.2f}", *output, *source])
    return out.getvalue().encode("utf-8-sig")


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, and in some locales splits at `;`."""
    parts = printable(cell).split(";")
    return ";".join("'" * x.lstrip(' "').startswith(tuple("=+-@")) + x for x in parts)
