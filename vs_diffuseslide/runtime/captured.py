"""On CUDA, each stage is a captured graph, and copies overlap it on streams of their own."""

import logging
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import cause_of
from ..ops.layout import Samples
from ..ops.pairs import leaves, mapped
from .eager import Download, Eager, Parts, Program, Stage, joined, signed

log = logging.getLogger("vs_diffuseslide")

_preparing = threading.Lock()
"""A process can capture one graph at a time."""


class Captured(Eager):
    batch = 4

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.compiles = find_spec("triton") is not None
        self._announced = False
        self._work, self._up, self._down = (torch.cuda.Stream(device) for _ in range(3))

    @contextmanager
    def active(self) -> Iterator[None]:
        with super().active(), torch.cuda.stream(self._work):
            yield

    def prepare(self, stage: Stage, examples: list[Any]) -> Program:
        with _preparing:
            inputs = mapped(torch.clone, examples)
            try:
                graph, outputs = self._capture(self._compiled(stage, inputs), inputs)
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:
                log.warning(
                    "CUDA graphs failed, so plain torch runs, more slowly: %s", cause_of(error)
                )
                return super().prepare(stage, examples)
        targets = leaves(inputs)

        def program(given: list[Parts]) -> Any:
            for target, parts in zip(targets, given, strict=True):
                _fill(target, parts)
            graph.replay()
            return mapped(torch.clone, outputs)

        return program

    def _compiled(self, stage: Stage, inputs: list[Any]) -> Stage:
        if not self.compiles:
            return stage
        if not self._announced:
            self._announced = True
            log.warning(
                "vs-diffuseslide: compiling for this GPU and frame format. "
                "That takes a few minutes the first time, and less once it is cached"
            )
        try:
            # Timing rival kernels would let chance decide the order of sums, and so the last bit.
            compiled = torch.compile(
                stage, fullgraph=True, dynamic=False, options={"deterministic": True}
            )
            # Its advice on speed is for programmers.
            with (
                torch._dynamo.config.patch(recompile_limit=256),
                warnings.catch_warnings(action="ignore"),
            ):
                compiled(*inputs)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # Triton needs a C compiler, and a card that is new enough.
            log.warning("compiling failed, so it runs at about half the speed: %s", cause_of(error))
            self.compiles = False
            return stage
        return compiled

    def _capture(self, stage: Stage, inputs: list[Any]) -> tuple[torch.cuda.CUDAGraph, Any]:
        stage(*inputs)  # Libraries load their kernels and workspaces, which a capture forbids.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self._work, capture_error_mode="thread_local"):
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
    """From pinned memory, CUDA copies without making the host wait."""
    if torch.is_tensor(plane):
        return plane.detach() if plane.is_cuda else plane.detach().pin_memory()
    kind = torch.from_numpy(np.empty(0, plane.dtype)).dtype
    pinned = torch.empty(plane.shape, dtype=kind, pin_memory=True)
    np.copyto(pinned.numpy(), plane)
    return pinned


def _fill(target: Tensor, parts: Parts) -> None:
    if torch.is_tensor(parts[0]):
        torch.cat(list(parts), out=target)
    else:
        target.copy_(joined(parts, torch.device("cpu")).pin_memory(), non_blocking=True)
