"""On a CPU, each stage is traced once and run by OpenVINO, which fuses what torch runs singly."""

import ctypes
import logging
import platform
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from ..errors import cause_of
from ..ops.filters import size_of
from ..ops.pairs import leaves, mapped, refilled
from .cache import cache_entry, read_cached, write_cached
from .eager import Eager, Parts, Program, Stage, joined

log = logging.getLogger("vs_diffuseslide")


@cache
def openvino() -> Any:
    """The package, or None. Its model converter sends telemetry when imported, so it never is."""
    converter = "openvino.tools.ovc"
    modules: dict[str, Any] = sys.modules
    modules.setdefault(converter, None)
    # vspipe prints every level, and OpenVINO logs each whole graph for debugging.
    logging.getLogger("openvino").setLevel(logging.WARNING)
    try:
        import_module("openvino.frontend.pytorch.ts_decoder")
        return import_module("openvino")
    except ImportError:
        return None
    finally:
        if modules[converter] is None:
            del modules[converter]


class Exported(Eager):
    def __init__(self, name: str) -> None:
        """`name` stands for all that its stages depend on and do not print, such as weights."""
        super().__init__(torch.device("cpu"))
        self._core, self._name = openvino().Core(), name
        if "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
            self.precision = torch.bfloat16

    def prepare(self, stage: Stage, examples: list[Any]) -> Program:
        ov, device, flat = openvino(), self.device, _Flat(stage, mapped(id, examples))
        try:
            request = self._compiled(flat, leaves(examples))
        except (RuntimeError, AttributeError, ov.frontend.OpConversionFailure) as error:
            log.warning("OpenVINO failed, so plain torch runs, more slowly: %s", cause_of(error))
            return super().prepare(stage, examples)
        _release_memory()
        results = flat.results
        computed = [x for x in leaves(results) if isinstance(x, _Result)]

        def program(given: list[Parts]) -> Any:
            inputs = [joined(parts, device).contiguous() for parts in given]
            outputs = [torch.empty(x.shape, dtype=x.dtype) for x in computed]
            for n, x in enumerate(inputs):
                request.set_input_tensor(n, ov.Tensor(x.numpy(), shared_memory=True))
            for n, x in enumerate(outputs):
                request.set_output_tensor(n, ov.Tensor(x.numpy(), shared_memory=True))
            request.infer(share_outputs=True)
            made = iter(outputs)
            return mapped(lambda x: inputs[x] if isinstance(x, int) else next(made), results)

        return program

    def _compiled(self, flat: "_Flat", examples: list[Tensor]) -> Any:
        core = self._core
        settings = {
            # Layers say their own precision, and nothing else may be lowered.
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "ENABLE_CPU_PINNING": False,
        }
        machine = openvino().__version__, core.get_property("CPU", "FULL_DEVICE_NAME"), settings
        shapes = [(x.shape, x.dtype) for x in examples]
        entry = cache_entry(self._name, flat.stage, shapes, self.precision, machine)
        with suppress(OSError, RuntimeError):
            compiled = core.import_model(read_cached(entry), "CPU", settings)
            flat(*examples)
            return compiled.create_infer_request()
        compiled = core.compile_model(_converted(flat, examples), "CPU", settings)
        write_cached(entry, compiled.export_model().getvalue())
        return compiled.create_infer_request()


def _release_memory() -> None:
    """Torch has just run the stage, and glibc would keep the hundreds of MB that it freed."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _converted(flat: "_Flat", examples: list[Tensor]) -> Any:
    """By tracing, as OpenVINO's own converter does. torch.export takes ten times as long."""
    ov = openvino()
    with warnings.catch_warnings(action="ignore"), _SeparableResize():
        # Copies, or the tracer would take two arguments that are one tensor for one argument.
        graph = torch.jit.trace(flat, tuple(x.clone() for x in examples), check_trace=False)
        decoder = ov.frontend.pytorch.ts_decoder.TorchScriptPythonDecoder(
            graph, shared_memory=False, skip_freeze=True
        )
    frontend = ov.frontend.FrontEndManager().load_by_framework("pytorch")
    model = frontend.convert(frontend.load(decoder))
    for parameter, x in zip(model.get_parameters(), examples, strict=True):
        parameter.set_partial_shape(ov.PartialShape(list(x.shape)))
        parameter.set_element_type(ov.Type(x.numpy().dtype))
    model.validate_nodes_and_infer_types()
    return model


@dataclass(frozen=True)
class _Result:
    shape: list[int]
    dtype: torch.dtype


class _Flat(nn.Module):
    """A stage as a function from tensors to tensors."""

    def __init__(self, stage: Stage, arguments: list[Any]) -> None:
        super().__init__()
        self.stage, self._arguments = stage, arguments
        self.results: Any = None
        """Once it has run: a `_Result` for each, or the number of the argument that it passes on.

        OpenVINO gives such an argument and its result one buffer, so they must not both be bound.
        """

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        made = self.stage(*refilled(self._arguments, iter(tensors)))
        # NumPy has no bfloat16.
        made = mapped(lambda x: x.float() if x.dtype == torch.bfloat16 else x, made)
        given = {id(x): n for n, x in enumerate(tensors)}
        self.results = mapped(
            lambda x: given.get(id(x), _Result(list(map(int, x.shape)), x.dtype)), made
        )
        return tuple(x for x in leaves(made) if id(x) not in given)


class _SeparableResize(TorchFunctionMode):
    """Lowers smooth resizing to gathers. OpenVINO's own is 5 to 70 times slower on few channels."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Any = (),
        kwargs: Any = None,
    ) -> Any:
        if func is not F.interpolate or kwargs["mode"] not in ("bilinear", "bicubic"):
            return func(*args, **kwargs or {})
        [x], (height, width) = args, kwargs["size"]
        passes = [(3, width), (2, height)]
        for dim, count in passes[:: 1 if height > size_of(x)[0] else -1]:
            if count != (own := int(x.shape[dim])):
                taps = _taps(own, count, kwargs["mode"], kwargs["antialias"])
                shape = (-1, 1) if dim == 2 else (-1,)
                terms = [
                    x.index_select(dim, torch.from_numpy(i)) * torch.from_numpy(w.reshape(shape))
                    for i, w in taps
                ]
                x = reduce(torch.add, terms)
        return x


@lru_cache(64)
def _taps(before: int, after: int, mode: str, antialias: bool) -> list[tuple[Any, Any]]:
    """The index and weight of each tap along one axis, read off what torch does to combs."""

    def measure() -> Any:
        period = min(before, 4 * -(-before // after) + 2)
        places = torch.arange(before, dtype=torch.float64)
        combs = (places % period == torch.arange(period)[:, None]).double()
        both = torch.stack([combs, combs * places])[:, :, None]
        return F.interpolate(both, (1, after), mode=mode, antialias=antialias)[:, :, 0].numpy()

    # A trace records only its own thread.
    with ThreadPoolExecutor(1) as untraced:
        weights, moments = untraced.submit(measure).result()
    used = abs(weights) > 1e-9
    indices = np.rint(moments / np.where(used, weights, 1)).astype(np.int64)
    order = np.argsort(~used, 0, kind="stable")[: used.sum(0).max()]
    picked = (np.take_along_axis(x, order, 0) for x in (indices, weights.astype(np.float32)))
    return list(zip(*picked, strict=True))
