"""A job with its files open and its timeline planned."""

import sys
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import torch
import vapoursynth as vs

from ..engine.loading import Model
from ..engine.renderer import Renderer, check_options
from ..engine.worker import Worker
from ..errors import Refusal
from ..filters import timelines
from ..filters.animation import fit_picture, plan_animation
from ..filters.fixes.graph import FixedJob
from ..filters.graph import build
from ..filters.keywords import check_clip, inputs_of
from ..fixes.file import files_of_fixes, read_fixes
from ..fixes.numbering import Numbering
from ..media.files import Signature
from ..media.formats import BT709, FULL, LIMITED, RGB, FrameFormat
from ..media.options import Reading
from ..media.planes import pixels_of
from ..media.read.source import Part, open_video
from ..media.read.video import Video
from ..media.write.codecs import STDOUT
from ..media.write.encoding import Encoding
from ..media.write.plan import Plan
from ..timeline import Frames, Retimed, Timeline
from ..timeline.chunks import ChunkGrid, sampling_factor
from .job import Job
from .segments.store import format_begun


def ahead_on(device: torch.device) -> int:
    """Frames requested before they are needed, so that decoding, rendering and encoding overlap."""
    return 2 if device.type == "cpu" else 8


class Work:
    _fixed: FixedJob | None = None
    _fix_files: Sequence[Signature] = ()

    def __init__(self, job: Job, model: Model) -> None:
        self.job, self._model, self._animation = job, model, None
        self.stdout = sys.stdout
        part = _seconds(job, job.start), _seconds(job, job.end)
        if job.command == "animate":
            still = fit_picture(job.source, job.options)
            if job.suffix == STDOUT or job.request.codec in ("h264", "hevc"):
                still = still.resize.Bicubic(format=vs.YUV420P8, matrix=BT709, range=0)
            pixels = pixels_of(still, alpha=False)
            colour = (FULL, RGB) if pixels.family == "rgb" else (LIMITED, BT709)
            fmt = FrameFormat(still.width, still.height, pixels.name, Fraction(0), *colour)
            self.video = Video(clip=still, fmt=fmt, pixels=pixels, timestamps=[])
            planned = plan_animation(still, job.factor, job.fps, job.loop, job.options, model)
            self._inputs, self.timeline, self._animation = planned
            self._videos = []
        else:
            self.video = open_source(job, part)
            check_clip(clip := self.video.clip)
            job = _counted_from_zero(job, self.video)
            self.timeline = _timeline(job, self.video)
            others = [
                path and open_video(path, Reading(scan="progressive", source_fps="1"))
                for path in (job.draft_video, job.protect)
            ]
            self._videos = [video for video in (self.video, *others) if video]
            if isinstance(self.timeline, Retimed) and not self.timeline.ramp.forwards:
                self.video.expect_reverse()
            draft, protect = (video and video.clip for video in others)
            fmt = self.video.fmt
            if protect and (protect.width, protect.height) == (fmt.width, fmt.height):
                protect = protect.std.AddBorders(
                    0, clip.width - fmt.width, 0, clip.height - fmt.height
                )
            protect = protect and timelines.padded(protect, self.timeline)
            self._inputs = inputs_of(
                timelines.padded(clip, self.timeline),
                self.timeline,
                {"draft": draft, "protect": protect, "timestamps": self.video.timestamps},
            )
        self.options = timelines.renumbered(job.options, self.timeline)
        check_options(self.timeline, self.options)
        if job.fixes:
            self._fix_files = list(
                map(Signature.of, filter(Path.exists, files_of_fixes(job.fixes)))
            )
            numbering = Numbering(self.timeline, self.video.frame_at, self.video.first_number)
            fixes = read_fixes(job.fixes, numbering, (self.video.fmt.height, self.video.fmt.width))
            self._fixed = FixedJob(self._inputs, self.timeline, self.options, fixes)
            self.timeline = self._fixed.timeline
        self.ahead = ahead_on(model.device)
        self._plan_output(part)

    def _plan_output(self, part: Part) -> None:
        job = self.job
        self.frames = _wanted(job, self.timeline, *part)
        self.encoding = Encoding(self.video, self.timeline, job.suffix, job.request)
        self.plan = Plan(self.video, self.encoding, self.frames, job.carrying)
        self._chunk = ChunkGrid.plan(sampling_factor(self.timeline), 0)

    @cached_property
    def renderer(self) -> Renderer:
        """This is what loads the model."""
        size, model = self._inputs.size, self._model
        return Renderer(self.timeline, self.options, size, self.ahead, model, self._animation)

    @property
    def worker(self) -> Worker | None:
        return self.renderer.worker

    def announce(self) -> None:
        """Name the runtime, unless the frames are rendered elsewhere."""
        if not self.job.scheduler:
            self.renderer  # noqa: B018 (making one does, after its own refusals)

    @cached_property
    def clip(self) -> vs.VideoNode:
        if self._fixed:
            made = self._fixed.clip(self.renderer, self._model, self.ahead)
        else:
            made = build(self._inputs, self.renderer)
        return self.encoding.conversion.clip(made)

    def check_inputs(self) -> None:
        """Refuse to go on if a file that frames or tracks come from is no longer the same."""
        for file in chain(self._fix_files, *(video.files for video in self._videos)):
            file.check()

    def close(self) -> None:
        """Windows cannot delete or rename a file that a decoder still has open."""
        for video in self._videos:
            video.close()

    def chunk_end(self, n: int) -> int:
        """The first frame after those that a pretrained model samples together with frame `n`."""
        return self.timeline.outputs_around(n, self._chunk.size).stop


def open_source(job: Job, part: Part = (None, None)) -> Video:
    """Only the commands that deal with missing pictures accept a sequence that lacks some."""
    return open_video(job.source, job.reading, part, gaps=job.command in ("repair", "inspect"))


def _seconds(job: Job, time: Fraction | str | None) -> Fraction | None:
    return open_source(job).seconds(time) if isinstance(time, str) else time


def _counted_from_zero(job: Job, video: Video) -> Job:
    """Lists of frames name numbered pictures by their own numbers."""
    first, last = video.first_number, video.first_number + video.clip.num_frames - 1

    def counted(frames: Frames | str | None) -> Any:
        if frames is None or isinstance(frames, str) or not first:
            return frames
        ranges = [(n, n) if isinstance(n, int) else n for n in frames]
        for n in (n for both in ranges for n in both if not first <= n <= last):
            raise Refusal(f"frame {n} is outside {job.source}, which runs from {first} to {last}")
        return [(start - first, end - first) for start, end in ranges]

    lists = {name: counted(getattr(job.options, name)) for name in ("cut_list", "leave")}
    return replace(job, frames=counted(job.frames), options=replace(job.options, **lists))


def _timeline(job: Job, video: Video) -> Timeline:
    clip, times = video.clip, video.timestamps
    if job.command == "repair":
        return timelines.for_repair(
            clip, job.frames or (), times, video.missing, format_begun(job) > 2
        )
    if job.command == "retime":
        pace, first = timelines.Pace(job.speed, job.duration, job.keys), video.first_number
        source = timelines.unchanged(clip, times)
        return timelines.retimed(source, pace, job.fps, video.seconds, first, format_begun(job))
    return timelines.for_rate(clip, job.factor, job.fps, times, job.loop)


def _wanted(job: Job, timeline: Timeline, start: Fraction | None, end: Fraction | None) -> range:
    """The output frames that show the range of the source that was asked for."""

    def shows(n: int) -> Fraction:
        time = timeline.time(n)
        return timeline.ramp.source_time(time) if isinstance(timeline, Retimed) else time

    every = range(timeline.length)
    if not start and end is None:
        return every
    if isinstance(timeline, Retimed) and not timeline.ramp.forwards:
        inside = [n for n in every if (start or 0) <= shows(n) and (end is None or shows(n) < end)]
        first, stop = (inside[0], inside[-1] + 1) if inside else (0, 0)
    else:
        stop = len(every) if end is None else bisect_left(every, end, key=shows)
        first = bisect_left(every, start or 0, key=shows)
        # At a variable rate, the frame that is showing may have begun long before.
        first -= not timeline.rate and shows(first) > (start or 0)
    if not (frames := every[first:stop]):
        raise Refusal(
            f"no frame lies from --start to --end in {job.source}, "
            f"which lasts {float(max(shows(0), shows(len(every)))):.3f} s"
        )
    return frames
