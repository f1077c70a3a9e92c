"""One page of HTML that needs no other file: confidence over time, and the worst moments."""

from base64 import b64encode
from html import escape
from importlib.resources import files
from io import BytesIO
from string import Template

import numpy as np
from PIL import Image

from ...fixes.file import default_radius
from ..work import Work
from .pictures import MOST_SHOWN, Pictures, of_source, played
from .place import doubtful_place
from .report import Finding, counted, output_timecode, printable
from .summary import DOUBTFUL, Summary

_MOST_BARS = 600


def page(work: Work, summary: Summary, found: list[Finding], made: Pictures) -> bytes:
    """`found` is worst first."""
    job, fmt, shown = work.job, work.video.fmt, found[:MOST_SHOWN]
    # In order, so that the source is read forwards.
    sources = {n: of_source(work, n) for n in sorted({n for x in shown for n in x.pair})}
    ranked = list(enumerate(shown, 1))
    text = Template(_asset("page.html")).substitute(
        source=escape(printable(job.source.name)),
        destination=escape(printable(job.destination.name)),
        verdict=_verdict(summary),
        width=fmt.width,
        height=fmt.height,
        shape=f"{float(fmt.aspect):.5f}",
        bars=_bars(summary),
        threshold=f"{DOUBTFUL:.0%}",
        pins="".join(_pin(work, rank, x) for rank, x in ranked),
        first=output_timecode(work, work.frames[0]),
        last=output_timecode(work, work.frames[-1]),
        moments="".join(_moment(work, rank, x, sources, made) for rank, x in ranked),
        script=_asset("page.js"),
    )
    return text.encode()


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _verdict(summary: Summary) -> str:
    verdict = f"No frame has a confidence below {DOUBTFUL}, so there is no moment to show."
    if summary.moments:
        verdict = f"Confidence falls below {DOUBTFUL} at {counted(summary.moments, 'moment')}."
        verdict += f" These are the worst {MOST_SHOWN}." * (summary.moments > MOST_SHOWN)
    if unknown := int(np.isnan(summary.confidence).sum()):
        verdict += f" An earlier run left no score for {counted(unknown, 'frame')}, shown in grey."
    return verdict


def _bars(summary: Summary) -> str:
    """Each bar is the lowest confidence among its frames, so that one bad frame always shows."""
    scores = np.asarray(summary.confidence)
    bars = []
    for part in np.array_split(scores, min(len(scores), _MOST_BARS)):
        lowest = np.fmin.reduce(part)
        kind = "unknown" if np.isnan(lowest) else "low" if lowest < DOUBTFUL else "high"
        height = np.nan_to_num(lowest, nan=1)
        bars.append(f'<i class="{kind}" style="flex:{len(part)};height:{height:.0%}"></i>')
    return "".join(bars)


def _pin(work: Work, rank: int, finding: Finding) -> str:
    along = (finding.doubt.n - work.frames.start + 0.5) / len(work.frames)
    return f'<a href="#moment-{rank}" style="left:{along:.2%}" title="{finding.name}">{rank}</a>'


def _moment(work: Work, rank: int, finding: Finding, sources: Pictures, made: Pictures) -> str:
    worst, (first, second) = finding.doubt.n, finding.pair
    x, y = doubtful_place(sources[first], made[worst], sources[second])
    frames, fmt = played(work, worst), work.video.fmt
    return Template(_asset("moment.html")).substitute(
        rank=rank,
        name=finding.name.capitalize(),
        score=finding.score,
        at=finding.at,
        timecode=output_timecode(work, worst),
        place=f"--x:{x:.1%};--y:{y:.1%}",
        first=first,
        second=second,
        before=_inline(sources[first]),
        after=_inline(sources[second]),
        frames="".join(
            f'<img alt="Output frame {n - work.frames.start}" src="{_inline(made[n])}">'
            for n in frames
        ),
        worst=frames.index(worst),
        last=len(frames) - 1,
        radius=default_radius((fmt.height, fmt.width)),
        widest=max(fmt.width, fmt.height) // 3 + 1,
    )


def _inline(picture: Image.Image) -> str:
    picture.save(out := BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{b64encode(out.getvalue()).decode()}"
