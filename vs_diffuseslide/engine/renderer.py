"""From a chunk of source frames to output frames.

A batch of output frames is begun on the device as if there were no cut near it. The host then
reads once: the frames, and whether the motion broke anywhere. Only if it did is it looked at again.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import NamedTuple

from torch import Tensor

from ..errors import Refusal
from ..memo import Memo
from ..ops.filters import Size
from ..runtime.eager import Download
from ..timeline import FrameSet, Repaired, Timeline
from ..timeline.chunks import MAX_FACTOR, Batches, ChunkGrid, sampling_factor
from .cuts import Detector
from .loading import Model
from .modes.cel import Cels
from .modes.denoise import MaskedRefiner
from .modes.drafts import Drafts
from .modes.motion_blur import Exposure, exposure_reach
from .modes.published import SegmentRefiner, segment_grid
from .pretrained.animation import Animation
from .pretrained.refiner import LatentRefiner
from .pretrained.sampler import RunSampler
from .settings import Options
from .shots import Origin, Position, Shots, reach
from .sources import Chunk, Source
from .stage_cache import StageCache, finite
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
    """They lack their confidence and their planes, which are counted here and follow in order."""
    counts: dict[int, int]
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
    ) -> None:
        """`size` is the frames'. The host may request `in_flight` of them at once, in any order.

        `model` is one loaded already. `animation` is what generated the source, if anything did.
        """
        if animation:
            options = replace(options, cuts="off")
        self.timeline, self._reach = (
            timeline,
            reach(options) + exposure_reach(timeline, options.shutter),
        )
        self.worker = worker = animation.worker if animation else Worker(options)
        factor = sampling_factor(timeline)
        check_options(timeline, options)
        model = model or Model(options)
        network, self.runtime = model.motion(size)

        self._grid, self._factor, sampler = ChunkGrid(self.runtime.batch, 0), 0, None
        if options.pretrained:
            backbone = model.backbone
            sampler = RunSampler(backbone, options.plan_at(factor), factor, options.seed, worker)
            self._grid = ChunkGrid.plan(factor, sampler.window or backbone.frames)
            self._factor = factor
        elif model.published:
            if options.shutter or options.duplicates == "cel":
                raise Refusal("shutter and duplicates cel need weights that follow motion")
            self._grid = segment_grid(factor)
        self._retimes = options.duplicates != "keep"
        self._batches = Batches(timeline, self.runtime.batch)
        # While the host takes one batch's frames, a GPU works on the next.
        self._ahead = self.runtime.batch * self.runtime.overlaps
        memory = len(self.source_range(0)) + in_flight
        self._motion = motion = StageCache(network, self.runtime, options.plan, memory)
        self._detector = Detector(motion, memory)
        self._shots = shots = Shots(timeline, options, motion, self._detector)
        self._drafts = Drafts(motion, shots)
        self._refiner: LatentRefiner | SegmentRefiner | MaskedRefiner | Cels | None = None
        self._exposure = Exposure(motion, shots, options.shutter) if options.shutter else None
        if options.duplicates == "cel":
            self._refiner = Cels(motion, shots, self._drafts)
        elif sampler:
            known = animation.latents if animation else None
            self._refiner = LatentRefiner(sampler, self._grid, motion, shots, known)
        elif model.published:
            self._refiner = SegmentRefiner(
                model.published, factor, motion, shots, options, worker.check
            )
        elif options.plan.refines:
            self._refiner = MaskedRefiner(motion, shots, options, worker.check)
        kept = 2 + in_flight // self.runtime.batch if self._ahead else 1
        self._sources = Memo[int, Source](memory + self._ahead)
        self._begun = Memo[range, Future[_Begun]](kept)
        self._done, self._turn = Memo[range, dict[int, Rendered]](kept), threading.Lock()
        model.announce()

    @property
    def stride(self) -> int:
        """How far `source_range` move at a time."""
        return self._grid.size

    def source_range(self, n: int) -> range:
        """The source frames that output frame `n` needs, always as many. Some may not exist."""
        indices = self._grid.source_range(self.timeline.moment(n).source_index)
        return range(indices.start - self._reach, indices.stop + self._reach + self._ahead)

    def drafts(self, n: int) -> range:
        """The same for the frames of a given draft."""
        indices = self._grid.source_range(self.timeline.moment(n).source_index)
        return range(indices[0] * self._factor, indices[-1] * self._factor) or range(n, n + 1)

    def render(self, n: int, chunk: Chunk) -> Rendered:
        with self._turn:
            batch = self._batches.of(n) if self._ahead else range(n, n + 1)
            return self._done.get(batch, lambda: self._complete(batch, chunk))[n]

    def _complete(self, batch: range, chunk: Chunk) -> dict[int, Rendered]:
        def begun(frames: range, speculative: bool) -> Future[_Begun]:
            return self.worker.submit(lambda: self._begin(frames, chunk, speculative))

        speculative, after = bool(self._ahead), batch.stop
        if speculative:
            chunk = Chunk({index: self._staged(index, x) for index, x in chunk.sources.items()})
        own = self._begun.get(batch, lambda: begun(batch, speculative))
        if (
            speculative
            and after < self.timeline.length
            and 0
            <= self.source_range(after).stop - self.source_range(batch.start).stop
            <= self._ahead
        ):
            following = self._batches.of(after)
            self._begun.get(following, lambda: begun(following, speculative))
        frames = _arrived(self.worker.result(own))
        return frames or _arrived(self.worker.result(begun(batch, False)))

    def _staged(self, index: int, source: Source) -> Source:
        """Copied on the caller's thread, while the worker's feeds the device."""
        return self._sources.get(
            index, lambda: replace(source, planes=self.runtime.stage(source.planes))
        )

    def _begin(self, batch: range, chunk: Chunk, speculative: bool) -> _Begun:
        motion, shots, assumed = self._motion, self._shots, []  # type: ignore[var-annotated]
        motion.chunk, self._detector.assumed = chunk, assumed if speculative else None
        try:
            with self.runtime.active():
                moments = {n: shots.moment(n) for n in batch}
                positions = {n: shots.resolve(moment) for n, moment in moments.items()}
                frames = {
                    n: self._described(n, moments[n].source_index, positions[n]) for n in batch
                }
                if self._ahead:
                    self._prepare_chunk(batch.start)
                blurred = {
                    n: x for n in batch if self._exposure and (x := self._exposure.render(n))
                }
                frames |= {n: replace(frames[n], origin="new") for n in blurred}
                made = self._make({n: positions[n] for n in batch if n not in blurred}) | blurred
                breaks = [x.breaks for x in motion.matched(assumed).values()]
                scores = [confidence for _, confidence in made.values()] + breaks
                planes = [plane for planes, _ in made.values() for plane in planes]
                on_host = all(getattr(s.planes[0], "is_cpu", True) for s in chunk.sources.values())
                download = self.runtime.download(scores, planes, on_host)
            return _Begun(frames, {n: len(planes) for n, (planes, _) in made.items()}, download)
        finally:
            motion.chunk = Chunk({})

    def _prepare_chunk(self, n: int) -> None:
        """All of a chunk's pairs go through each stage together, however many frames each gives."""
        shots, indices = (
            self._shots,
            self._grid.source_range(self.timeline.moment(n).source_index)[:-1],
        )
        if self.timeline.factor != 1 or self._retimes:
            pairs = (shots.pair_at(index) for index in indices if shots.exists(index))
            self._motion.scenes(filter(shots.moves, pairs), shots.neighbours)

    def _described(self, n: int, index: int, position: Position) -> Rendered:
        timeline, cut_after = self.timeline, self._shots.cut_after
        before = timeline.moment(n - 1).source_index if n else -1
        after = timeline.moment(n + 1).source_index if n + 1 < timeline.length else index + 1
        source = self._motion[index]
        return Rendered(
            index,
            "held"
            if position.origin == "source" and not timeline.is_source(n)
            else position.origin,
            starts_shot=source.starts_shot or cut_after(index - 1)
            if before < index
            else index < before and cut_after(index),
            ends_shot=source.ends_shot or any(map(cut_after, range(index, after)[:2]))
            if index < after
            else after < index and cut_after(index - 1),
            repeats=int(before != index and self._shots.pair_at(index).first != index)
            if self._retimes
            else None,
        )

    def _make(self, positions: dict[int, Position]) -> dict[int, tuple[list[Tensor], Tensor]]:
        """The samples of the frames that are no source frame's copy, and the confidence in each."""
        refiner, drafts = self._refiner, self._drafts
        plain = {} if refiner else {n: at for n, at in positions.items() if at.origin == "new"}
        moments = [(at.pair, float(at.t)) for at in plain.values()]
        rendered = self._motion.rendered(moments, self._shots.neighbours) if moments else []
        made = dict(zip(plain, rendered, strict=True))
        for n, at in positions.items():
            indices: Sequence[int] = at.pair
            if at.origin == "blended":
                draft = drafts.cross_fade(at)
            elif at.origin == "extended":
                draft, indices = drafts.extension(at), at.pair[:1]
            elif refiner and (at.origin == "new" or refiner.repaints):
                draft = refiner.render(n, at)
            else:
                continue
            made[n] = drafts.finished(draft, *indices), draft.confidence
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
