"""One output frame at a time: held, or drafted, sampled and finished."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..errors import Refusal
from ..layout import Planes, Samples
from ..models.mivid.model import Mivid
from ..motion.paths import Alignment
from ..motion.trust import confidence
from ..timeline import FrameSet, Timeline
from ..timeline.chunks import MAX_FACTOR, ChunkGrid, sampling_factor
from .animation import Animation
from .devices import Download
from .drafts import Drafts
from .finish import Finisher
from .keyframes import Chunk, Keyframes
from .latent import LatentRefiner
from .loading import Model
from .masked import MaskedRefiner
from .runner import Runner
from .runs import RunSampler
from .segments import SegmentRefiner, segment_grid
from .settings import Options
from .shots import Origin, Shots, Spot, reach


@dataclass(frozen=True)
class Rendered:
    key: int
    """The keyframe at or before this frame."""
    origin: Origin
    starts_shot: bool
    ends_shot: bool
    confidence: float = 1
    planes: list[Samples] | None = None
    """None if it is that keyframe, unchanged."""


class Renderer:
    def __init__(
        self,
        timeline: Timeline,
        options: Options,
        in_flight: int = 1,
        model: Model | None = None,
        animation: Animation | None = None,
    ) -> None:
        """`in_flight` is how many frames the host may request at once, in any order.

        `model` is one loaded already. `animation` is what generated the source, if anything did.
        """
        if animation:
            options = replace(options, cuts="off")
        self.timeline, self._finish, self._reach = timeline, options.plan.finish, reach(options)
        self.runner = runner = animation.runner if animation else Runner(options)
        own, factor = options.model == "mivid", sampling_factor(timeline)
        _check(timeline, options, factor)
        model = model or Model(options)
        networks = model.networks
        self._keyframes = keyframes = Keyframes(networks.motion, options.plan, runner.device)

        self._grid, self._factor, sampler = ChunkGrid(1, 0), 0, None
        if not own:
            backbone = model.backbone
            sampler = RunSampler(backbone, options.plan_at(factor), factor, options.seed, runner)
            self._grid = ChunkGrid.plan(factor, sampler.window or backbone.frames)
            self._factor = factor
        elif model.published:
            self._grid = segment_grid(factor)
        self._shots = shots = Shots(timeline, options, keyframes, len(self.keys(0)) + in_flight)
        self._drafts, self._finisher = Drafts(keyframes, shots, False), Finisher(keyframes, shots)
        known = animation.latents if animation else None
        self._refiner: LatentRefiner | SegmentRefiner | MaskedRefiner
        shared = keyframes, shots, options, runner.check
        if sampler:
            self._refiner = LatentRefiner(sampler, self._grid, keyframes, shots, known)
        elif model.published:
            self._refiner = SegmentRefiner(model.published, factor, *shared)
        else:
            self._refiner = MaskedRefiner(Mivid(networks.denoiser), *shared)
        model.announce()

    @property
    def stride(self) -> int:
        """How far `keys` move at a time."""
        return self._grid.size

    def keys(self, n: int) -> range:
        """The keyframes that output frame `n` needs, always as many. Some may not exist."""
        keys = self._grid.keys(self.timeline.moment(n).key)
        return range(keys.start - self._reach, keys.stop + self._reach)

    def drafts(self, n: int) -> range:
        """The same for the frames of a given draft."""
        keys = self._grid.keys(self.timeline.moment(n).key)
        return range(keys[0] * self._factor, keys[-1] * self._factor) or range(n, n + 1)

    def render(self, n: int, chunk: Chunk) -> Rendered:
        def work() -> tuple[Rendered, Download]:
            self._keyframes.chunk = chunk
            try:
                return self._render(n)
            finally:
                self._keyframes.chunk = Chunk({})

        rendered, download = self.runner.run(work)
        sure, *planes = download.wait()
        return replace(rendered, planes=[x.numpy() for x in planes] or None, confidence=float(sure))

    def _render(self, n: int) -> tuple[Rendered, Download]:
        """The frame's confidence and planes follow in the download."""
        timeline, keyframes = self.timeline, self._keyframes
        moment = self._shots.moment(n)
        key, spot = moment.key, self._shots.resolve(moment)
        made, sure = self._make(n, spot)
        before = timeline.moment(n - 1).key if n else -1
        after = timeline.moment(n + 1).key if n + 1 < timeline.length else key + 1
        cut_after = self._shots.cut_after
        samples = [keyframes[key].layout.to_samples(plane)[0, 0] for plane in made or ()]
        return Rendered(
            key,
            "held" if spot.origin == "source" and not timeline.is_source(n) else spot.origin,
            starts_shot=before < key and (keyframes[key].starts_shot or cut_after(key - 1)),
            ends_shot=key < after
            and (keyframes[key].ends_shot or any(map(cut_after, range(key, after)[:2]))),
        ), Download([sure, *samples], keyframes.device)

    def _make(self, n: int, spot: Spot) -> tuple[Planes | None, Tensor]:
        """The frame, unless it is a keyframe's copy, and the confidence in it."""
        finisher, certain = self._finisher, torch.ones(())
        if spot.origin == "new":
            made, alignment = self._refiner.render(n, spot)
            made = finisher.between(made, spot, alignment) if self._finish else made
            pictures, clear = self._keyframes.pictures(spot.pair), self._keyframes.clear(spot.pair)
            return made, confidence(pictures, alignment, clear)
        if spot.origin == "blended":
            return finisher.protected(self._drafts.blend(spot), spot.pair.first), certain
        if spot.origin == "extended":
            made, alignment = self._drafts.extension(spot)
            return finisher.beyond(made, spot, alignment), self._confidence_before(spot)
        return self._refiner.render(n, spot)[0] if self._refiner.repaints else None, certain

    def _confidence_before(self, spot: Spot) -> Tensor:
        """An extension has no second keyframe to be checked against, but the motion it uses has."""
        before = self._shots.pair_at(spot.pair.first - 1)
        flows = self._shots.flows(before)
        assert flows is not None
        back, nothing = flows[1].vectors, torch.zeros_like(flows[1].vectors)
        alignment = Alignment(torch.cat([back, nothing]), nothing[:, :1])
        return confidence(self._keyframes.pictures(before), alignment)


def _check(timeline: Timeline, options: Options, factor: int) -> None:
    """What can be refused only once the timeline is known, but before any weights load."""
    FrameSet("cut_list", options.cut_list or (), timeline.frames)
    FrameSet("leave", options.leave or (), timeline.frames)
    if options.draft == "clip" and options.model != "mivid" and timeline.factor != factor:
        raise Refusal(
            f"{options.model} refines a draft clip only at a whole factor up to {MAX_FACTOR}"
        )
