"""What each command does with its arguments."""

import logging
import sys

import vapoursynth as vs
from tqdm import tqdm

from ..engine.devices import choose_device
from ..engine.renderer import Renderer
from ..errors import Refusal
from ..evaluation.checkpoint import check_checkpoint
from ..filters.animation import fit_picture, plan_animation
from ..filters.interpolation import check_clip
from ..media.source import open_video
from ..timeline import Timeline
from .arguments import Check, Job
from .render import AHEAD, render


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(record.getMessage(), file=sys.stderr)


def run(job: Job | Check) -> None:
    logging.getLogger("vs_diffuseslide").handlers = [_AboveTheBar()]
    vs.core.max_cache_size = 512
    choose_device(job.options.device)
    try:
        if isinstance(job, Check):
            _check(job)
        elif job.command == "animate":
            _animate(job)
        else:
            _interpolate(job)
    except vs.Error as error:
        raise Refusal(f"{job.source}: {str(error).strip().splitlines()[-1]}") from None


def _interpolate(job: Job) -> None:
    video = open_video(job.source)
    check_clip(video.clip)
    timeline = Timeline.plan(
        video.clip.num_frames, None, factor=job.factor, fps=job.fps, timestamps=video.timestamps
    )
    render(job, video, timeline, lambda: (video.clip, Renderer(timeline, job.options, AHEAD)))


def _animate(job: Job) -> None:
    still = fit_picture(job.source, job.options)
    if job.codec not in ("ffv1", "prores"):  # Few players open H.264 with full-size chroma.
        still = still.resize.Bicubic(format=vs.YUV420P8, matrix=1, range=0)
    keyframes, renderer = plan_animation(still, job.factor, job.fps, job.options, AHEAD)
    render(job, still, renderer.timeline, lambda: (keyframes, renderer))


def _check(job: Check) -> None:
    clip = open_video(job.source).clip
    if clip.num_frames < 3 or clip.format.sample_type != vs.INTEGER:
        raise Refusal(f"{job.source} must have at least 3 frames, of 8 to 16 bits")
    for finding in check_checkpoint(clip, job.options):
        print(finding.text, flush=True)
        if not finding.good:
            raise Refusal("the adapter does not match diffusers on this checkpoint")
