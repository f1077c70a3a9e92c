"""The filters for video. Each is the same engine on another timeline.

Clips are progressive YUV, RGB or grey, of 8 to 16 bits or float, and keep their format. A wrong
argument raises an error that is both a `vapoursynth.Error` and a `ValueError`.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal, Unpack

import vapoursynth as vs

from ..engine.loading import Model
from ..engine.renderer import Renderer
from ..engine.settings import Settings
from ..errors import Refusal
from ..fixes.file import read_fixes
from ..fixes.numbering import Numbering
from ..timeline import Frames, Keys, Rational, Speed, Timeline
from . import timelines
from .audio import retime_audio
from .fixes.graph import FixedJob
from .graph import build
from .keywords import Keywords, check_clip, inputs_of, options_of, refusing_as


def interpolate(
    clip: vs.VideoNode,
    factor: Rational | None = None,
    *,
    fps: Rational | None = None,
    loop: bool = False,
    **keywords: Unpack[Keywords],
) -> vs.VideoNode:
    """Change a clip's frame rate, keeping its duration.

    Args:
        factor: Output frames per source frame, such as 2, "5/2" or Fraction(5, 2).
        fps: The output rate, such as 60 or "60000/1001". Give this or `factor`.
        loop: Lead the last frame back into the first. If it repeats the first, it is dropped.
    """
    times = keywords.get("timestamps")
    return _filter(
        "interpolate", clip, keywords, lambda: timelines.for_rate(clip, factor, fps, times, loop)
    )


def retime[Node: (vs.VideoNode, vs.AudioNode)](
    clip: Node,
    speed: Speed | None = None,
    *,
    duration: Rational | None = None,
    keys: Keys | None = None,
    fps: Rational | None = None,
    source_fps: Rational | None = None,
    sound: Literal["stretch", "varispeed"] = "stretch",
    **keywords: Unpack[Keywords],
) -> Node:
    """Change the speed of a clip, or of its sound. Give one of `speed`, `duration` and `keys`.

    Args:
        speed: Such as 0.25 or "25%", or [(source seconds, speed), ...] to ease from each to the
            next. A speed below 0 goes backwards, and (source seconds, 0, seconds) freezes.
        duration: The length to fit the clip to, in seconds.
        keys: [(source frame, output frame), ...]. Each is hit exactly, and speed eases between.
        fps: The output rate. The default is the source's. For sound, that of its picture.
        source_fps: Only for sound: its picture's rate before retiming. The default is `fps`.
        sound: Only for sound: "stretch" keeps its pitch, and with "varispeed" that follows speed.
    """
    with refusing_as("retime"):
        pace = timelines.Pace(speed, duration, keys)
        if isinstance(clip, vs.AudioNode):
            for name in keywords:
                raise Refusal(f"{name} is for video, and this clip is sound")
            return retime_audio(clip, pace, fps, source_fps, sound)
        if source_fps is not None or sound != "stretch":
            raise Refusal("source_fps and sound are for an audio clip, and this is not one")
    source = partial(timelines.unchanged, clip, keywords.get("timestamps"))
    return _filter("retime", clip, keywords, lambda: timelines.retimed(source(), pace, fps))


def repair(
    clip: vs.VideoNode, frames: Frames | Literal["auto"] = (), **keywords: Unpack[Keywords]
) -> vs.VideoNode:
    """Rebuild frames from the good ones either side, and leave the rest exact.

    Args:
        frames: Numbers from 0 and inclusive ranges, such as [120, (300, 303)]. Or "auto",
            which reads the whole clip to find repeated, black and corrupt frames, and puts
            back those that its timestamps show to be missing.
    """
    times = keywords.get("timestamps")
    return _filter("repair", clip, keywords, lambda: timelines.for_repair(clip, frames, times))


def find_cuts(
    clip: vs.VideoNode, *, sensitivity: float = 1, device: str | None = None
) -> list[int]:
    """The first frame of each new shot, as `cut_list` takes them. Reads the whole clip."""
    with refusing_as("find_cuts"):
        settings = Settings(cut_sensitivity=sensitivity)
    marked = interpolate(clip, 1, device=device, settings=settings)
    return [n for n, f in enumerate(marked.frames(close=True)) if n and f.props["_SceneChangePrev"]]


def _filter(
    name: str, clip: vs.VideoNode, keywords: Keywords, plan: Callable[[], Timeline]
) -> vs.VideoNode:
    with refusing_as(name):
        check_clip(clip)
        options, timeline = options_of(keywords), plan()
        options = timelines.renumbered(options, timeline)
        if isinstance(protect := keywords.get("protect"), vs.VideoNode):
            keywords = {**keywords, "protect": timelines.padded(protect, timeline)}
        inputs = inputs_of(timelines.padded(clip, timeline), timeline, keywords)
        in_flight = vs.core.num_threads
        if (given := keywords.get("fixes")) is None:
            return build(inputs, Renderer(timeline, options, inputs.size, in_flight))
        numbering = Numbering(timeline, timelines.timecode_reader(clip, keywords.get("timestamps")))
        job = FixedJob(inputs, timeline, options, read_fixes(given, numbering, inputs.size))
        model = Model(options)
        renderer = Renderer(job.timeline, options, inputs.size, in_flight, model)
        return job.clip(renderer, model, in_flight)
