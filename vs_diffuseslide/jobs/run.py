"""One job from start to finish, telling the user how it goes."""

import logging
from contextlib import closing
from pathlib import Path
from typing import Any

import av
import vapoursynth as vs

from ..engine.loading import Model
from ..errors import Refusal, cause_of
from ..media.write.codecs import IMAGES, STDOUT
from ..media.write.preflight import try_plan
from ..progress import Progress
from ..timeline import Repaired
from .job import Job
from .report import Summary
from .segments.assemble import assemble, order_of
from .segments.cluster import render_on_cluster
from .segments.render import render, stream_out
from .segments.resume import as_begun
from .segments.store import Segment, SegmentStore
from .work import Work

log = logging.getLogger("vs_diffuseslide")


def run_job(job: Job, model: Model) -> None:
    try:
        work, reading = (Work(job, model), {}) if job.suffix == STDOUT else as_begun(job, model)
    except vs.Error as error:
        raise Refusal(f"{job.source}: {cause_of(error)}") from None
    run_work(job, work, model.name, reading)


def run_work(job: Job, work: Work, model: str, reading: dict[str, Any]) -> None:
    """`job` is as the user gave it. It is kept with the segments, as are `model` and `reading`."""
    try:
        with closing(work):
            to_stdout = job.suffix == STDOUT
            summary = _to_stdout(work) if to_stdout else _to_file(job, work, model, reading)
    except av.FFmpegError as error:
        raise Refusal(f"{job.destination} could not be written: {error.strerror}") from None
    except vs.Error as error:
        raise Refusal(f"{job.source}: {cause_of(error)}") from None
    rate = f"{float(work.timeline.rate):.6g} fps" if work.timeline.rate else "a variable rate"
    wrote = f"Wrote {job.destination}: {len(work.frames)} frames at {rate}, {work.encoding.codec}"
    wrote += f", {counted(summary.cuts, 'cut')}" * bool(summary.cuts)
    if job.options.duplicates != "keep":
        wrote += f", {counted(summary.repeats, 'repeated frame')} found"
    if job.frames == "auto" and isinstance(work.timeline, Repaired):
        first, bad = work.video.first_number, work.timeline.damaged
        listed = ", ".join(str(first + n) for n in work.frames if n in bad)
        wrote += f", rebuilt: {listed or 'none'}"
    log.warning("\n".join([wrote, *summary.worth_a_look()]))


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'s' * (count != 1)}"


def _to_stdout(work: Work) -> Summary:
    _tell(work, None)
    with Progress(len(work.frames), 0) as bar:
        return stream_out(work, _reporting(work, bar).step)


def _reporting(work: Work, bar: Progress) -> Progress:
    """Without a bar, the runner goes on logging how its long pieces of work are going."""
    if bar.shown and work.worker:
        work.worker.report = bar.say
    return bar


def _to_file(job: Job, work: Work, model: str, reading: dict[str, Any]) -> Summary:
    parts = SegmentStore(job.parts)
    with parts.claimed(job, model, reading) as earlier:
        job.check()  # Another command may have finished it since.
        _tell(work, None if job.suffix in IMAGES else parts.partial(job.suffix))
        if earlier != model:
            log.warning(
                "%s keeps the frames that %s made: the rest come from the new model, %s",
                *(parts.folder, earlier, model),
            )
        try:
            segments = _render_all(work, parts)
            assemble(work, parts, segments)
        except BaseException:
            kept = sum(len(segment.frames) for segment in parts.cover(work.frames)[0])
            if kept and job.resumable:
                log.warning(
                    "%d frames are kept in %s: the same command goes on from there",
                    kept,
                    parts.folder,
                )
            raise
        return Summary.of(parts.summary(segment.frames) for segment in segments)


def _render_all(work: Work, parts: SegmentStore) -> list[Segment]:
    for segment in parts.segments():
        if segment.altered or order_of(segment) is None:
            log.warning("%s is damaged, so its frames are rendered again", segment.path)
            segment.path.unlink()
    while True:
        segments, gaps = parts.cover(work.frames)
        if not gaps:
            return segments
        before = len(work.frames) - sum(map(len, gaps))
        if work.job.scheduler:
            with Progress(len(work.frames), before) as bar:
                render_on_cluster(work, parts, gaps, bar.add)
        else:
            with Progress(len(work.frames), before) as bar:
                for gap in gaps:
                    render(work, parts, gap, _reporting(work, bar).step)
        if any(order_of(new) is None for new in parts.cover(work.frames)[0] if new not in segments):
            raise Refusal(f"{work.encoding.codec} did not return every frame: try another --codec")


def _tell(work: Work, scratch: Path | None) -> None:
    try_plan(work.plan, scratch)
    work.announce()
    for notice in work.plan.notices:
        log.warning("%s: %s", work.job.source, notice)
