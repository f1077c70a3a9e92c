"""The GPU memory that a job needs without Triton, counted on torch's meta device with no GPU.

It counts tensors. CUDA's own context, its libraries' workspaces and fragmentation come on top.
"""

import argparse
import logging
import weakref
from typing import Any
from unittest import mock

import torch
from tables import header, row
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from vs_diffuseslide.engine import loading
from vs_diffuseslide.engine.renderer import Renderer
from vs_diffuseslide.engine.settings import Options
from vs_diffuseslide.engine.sources import Chunk, Source
from vs_diffuseslide.engine.stage_cache import canvas_size
from vs_diffuseslide.ops.filters import Size
from vs_diffuseslide.ops.layout import Layout
from vs_diffuseslide.ops.pairs import leaves, mapped
from vs_diffuseslide.runtime.choice import batch_for
from vs_diffuseslide.runtime.eager import Download, Eager, Program, Stage, Tuning
from vs_diffuseslide.timeline import Timeline

FORMATS = {
    "8-bit 4:2:0": (Layout("yuv", 8), torch.uint8, (1, 2, 2)),
    "10-bit 4:2:0": (Layout("yuv", 10), torch.int16, (1, 2, 2)),
    "RGBS": (Layout("rgb", None), torch.float32, (1, 1, 1)),
    "RGBS with alpha": (Layout("rgb", None, alpha=Layout("grey", None)), torch.float32, (1,) * 4),
}
"""Each one's layout, its type of sample, and what divides the frame's sides for each plane."""
_META, _FRAMES = torch.device("meta"), 40


class _Allocations(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.live = self.peak = 0
        self._known: weakref.WeakSet[Any] = weakref.WeakSet()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        made = func(*args, **kwargs or {})
        for storage in (x.untyped_storage() for x in leaves(made) if getattr(x, "is_meta", False)):
            if storage not in self._known:
                self._known.add(storage)
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return made

    def _add(self, size: int) -> None:
        self.live += size
        self.peak = max(self.peak, self.live)


class _Counting(Eager):
    """It holds what `Captured` does: each graph's inputs and outputs, and one pool for them all."""

    overlaps = True

    def __init__(self, batch: int, allocations: _Allocations) -> None:
        super().__init__(_META, Tuning(batch))
        self._allocations, self._pool = allocations, torch.empty(0)

    def prepare(self, stage: Stage, examples: list[Any]) -> Program:
        counted, inputs = self._allocations, mapped(torch.clone, examples)
        earlier, counted.peak = counted.peak, counted.live
        # The run before a capture is outside the pool, and so adds to it.
        outputs = stage(*inputs)
        pool = max(counted.peak - counted.live, len(self._pool))
        counted.peak = max(earlier, counted.peak)
        self._pool = torch.empty(0)
        self._pool = torch.empty(pool, dtype=torch.uint8, device=_META)
        return lambda _: inputs and mapped(torch.clone, outputs)

    def download(self, scores: list[Tensor], planes: list[Tensor], to_host: bool) -> Download:
        return Download(torch.zeros(len(scores)), [torch.empty(1) for _ in planes])


def peak_memory(size: Size, form: str, preset: str, card: float) -> tuple[int, int]:
    """The batch on a card of so many bytes, and the most bytes that doubling a clip holds there."""
    (layout, kind, divisors), options = FORMATS[form], Options(preset=preset, device="cpu")
    working = canvas_size(options.plan, size)
    batch, timeline = batch_for(int(card), size, working), Timeline.plan(_FRAMES, None, factor=2)
    source = Source([torch.empty(size[0] // n, size[1] // n, dtype=kind) for n in divisors], layout)
    with (
        _Allocations() as counted,
        mock.patch.object(Source, "equals", return_value=False),
        mock.patch.object(
            loading,
            "_tuned",
            lambda weights, *_: loading._placed(weights, _Counting(batch, counted)),
        ),
    ):
        renderer = Renderer(timeline, options, size, in_flight=16)
        # A dispatch mode sees only its own thread.
        with mock.patch.object(renderer.worker, "submit", _done), torch.inference_mode():
            for n in range(timeline.length):
                keys = (key for key in renderer.source_range(n) if 0 <= key < _FRAMES)
                renderer.render(n, Chunk(dict.fromkeys(keys, source)))
    return batch, counted.peak


def _done(work: Any) -> Any:
    result = work()
    return mock.Mock(result=lambda: result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--card", type=float, default=6, help="its memory in GB; default: 6")
    parser.add_argument("--heights", nargs="+", type=int, default=[1080, 2160])
    parser.add_argument("--presets", nargs="+", default=["fast", "standard", "best"])
    args = parser.parse_args()
    logging.getLogger("vs_diffuseslide").setLevel(logging.ERROR)
    header("GB (pairs in a batch)", *args.presets)
    for height in args.heights:
        size = height, round(height * 8 / 9) * 2
        for form in FORMATS:
            peaks = (peak_memory(size, form, preset, args.card * 1e9) for preset in args.presets)
            row(f"{height}p {form}", *(f"{peak / 1e9:.1f} ({batch})" for batch, peak in peaks))


if __name__ == "__main__":
    main()
