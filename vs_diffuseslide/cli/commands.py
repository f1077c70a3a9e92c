"""What each command does with its arguments."""

import sys

import vapoursynth as vs
from tqdm import tqdm

from ..engine.loading import Model
from ..engine.renderer import Renderer
from ..errors import Refusal, cause_of
from ..evaluation.checkpoint import check_checkpoint
from ..filters.graph import Inputs, build
from ..filters.keywords import check_clip
from ..jobs.folders import run_folder
from ..jobs.job import Job
from ..jobs.render import frames_of
from ..jobs.run import run_job
from ..jobs.summary import timecode
from ..jobs.work import AHEAD
from ..media.destination import writing
from ..media.source import open_video
from ..timeline import Timeline


def run(job: Job) -> None:
    vs.core.max_cache_size = 96
    many = job.source.is_dir() and job.command != "animate"
    command = {"cuts": _cuts, "check": _check}.get(job.command, run_folder if many else run_job)
    try:
        command(job, Model(job.options))
    except vs.Error as error:
        raise Refusal(f"{job.source}: {cause_of(error)}") from None


def _cuts(job: Job, model: Model) -> None:
    video = open_video(job.source, job.reading)
    check_clip(video.clip)
    every = range(video.clip.num_frames)
    renderer = Renderer(Timeline.plan(len(every), None, factor=1), job.options, AHEAD, model)
    with (
        writing(job.destination, job.overwrite) as partial,
        tqdm(total=len(every), unit="frame") as bar,
        frames_of(
            build(Inputs(video.clip), renderer), every, renderer.runner, bar.update
        ) as frames,
    ):
        cuts = [n for n, frame in frames if n and frame.props["_SceneChangePrev"]]
        lines = [f"{video.first_number + n}  # {timecode(video.timestamps[n])}\n" for n in cuts]
        partial.write_text(
            "".join([f"# The first frame of each new shot, from {video.first_number}.\n", *lines])
        )
    print(f"Wrote {job.destination}: {len(cuts)} cut{'s' * (len(cuts) != 1)}", file=sys.stderr)


def _check(job: Job, _: Model) -> None:
    clip = open_video(job.source).clip
    if clip.num_frames < 3 or clip.format.sample_type != vs.INTEGER:
        raise Refusal(f"{job.source} must have at least 3 frames, of 8 to 16 bits")
    for finding in check_checkpoint(clip, job.options):
        print(finding.text, flush=True)
        if not finding.good:
            raise Refusal("the adapter does not match diffusers on this checkpoint")
