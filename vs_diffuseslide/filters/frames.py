"""VapourSynth frames to source frames, and rendered frames back, with their properties."""

from dataclasses import replace
from fractions import Fraction
from typing import Any, Literal

import numpy as np
import vapoursynth as vs

from ..engine.renderer import Rendered
from ..engine.sources import Source
from ..errors import Refusal
from ..ops.layout import Layout, luma_weights

FAMILIES: dict[vs.ColorFamily, Literal["yuv", "rgb", "grey"]] = {
    vs.YUV: "yuv",
    vs.RGB: "rgb",
    vs.GRAY: "grey",
}
ORIGIN, CONFIDENCE = "DiffuseSlideOrigin", "DiffuseSlideConfidence"
REPEATS = "DiffuseSlideRepeats"
_OF_ONE_FRAME = ("_AbsoluteTime", "_PictType", "DolbyVisionRPU", "HDR10Plus")
"""Properties that describe one source frame, and would be false on any other."""


def props_of(frame: vs.VideoFrame) -> Any:
    """Properties are typed as a union of everything they may hold, which no caller wants."""
    return frame.props


def to_source(frame: vs.VideoFrame) -> Source:
    props, form = props_of(frame), frame.format
    if props.get("_FieldBased"):
        raise Refusal(
            "the clip is interlaced: deinterlace it first, or, if it is only flagged so, "
            "use std.SetFieldBased(0)"
        )
    planes = [np.asarray(frame[p]) for p in range(form.num_planes)]
    layout = _layout(frame)
    if (alpha := props.get("_Alpha")) is not None:
        if (alpha.width, alpha.height) != (frame.width, frame.height):
            raise Refusal(f"_Alpha is {alpha.width}x{alpha.height}: resize it to the clip's size")
        planes.append(np.asarray(alpha[0]))
        layout = replace(layout, alpha=Layout("grey", _bits(alpha.format)))
    return Source(
        planes,
        layout,
        ends_shot=bool(props.get("_SceneChangeNext")),
        starts_shot=bool(props.get("_SceneChangePrev")),
        duration=duration_of(frame),
        transfer=props.get("_Transfer", 2),
    )


def _bits(form: vs.VideoFormat) -> int | None:
    return form.bits_per_sample if form.sample_type == vs.INTEGER else None


def _layout(frame: vs.VideoFrame) -> Layout:
    """Only pretrained models and motion blur need the matrix, so it may be guessed."""
    props, form = props_of(frame), frame.format
    family = FAMILIES[form.color_family]
    return Layout(
        family,
        _bits(form),
        luma_weights(family, props.get("_Matrix"), frame.width, frame.height),
        limited=not props.get("_Range", family == "rgb"),
    )


def _like(frame: vs.VideoFrame) -> vs.VideoFrame:
    """With its properties. Writing to a plain copy would first copy all its samples too."""
    made = vs.core.create_video_frame(frame.format, frame.width, frame.height)
    props_of(made).update(props_of(frame))
    return made


def to_frame(source: vs.VideoFrame, rendered: Rendered, duration: Fraction | None) -> vs.VideoFrame:
    """`source` is the source frame at or before the new one."""
    frame = _like(source) if rendered.planes else source.copy()
    props = props_of(frame)
    for index, plane in enumerate(x.numpy() for x in rendered.planes):
        if index < frame.format.num_planes:
            np.asarray(frame[index])[:] = plane
        else:
            alpha = _like(props["_Alpha"])
            np.asarray(alpha[0])[:] = plane
            props["_Alpha"] = alpha
    props[ORIGIN], props[CONFIDENCE] = rendered.origin, rendered.confidence
    if rendered.repeats is not None:
        props[REPEATS] = rendered.repeats
    if rendered.origin != "source":
        for name in _OF_ONE_FRAME:
            props.pop(name, None)
    props["_SceneChangePrev"] = int(rendered.starts_shot)
    props["_SceneChangeNext"] = int(rendered.ends_shot)
    if duration is not None:
        # Properties hold 64 bits, which a sum of unrelated fractions can outgrow.
        props["_DurationNum"], props["_DurationDen"] = duration.limit_denominator(
            2**40
        ).as_integer_ratio()
    return frame


def duration_of(frame: vs.VideoFrame) -> Fraction | None:
    props = props_of(frame)
    numerator, denominator = props.get("_DurationNum", 0), props.get("_DurationDen", 0)
    return Fraction(numerator, denominator) if numerator > 0 and denominator > 0 else None
