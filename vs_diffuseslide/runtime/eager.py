"""Plain torch on any device, and the batching that every runtime shares."""

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..memo import Memo
from ..ops.layout import Samples
from ..ops.pairs import leaves, mapped, refilled

type Stage = Callable[..., Any]
"""It is hashable, and equal to any other that computes the same."""
type Item = Sequence[Sequence[Any]]
"""One frame's or one pair's arguments. Each is a list of nested tuples to be joined along N, whose
leaves are tensors, or numbers that stand for (1, 1, 1, 1) tensors."""
type Job = tuple[Stage, int, Item]
"""The number fixes the item's place in its batch, so that rounding never depends on the others."""
type Program = Callable[[Any], Any]
"""A stage for one set of shapes. It takes its arguments with each leaf as `Parts`."""


class Parts:
    """The pieces of one batched tensor."""

    def __init__(self, *pieces: Tensor | float) -> None:
        self.pieces: Any = pieces

    @property
    def signature(self) -> Hashable:
        first = self.pieces[0]
        return len(self.pieces), *((first.shape, first.dtype) if torch.is_tensor(first) else ())

    def joined(self, device: torch.device) -> Tensor:
        if not torch.is_tensor(self.pieces[0]):
            numbers = torch.tensor(self.pieces, dtype=torch.float32).view(-1, 1, 1, 1)
            return numbers.to(device, non_blocking=True)
        return torch.cat(self.pieces) if len(self.pieces) > 1 else self.pieces[0]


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


class Eager:
    batch = 1
    """How many frames or pairs a stage takes at once, and so the pairs in a chunk."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.precision = torch.float32 if device.type == "cpu" else torch.float16
        """What layers should compute in."""
        self._programs = Memo[Hashable, Program](12)
        self._turn = threading.RLock()

    def run[Key](self, jobs: Mapping[Key, Job]) -> dict[Key, Any]:
        results: dict[Key, Any] = {}
        while waiting := [key for key in jobs if key not in results]:
            stage = jobs[waiting[0]][0]
            slots = {jobs[k][1] % self.batch: k for k in reversed(waiting) if jobs[k][0] == stage}
            items = [jobs[slots.get(slot, waiting[0])][2] for slot in range(self.batch)]
            arguments = [
                mapped(Parts, *[part for parts in argument for part in parts])
                for argument in zip(*items, strict=True)
            ]
            made = self._program(stage, arguments)(arguments)
            pieces = [x.chunk(self.batch) for x in leaves(made)]
            for slot, key in slots.items():
                results[key] = refilled(made, (each[slot] for each in pieces))
        return results

    def one(self, stage: Stage, *arguments: Sequence[Any]) -> Any:
        return self.run({0: (stage, 0, arguments)})[0]

    def _program(self, stage: Stage, arguments: list[Any]) -> Program:
        shapes = [[x.signature for x in leaves(argument)] for argument in arguments]
        key = stage, *map(tuple, shapes)
        return self._programs.get(key, lambda: self.prepare(stage, arguments))

    def prepare(self, stage: Stage, arguments: list[Any]) -> Program:
        device = self.device
        return lambda given: stage(*mapped(lambda x: x.joined(device), given))

    @contextmanager
    def active(self) -> Iterator[None]:
        """Round all work on the device. Several filters may share a runtime."""
        with self._turn, torch.inference_mode():
            yield

    def keep(self, samples: Tensor) -> Tensor:
        """A copy, from which an upload is as quick as can be."""
        pinned = self.device.type == "cuda" and samples.is_cpu
        copy = torch.empty(
            samples.shape, dtype=samples.dtype, device=samples.device, pin_memory=pinned
        )
        return copy.copy_(samples)

    def stage(self, planes: Sequence[Samples]) -> Sequence[Samples]:
        """The host's share of an upload. Any thread may do it."""
        return planes

    def upload(self, planes: Sequence[Samples]) -> list[Tensor]:
        """Copies, each as a batch of one."""
        copies = (
            x.detach() if torch.is_tensor(x) else torch.from_numpy(np.array(x)) for x in planes
        )
        return [signed(x).to(self.device)[None] for x in copies]

    def download(self, scores: list[Tensor], planes: list[Tensor], to_host: bool) -> Download:
        """The planes stay on the device, unless they are to go `to_host` with the scores."""
        joined = torch.cat(scores).flatten() if scores else torch.empty(0)
        return Download(self._fetch(joined), [self._fetch(x) if to_host else x for x in planes])

    def _fetch(self, x: Tensor) -> Tensor:
        return x.cpu()
