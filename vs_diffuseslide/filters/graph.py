"""The filter graph: taps that fetch a chunk of keyframes, and a callback that renders from them."""

from collections.abc import Callable, Mapping
from fractions import Fraction

import vapoursynth as vs

from ..engine.renderer import Renderer
from ..timeline import Moment, Timeline
from .frames import duration_of, to_frame, to_keyframe


def build(clip: vs.VideoNode, renderer: Renderer) -> vs.VideoNode:
    timeline = renderer.timeline
    numerator, denominator = timeline.rate.as_integer_ratio() if timeline.rate else (0, 1)
    blank = clip.std.BlankClip(
        length=timeline.length, fpsnum=numerator, fpsden=denominator, keep=True
    )

    # Every output frame asks for a whole chunk, which must not be decoded anew each time.
    clip = clip.std.CopyFrameProps(clip)
    clip.std.SetVideoCache(mode=1, fixedsize=1, maxsize=renderer.span + 4)

    # Fetching frames inside a callback can deadlock, so every input is declared as a clip.
    def tap(key: Callable[[int], int]) -> vs.VideoNode:
        def select(n: int) -> vs.VideoNode:
            return clip[min(max(key(n), 0), timeline.keys - 1)]

        return blank.std.FrameEval(select, clip_src=clip)

    def shifted(offset: int) -> Callable[[int], int]:
        return lambda n: renderer.first_key(n) + offset

    def render(n: int, f: list[vs.VideoFrame]) -> vs.VideoFrame:
        numbered = enumerate(f, renderer.first_key(n))
        frames = {key: frame for key, frame in numbered if 0 <= key < timeline.keys}
        rendered = renderer.render(n, {key: to_keyframe(frame) for key, frame in frames.items()})
        return to_frame(
            frames[rendered.key],
            rendered,
            original=timeline.position(n) == Moment(rendered.key, Fraction(0)),
            duration=_duration(timeline, n, frames),
        )

    taps = [tap(shifted(offset)) for offset in range(renderer.span)]
    return blank.std.ModifyFrame(taps, render)


def _duration(timeline: Timeline, n: int, frames: Mapping[int, vs.VideoFrame]) -> Fraction | None:
    if timeline.rate or timeline.starts:
        return timeline.time(n + 1) - timeline.time(n)
    # With neither, each output frame lasts as long as the parts of source frames that it covers.
    (key, t), (next_key, next_t) = timeline.position(n), timeline.position(n + 1)
    start, stop = key + t, min(next_key + next_t, Fraction(timeline.keys))
    known = {k: d for k, frame in frames.items() if (d := duration_of(frame))}
    if not known:
        return None
    nearest = (min(known, key=lambda other: abs(other - k)) for k in range(key, next_key + 1))
    parts = (
        max(min(stop, Fraction(k + 1)) - max(start, Fraction(k)), Fraction(0)) * known[near]
        for k, near in enumerate(nearest, key)
    )
    return sum(parts, Fraction(0))
