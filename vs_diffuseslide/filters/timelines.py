"""The timeline for each kind of job, from a clip and its arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, partial
from itertools import accumulate, pairwise
from math import lcm
from typing import Literal, cast

import torch
import vapoursynth as vs

from ..analysis import duplicates
from ..engine.settings import Options
from ..errors import Refusal
from ..ops.canvas import Canvas, Picture, motion_size
from ..runtime.eager import Eager
from ..timeline import (
    Frames,
    FrameSet,
    Keys,
    Looped,
    Ramp,
    Rational,
    Repaired,
    Retimed,
    Speed,
    Timeline,
    undo_rounding,
)
from ..timeline.fitting import on_frames, parse_keys, through_keys, to_duration
from ..timeline.gaps import Gaps, fill
from ..timeline.timecode import parse_time
from .arrays import blank_like
from .faults import faults_of
from .frames import duration_of, to_source

type Timestamps = Sequence[Rational] | Literal["durations"] | None


def for_rate(
    clip: vs.VideoNode, factor: Rational | None, fps: Rational | None, times: Timestamps, loop: bool
) -> Timeline:
    if not isinstance(loop, bool):
        raise Refusal(f"loop must be True or False, not {loop!r}")
    times = _timed(clip, times, needed=fps is not None and factor is None)
    plan = partial(Timeline.plan, source_rate=rate_of(clip), factor=factor, fps=fps)
    timeline = plan(count := clip.num_frames, timestamps=times)
    if loop and _ends_as_it_starts(clip):
        timeline = plan(count - 1, timestamps=None if times is None else times[:count])
    return Looped.of(timeline) if loop else timeline


@dataclass(frozen=True)
class Pace:
    """What `retime` is asked for, in exactly one of three ways."""

    speed: Speed | None = None
    duration: Rational | None = None
    keys: Keys | None = None

    def __post_init__(self) -> None:
        if sum(x is not None for x in (self.speed, self.duration, self.keys)) != 1:
            raise Refusal("give exactly one of speed, duration and keys")


def retimed(
    source: Timeline,
    pace: Pace,
    fps: Rational | None,
    seconds: Callable[[Rational], Fraction] | None = None,
    first_number: int = 0,
    begun: int | None = None,
) -> Retimed:
    """`seconds` reads a point's time. By default, timecode counts from zero at the source's rate.

    Keys number source frames from `first_number`. An unfinished render keeps the timing of the
    format that it was `begun` in.
    """
    rate, count = Retimed.rate_for(source, fps), source.source_count
    seconds = seconds or partial(parse_time, rate=source.usual_rate)

    def frame(key: int | str) -> int:
        n = source.nearest_frame(seconds(key)) if isinstance(key, str) else key - first_number
        if not 0 <= n < count:
            has = f"{first_number} to {first_number + count - 1}"
            raise Refusal(f"keys: frame {key} is outside the clip, which has {has}")
        return n

    if pace.speed is not None:
        ramp = Ramp.parse(pace.speed, source.time(count - 1), seconds)
        ramp.check_within(source.time(count))
        ramp = ramp if begun in (1, 2) else on_frames(ramp, source, rate, format_3=begun == 3)
    elif pace.duration is not None:
        ramp = to_duration(source.time(count), pace.duration, rate)
    else:
        assert pace.keys is not None
        ramp = through_keys([(frame(at), out) for at, out in parse_keys(pace.keys)], source, rate)
    return Retimed.of(source, ramp, fps)


def timecode_reader(clip: vs.VideoNode, times: Timestamps) -> Callable[[str], int]:
    """From timecode, counted from zero, to a frame. Durations are read only if it is called."""
    source = cache(lambda: unchanged(clip, times))
    return lambda label: source().nearest_frame(parse_time(label, source().usual_rate))


def for_repair(
    clip: vs.VideoNode,
    frames: Frames | Literal["auto"],
    times: Timestamps,
    missing: Sequence[int] = (),
    inserting: bool = True,
) -> Repaired:
    """`missing` frames are rebuilt too. With `inserting`, "auto" puts dropped frames back."""
    auto, count = isinstance(frames, str) and frames == "auto", clip.num_frames
    listed = FrameSet("frames", list(faults_of(clip).bad) if auto else cast(Frames, frames), count)
    source, inserted = unchanged(clip, times, needed=False), list[int]()
    if auto and inserting:
        # Source filters declare an average rate, so only the durations show a gap.
        hidden = times is None and duration_of(clip.get_frame(0))
        starts = (unchanged(clip, "durations") if hidden else source).starts
        if starts and (dropped := Gaps(starts).dropped):
            starts, inserted = fill(starts, dropped)
            source = Timeline.plan(count + len(inserted), None, factor=1, timestamps=starts)
    if not (inserted or missing):
        return Repaired.of(source, listed)
    length = source.source_count
    places = Repaired.of(source, FrameSet("frames", inserted, length), inserted)
    damaged = [*inserted, *missing, *_renumbered(listed, places)]
    return Repaired.of(source, FrameSet("frames", damaged, length), inserted)


def padded(clip: vs.VideoNode, timeline: Timeline) -> vs.VideoNode:
    """A source or its mask, with a stand-in for each frame that a repair inserts."""
    if not (isinstance(timeline, Repaired) and timeline.inserted):
        return clip

    def frame(n: int) -> vs.VideoNode:
        duration = timeline.time(n + 1) - timeline.time(n)
        own = clip[timeline.source_of(n)].std.SetFrameProps(
            _DurationNum=duration.numerator, _DurationDen=duration.denominator
        )
        marks = ["_AbsoluteTime", "_SceneChangePrev", "_SceneChangeNext"]
        return own.std.RemoveFrameProps(marks) if n in timeline.inserted else own

    length = timeline.output_of(clip.num_frames - 1) + 1
    return blank_like(clip, length, timeline.rate).std.FrameEval(frame, clip_src=clip)


def renumbered(options: Options, timeline: Timeline) -> Options:
    """The options, with their lists of source frames counted as in the `padded` clip."""
    if not (isinstance(timeline, Repaired) and timeline.inserted):
        return options
    count = timeline.length - len(timeline.inserted)
    cuts, leave = (
        _renumbered(FrameSet(name, getattr(options, name) or (), count), timeline)
        for name in ("cut_list", "leave")
    )
    return replace(options, cut_list=None if options.cut_list is None else cuts, leave=leave)


def _renumbered(frames: FrameSet, timeline: Repaired) -> list[int]:
    return [timeline.output_of(n) for run in frames.runs() for n in run]


def unchanged(clip: vs.VideoNode, times: Timestamps, needed: bool = True) -> Timeline:
    """The clip's own timeline, at factor 1."""
    times = _timed(clip, times, needed)
    return Timeline.plan(clip.num_frames, rate_of(clip), factor=1, timestamps=times)


def rate_of(clip: vs.VideoNode) -> Fraction | None:
    return Fraction(clip.fps_num, clip.fps_den) if clip.fps_num else None


def _timed(clip: vs.VideoNode, times: Timestamps, needed: bool) -> Sequence[Rational] | None:
    """Sum the durations if asked to, or if times are `needed` and there is no rate."""
    asked = isinstance(times, str) and times == "durations"
    if not asked and (times is not None or clip.fps_num or not needed):
        return times
    durations: list[Fraction] = []
    for frame in clip.frames(close=True):
        # Sources leave it off a file's last frame.
        duration = duration_of(frame) or (durations[-1] if durations else None)
        if duration is None:
            raise Refusal("the clip has no rate and no durations: give timestamps or use AssumeFPS")
        durations.append(duration)
    starts = list(accumulate(durations, initial=Fraction(0)))
    tick = Fraction(1, lcm(*{duration.denominator for duration in durations}))
    if not asked or len(set(durations)) == 1 or len(durations) < 3:
        return starts
    return undo_rounding(
        [int(time / tick) for time in starts[:-1]], tick, rate_of(clip) or Fraction(0)
    )


def _ends_as_it_starts(clip: vs.VideoNode) -> bool:
    """Whether the last frame is the first again, which would freeze a loop for a frame."""
    if (count := clip.num_frames) < 3:
        return False

    def picture(n: int) -> Picture:
        source = to_source(clip.get_frame(n))
        planes = source.layout.to_planes(Eager(torch.device("cpu")).upload(source.planes))
        return Canvas(source.layout, motion_size(source.size, 960 * 540)).picture(planes)

    pictures = map(picture, (count - 2, count - 1, 0, 1))
    last, seam, first = (float(duplicates.change(*two)) for two in pairwise(pictures))
    return duplicates.is_repeat(seam, [min(last, first)])
