"""Reading a source as it was read when an unfinished render of it was begun."""

from dataclasses import replace
from typing import Any

import av

from ...engine.loading import Model
from ...media.files import exact, open_input
from ...media.options import SCANS
from ...media.write.codecs import STDOUT
from ..job import Job
from ..work import Work
from .store import Segment, SegmentStore, format_begun


def as_begun(job: Job, model: Model, sampled: bool = False) -> tuple[Work, dict[str, Any]]:
    """The work, and how its reading differs from the job's own. `sampled` allows a sampled probe.

    Format 1 counted every source's frames from 0, and took one scan type for the whole of it.
    Which one it took shows in the times of its segments' frames.
    """

    def read(reading: dict[str, Any]) -> tuple[Work, dict[str, Any]]:
        how = replace(job.reading, older_scan=began <= 3, **reading)
        work = Work(replace(job, reading=how), model)
        probe = work.video.probe
        return work, reading | {"began": began, "sampled": bool(probe and probe.frames.sampled)}

    if job.suffix == STDOUT:  # Frames cannot be taken back from there, so the probe is in full.
        return Work(job, model), {}
    began, parts = format_begun(job), SegmentStore(job.parts)
    stored = {} if job.restart else parts.stored()
    if stored.get("version") != 1:
        kept = stored.get("reading", {}) if stored and parts.segments() else None
        if not isinstance(kept, dict):
            return read({"sampled": sampled and not job.scheduler})
        same = {k: kept[k] for k in ("scan", "first_number") if k in kept}
        return read(same | {"sampled": sampled and kept.get("sampled") is True})
    scans = [job.reading.scan] if job.reading.scan else [None, *SCANS]
    readings = [{"first_number": 0, "scan": scan} for scan in scans]
    fitting = (x for x in map(read, readings) if all(_fits(s, x[0]) for s in parts.segments()))
    return next(fitting, None) or read(readings[0])


def _fits(segment: Segment, work: Work) -> bool:
    frames, time = segment.frames, work.timeline.time
    try:
        with open_input(segment.path) as container:
            times = [
                x.pts * exact(x.time_base) for x in container.demux(video=0) if x.pts is not None
            ]
    except (av.FFmpegError, IndexError):
        return True  # It will be rendered again.
    if len(times) != len(frames):
        return True
    return (
        frames.stop <= work.timeline.length
        and abs(max(times) - min(times) - time(frames[-1]) + time(frames[0])) < 0.002
    )
