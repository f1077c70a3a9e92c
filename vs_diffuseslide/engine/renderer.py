"""One output frame at a time: held, or drafted, sampled and finished."""

import logging
from dataclasses import dataclass
from pathlib import Path

import torch

from ..models.mivid.model import Mivid
from ..models.mivid.weights import BUNDLED, load_weights
from ..timeline import Timeline
from .animation import Animation
from .backbones import load_backbone
from .finish import finish
from .latent import LatentRefiner
from .masked import MaskedRefiner
from .runner import Runner
from .settings import Options
from .source import Chunk, Samples, Source, download

log = logging.getLogger("vs_diffuseslide")


@dataclass(frozen=True)
class Rendered:
    key: int
    """The source frame at or before this one."""
    planes: list[Samples] | None
    """None if it is that source frame, unchanged."""
    starts_shot: bool
    ends_shot: bool


class Renderer:
    def __init__(
        self,
        timeline: Timeline,
        options: Options,
        in_flight: int = 1,
        animation: Animation | None = None,
    ) -> None:
        """`in_flight` is how many frames the host may request at once, in any order.

        If the source is an `animation`, its model is the one that refines it.
        """
        self.timeline, self._finish = timeline, options.plan.finish
        self.runner = runner = animation.runner if animation else Runner(options)
        own = options.model == "mivid"
        networks = load_weights(
            Path(options.weights) if own and options.weights is not None else BUNDLED
        )
        networks.to(runner.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._source = source = Source(timeline, options, networks.motion, runner.device)
        self._refiner: MaskedRefiner | LatentRefiner
        if own:
            self._refiner = MaskedRefiner(Mivid(networks.denoiser), source, options, runner.check)
        elif animation:
            self._refiner = LatentRefiner(
                animation.backbone, source, options, runner, lambda: animation.latents
            )
        else:
            backbone = load_backbone(options, runner.device)
            self._refiner = LatentRefiner(backbone, source, options, runner)
        source.remember(self.span + in_flight)
        log.warning("vs-diffuseslide: %s, %s, on %s", options.model, options.preset, runner.device)

    @property
    def span(self) -> int:
        """How many consecutive keyframes an output frame needs."""
        return self._refiner.span

    def first_key(self, n: int) -> int:
        """The first of them for output frame `n`. Those outside the clip are simply left out."""
        return self._refiner.first_key(self.timeline.moment(n).key)

    def render(self, n: int, chunk: Chunk) -> Rendered:
        return self.runner.run(lambda: self._render(n, chunk))

    def _render(self, n: int, chunk: Chunk) -> Rendered:
        source, (key, t) = self._source, self.timeline.moment(n)
        planes = None
        if self._refiner.repaints or (t and source.moves_after(chunk, key)):
            made, flows = self._refiner.render(n, chunk)
            if self._finish:
                made = finish(made, source.pair(chunk, key), source.canvas(chunk, key), flows)
            planes = download(made, chunk[key].layout)
        before = self.timeline.moment(n - 1).key if n else -1
        after = self.timeline.moment(n + 1).key if n + 1 < self.timeline.length else key + 1
        return Rendered(
            key,
            planes,
            starts_shot=before < key and (chunk[key].starts_shot or self._cut(chunk, before, key)),
            ends_shot=key < after and (chunk[key].ends_shot or self._cut(chunk, key, after)),
        )

    def _cut(self, chunk: Chunk, start: int, stop: int) -> bool:
        return any(self._source.cut_after(chunk, key) for key in range(start, stop))
