"""Running a job: decode, render and encode, with a progress bar."""

import logging
import sys
from collections import deque
from collections.abc import Generator
from concurrent.futures import wait
from contextlib import closing

import av
import vapoursynth as vs
from tqdm import tqdm

from ..engine.devices import choose_device
from ..engine.renderer import Renderer
from ..errors import Refusal
from ..filters.graph import build
from ..filters.interpolation import check_clip
from ..media.destination import writing
from ..media.source import open_video
from ..media.writer import open_writer
from ..timeline import Timeline
from .arguments import Job

_AHEAD = 2
"""Frames requested before they are needed, so that rendering overlaps encoding."""


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(record.getMessage(), file=sys.stderr)


def convert(job: Job) -> None:
    logging.getLogger("vs_diffuseslide").handlers = [_AboveTheBar()]
    vs.core.max_cache_size = 512
    choose_device(job.options.device)
    video = open_video(job.source)
    check_clip(video.clip)
    timeline = Timeline.plan(
        video.clip.num_frames, None, factor=job.factor, fps=job.fps, timestamps=video.timestamps
    )
    cuts = 0
    try:
        with (
            writing(job.destination, job.overwrite) as partial,
            open_writer(partial, video, timeline, job.codec) as writer,
        ):
            renderer = Renderer(timeline, job.options, _AHEAD)
            clip = writer.picture.convert(build(video.clip, renderer))
            with (
                closing(_frames(clip, renderer)) as frames,
                tqdm(frames, total=timeline.length, unit="frame", smoothing=0.02) as bar,
            ):
                for n, frame in enumerate(bar):
                    writer.write(n, frame)
                    cuts += bool(frame.props["_SceneChangeNext"])
    except av.FFmpegError as error:
        raise Refusal(f"{job.destination} could not be written: {error.strerror}") from None
    except vs.Error as error:
        raise Refusal(f"{job.source}: {str(error).strip().splitlines()[-1]}") from None
    rate = f"{float(timeline.rate):.6g} fps" if timeline.rate else "a variable rate"
    print(
        f"Wrote {job.destination}: {timeline.length} frames at {rate}, {writer.picture.codec}, "
        f"{cuts} cut{'s' * (cuts != 1)} held",
        file=sys.stderr,
    )


def _frames(clip: vs.VideoNode, renderer: Renderer) -> Generator[vs.VideoFrame]:
    """Frames in order. However it ends, no callback is still running afterwards."""
    pending = deque(clip.get_frame_async(n) for n in range(min(_AHEAD, clip.num_frames)))
    try:
        for n in range(clip.num_frames):
            frame = pending[0].result()
            pending.popleft()
            if n + _AHEAD < clip.num_frames:
                pending.append(clip.get_frame_async(n + _AHEAD))
            yield frame
    except vs.Error:
        if renderer.failure is None:
            raise
        raise renderer.failure from None
    finally:
        renderer.cancel()
        wait(pending)
