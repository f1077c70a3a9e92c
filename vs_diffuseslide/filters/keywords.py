"""The keywords that the filters share, and the checks on their clips."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypedDict

import vapoursynth as vs

from ..engine.settings import DRAFTS, Options, Settings
from ..errors import Refusal, check_frame_size, require_choice
from ..fixes.file import FixesSource
from ..timeline import Frames, Repaired, Timeline
from .graph import Inputs
from .timelines import Timestamps, rate_of


class ModelKeywords(TypedDict, total=False):
    """Those that `animate` takes too. docs/reference.md describes each."""

    weights: str | os.PathLike[str] | None
    preset: str
    prompt: str
    device: str | None
    seed: int
    settings: Settings | None


class Keywords(ModelKeywords, total=False):
    model: str
    draft: str | vs.VideoNode | None
    cuts: str
    cut_list: Frames | None
    leave: Frames | None
    duplicates: str
    shutter: float
    timestamps: Timestamps
    protect: vs.VideoNode | None
    fixes: FixesSource | None


class FilterError(vs.Error, ValueError):
    """A filter refused its arguments."""


@contextmanager
def refusing_as(name: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise FilterError(f"{name}: {refusal}") from None


def options_of(keywords: Keywords) -> Options:
    for name in keywords:
        require_choice("each keyword", name, list(Keywords.__annotations__))
    given: dict[str, Any] = {
        k: v for k, v in keywords.items() if k not in ("timestamps", "protect", "fixes")
    }
    if isinstance(draft := given.get("draft"), vs.VideoNode):
        given["draft"] = "clip"
    elif draft is not None:
        require_choice("draft", draft, DRAFTS)
    for name in ("cut_list", "leave"):
        if isinstance(given.get(name), Iterator):
            given[name] = list(given[name])
    return Options(**given)


def inputs_of(clip: vs.VideoNode, timeline: Timeline, keywords: Keywords) -> Inputs:
    draft, protect = keywords.get("draft"), keywords.get("protect")
    if isinstance(draft, vs.VideoNode):
        _check_size("draft", draft, clip)
        if draft.format.id != clip.format.id:
            raise Refusal(f"draft is {draft.format.name}: convert it to {clip.format.name}")
        # Other interpolators stop at the last source frame, where this one holds it.
        held = timeline.moment(timeline.length - 1)
        if draft.num_frames > timeline.length or timeline.moment(draft.num_frames) < held:
            raise Refusal(f"draft has {draft.num_frames} frames, and the output {timeline.length}")
    if protect is not None:
        _check_size("protect", protect, clip)
        if 1 < protect.num_frames < timeline.frames:
            raise Refusal(f"protect has {protect.num_frames} frames: give 1, or one for each")
        if protect.format.color_family != vs.YUV:
            protect = protect.std.SetFrameProps(_Range=1)
        protect = protect.std.ShufflePlanes(0, vs.GRAY).std.RemoveFrameProps(["_Alpha"])
    trusted = keywords.get("timestamps") is None and not isinstance(timeline, Repaired)
    rate = rate_of(clip) if trusted else None
    return Inputs(clip, draft if isinstance(draft, vs.VideoNode) else None, protect, rate)


def check_clip(clip: object, name: str = "clip") -> None:
    if not isinstance(clip, vs.VideoNode):
        raise Refusal(f"{name} must be a VideoNode, not {type(clip).__name__}")
    if not clip.width or clip.format.color_family == vs.UNDEFINED:
        raise Refusal(f"the {name} changes size or format part way: resize it to one first")
    if clip.format.sample_type == vs.INTEGER and clip.format.bits_per_sample > 16:
        raise Refusal(f"{clip.format.name} is deeper than 16 bits: convert it to float first")
    check_frame_size(clip.width, clip.height)


def _check_size(name: str, other: vs.VideoNode, clip: vs.VideoNode) -> None:
    check_clip(other, name)
    if (other.width, other.height) != (clip.width, clip.height):
        raise Refusal(
            f"{name} is {other.width}x{other.height}, and the clip {clip.width}x{clip.height}"
        )
