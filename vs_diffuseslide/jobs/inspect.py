"""What is in a file, what a job would do with it, and what is wrong with it."""

from contextlib import closing
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..engine.loading import Model
from ..engine.renderer import Renderer
from ..errors import Refusal
from ..filters.faults import faults_of
from ..filters.graph import Inputs, build
from ..filters.keywords import check_clip
from ..media.outcomes import TrackOutcome
from ..media.read.video import Video
from ..media.write.codecs import IMAGES, STDOUT
from ..media.write.plan import Plan
from ..media.write.preflight import try_plan
from ..progress import Progress
from ..timeline import Timeline
from ..timeline.gaps import Gaps
from .job import Job
from .segments.render import frames_of
from .work import Work, ahead_on, open_source

_LISTS = {
    "cuts": "Cuts",
    "repeats": "Repeats",
    "bad_frames": "Bad frames",
    "dropped_frames": "Dropped frames",
}


def cuts_of(video: Video, job: Job, model: Model) -> list[int]:
    """The first frame of each new shot."""
    check_clip(video.clip)
    every = range(video.clip.num_frames)
    inputs, timeline = Inputs(video.clip), Timeline.plan(len(every), None, factor=1)
    ahead = ahead_on(model.device)
    renderer = Renderer(timeline, job.options, inputs.size, ahead, model)
    marked = build(inputs, renderer)
    with (
        Progress(len(every)) as bar,
        frames_of(marked, every, ahead, renderer.worker, bar.step) as frames,
    ):
        return [n for n, frame in frames if n and frame.props["_SceneChangePrev"]]


def inspect(job: Job, model: Model) -> dict[str, Any]:
    """The job's destination only names the kind of file to plan for."""
    video = open_source(job)
    cuts = cuts_of(video, job, model)
    with Progress(len(video.clip)) as bar:
        faults = faults_of(video.clip, lambda: bar.add(1))
    times, fmt = video.timestamps, video.fmt
    lengths = [b - a for a, b in pairwise(times)]
    gaps = Gaps(times)
    dropped = {*faults.jumps, *(n + 1 for n in gaps.dropped)} - set(cuts) | set(video.missing)
    bad = {n: why for n, why in faults.bad.items() if n not in video.missing}

    def listed(frames: Any) -> list[dict[str, Any]]:
        return [
            {
                "frame": video.first_number + n,
                "seconds": float(times[n]),
                "timecode": video.timecode_at(times[n]),
            }
            for n in sorted(frames)
        ]

    return {
        "picture": {
            "width": fmt.width,
            "height": fmt.height,
            "format": str(video.pixels),
            "frames": len(lengths),
            "fps": float(1 / gaps.usual),
            "variable_rate": len(set(lengths)) > 1,
            "seconds": float(times[-1]),
        },
        "notices": video.notices,
        "container": job.suffix,
        **_plan(job, model),
        "cuts": listed(set(cuts) - {n + step for n in faults.bad for step in (0, 1)}),
        "repeats": listed(set(faults.repeats) - set(video.missing)),
        "bad_frames": [
            x | {"fault": why} for x, why in zip(listed(bad), bad.values(), strict=True)
        ],
        "dropped_frames": listed(dropped),
    }


def tried_plan(work: Work) -> Plan:
    """The plan with every outcome known, from a trial in the temporary folder."""
    suffix = work.job.suffix
    with closing(work), TemporaryDirectory() as folder:
        muxed = suffix != STDOUT and suffix not in IMAGES
        try_plan(work.plan, Path(folder, f"trial{suffix}") if muxed else None)
    return work.plan


def _plan(job: Job, model: Model) -> dict[str, Any]:
    try:
        plan = tried_plan(Work(replace(job, factor="1"), model))
    except Refusal as refusal:
        return {"refused": str(refusal), "plan": []}
    return {"codec": plan.encoding.codec, "plan": [asdict(fate) for fate in plan.fates]}


def as_text(found: dict[str, Any]) -> str:
    picture = found["picture"]
    heading = "{width}x{height}, {format}, {frames} frames, {seconds:.3f} s, {fps:.6g} fps"
    lines = [
        heading.format(**picture) + " for the most part" * picture["variable_rate"],
        *(f"  {notice}" for notice in found["notices"]),
        f"To {found['container']}: {found.get('codec') or 'refused, as ' + found['refused']}",
        *(f"  {TrackOutcome(**fate)}" for fate in found["plan"]),
    ]
    for key, title in _LISTS.items():
        lines.append(f"{title}: {len(found[key]) or 'none'}")
        lines += [
            f"  {x['timecode']}  frame {x['frame']}  {x.get('fault', '')}".rstrip()
            for x in found[key]
        ]
    return "\n".join(lines)
