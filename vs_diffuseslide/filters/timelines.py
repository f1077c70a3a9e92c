"""The timeline for each kind of job, from a clip and its arguments."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from itertools import accumulate, pairwise
from math import lcm
from typing import Literal

import torch
import vapoursynth as vs

from ..analysis import duplicates
from ..errors import Refusal
from ..ops.canvas import Canvas, Picture, motion_size
from ..runtime.eager import Eager
from ..timeline import (
    Frames,
    FrameSet,
    Looped,
    Ramp,
    Rational,
    Repaired,
    Retimed,
    Speed,
    Timeline,
    undo_rounding,
)
from ..timeline.timecode import parse_time
from .faults import faults_of
from .frames import duration_of, to_source

type Timestamps = Sequence[Rational] | Literal["durations"] | None


def for_rate(
    clip: vs.VideoNode, factor: Rational | None, fps: Rational | None, times: Timestamps, loop: bool
) -> Timeline:
    if not isinstance(loop, bool):
        raise Refusal(f"loop must be True or False, not {loop!r}")
    times = _timed(clip, times, needed=fps is not None and factor is None)
    timeline = Timeline.plan(
        clip.num_frames, rate_of(clip), factor=factor, fps=fps, timestamps=times
    )
    if loop and _ends_as_it_starts(clip):
        source_count = clip.num_frames - 1
        times = None if times is None else times[: source_count + 1]
        timeline = Timeline.plan(
            source_count, rate_of(clip), factor=factor, fps=fps, timestamps=times
        )
    return Looped.of(timeline) if loop else timeline


def for_speed(
    clip: vs.VideoNode,
    speed: Speed,
    fps: Rational | None,
    times: Timestamps,
    seconds: Callable[[Rational], Fraction] | None = None,
) -> Timeline:
    """`seconds` reads a point's time. By default, timecode counts from zero at the clip's rate."""
    source = _unchanged(clip, _timed(clip, times))
    seconds = seconds or partial(parse_time, rate=source.rate)
    return Retimed.of(source, Ramp.parse(speed, source.time(source.source_count - 1), seconds), fps)


def for_repair(clip: vs.VideoNode, frames: Frames | Literal["auto"], times: Timestamps) -> Timeline:
    listed = list(faults_of(clip).bad) if isinstance(frames, str) and frames == "auto" else frames
    source = _unchanged(clip, _timed(clip, times, needed=False))
    return Repaired.of(source, FrameSet("frames", listed, clip.num_frames))


def _unchanged(clip: vs.VideoNode, times: Sequence[Rational] | None) -> Timeline:
    return Timeline.plan(clip.num_frames, rate_of(clip), factor=1, timestamps=times)


def rate_of(clip: vs.VideoNode) -> Fraction | None:
    return Fraction(clip.fps_num, clip.fps_den) if clip.fps_num else None


def _timed(clip: vs.VideoNode, times: Timestamps, needed: bool = True) -> Sequence[Rational] | None:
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
