"""Rendering frames into segments."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from fractions import Fraction
from math import inf

import av
import vapoursynth as vs
from av.container import OutputContainer

from ...engine.worker import Worker
from ...filters.frames import ORIGIN
from ...media.write.codecs import CODECS
from ...media.write.encoding import last_packets
from ..review.pictures import Keeper
from ..review.summary import Summary
from ..work import Work
from .store import SegmentStore

SEGMENT_SECONDS = 10.0
"""Of work. Each segment starts on a keyframe, so shorter ones would make files larger."""
_SUFFIXES = {
    "libvpx-vp9": ".webm",
    "prores_ks": ".mov",
    "dnxhd": ".mov",
    "tiff": ".mov",
    "dpx": ".mov",
    "exr": ".mov",
}
"""NUT keeps packets just as the encoder made them, but it cannot hold these, or VP9's alpha."""

type NumberedFrames = Iterator[tuple[int, vs.VideoFrame]]


def segment_suffix(work: Work) -> str:
    return _SUFFIXES.get(CODECS[work.encoding.codec].encoder, ".nut")


def render(work: Work, parts: SegmentStore, frames: range, done: Callable[[bool], object]) -> None:
    """`done` is called after each frame, with whether it is a new one."""
    with frames_of(work.clip, frames, work.ahead, work.worker, done) as made:
        start = frames.start
        while start < frames.stop:
            last = work.chunk_end(start) if work.job.options.pretrained else frames.stop
            partial = parts.partial(segment_suffix(work))
            deadline = time.monotonic() + SEGMENT_SECONDS
            with av.open(f"file:{partial.resolve()}", "w") as out:
                stop, summary = _encode(work, out, made, start, last, deadline)
            work.check_inputs()
            parts.summary(range(start, stop)).write_text(summary.to_json())
            parts.add(range(start, stop), partial)
            start = stop


def stream_out(work: Work, done: Callable[[bool], object], keeper: Keeper | None) -> Summary:
    """Y4M on stdout."""
    with (
        frames_of(work.clip, work.frames, work.ahead, work.worker, done) as made,
        av.open(work.stdout.buffer, "w", "yuv4mpegpipe", container_options={"strict": "-1"}) as out,
    ):
        return _encode(work, out, made, work.frames.start, work.frames.stop, inf, keeper)[1]


def _encode(
    work: Work,
    out: OutputContainer,
    made: NumberedFrames,
    start: int,
    last: int,
    deadline: float,
    keeper: Keeper | None = None,
) -> tuple[int, Summary]:
    """Go on until frame `last` or the deadline, and say which frame comes next."""
    stream, summary, stop = work.encoding.open_stream(out), Summary(work.timeline, start), start
    clock: Callable[[int], Fraction] = work.timeline.time
    for n, frame in made:
        converted = work.encoding.frame(frame, clock(n) - clock(start))
        out.mux(stream.encode(converted))
        summary.add(frame)
        if keeper:
            keeper.see(n, converted, summary)
        stop = n + 1
        if stop == last or time.monotonic() > deadline:
            break
    out.mux(last_packets(stream, stop - start))
    return stop, summary


@contextmanager
def frames_of(
    clip: vs.VideoNode,
    frames: range,
    ahead: int,
    worker: Worker | None,
    done: Callable[[bool], object],
) -> Iterator[NumberedFrames]:
    """Frames in order. However the block ends, no callback is still running afterwards."""
    pending = deque(clip.get_frame_async(n) for n in frames[:ahead])

    def numbered() -> NumberedFrames:
        for n in frames:
            # On Windows, Ctrl-C cannot interrupt a wait that has no limit.
            while not wait([pending[0]], 0.2).done:
                pass
            frame = pending[0].result()
            pending.popleft()
            if n + ahead < frames.stop:
                pending.append(clip.get_frame_async(n + ahead))
            done(frame.props.get(ORIGIN, "new") == "new")
            yield n, frame

    try:
        yield numbered()
    except vs.Error as error:
        raise (worker and worker.failure) or error from None
    finally:
        if pending and worker:
            worker.cancel()
        wait(pending)
