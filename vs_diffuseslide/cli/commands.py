"""What each command does with its arguments."""

__lazy_modules__ = ["vs_diffuseslide.evaluation.checkpoint"]

import json
import logging
from dataclasses import replace

import vapoursynth as vs

from ..engine.loading import Model
from ..errors import Refusal, cause_of
from ..evaluation.checkpoint import check_checkpoint
from ..jobs.export import export_frame
from ..jobs.folders import run_folder
from ..jobs.inspect import as_text, cuts_of, inspect
from ..jobs.job import Job
from ..jobs.pipes import can_stream, stream
from ..jobs.prepare import prepare
from ..jobs.review.report import counted, timecode
from ..jobs.run import run_job
from ..jobs.scripts import run_script
from ..jobs.stdin import as_file
from ..media.destination import writing
from ..media.read.source import open_video
from ..media.write.codecs import STDOUT
from .dry_run import dry_run

log = logging.getLogger("vs_diffuseslide")


def run(job: Job, as_json: bool = False) -> None:
    if job.command == "render":
        run_script(job)
        return
    vs.core.max_cache_size = 96
    model = Model(job.options)
    if can_stream(job) and not job.dry_run:
        stream(job, model)
        return
    writes = job.command in ("interpolate", "retime", "repair") and job.suffix != STDOUT
    beside = job.destination.parent if writes and not job.dry_run else None
    with as_file(job.source, beside) as source:
        try:
            job = replace(job, source=source)
            if job.command == "inspect":
                found = inspect(job, model)
                print(json.dumps(found, indent=1) if as_json else as_text(found))
            elif job.command in ("cuts", "check"):
                (_cuts if job.command == "cuts" else _check)(job, model)
            elif job.command == "frame":
                export_frame(job, model)
            elif job.command == "prepare":
                prepare(job, model.device)
            elif job.dry_run:
                dry_run(job, model)
            elif source.is_dir() and job.command != "animate":
                run_folder(job, model)
            else:
                run_job(job, model)
        except vs.Error as error:
            raise Refusal(f"{job.source}: {cause_of(error)}") from None


def _cuts(job: Job, model: Model) -> None:
    video = open_video(job.source, job.reading)
    cuts, first = cuts_of(video, job, model), video.first_number
    lines = [f"{first + n}  # {timecode(video.timestamps[n])}\n" for n in cuts]
    text = "".join([f"# The first frame of each new shot, from {first}.\n", *lines])
    if job.suffix == STDOUT:
        print(text, end="")
        return
    with writing(job.destination, job.overwrite) as partial:
        partial.write_text(text)
    log.warning("Wrote %s: %s", job.destination, counted(len(cuts), "cut"))


def _check(job: Job, _: Model) -> None:
    clip = open_video(job.source).clip
    if clip.num_frames < 3 or clip.format.sample_type != vs.INTEGER:
        raise Refusal(f"{job.source} must have at least 3 frames, of 8 to 16 bits")
    for finding in check_checkpoint(clip, job.options):
        print(finding.text, flush=True)
        if not finding.good:
            raise Refusal("the adapter does not match diffusers on this checkpoint")
