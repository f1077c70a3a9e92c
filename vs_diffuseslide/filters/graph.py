"""The filter graph: taps that fetch a chunk of keyframes, and a callback that renders from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

import vapoursynth as vs

from ..engine.keyframes import Chunk
from ..engine.renderer import Renderer
from ..timeline import Repaired, Timeline
from .frames import CONFIDENCE, ORIGIN, duration_of, to_frame, to_keyframe


@dataclass(frozen=True)
class Inputs:
    clip: vs.VideoNode
    draft: vs.VideoNode | None = None
    """At the output's rate."""
    protect: vs.VideoNode | None = None
    """A grey mask for each source frame. Its last lasts to the end."""


def build(inputs: Inputs, renderer: Renderer) -> vs.VideoNode:
    clip, timeline = inputs.clip, renderer.timeline
    span, drafts = len(renderer.keys(0)), len(renderer.drafts(0)) if inputs.draft else 0
    keys_of = lru_cache(64)(renderer.keys)

    def source_frame(n: int, i: int) -> int:
        key = keys_of(n)[i]
        nearest = key if timeline.frame(key) is not None else min(max(key, 0), timeline.keys - 1)
        return timeline.frame(nearest) or 0

    def render(n: int, f: list[vs.VideoFrame]) -> vs.VideoFrame:
        keys = {key: i for i, key in enumerate(keys_of(n)) if timeline.frame(key) is not None}
        frames = {key: f[i] for key, i in keys.items()}
        keyframes = {key: to_keyframe(frame) for key, frame in frames.items()}
        if inputs.protect:
            for key, i in keys.items():
                keyframes[key] = replace(keyframes[key], protect=to_keyframe(f[span + drafts + i]))
        given = zip(renderer.drafts(n), f[span : span + drafts], strict=False)
        rendered = renderer.render(n, Chunk(keyframes, {m: to_keyframe(g) for m, g in given}))
        return to_frame(frames[rendered.key], rendered, _duration(timeline, n, frames))

    taps = _taps(clip, renderer, span, source_frame)
    if inputs.draft:
        taps += _taps(
            inputs.draft, renderer, drafts, lambda n, i: renderer.drafts(n)[i] % timeline.length
        )
    if inputs.protect:
        taps += _taps(inputs.protect, renderer, span, source_frame)
    made = _blank(clip, timeline).std.ModifyFrame(taps, render)
    return _patched(clip, made, timeline) if isinstance(timeline, Repaired) else made


def _blank(like: vs.VideoNode, timeline: Timeline) -> vs.VideoNode:
    numerator, denominator = timeline.rate.as_integer_ratio() if timeline.rate else (0, 1)
    return like.std.BlankClip(
        length=timeline.length, fpsnum=numerator, fpsden=denominator, keep=True
    )


def _taps(
    clip: vs.VideoNode, renderer: Renderer, count: int, frame: Callable[[int, int], int]
) -> list[vs.VideoNode]:
    """Clips whose frame n is `frame(n, i)` of this one. Fetching in a callback could deadlock."""
    # Every output frame asks for a whole chunk, which must not be decoded anew each time. Taps
    # run in any order, so the next chunk's new frames need room beside those it shares.
    cached = clip.std.CopyFrameProps(clip)
    cached.std.SetVideoCache(mode=1, fixedsize=1, maxsize=count + renderer.stride + 4)
    blank, last = _blank(clip, renderer.timeline), clip.num_frames - 1

    def tap(i: int) -> vs.VideoNode:
        return blank.std.FrameEval(lambda n: cached[min(frame(n, i), last)], clip_src=cached)

    return [tap(i) for i in range(count)]


def _patched(clip: vs.VideoNode, made: vs.VideoNode, timeline: Repaired) -> vs.VideoNode:
    """Good frames pass straight through, and rebuilt ones keep their own place in time."""
    good = clip.std.SetFrameProps(**{ORIGIN: "source", CONFIDENCE: 1.0})
    rebuilt = made.std.CopyFrameProps(clip, ["_DurationNum", "_DurationDen", "_AbsoluteTime"])
    return clip.std.FrameEval(lambda n: good if timeline.is_source(n) else rebuilt)


def _duration(timeline: Timeline, n: int, frames: Mapping[int, vs.VideoFrame]) -> Fraction | None:
    if isinstance(timeline, Repaired):
        return None
    if not timeline.untimed:
        return timeline.time(n + 1) - timeline.time(n)
    # Each output frame lasts as long as the parts of source frames that it covers.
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
