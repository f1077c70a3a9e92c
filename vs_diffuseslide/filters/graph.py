"""The filter graph: taps that fetch a chunk of source frames, and a callback that renders."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial

import vapoursynth as vs

from ..engine.renderer import Renderer
from ..engine.sources import Chunk, Source
from ..errors import Refusal
from ..memo import Memo
from ..ops.filters import Size
from ..timeline import Repaired, Timeline
from .arrays import blank_like
from .frames import CONFIDENCE, ORIGIN, props_of, to_frame, to_source


@dataclass(frozen=True)
class Inputs:
    clip: vs.VideoNode
    draft: vs.VideoNode | None = None
    """At the output's rate."""
    protect: vs.VideoNode | None = None
    """A grey mask for each source frame. Its last lasts to the end."""
    declared: Fraction | None = None
    """The clip's rate, if the timeline goes by that."""
    guides: Mapping[int, vs.VideoNode] = field(default_factory=dict)
    """Clips of one frame, by the source index that each stands at."""

    @property
    def size(self) -> Size:
        return self.clip.height, self.clip.width


def build(inputs: Inputs, renderer: Renderer) -> vs.VideoNode:
    """A callback that fetched frames itself could deadlock. So a chunk's source frames travel as
    properties of one carrier frame, and each output frame is given its chunk's carrier."""
    clip, timeline, stride = inputs.clip, renderer.timeline, renderer.stride
    indices, drafts = renderer.source_range(0), len(renderer.drafts(0)) if inputs.draft else 0
    first = indices.start - timeline.moment(0).source_index // stride * stride
    count = -(-timeline.source_count // stride)

    def source_frame(place: int) -> int:
        index = place + first
        if timeline.frame(index) is None:
            index = min(max(index, 0), timeline.source_count - 1)
        return timeline.frame(index) or 0

    guides = {index - first: guide for index, guide in inputs.guides.items()}
    carrier = vs.core.std.BlankClip(None, 1, 1, vs.GRAY8, count, keep=True)
    for name, given in (("source", clip), ("protect", inputs.protect)):
        if given:
            indexed = _remapped(given, (count - 1) * stride + len(indices), source_frame)
            if guides and name == "source":
                indexed = indexed.std.FrameEval(lambda n, own=indexed: guides.get(n, own))
            # Chunks overlap, and no frame must be decoded anew for each of them.
            indexed.std.SetVideoCache(mode=1, fixedsize=1, maxsize=len(indices) + stride + 4)
            for i in range(len(indices)):
                tap = indexed[i:]
                if stride > 1:
                    tap = tap.std.SelectEvery(stride, 0, modify_duration=False)
                carrier = carrier.std.ClipToProp(tap[:count], f"{name}{i}")
    carrier.std.SetVideoCache(mode=1, fixedsize=1, maxsize=2)
    taps = [
        _remapped(carrier, timeline.length, lambda n: timeline.moment(n).source_index // stride)
    ]
    if inputs.draft:
        cached = inputs.draft.std.CopyFrameProps(inputs.draft)
        cached.std.SetVideoCache(mode=1, fixedsize=1, maxsize=drafts + 4)
        taps += [
            _remapped(
                cached, timeline.length, lambda n, i=i: renderer.drafts(n)[i] % timeline.length
            )
            for i in range(drafts)
        ]
    sources, chunks = Memo[int, Source](len(indices) + stride), Memo[range, dict[int, Source]](1)

    def read(carried: vs.VideoFrame, i: int) -> Source:
        props = props_of(carried)
        source = to_source(props[f"source{i}"])
        return (
            replace(source, protect=to_source(props[f"protect{i}"])) if inputs.protect else source
        )

    def unpacked(carried: vs.VideoFrame, indices: range) -> dict[int, Source]:
        there = (index for index in indices if timeline.frame(index) is not None)
        own = {
            index: sources.get(index, partial(read, carried, index - indices.start))
            for index in there
        }
        if inputs.declared:
            _check_rate(inputs.declared, own)
        return own

    def render(n: int, f: vs.VideoFrame | list[vs.VideoFrame]) -> vs.VideoFrame:
        carried, *given = f if isinstance(f, list) else [f]
        indices = renderer.source_range(n)
        own = chunks.get(indices, partial(unpacked, carried, indices))
        theirs = dict(zip(renderer.drafts(n), map(to_source, given), strict=False)) if given else {}
        rendered = renderer.render(n, Chunk(own, theirs))
        index = props_of(carried)[f"source{rendered.source_index - indices.start}"]
        return to_frame(index, rendered, _duration(timeline, n, own))

    made = blank_like(clip, timeline.length, timeline.rate).std.ModifyFrame(taps, render)
    return patched(clip, made, timeline) if isinstance(timeline, Repaired) else made


def _check_rate(rate: Fraction, sources: Mapping[int, Source]) -> None:
    """Source filters declare a variable rate's average.

    Rounding and jitter cancel over a few frames.
    """
    durations = [float(source.duration) for source in sources.values() if source.duration]
    if abs(sum(durations) - len(durations) / float(rate)) > max(0.3 / float(rate), 0.012):
        raise Refusal(
            f"the clip declares {float(rate):.5g} fps, but its frames near {min(sources)} run at "
            f'{len(durations) / sum(durations):.5g}: give timestamps="durations" to place each by '
            "its own, or use std.AssumeFPS to space them evenly"
        )


def _remapped(clip: vs.VideoNode, length: int, frame: Callable[..., int]) -> vs.VideoNode:
    """A clip whose frame n is `frame(n)` of this one, or else its last."""
    blank, last = clip.std.BlankClip(length=length, keep=True), clip.num_frames - 1
    return blank.std.FrameEval(lambda n: clip[min(frame(n), last)], clip_src=clip)


def patched(clip: vs.VideoNode, made: vs.VideoNode, timeline: Repaired) -> vs.VideoNode:
    """Good frames pass straight through, and rebuilt ones keep their own place in time."""
    good = clip.std.SetFrameProps(**{ORIGIN: "source", CONFIDENCE: 1.0})
    rebuilt = made.std.CopyFrameProps(clip, ["_DurationNum", "_DurationDen", "_AbsoluteTime"])
    return clip.std.FrameEval(lambda n: good if timeline.is_source(n) else rebuilt)


def _duration(timeline: Timeline, n: int, sources: Mapping[int, Source]) -> Fraction | None:
    if isinstance(timeline, Repaired):
        return None
    if not timeline.untimed:
        return 1 / timeline.rate if timeline.rate else timeline.time(n + 1) - timeline.time(n)
    # Each output frame lasts as long as the parts of source frames that it covers.
    (index, t), (next_key, next_t) = timeline.position(n), timeline.position(n + 1)
    start, stop = index + t, min(next_key + next_t, Fraction(timeline.source_count))
    known = {k: source.duration for k, source in sources.items() if source.duration}
    if not known:
        return None
    nearest = (min(known, key=lambda other: abs(other - k)) for k in range(index, next_key + 1))
    parts = (
        max(min(stop, Fraction(k + 1)) - max(start, Fraction(k)), Fraction(0)) * known[near]
        for k, near in enumerate(nearest, index)
    )
    return sum(parts, Fraction(0))
