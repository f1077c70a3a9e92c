"""From a chunk of source frames to output frames.

A batch of frames is begun on the assumption that no cut lies near it. The host then syncs once, for
the frames and for whether the motion broke. If it did, the batch is made again.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

from torch import Tensor

from ..errors import Refusal
from ..memo import Memo
from ..ops.filters import Size
from ..runtime.eager import Download
from ..timeline import FrameSet, Repaired, Timeline
from ..timeline.chunks import MAX_FACTOR, Batches, ChunkGrid, sampling_factor
from .loading import Model
from .modes.choice import choose_mode
from .modes.drafts import Drafts
from .modes.protocol import Mode, Output
from .pretrained.animation import Animation
from .settings import Options
from .shots import Origin, Position, ShotRules, Shots, reach
from .sources import Chunk, Source
from .stage_cache import BatchContext, StageCache, finite
from .worker import Worker


@dataclass(frozen=True)
class Rendered:
    source_index: int
    """The source frame at or before this one."""
    origin: Origin
    starts_shot: bool
    ends_shot: bool
    repeats: int | None
    """1 on the first frame of each repeat that is retimed, if any are looked for."""
    confidence: float = 1
    planes: Sequence[Tensor] = ()
    """Its samples, on the device that its source's were on. Empty if it is that source frame."""


class _Begun(NamedTuple):
    frames: dict[int, Rendered]
    """Still without their confidence and planes, which come with the download."""
    counts: dict[int, int]
    """How many of the download's planes belong to each frame, in order."""
    download: Download
    """First each frame's confidence, and then whether each pair that was assumed whole breaks."""


class Renderer:
    def __init__(
        self,
        timeline: Timeline,
        options: Options,
        size: Size,
        in_flight: int = 1,
        model: Model | None = None,
        animation: Animation | None = None,
        beside: "Renderer | None" = None,
        mode: Mode | None = None,
    ) -> None:
        """`size` is the frames'. The host may request `in_flight` of them at once, in any order.

        `model` is one loaded already. `animation` is what generated the source, if anything did.
        It shares the thread of one that it is `beside`, and what that has found of the same frames.
        `mode` replaces the one that the options give.
        """
        if animation:
            options = replace(options, cuts="off")
        check_options(timeline, options)
        self.timeline, self._rules = timeline, ShotRules(timeline, options)
        other = animation or beside
        self.worker: Worker = other.worker if other else Worker(options)
        model = model or Model(options)
        network, self.runtime = model.motion(size)
        self._mode = mode = mode or choose_mode(timeline, options, model, self.worker, animation)
        self._grid = (mode and mode.grid) or ChunkGrid(self.runtime.batch, 0)
        self._reach = reach(options) + (mode.reach if mode else 0)
        self._retimes = options.duplicates != "keep"
        self._batches = Batches(timeline, self.runtime.batch)
        # A draft clip's frames come singly, and a whole chunk is too dear to sample twice at a cut.
        singly = options.draft == "clip" or (mode and mode.grid)
        self._batched = not singly and (self.runtime.batch > 1 or self.runtime.overlaps)
        # While the host takes one batch's frames, a GPU works on the next.
        self._ahead = self.runtime.batch * (self._batched and self.runtime.overlaps)
        self._in_flight, self._latest = in_flight, -inf
        memory = len(self.source_range(0)) + in_flight
        self._cache = StageCache(network, self.runtime, options.plan, memory)
        if beside and timeline.source_count == beside.timeline.source_count:
            self._cache.share(beside._cache)
        kept = 2 + in_flight // self.runtime.batch if self._batched else 1
        self._sources = Memo[int, Source](memory + self._ahead)
        self._begun = Memo[range, Future[_Begun]](kept)
        self._done, self._turn = Memo[range, dict[int, Rendered]](kept), threading.Lock()
        model.announce()

    @property
    def stride(self) -> int:
        """How many source frames `source_range` advances by, from one chunk to the next."""
        return self._grid.size

    def source_range(self, n: int) -> range:
        """The source frames that output frame `n` needs, always as many. Some may not exist."""
        indices = self._grid.source_range(self.timeline.moment(n).source_index)
        return range(indices.start - self._reach, indices.stop + self._reach + self._ahead)

    def drafts(self, n: int) -> range:
        """The frames of the user's draft clip that output frame `n` needs."""
        factor = self._mode.draft_factor if self._mode else 0
        indices = self._grid.source_range(self.timeline.moment(n).source_index)
        return range(indices[0] * factor, indices[-1] * factor) or range(n, n + 1)

    def render(self, n: int, chunk: Chunk) -> Rendered:
        with self._turn:
            batch, self._latest = self._batch_of(n), n
            return self._done.get(batch, lambda: self._complete(batch, chunk))[n]

    def _batch_of(self, n: int) -> range:
        """After a seek, a CPU makes only the frame that was asked for, so that it comes sooner."""
        if self._batched:
            batch = self._batches.of(n)
            if self._ahead or abs(n - self._latest) <= self._in_flight + len(batch):
                return batch
        return range(n, n + 1)

    def _complete(self, batch: range, chunk: Chunk) -> dict[int, Rendered]:
        def begin(frames: range, speculative: bool) -> Future[_Begun]:
            context = BatchContext(self._cache, chunk, speculative)
            return self.worker.submit(lambda: self._begin(frames, Shots(self._rules, context)))

        if self._ahead:
            staged = {index: self._staged(index, x) for index, x in chunk.sources.items()}
            chunk = replace(chunk, sources=staged)
        own = self._begun.get(batch, lambda: begin(batch, self._is_playing(batch)))
        if self._ahead and batch.stop < self.timeline.length:
            advance = self.source_range(batch.stop).stop - self.source_range(batch.start).stop
            if 0 <= advance <= self._ahead:  # This chunk holds the next batch's source frames too.
                following = self._batches.of(batch.stop)
                self._begun.get(following, lambda: begin(following, True))
        frames = _arrived(self.worker.result(own))
        return frames or _arrived(self.worker.result(begin(batch, False)))

    def _is_playing(self, batch: range) -> bool:
        """Whether the rest of its chunk is wanted too, as it is not after a seek on a CPU."""
        return bool(self._ahead) or len(batch) > 1

    def _staged(self, index: int, source: Source) -> Source:
        """Copied to pinned memory on the caller's thread, while the worker feeds the device."""
        return self._sources.get(
            index, lambda: replace(source, planes=self.runtime.stage(source.planes))
        )

    def _begin(self, batch: range, shots: Shots) -> _Begun:
        context = shots.batch
        with self.runtime.active():
            positions = {n: shots.resolve(shots.moment(n)) for n in batch}
            frames = {n: self._described(shots, n, at) for n, at in positions.items()}
            if self._is_playing(batch):
                self._prepare_chunk(shots, batch.start)
            made = self._make(shots, positions)
            frames |= {n: replace(frames[n], origin=x.origin) for n, x in made.items() if x.origin}
            breaks = [x.breaks for x in context.matched(context.assumed).values()]
            scores = [x.confidence for x in made.values()] + breaks
            planes = [plane for x in made.values() for plane in x.samples]
            sources = context.chunk.sources.values()
            on_host = all(getattr(x.planes[0], "is_cpu", True) for x in sources)
            download = self.runtime.download(scores, planes, on_host)
        return _Begun(frames, {n: len(x.samples) for n, x in made.items()}, download)

    def _prepare_chunk(self, shots: Shots, n: int) -> None:
        """All of a chunk's pairs go through each stage together, however many frames each gives."""
        indices = self._grid.source_range(self.timeline.moment(n).source_index)[:-1]
        if self.timeline.factor != 1 or self._retimes:
            pairs = (shots.pair_at(index) for index in indices if shots.exists(index))
            shots.batch.pair_states(filter(shots.moves, pairs), shots.neighbours)

    def _described(self, shots: Shots, n: int, position: Position) -> Rendered:
        timeline, cut_after, index = self.timeline, shots.cut_after, shots.moment(n).source_index
        before = timeline.moment(n - 1).source_index if n else -1
        after = timeline.moment(n + 1).source_index if n + 1 < timeline.length else index + 1
        # Going backwards, a shot starts where it ends in the source.
        if before < index:
            starts = shots.batch[index].starts_shot or cut_after(index - 1)
        else:
            starts = index < before and cut_after(index)
        if index < after:
            ends = shots.batch[index].ends_shot or any(map(cut_after, range(index, after)[:2]))
        else:
            ends = after < index and cut_after(index - 1)
        held = position.origin == "source" and not timeline.is_source(n)
        repeat = before != index and shots.pair_at(index).first != index
        repeats = int(repeat) if self._retimes else None
        return Rendered(index, "held" if held else position.origin, starts, ends, repeats)

    def _make(self, shots: Shots, positions: dict[int, Position]) -> dict[int, Output]:
        """The frames that are not a copy of a source frame."""
        mode, drafts = self._mode, Drafts(shots)
        made = {n: x for n, at in positions.items() if mode and (x := mode.render(shots, n, at))}
        rest = {n: at for n, at in positions.items() if n not in made}
        new = {n: (at.pair, float(at.t)) for n, at in rest.items() if at.origin == "new"}
        rendered = shots.batch.rendered(list(new.values()), shots.neighbours)
        made |= {n: Output(*x) for n, x in zip(new, rendered, strict=True)}
        for n, at in rest.items():
            if at.origin == "blended":
                made[n] = drafts.finished(drafts.cross_fade(at), *at.pair)
            elif at.origin == "extended":
                made[n] = drafts.finished(drafts.extension(at), at.pair.first)
        return made


def _arrived(begun: _Begun) -> dict[int, Rendered]:
    """Empty if the motion broke where it was assumed not to."""
    scores, planes = begun.download.wait()
    scores = list(map(finite, scores))
    if any(scores[len(begun.counts) :]):
        return {}
    frames, rest = dict(begun.frames), iter(planes)
    for (n, count), confidence in zip(begun.counts.items(), scores, strict=False):
        own = [next(rest)[0] for _ in range(count)]
        frames[n] = replace(frames[n], confidence=confidence, planes=own)
    return frames


def check_options(timeline: Timeline, options: Options) -> None:
    """What can be refused only once the timeline is known, but before any weights load."""
    FrameSet("cut_list", options.cut_list or (), timeline.frames)
    FrameSet("leave", options.leave or (), timeline.frames)
    if options.shutter and isinstance(timeline, Repaired):
        raise Refusal("a repair leaves good frames exact, and so takes no shutter")
    if (
        options.draft == "clip"
        and options.pretrained
        and timeline.factor != sampling_factor(timeline)
    ):
        raise Refusal(
            f"{options.model} refines a draft clip only at a whole factor up to {MAX_FACTOR}"
        )
