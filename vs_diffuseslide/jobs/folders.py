"""The same job for every video in a folder."""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from ..engine.loading import Model
from ..errors import Refusal
from ..media.codecs import CONTAINERS, IMAGES
from ..media.listing import videos_in
from .job import Job
from .run import run_job


def run_folder(job: Job, model: Model) -> None:
    """Failures are told as they happen, and counted in the refusal that ends such a run."""
    jobs, failed, skipped = _jobs(job), [], 0
    for each in jobs:
        if each.destination.exists() and not job.overwrite:
            skipped += 1
            continue
        print(f"Converting {each.source}", file=sys.stderr)
        try:
            each.destination.parent.mkdir(parents=True, exist_ok=True)
            each.check()
            run_job(each, model)
        except Exception as error:  # Whatever it was, the other files can still be done overnight.
            failed.append(str(each.source))
            print("vs-diffuseslide:", *str(error).splitlines(), file=sys.stderr)
    converted = len(jobs) - skipped - len(failed)
    tally = f"{converted} converted, {skipped} already done, {len(failed)} failed"
    if failed:
        raise Refusal(f"{tally}: {', '.join(failed)}")
    print(tally, file=sys.stderr)


def _jobs(job: Job) -> list[Job]:
    source, out = job.source.resolve(), job.destination.resolve()
    if source.is_relative_to(out) or out.is_file():
        raise Refusal(f"{job.destination} must be a folder, and not {job.source} or one above it")

    paths = [path for path in videos_in(job.source) if not path.resolve().is_relative_to(out)]
    if not paths:
        raise Refusal(
            f"{job.source} has no videos. Name numbered pictures like {job.source / '%04d.png'}"
        )
    names = [_name(path.relative_to(job.source), job.request.codec) for path in paths]
    uses = Counter(str(name).lower() for name in names)
    jobs = []
    for path, name in zip(paths, names, strict=True):
        # Such as clip.avi beside clip.mkv.
        if uses[str(name).lower()] > 1 and name.suffix != path.suffix:
            name = name.with_name(path.name + name.suffix)
        jobs.append(replace(job, source=path, destination=job.destination / name))
    return jobs


def _name(relative: Path, codec: str | None) -> Path:
    """It keeps its kind of container, if that can be written and can hold the codec."""
    for suffix in (
        relative.suffix,
        ".mov" if codec and codec.startswith(("prores", "dnx")) else ".mkv",
    ):
        held = CONTAINERS.get(suffix.lower(), ())
        if held and suffix not in IMAGES and (codec is None or codec in held):
            return relative.with_suffix(suffix)
    raise Refusal(f"a folder cannot be converted to {codec}")
