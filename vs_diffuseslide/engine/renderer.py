"""One output frame at a time: held, or drafted, sampled and finished."""

import logging
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

from ..errors import Refusal
from ..models.mivid.model import Mivid
from ..models.mivid.weights import BUNDLED, load_weights
from ..timeline import Timeline
from .devices import choose_device
from .finish import finish
from .masked import MaskedRefiner
from .settings import Options
from .source import Chunk, Samples, Source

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
    def __init__(self, timeline: Timeline, options: Options, in_flight: int = 1) -> None:
        """`in_flight` is how many frames the host may request at once, in any order."""
        self.timeline, self._finish = timeline, options.plan.finish
        self.device = choose_device(options.device)
        self.failure: Exception | None = None
        """The first error in rendering. VapourSynth passes on only an error's text."""
        self._cancelled = threading.Event()
        networks = load_weights(BUNDLED if options.weights is None else Path(options.weights))
        networks.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._source = Source(timeline, options, networks.motion, self.device, in_flight + 4)
        self._refiner = MaskedRefiner(Mivid(networks.denoiser), self._source, options, self._check)
        # Hosts call from many threads, and torch would keep a thread pool and caches for each.
        self._worker = ThreadPoolExecutor(1, "diffuseslide")
        log.warning("vs-diffuseslide: %s, %s, on %s", options.model, options.preset, self.device)

    @property
    def span(self) -> int:
        """How many consecutive keyframes an output frame needs."""
        return self._refiner.span

    def first_key(self, n: int) -> int:
        """The first of them for output frame `n`. Those outside the clip are simply left out."""
        return self._refiner.first_key(self.timeline.moment(n).key)

    def cancel(self) -> None:
        """Make the work in hand, and all later requests, fail quickly."""
        self._cancelled.set()

    def render(self, n: int, chunk: Chunk) -> Rendered:
        try:
            return self._worker.submit(self._render, n, chunk).result()
        except Exception as error:
            if isinstance(error, torch.OutOfMemoryError | MemoryError):
                error = Refusal(
                    f"{self.device} ran out of memory: close other programs that use it, "
                    "or use preset fast or another device"
                )
            self.failure = self.failure or error
            raise error from error.__cause__

    def _check(self) -> None:
        if self._cancelled.is_set():
            raise CancelledError

    @torch.inference_mode()
    def _render(self, n: int, chunk: Chunk) -> Rendered:
        self._check()
        source, (key, t) = self._source, self.timeline.moment(n)
        planes = None
        if t and source.moves_after(chunk, key):
            made, flows = self._refiner.render(n, chunk)
            if self._finish:
                made = finish(made, source.pair(chunk, key), source.canvas(chunk, key), flows)
            planes = [chunk[key].layout.to_samples(plane)[0, 0].cpu().numpy() for plane in made]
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
