"""`--dry-run`: what a job would write, on stdout."""

import vapoursynth as vs

from ..engine.loading import Model
from ..errors import Refusal, cause_of
from ..jobs.folders import check_output, jobs_of, survey_folder
from ..jobs.inspect import tried_plan
from ..jobs.job import Job
from ..jobs.receipts import Receipts
from ..jobs.review.report import counted, rebuilt
from ..jobs.segments.resume import as_begun
from ..timeline import Repaired
from ..timeline.rates import rate_text


def dry_run(job: Job, model: Model) -> None:
    if not job.source.is_dir():
        print(_described(job, model))
        return
    receipts, refused = Receipts(job.destination), 0
    paths, originals, notices = survey_folder(job, receipts)
    for notice in notices:
        print(notice)
    for each in jobs_of(job, paths):
        if not job.overwrite and receipts.done(each):
            print(f"{each.destination}: already done")
            continue
        try:
            check_output(each, originals)
            print(_described(each, model))
        except (Refusal, vs.Error) as error:
            print(f"{each.destination}: refused, as {cause_of(error)}")
            refused += 1
    if refused:
        raise Refusal(f"{refused} of {counted(len(paths), 'video')} would be refused")


def _described(job: Job, model: Model) -> str:
    work, _ = as_begun(job, model)
    plan, timeline, frames = tried_plan(work), work.timeline, work.frames
    count = counted(len(frames), "frame")
    length = f"{count} at {rate_text(timeline.rate)}, {float(plan.duration):.3f} s"
    lines = [f"{job.destination}: {length}, {plan.encoding.codec}"]
    if isinstance(timeline, Repaired):
        lines.append(f"frames to rebuild: {rebuilt(work)}")
    return "\n  ".join([*lines, *work.video.notices, *map(str, plan.fates)])
