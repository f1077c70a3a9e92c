"""A job with its files open and its timeline planned."""

from bisect import bisect_left, bisect_right
from fractions import Fraction
from functools import cached_property

import vapoursynth as vs

from ..engine.loading import Model
from ..engine.renderer import Renderer
from ..errors import Refusal
from ..filters import timelines
from ..filters.animation import fit_picture, plan_animation
from ..filters.graph import build
from ..filters.keywords import check_clip, inputs_of
from ..media.codecs import STDOUT
from ..media.encoding import Encoding
from ..media.reading import Reading
from ..media.source import open_video
from ..media.video import Video
from ..timeline import Retimed, Timeline
from ..timeline.chunks import ChunkGrid, sampling_factor
from .job import Job

AHEAD = 2
"""Frames requested before they are needed, so that rendering overlaps encoding."""


class Work:
    def __init__(self, job: Job, model: Model) -> None:
        self.job, self._model, self._animation = job, model, None
        if job.command == "animate":
            still = fit_picture(job.source, job.options)
            # Few players open H.264 with full-size chroma.
            for_players = job.suffix in (".mp4", ".m4v", ".webm", STDOUT)
            if for_players or job.request.codec in ("h264", "hevc"):
                still = still.resize.Bicubic(format=vs.YUV420P8, matrix=1, range=0)
            self.video = Video(clip=still, width=still.width, height=still.height, timestamps=[])
            planned = plan_animation(still, job.factor, job.fps, job.loop, job.options, model)
            self._inputs, self.timeline, self._animation = planned
        else:
            self.video = open_video(job.source, job.reading)
            check_clip(self.video.clip)
            self.timeline = _timeline(job, self.video)
            draft, protect = (
                path and open_video(path, Reading(source_fps="1")).clip
                for path in (job.draft_video, job.protect)
            )
            if protect and (protect.width, protect.height) == (self.video.width, self.video.height):
                margins = (
                    self.video.clip.width - protect.width,
                    self.video.clip.height - protect.height,
                )
                protect = protect.std.AddBorders(right=margins[0], bottom=margins[1])
            self._inputs = inputs_of(
                self.video.clip, self.timeline, {"draft": draft, "protect": protect}
            )
        self.frames = _wanted(job, self.timeline)
        self.encoding = Encoding(self.video, self.timeline, job.suffix, job.request)
        self._chunk = ChunkGrid.plan(sampling_factor(self.timeline), 0)

    @cached_property
    def renderer(self) -> Renderer:
        """This is what loads the model."""
        return Renderer(self.timeline, self.job.options, AHEAD, self._model, self._animation)

    @cached_property
    def clip(self) -> vs.VideoNode:
        return self.encoding.convert(build(self._inputs, self.renderer))

    def chunk_end(self, n: int) -> int:
        """The first frame after those that a pretrained model samples together with frame `n`."""

        def chunk(frame: int) -> int:
            return self._chunk.index(self.timeline.moment(frame).key)

        return bisect_right(range(self.timeline.length), chunk(n), key=chunk)


def _timeline(job: Job, video: Video) -> Timeline:
    if job.speed is not None:
        return timelines.for_speed(video.clip, job.speed, job.fps, video.timestamps)
    if job.frames is not None:
        return timelines.for_repair(video.clip, job.frames, video.timestamps)
    return timelines.for_rate(video.clip, job.factor, job.fps, video.timestamps, job.loop)


def _wanted(job: Job, timeline: Timeline) -> range:
    """The output frames that show the range of the source that was asked for."""

    def shows(n: int) -> Fraction:
        time = timeline.time(n)
        return timeline.ramp.source_time(time) if isinstance(timeline, Retimed) else time

    every = range(timeline.length)
    stop = len(every) if job.end is None else bisect_left(every, job.end, key=shows)
    if not (frames := every[bisect_left(every, job.start or 0, key=shows) : stop]):
        raise Refusal(
            f"no frame lies from --start to --end in {job.source}, "
            f"which lasts {float(shows(len(every))):.3f} s"
        )
    return frames
