"""Rendering segments on Dask. Every worker must see the same files under the same paths."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from ...engine.loading import Model
from ...errors import Refusal
from ..job import Job
from ..work import Work
from .render import render
from .store import SegmentStore

_turn = threading.Lock()
_open: dict[str, Work] = {}
"""A worker's current job, so that it opens the source and loads the model once."""


def render_on_cluster(
    work: Work, parts: SegmentStore, gaps: list[range], done: Callable[[int], object]
) -> None:
    try:
        import distributed
    except ImportError:
        raise Refusal("--scheduler needs Dask: pip install 'vs-diffuseslide[cluster]'") from None
    job, run = _with_whole_paths(work.job), parts.record.read_text()
    try:
        client = distributed.Client(job.scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise Refusal(f"no Dask scheduler answers at {job.scheduler}") from None
    with client:
        tasks = [
            client.submit(_render_part, job, run, frames, pure=False, priority=-frames.start)
            for frames in _shares(work, gaps)
        ]
        try:
            for task in distributed.as_completed(tasks, loop=client.loop):
                done(task.result())
        except distributed.KilledWorker:
            raise Refusal("one part killed every worker that tried it: see their logs") from None
        except distributed.client.FutureCancelledError:
            raise Refusal(f"the scheduler at {job.scheduler} was lost") from None


def _shares(work: Work, gaps: list[range]) -> Iterator[range]:
    """A chunk each, so that no two workers sample the same one."""
    for gap in gaps:
        start = gap.start
        while start < gap.stop:
            yield range(start, start := min(work.chunk_end(start), gap.stop))


def _with_whole_paths(job: Job) -> Job:
    paths = {name: value.absolute() for name, value in vars(job).items() if isinstance(value, Path)}
    options, weights = job.options, job.options.weights
    if weights and Path(weights).exists():
        options = replace(options, weights=Path(weights).absolute())
    return replace(job, options=options, **paths)  # type: ignore[arg-type]


def _render_part(job: Job, run: str, frames: range) -> int:
    """On a worker. `run` is the text of the folder's record, which tells this job from others."""
    parts = SegmentStore(job.parts)
    if not parts.record.is_file() or parts.record.read_text() != run:
        raise Refusal(
            f"a worker cannot see {parts.record}: workers need the same files at the same paths"
        )
    with _turn:
        # It is put back only on success, since a failure stops its renderer for good.
        work = _open.pop(key := f"{job}{run}", None) or Work(job, Model(job.options))
        _open.clear()
        for gap in parts.cover(frames)[1]:
            render(work, parts, gap, lambda _: None)
        _open[key] = work
    return len(frames)
