"""Rendering into a file, with a progress bar."""

import sys
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import wait
from contextlib import closing

import av
import vapoursynth as vs
from tqdm import tqdm

from ..engine.renderer import Renderer
from ..engine.runner import Runner
from ..errors import Refusal
from ..filters.graph import build
from ..media.destination import writing
from ..media.source import Video
from ..media.writer import open_writer
from ..timeline import Timeline
from .arguments import Job

AHEAD = 2
"""Frames requested before they are needed, so that rendering overlaps encoding."""


def render(
    job: Job,
    source: Video | vs.VideoNode,
    timeline: Timeline,
    load: Callable[[], tuple[vs.VideoNode, Renderer]],
) -> None:
    """`load` gives the keyframes and their renderer, once the file is known to be writable."""
    cuts = 0
    try:
        with (
            writing(job.destination, job.overwrite) as partial,
            open_writer(partial, source, timeline, job.codec) as writer,
        ):
            keyframes, renderer = load()
            clip = writer.picture.convert(build(keyframes, renderer))
            with (
                tqdm(total=timeline.length, unit="frame", smoothing=0.02) as bar,
                closing(_frames(clip, renderer.runner)) as frames,
            ):
                renderer.runner.report = bar.set_postfix_str
                for n, frame in enumerate(frames):
                    writer.write(n, frame)
                    cuts += bool(frame.props["_SceneChangeNext"])
                    bar.set_postfix_str("", refresh=False)
                    bar.update()
    except av.FFmpegError as error:
        raise Refusal(f"{job.destination} could not be written: {error.strerror}") from None
    rate = f"{float(timeline.rate):.6g} fps" if timeline.rate else "a variable rate"
    print(
        f"Wrote {job.destination}: {timeline.length} frames at {rate}, {writer.picture.codec}, "
        f"{cuts} cut{'s' * (cuts != 1)} held",
        file=sys.stderr,
    )


def _frames(clip: vs.VideoNode, runner: Runner) -> Generator[vs.VideoFrame]:
    """Frames in order. However it ends, no callback is still running afterwards."""
    pending = deque(clip.get_frame_async(n) for n in range(min(AHEAD, clip.num_frames)))
    try:
        for n in range(clip.num_frames):
            frame = pending[0].result()
            pending.popleft()
            if n + AHEAD < clip.num_frames:
                pending.append(clip.get_frame_async(n + AHEAD))
            yield frame
    except vs.Error:
        if runner.failure is None:
            raise
        raise runner.failure from None
    finally:
        runner.cancel()
        wait(pending)
