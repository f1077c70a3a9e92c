"""On a CPU, each stage is exported once and run by OpenVINO, which fuses its operators."""

import json
import logging
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import cache
from importlib import import_module
from itertools import batched
from typing import Any

import torch
from torch import Tensor

from ..ops.pairs import leaves, mapped
from .cache import cache_entry, read_cached, write_cached
from .eager import Eager, LeafParts, Program, Stage, StageCall, Tuning, joined


@cache
def openvino() -> Any:
    """The module, or None. Its model converter is blocked, as importing it sends telemetry."""
    converter = "openvino.tools.ovc"
    modules: dict[str, Any] = sys.modules
    modules.setdefault(converter, None)
    # vspipe prints every level, and OpenVINO logs each whole graph for debugging.
    logging.getLogger("openvino").setLevel(logging.WARNING)
    try:
        return import_module("openvino")
    except ImportError:
        return None
    finally:
        if modules[converter] is None:
            del modules[converter]


class Exported(Eager):
    """A batch's items run side by side, each on its own copy of the model.

    Most operators are too short to keep every thread busy, and so one item fills another's gaps.
    An item's result is the same, whether or not another ran beside it.
    """

    title, overlaps = "OpenVINO", False

    def __init__(self, device: torch.device, tuning: Tuning, weights: str) -> None:
        super().__init__(device, tuning, weights)
        self._core = openvino().Core()
        capable = "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        if capable and not tuning.float32:
            self.precision = torch.bfloat16
        self._running: list[tuple[Any, list[Tensor]]] = []
        """Each request that is under way, with the tensors whose memory it uses."""

    def run[Key](self, jobs: Mapping[Key, StageCall]) -> dict[Key, Any]:
        results = {}
        for together in batched(jobs.items(), self.batch):
            try:
                for key, (stage, _, item) in together:
                    results[key] = self._call(stage, [item])
            finally:
                self._wait()
        return results

    def _wait(self) -> None:
        running, self._running = self._running, []
        with ExitStack() as every:  # If one has failed, the others still use their tensors.
            for request, _ in running:
                every.callback(request.wait)

    def prepare(self, stage: Stage, examples: list[Any]) -> Program:
        ov, device = openvino(), self.device
        try:
            compiled, stored, results = self._compiled(stage, examples)
        except (RuntimeError, ov.frontend.OpConversionFailure) as error:
            return self._fall_back(error, stage, examples)
        requests = [compiled.create_infer_request()]
        kinds = [(list(x.shape), x.element_type.to_dtype().name) for x in compiled.outputs]

        def program(given: list[LeafParts]) -> Any:
            while len(requests) <= len(self._running):
                copy = self._core.import_model(stored, "CPU", _settings())
                requests.append(copy.create_infer_request())
            request = requests[len(self._running)]
            inputs = [joined(parts, device).contiguous() for parts in given]
            outputs = [torch.empty(shape, dtype=getattr(torch, dtype)) for shape, dtype in kinds]
            for n, x in enumerate(inputs):
                request.set_input_tensor(n, ov.Tensor(x.numpy(), shared_memory=True))
            for n, x in enumerate(outputs):
                request.set_output_tensor(n, ov.Tensor(x.numpy(), shared_memory=True))
            request.start_async()
            self._running.append((request, inputs + outputs))
            return mapped([*inputs, *outputs].__getitem__, results)

        return program

    def _compiled(self, stage: Stage, examples: list[Any]) -> tuple[Any, bytes, Any]:
        """The compiled model, its bytes, and the nesting of its results as `converted` gives it.

        The bytes are for copies: a model that was itself imported cannot be exported again.
        """
        core, settings = self._core, _settings()
        machine = openvino().__version__, core.get_property("CPU", "FULL_DEVICE_NAME"), settings
        shapes = [(x.shape, x.dtype) for x in leaves(examples)]
        entry = cache_entry(self._weights, stage, shapes, self.precision, machine)
        with suppress(OSError, RuntimeError):
            nesting, _, stored = read_cached(entry).partition(b"\n")
            compiled = core.import_model(stored, "CPU", settings)
            return compiled, stored, _from_json(json.loads(nesting))
        from .conversion import converted  # It must follow `openvino`, which keeps telemetry out.

        model, results = converted(stage, examples)
        compiled = core.compile_model(model, "CPU", settings)
        stored = compiled.export_model().getvalue()
        write_cached(entry, json.dumps(_to_json(results)).encode() + b"\n" + stored)
        return compiled, stored, results


def _settings() -> dict[str, Any]:
    return {
        # Each layer sets its own precision, and OpenVINO must not lower the rest.
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_CPU_PINNING": False,
    }


def _to_json(tree: Any) -> Any:
    """Each tuple or list becomes its type's module and name, followed by its parts."""
    if not isinstance(tree, tuple | list):
        return tree
    return [type(tree).__module__, type(tree).__name__, *map(_to_json, tree)]


def _from_json(stored: Any) -> Any:
    if not isinstance(stored, list):
        return stored
    module, name, *parts = stored
    kind = getattr(sys.modules[module], name)
    return (kind if module == "builtins" else kind._make)(map(_from_json, parts))
