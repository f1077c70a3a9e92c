"""The doubtful moments in the user's terms: source frames, timecode, and what to try."""

from dataclasses import dataclass
from fractions import Fraction

from ...timeline import Repaired
from ...timeline.timecode import moved
from ..work import Work
from .summary import MOST_KEPT, Doubt, Summary

MOST_NAMED = 5


@dataclass(frozen=True)
class Finding:
    """Source frames have the numbers that the user gives in a fixes file."""

    doubt: Doubt
    pair: tuple[int, int]
    """The two source frames that it was made from."""
    at: str
    """Where it lies among the source's frames, such as 41.5."""
    timecode: str
    """The source's, at the first of the pair. Numbered pictures have none."""

    @property
    def name(self) -> str:
        label = f" ({self.timecode})" * bool(self.timecode)
        return f"source frames {self.pair[0]} and {self.pair[1]}{label}"

    @property
    def score(self) -> str:
        return f"confidence {self.doubt.confidence:.2f}"


def findings(work: Work, summary: Summary) -> list[Finding]:
    """Worst first."""
    repeated = summary.repeated()
    return [_finding(work, doubt, repeated) for doubt in summary.worst(MOST_KEPT)]


def _finding(work: Work, doubt: Doubt, repeated: set[int]) -> Finding:
    timeline, video = work.timeline, work.video
    moment = timeline.moment(doubt.n)
    before, after = moment.source_index, moment.source_index + 1
    while before in repeated:
        before -= 1
    while after in repeated and timeline.frame(after + 1) is not None:
        after += 1
    if timeline.frame(after) is None:
        before, after = max(before - 1, 0), before
    first, second = (timeline.frame(index) or 0 for index in (before, after))
    place = moment.place
    if isinstance(timeline, Repaired):  # It counts the dropped frames that it puts back.
        first, second, own = map(timeline.source_of, (first, second, doubt.n))
        start, end = timeline.output_of(own), timeline.output_of(own + 1)
        place = own + Fraction(doubt.n - start, end - start)
    return Finding(
        doubt,
        (video.first_number + first, video.first_number + second),
        f"{float(video.first_number + place):.3f}".rstrip("0").rstrip("."),
        video.timecode_at(video.timestamps[first]) if video.probe else "",
    )


def worth_a_look(work: Work, summary: Summary) -> list[str]:
    """The few worst moments, worst first, and what to try."""
    job = work.job
    if not summary.moments:
        return []
    if job.command in ("render", "animate"):  # Neither has source frames that the user can name.
        advice = []
        named = [
            f"output frame {n - work.frames.start} ({timecode(output_time(work, n))}), "
            f"confidence {confidence:.2f}"
            for confidence, n in summary.worst(MOST_NAMED)
        ]
    else:
        worst = findings(work, summary)[:MOST_NAMED]
        named, advice = [f"{x.name}, {x.score}" for x in worst], _advice(work, worst[0])
    rest = summary.moments - len(named)
    more = [f"and {counted(rest, 'less doubtful moment')}"] * bool(rest)
    return [*(f"Worth a look: {name}" for name in named), *more, *advice]


def _advice(work: Work, worst: Finding) -> list[str]:
    ways = [] if work.job.review else ["add --review review.html"]
    if not isinstance(work.timeline, Repaired):
        flags = f" --preset {work.options.preset}" * (work.options.preset != "standard")
        flags += " with the same --fixes" * bool(work.job.fixes)
        ways.append(f"run vs-diffuseslide frame IN {worst.at} OUT.png{flags}")
    return [
        *[f"To see the worst, {', or '.join(ways)}"] * bool(ways),
        "To mend one, give --fixes fixes.toml with a [[track]], a [[guide]] or a [[range]]",
    ]


def rebuilt(work: Work) -> str:
    """The output frames that a repair makes anew."""
    assert isinstance(work.timeline, Repaired)
    first, damaged = work.video.first_number, work.timeline.damaged
    return ", ".join(str(first + n) for n in work.frames if n in damaged) or "none"


def output_time(work: Work, n: int) -> Fraction:
    """Seconds from the first frame that is written to frame `n` of the timeline."""
    return work.timeline.time(n) - work.timeline.time(work.frames.start)


def output_timecode(work: Work, n: int) -> str:
    """An output that has no timecode of its own counts from zero."""
    first, rate = work.plan.video_tags.get("timecode", "00:00:00:00"), work.encoding.rate
    return moved(first, rate, rate, output_time(work, n))


def timecode(time: Fraction | float) -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{milliseconds:03}"


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """A file's name may hold line breaks, and bytes that are not text."""
    return "".join(char if char.isprintable() else " " for char in text)
