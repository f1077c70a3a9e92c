"""On CUDA, each stage is a captured graph, and copies overlap it on streams of their own."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import Refusal
from ..ops.layout import Samples
from ..ops.pairs import leaves, mapped
from .compiler import Compiler
from .eager import Download, Eager, LeafParts, Program, Stage, Tuning, joined, signed

_preparing = threading.Lock()
"""A process can capture one graph at a time."""


class Captured(Eager):
    """Its graphs share one memory pool, so they need the largest stage's peak and not the sum.

    That is safe because they run in turn on one stream, and each one's results are copied out of
    the pool before the next runs.
    """

    title = "CUDA graphs"

    def __init__(self, device: torch.device, tuning: Tuning, weights: str) -> None:
        super().__init__(device, tuning, weights)
        self._compiler: Compiler | None = None
        if tuning.compile is not False and find_spec("triton"):
            card = torch.cuda.get_device_name(device), device.index
            self._compiler = Compiler(bool(tuning.compile), weights, card, self.precision)
        elif tuning.compile:
            raise Refusal("compiling needs Triton, which torch brings only on Linux")
        self._work, self._up, self._down = (torch.cuda.Stream(device) for _ in range(3))
        self._newest: torch.cuda.CUDAGraph | None = None
        """A pool lasts only as long as a graph that uses it."""

    @contextmanager
    def active(self) -> Iterator[None]:
        with super().active(), torch.cuda.stream(self._work):
            yield

    def prepare(self, stage: Stage, examples: list[Any]) -> Program:
        with _preparing:
            inputs = mapped(torch.clone, examples)
            compiled = self._compiler(stage, inputs) if self._compiler else stage
            try:
                graph, outputs = self._capture(compiled, inputs)
            except RuntimeError as error:
                return self._fall_back(error, stage, examples)
        self._newest, targets = graph, leaves(inputs)

        def program(given: list[LeafParts]) -> Any:
            for target, parts in zip(targets, given, strict=True):
                _fill(target, parts)
            graph.replay()
            return mapped(torch.clone, outputs)

        return program

    def _capture(self, stage: Stage, inputs: list[Any]) -> tuple[torch.cuda.CUDAGraph, Any]:
        stage(*inputs)  # Libraries load their kernels and workspaces, which a capture forbids.
        graph, pool = torch.cuda.CUDAGraph(), self._newest.pool() if self._newest else None
        with torch.cuda.graph(graph, pool, self._work, capture_error_mode="thread_local"):
            return graph, stage(*inputs)

    def stage(self, planes: Sequence[Samples]) -> Sequence[Samples]:
        return [_staged(x) for x in planes]

    def upload(self, planes: Sequence[Samples]) -> list[Tensor]:
        with torch.cuda.stream(self._up):
            # Frames that are on the device already were made on its default stream.
            if getattr(planes[0], "is_cuda", False):
                self._up.wait_stream(torch.cuda.default_stream(self.device))
            sent = [
                signed(_staged(x)).to(self.device, non_blocking=True, copy=True)[None]
                for x in planes
            ]
        self._work.wait_stream(self._up)
        for x in sent:
            x.record_stream(self._work)
        return sent

    def download(self, scores: list[Tensor], planes: list[Tensor], to_host: bool) -> Download:
        self._down.wait_stream(self._work)
        for x in scores:
            x.record_stream(self._down)
        for x in planes:
            x.record_stream(self._down if to_host else torch.cuda.default_stream(self.device))
        with torch.cuda.stream(self._down):
            begun = super().download(scores, planes, to_host)
        return begun._replace(arrival=self._down.record_event().synchronize)

    def _fetch(self, x: Tensor) -> Tensor:
        return x.to("cpu", non_blocking=True)


def _staged(plane: Samples) -> Tensor:
    """A pinned copy of a host plane, from which CUDA uploads asynchronously."""
    if torch.is_tensor(plane):
        return plane.detach() if plane.is_cuda else plane.detach().pin_memory()
    kind = torch.from_numpy(np.empty(0, plane.dtype)).dtype
    pinned = torch.empty(plane.shape, dtype=kind, pin_memory=True)
    np.copyto(pinned.numpy(), plane)
    return pinned


def _fill(target: Tensor, parts: LeafParts) -> None:
    if torch.is_tensor(parts[0]):
        torch.cat(list(parts), out=target)
    else:
        target.copy_(joined(parts, torch.device("cpu")).pin_memory(), non_blocking=True)
