"""One job from start to finish, telling the user how it goes."""

import logging
from contextlib import closing
from pathlib import Path
from typing import Any

import av
import vapoursynth as vs

from ..engine.loading import Model
from ..errors import Refusal, cause_of
from ..media.destination import writing
from ..media.read.source import MISREAD
from ..media.write.codecs import IMAGES, STDOUT
from ..media.write.preflight import try_plan
from ..progress import Progress
from ..timeline.rates import rate_text
from .job import Job
from .review.markers import check_markers, markers
from .review.page import page
from .review.pictures import Keeper, Pictures, from_segments
from .review.report import counted, findings, rebuilt, worth_a_look
from .review.summary import Summary
from .segments.assemble import assemble, order_of
from .segments.cluster import render_on_cluster
from .segments.render import render, stream_out
from .segments.resume import as_begun
from .segments.store import Segment, SegmentStore
from .work import Work

log = logging.getLogger("vs_diffuseslide")


def run_job(job: Job, model: Model) -> None:
    try:
        _run(job, model, sampled=True)
    except Refusal as refusal:
        if MISREAD not in str(refusal) or job.scheduler:  # A cluster may still be writing.
            raise
        log.warning("%s: a part differs from those sampled, so the render starts again", job.source)
        _run(job, model, sampled=False)


def _run(job: Job, model: Model, sampled: bool) -> None:
    try:
        work, reading = as_begun(job, model, sampled)
    except vs.Error as error:
        raise Refusal(f"{job.source}: {cause_of(error)}") from None
    run_work(job, work, model.name, reading)


def run_work(job: Job, work: Work, model: str, reading: dict[str, Any]) -> None:
    """`job` is as the user gave it. It is kept with the segments, as are `model` and `reading`."""
    try:
        with closing(work):
            check_markers(work)
            to_stdout = job.suffix == STDOUT
            summary, made = _to_stdout(work) if to_stdout else _to_file(job, work, model, reading)
            log.warning("\n".join([_outcome(job, work, summary), *worth_a_look(work, summary)]))
            _write_reports(work, summary, made)
    except av.FFmpegError as error:
        raise Refusal(f"{job.destination} could not be written: {error.strerror}") from None
    except vs.Error as error:
        raise Refusal(f"{job.source}: {cause_of(error)}") from None


def _outcome(job: Job, work: Work, summary: Summary) -> str:
    rate = rate_text(work.timeline.rate)
    wrote = f"Wrote {job.destination}: {len(work.frames)} frames at {rate}, {work.encoding.codec}"
    wrote += f", {counted(summary.cuts, 'cut')}" * bool(summary.cuts)
    if job.options.duplicates != "keep":
        wrote += f", {counted(summary.repeats, 'repeated frame')} found"
    if job.frames == "auto":
        wrote += f", rebuilt: {rebuilt(work)}"
    return wrote


def _write_reports(work: Work, summary: Summary, made: Pictures) -> None:
    job = work.job

    def write(path: Path, contents: bytes) -> None:
        with writing(path, job.overwrite) as partial:
            partial.write_bytes(contents)
        log.warning("Wrote %s", path)

    if job.markers:
        write(job.markers, markers(work, findings(work, summary), job.markers))
    if job.review:
        write(job.review, page(work, summary, findings(work, summary), made))


def _to_stdout(work: Work) -> tuple[Summary, Pictures]:
    _tell(work, None)
    keeper = Keeper(work) if work.job.review else None
    with Progress(len(work.frames), 0) as bar:
        summary = stream_out(work, _reporting(work, bar).step, keeper)
    return summary, keeper.pictures(summary) if keeper else {}


def _reporting(work: Work, bar: Progress) -> Progress:
    """Without a bar, the runner goes on logging how its long pieces of work are going."""
    if bar.shown and work.worker:
        work.worker.report = bar.say
    return bar


def _to_file(job: Job, work: Work, model: str, reading: dict[str, Any]) -> tuple[Summary, Pictures]:
    parts = SegmentStore(job.parts)
    with parts.claimed(
        job, model, reading, work.encoding.conversion.differs_from_format_3
    ) as earlier:
        job.check()  # Another command may have finished it since.
        _tell(work, None if job.suffix in IMAGES else parts.partial(job.suffix))
        if earlier != model:
            log.warning(
                "%s keeps the frames that %s made: the rest come from the new model, %s",
                *(parts.folder, earlier, model),
            )
        try:
            segments = _render_all(work, parts)
            files = ((x.frames, parts.summary(x.frames)) for x in segments)
            summary = Summary.of(work.timeline, work.frames.start, files)
            made = from_segments(work, summary, segments) if job.review else {}
            assemble(work, parts, segments)
        except BaseException as error:
            kept = sum(len(segment.frames) for segment in parts.cover(work.frames)[0])
            if kept and job.resumable and MISREAD not in str(error):
                log.warning(
                    "%d frames are kept in %s: the same command goes on from there",
                    kept,
                    parts.folder,
                )
            raise
        return summary, made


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
