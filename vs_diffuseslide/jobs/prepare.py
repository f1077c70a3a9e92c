"""The `prepare` command: the slow part of a first job, done ahead of time."""

import logging
from dataclasses import replace

import torch

from ..engine.loading import Model
from ..engine.renderer import Renderer
from ..engine.settings import Settings
from ..errors import Refusal
from ..filters.graph import Inputs, build
from ..filters.keywords import check_clip
from ..media.read.source import open_video
from ..runtime.eager import Eager
from ..timeline import Timeline
from .job import Job
from .segments.render import frames_of

log = logging.getLogger("vs_diffuseslide")


def prepare(job: Job, device: torch.device) -> None:
    """Render one new frame in the source's format, which leaves every stage in the cache."""
    video = open_video(job.source, job.reading)
    check_clip(video.clip)
    settings = replace(job.options.settings or Settings(), compile=device.type == "cuda" or None)
    options = replace(job.options, cuts="off", settings=settings)
    # No stage would run between frames that are the same, as a video's first two may be.
    inputs = Inputs(video.clip[0] + video.clip[0].std.Invert())
    renderer = Renderer(
        Timeline.plan(2, None, factor=2), options, inputs.size, model=Model(options)
    )
    if type(renderer.runtime) is Eager:
        raise Refusal("this job would run as plain torch, which has nothing to prepare")
    with frames_of(build(inputs, renderer), range(1, 2), 1, renderer.worker, bool) as frames:
        next(frames)
    size = f"{video.fmt.width}x{video.fmt.height}"
    log.warning("Prepared preset %s for %s, %s", options.preset, size, video.pixels)
