"""Rendering into a file, with a progress bar."""

import sys
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager

import av
import vapoursynth as vs
from tqdm import tqdm

from ..engine.renderer import Renderer
from ..engine.runner import Runner
from ..errors import Refusal
from ..filters.graph import Inputs, build
from ..media.destination import writing
from ..media.source import Video
from ..media.writer import open_writer
from ..timeline import Timeline
from .summary import Summary

AHEAD = 2
"""Frames requested before they are needed, so that rendering overlaps encoding."""


def render(
    args: Namespace,
    source: Video | vs.VideoNode,
    timeline: Timeline,
    load: Callable[[], tuple[Inputs, Renderer]],
) -> None:
    """`load` gives the clips and their renderer, once the file is known to be writable."""
    summary, sound = Summary(), not getattr(args, "no_sound", False)
    try:
        with (
            writing(args.destination, args.overwrite) as partial,
            open_writer(partial, source, timeline, args.codec, sound) as writer,
        ):
            inputs, renderer = load()
            clip = writer.picture.convert(build(inputs, renderer))
            with frames_of(clip, renderer.runner) as frames:
                for n, frame in enumerate(frames):
                    writer.write(n, frame)
                    summary.add(frame, timeline.time(n))
    except av.FFmpegError as error:
        raise Refusal(f"{args.destination} could not be written: {error.strerror}") from None
    rate = f"{float(timeline.rate):.6g} fps" if timeline.rate else "a variable rate"
    cuts = f", {summary.cuts} cut{'s' * (summary.cuts != 1)}" * bool(summary.cuts)
    wrote = f"Wrote {args.destination}: {timeline.length} frames at {rate}, {writer.picture.codec}"
    print(wrote + cuts, *summary.worth_a_look(), sep="\n", file=sys.stderr)


@contextmanager
def frames_of(clip: vs.VideoNode, runner: Runner) -> Iterator[Iterator[vs.VideoFrame]]:
    """Frames in order. However the block ends, no callback is still running afterwards."""
    bar = tqdm(total=clip.num_frames, unit="frame", smoothing=0.02)
    runner.report = bar.set_postfix_str
    pending = deque(clip.get_frame_async(n) for n in range(min(AHEAD, clip.num_frames)))

    def frames() -> Iterator[vs.VideoFrame]:
        for n in range(clip.num_frames):
            frame = pending[0].result()
            pending.popleft()
            if n + AHEAD < clip.num_frames:
                pending.append(clip.get_frame_async(n + AHEAD))
            yield frame
            bar.set_postfix_str("", refresh=False)
            bar.update()

    try:
        yield frames()
    except vs.Error as error:
        raise runner.failure or error from None
    finally:
        runner.cancel()
        wait(pending)
        bar.close()
