"""The same job for every video in a folder."""

import logging
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from ..engine.loading import Model
from ..errors import Refusal
from ..media.destination import identity
from ..media.read.listing import files_in, is_video
from ..media.write.codecs import CONTAINERS, MXF, PICTURES
from .job import Job
from .receipts import Receipts
from .run import run_job

log = logging.getLogger("vs_diffuseslide")

_MOST_NAMED = 5


def run_folder(job: Job, model: Model) -> None:
    """Failures are told as they happen, and counted in the refusal that ends such a run."""
    receipts, failed = Receipts(job.destination), []
    paths, originals, notices = survey_folder(job, receipts)
    jobs = [each for each in jobs_of(job, paths) if job.overwrite or not receipts.done(each)]
    if jobs:
        model.announce()
    for notice in notices:
        log.warning(notice)
    for each in jobs:
        log.warning("Converting %s", each.source)
        try:
            check_output(each, originals)
            each.destination.parent.mkdir(parents=True, exist_ok=True)
            each.check()
            run_job(each, model)
            receipts.write(each)
        except Exception as error:  # Whatever it was, the other files can still be done overnight.
            failed.append(str(each.source))
            print("vs-diffuseslide:", *str(error).splitlines(), file=sys.stderr)
    converted, skipped = len(jobs) - len(failed), len(paths) - len(jobs)
    tally = f"{converted} converted, {skipped} already done, {len(failed)} failed"
    if failed:
        raise Refusal(f"{tally}: {', '.join(failed)}")
    log.warning(tally)


def survey_folder(job: Job, receipts: Receipts) -> tuple[list[Path], set[object], list[str]]:
    """The videos to convert, every file that must not be replaced, and notices of the rest."""
    source, out = job.source.resolve(), job.destination.resolve()
    if source.is_relative_to(out) or out.is_file():
        raise Refusal(f"{job.destination} must be a folder, and not {job.source} or one above it")
    videos, others, originals = [], [], set()
    notices: list[str] = []

    def passed_over(path: Path, why: str) -> None:
        notices.append(f"{path} is left alone, as {why}")

    for path in files_in(job.source, passed_over):
        place = path.parent.resolve() / path.name
        inside = place.is_relative_to(out)
        if inside and receipts.made(job.destination / place.relative_to(out)):
            continue
        originals.add(identity(path))
        if not is_video(path):
            others.append(str(path))
        elif inside:
            passed_over(path, "it is in the output folder")
        else:
            videos.append(path)
    if not videos:
        raise Refusal(
            f"{job.source} has no videos. Name numbered pictures like {job.source / '%04d.png'}"
        )
    by_kind: dict[str, list[str]] = {}
    for name in others:
        by_kind.setdefault(Path(name).suffix.lower(), []).append(name)
    for names in by_kind.values():
        more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        named = ", ".join(names[:_MOST_NAMED])
        notices.append(f"Left alone, as FFmpeg finds no video there: {named}{more}")
    return videos, originals, notices


def check_output(job: Job, originals: set[object]) -> None:
    if not job.destination.exists():
        return
    if identity(job.destination) in originals:
        raise Refusal(
            f"{job.destination} is one of the input folder's own files: write to another folder"
        )
    if not job.overwrite:
        raise Refusal(
            f"{job.destination} exists, and was not made from this source with these settings: "
            "give --overwrite to replace it"
        )


def jobs_of(job: Job, paths: list[Path]) -> list[Job]:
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
        if held and suffix.lower() not in (*PICTURES, MXF) and (codec is None or codec in held):
            return relative.with_suffix(suffix)
    raise Refusal(f"a folder cannot be converted to {codec}")
