"""Plain torch on any device, and the batching that every runtime shares."""

import logging
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from ..errors import cause_of
from ..memo import Memo
from ..ops.layout import Samples
from ..ops.pairs import leaves, mapped, refilled
from .devices import is_out_of_memory, precision_on

log = logging.getLogger("vs_diffuseslide")

type Stage = Callable[..., Any]
"""A stage must be hashable, and equal to any other that computes the same function."""
type Item = Sequence[Sequence[Any]]
"""One frame's or one pair's arguments. Each is a list of nested tuples to be joined along N, whose
leaves are tensors, or numbers that stand for (1, 1, 1, 1) tensors."""
type StageCall = tuple[Stage, int, Item]
"""The int fixes the item's slot in its batch, so that rounding never depends on other items."""
type LeafParts = Sequence[Any]
"""The pieces of one batched leaf."""
type Program = Callable[[list[LeafParts]], Any]
"""A stage for one set of shapes, as a function of its arguments' leaves."""


def joined(parts: LeafParts, device: torch.device) -> Tensor:
    if not torch.is_tensor(parts[0]):
        numbers = torch.tensor(parts, dtype=torch.float32).view(-1, 1, 1, 1)
        # MPS may read a temporary after it has been freed, unless the copy blocks.
        return numbers.to(device, non_blocking=device.type == "cuda")
    return torch.cat(list(parts)) if len(parts) > 1 else parts[0]


class Download(NamedTuple):
    """Scores and planes on their way to the host. Any thread may wait for them."""

    scores: Tensor
    planes: Sequence[Tensor]
    arrival: Callable[[], object] = bool

    def wait(self) -> tuple[list[float], Sequence[Tensor]]:
        self.arrival()
        planes = [x.view(torch.uint16) if x.dtype == torch.int16 else x for x in self.planes]
        return self.scores.tolist(), planes


def signed(samples: Tensor) -> Tensor:
    return samples.view(torch.int16) if samples.dtype == torch.uint16 else samples


def _as_tensor(samples: Samples) -> Tensor:
    if torch.is_tensor(samples):
        return samples.detach()
    return from_dlpack(np.ascontiguousarray(samples))


@dataclass(frozen=True)
class Tuning:
    batch: int = 1
    """How many frames or pairs a stage takes at once, and so the pairs in a chunk."""
    float32: bool = False
    compile: bool | None = None
    """`float32` and `compile` are as in `Settings`."""


class Eager:
    title = "plain torch"
    """The runtime's name in messages."""

    def __init__(
        self, device: torch.device, tuning: Tuning | None = None, weights: str = ""
    ) -> None:
        """`weights` is the weights' checksum, part of the key of stages cached on disk."""
        tuning = tuning or Tuning()
        self.device, self.batch, self._weights = device, tuning.batch, weights
        self.precision = precision_on(device, tuning.float32)
        """What layers should compute in."""
        self._fell_back = False
        self._programs = Memo[Hashable, Program](12)
        self._turn = threading.RLock()

    @property
    def overlaps(self) -> bool:
        """Whether to queue the next batch while the host reads this one's frames."""
        return self.batch > 1 or self.device.type == "cuda"

    def run[Key](self, jobs: Mapping[Key, StageCall]) -> dict[Key, Any]:
        results: dict[Key, Any] = {}
        while waiting := [key for key in jobs if key not in results]:
            stage = jobs[waiting[0]][0]
            slots = {jobs[k][1] % self.batch: k for k in reversed(waiting) if jobs[k][0] == stage}
            items = [jobs[slots.get(slot, waiting[0])][2] for slot in range(self.batch)]
            outputs = self._call(stage, items)
            if self.batch == 1:
                results[slots[0]] = outputs
                continue
            pieces = [x.chunk(self.batch) for x in leaves(outputs)]
            for slot, key in slots.items():
                results[key] = refilled(outputs, (each[slot] for each in pieces))
        return results

    def one(self, stage: Stage, *arguments: Sequence[Any]) -> Any:
        return self.run({0: (stage, 0, arguments)})[0]

    def _call(self, stage: Stage, items: list[Item]) -> Any:
        given: list[LeafParts] = []
        for argument in zip(*items, strict=True):
            given += zip(*[leaves(part) for parts in argument for part in parts], strict=True)
        shapes = [(len(x), getattr(x[0], "shape", 0), getattr(x[0], "dtype", 0)) for x in given]

        def prepare() -> Program:
            examples = (joined(parts, self.device) for parts in given)
            return self.prepare(stage, refilled([parts[0] for parts in items[0]], examples))

        return self._programs.get((stage, *shapes), prepare)(given)

    def prepare(self, stage: Stage, examples: list[Any]) -> Program:
        device, nesting = self.device, mapped(id, examples)
        return lambda given: stage(*refilled(nesting, (joined(x, device) for x in given)))

    def _fall_back(self, error: Exception, stage: Stage, examples: list[Any]) -> Program:
        """Plain torch, for a stage that a faster runtime could not prepare."""
        if is_out_of_memory(error):
            raise error
        if not self._fell_back:
            self._fell_back = True
            message = "vs-diffuseslide: %s failed, so plain torch runs, more slowly: %s"
            log.warning(message, self.title, cause_of(error))
        return Eager.prepare(self, stage, examples)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Hold the device's lock, in inference mode. Several filters may share a runtime."""
        with self._turn, torch.inference_mode():
            yield

    def keep(self, samples: Tensor) -> Tensor:
        """A contiguous copy, in pinned memory if it will be uploaded to CUDA."""
        pinned = self.device.type == "cuda" and samples.is_cpu
        copy = torch.empty(
            samples.shape, dtype=samples.dtype, device=samples.device, pin_memory=pinned
        )
        return copy.copy_(samples)

    def stage(self, planes: Sequence[Samples]) -> Sequence[Samples]:
        """The host's part of an upload: on CUDA, pinning. Any thread may call it."""
        return planes

    def upload(self, planes: Sequence[Samples]) -> list[Tensor]:
        """Each plane as a batch of one. On a CPU it may be a view, so no stage writes to it."""
        return [signed(_as_tensor(x)).to(self.device)[None] for x in planes]

    def download(self, scores: list[Tensor], planes: list[Tensor], to_host: bool) -> Download:
        """The planes stay on the device, unless they are to go `to_host` with the scores."""
        every = torch.cat(scores).flatten() if scores else torch.empty(0)
        return Download(self._fetch(every), [self._fetch(x) if to_host else x for x in planes])

    def _fetch(self, x: Tensor) -> Tensor:
        return x.cpu()
