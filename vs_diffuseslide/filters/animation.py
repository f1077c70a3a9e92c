"""`animate`: one picture to a high-rate clip."""

import logging
import os
from dataclasses import replace
from fractions import Fraction
from math import sqrt
from typing import Unpack

import numpy as np
import vapoursynth as vs

from ..engine.loading import Model
from ..engine.pretrained.animation import Animation
from ..engine.renderer import Renderer
from ..engine.settings import DRAFTS, Options
from ..engine.worker import Worker
from ..errors import Refusal, require_choice
from ..models.diffusion.catalogue import BACKBONES
from ..timeline import Looped, Rational, Timeline
from .arrays import clip_of
from .frames import to_source
from .graph import Inputs, build
from .keywords import ModelKeywords, check_clip, refusing_as
from .pictures import open_picture

log = logging.getLogger("vs_diffuseslide")

type StillImage = vs.VideoNode | str | os.PathLike[str]

_LEAST = 64


def animate(
    image: StillImage,
    factor: Rational | None = None,
    *,
    fps: Rational | None = None,
    loop: bool = False,
    model: str = "svd",
    draft: str | None = None,
    **keywords: Unpack[ModelKeywords],
) -> vs.VideoNode:
    """Generate keyframes from a picture, and raise their rate with DiffuseSlide.

    Args:
        image: A clip, whose first frame is used and whose format is kept, or a picture file,
            which gives RGB24. It is shrunk to the model's size if it is larger, and cropped to
            multiples of 8.
        factor: Output frames per keyframe. The default is 4.
        fps: The output rate, in place of `factor`. Keyframes come at 7 fps from "svd", and at 16
            from "i2vgen".
        loop: Lead the last keyframe back into the first.
        model: "svd" or "i2vgen".

    The other arguments, and the errors, are those of `interpolate`.
    """
    with refusing_as("animate"):
        for name in keywords:
            require_choice("each keyword", name, list(ModelKeywords.__annotations__))
        options = Options(model=model, draft=draft, **keywords)
        still = fit_picture(image, options)
        loaded = Model(options)
        inputs, timeline, animation = plan_animation(still, factor, fps, loop, options, loaded)
        renderer = Renderer(timeline, options, inputs.size, vs.core.num_threads, loaded, animation)
        return build(inputs, renderer)


def fit_picture(image: StillImage, options: Options) -> vs.VideoNode:
    """One frame, at the size that the model will work at."""
    require_choice("model", options.model, BACKBONES)
    require_choice("draft", options.plan.draft, DRAFTS)
    clip = open_picture(image) if isinstance(image, str | os.PathLike) else image
    check_clip(clip)
    rows, columns = BACKBONES[options.model].size
    room = sqrt(rows * columns / (clip.width * clip.height))
    scale = min(1, room * options.plan.scale)
    width, height = (int(n * scale + 1e-6) // 8 * 8 for n in (clip.width, clip.height))
    if min(width, height) < _LEAST:
        raise Refusal(f"the picture would be {width}x{height}, and each side needs {_LEAST} pixels")
    if room > 2:
        log.warning("%s was trained at %dx%d: use a larger picture", options.model, columns, rows)
    return (
        clip[0]
        .std.RemoveFrameProps(["_Alpha", "_SceneChange*", "_AbsoluteTime"])
        .resize.Spline36(
            width,
            height,
            src_left=(clip.width - width / scale) // 2,
            src_top=(clip.height - height / scale) // 2,
            src_width=width / scale,
            src_height=height / scale,
        )
    )


def plan_animation(
    still: vs.VideoNode,
    factor: Rational | None,
    fps: Rational | None,
    loop: bool,
    options: Options,
    model: Model,
) -> tuple[Inputs, Timeline, Animation]:
    """The generated keyframes, the timeline that raises their rate, and what generates them."""
    rate = BACKBONES[options.model].fps

    def timeline(source_count: int) -> Timeline:
        times = 4 if factor is None and fps is None else factor
        plain = Timeline.plan(source_count, Fraction(rate), factor=times, fps=fps)
        return Looped.of(plain) if loop else plain

    timeline(1)  # A wrong rate is refused before gigabytes are loaded.
    worker, backbone = Worker(options), model.backbone
    picture = to_source(still.get_frame(0))
    picture = replace(picture, planes=[np.array(plane) for plane in picture.planes])
    animation = Animation(backbone, picture, options, worker)
    keyframes = clip_of((still * backbone.frames).std.AssumeFPS(fpsnum=rate), animation.keyframe)
    return Inputs(keyframes), timeline(backbone.frames), animation
