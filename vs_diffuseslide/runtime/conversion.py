"""From a stage to an OpenVINO model, through torch.export.

Import it only after `exported.openvino`, which keeps OpenVINO's telemetry out.
"""

import warnings
from collections.abc import Callable
from functools import lru_cache, reduce
from itertools import count
from typing import Any
from unittest import mock

import numpy as np
import openvino as ov
import torch
from openvino import opset13 as ops
from openvino.frontend.pytorch.fx_decoder import TorchFXPythonDecoder
from torch import Tensor, nn
from torch.fx import config as fx_config
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from ..ops.pairs import leaves, mapped, refilled
from .eager import Stage

_SMOOTH_MODES = {
    "linear_onnx": ("bilinear", False),
    "cubic": ("bicubic", False),
    "bilinear_pillow": ("bilinear", True),
    "bicubic_pillow": ("bicubic", True),
}
"""From OpenVINO's modes of resizing to torch's, and whether each is antialiased."""


def converted(stage: Stage, examples: list[Any]) -> tuple[ov.Model, Any]:
    """The model, and the stage's nested results with each tensor as an index into inputs + outputs.

    An input that the stage returns unchanged is not an output: OpenVINO would alias their buffers.
    """
    results = None

    class Flat(nn.Module):
        def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
            nonlocal results
            values = stage(*refilled(examples, iter(tensors)))
            # NumPy has no bfloat16.
            values = mapped(lambda x: x.float() if x.dtype == torch.bfloat16 else x, values)
            given, outputs = {id(x): n for n, x in enumerate(tensors)}, count(len(tensors))
            results = mapped(lambda x: given[id(x)] if id(x) in given else next(outputs), values)
            return tuple(x for x in leaves(values) if id(x) not in given)

    # Copies, or two arguments that are one tensor would be taken for one argument.
    inputs = tuple(x.clone(memory_format=torch.contiguous_format) for x in leaves(examples))
    with (
        warnings.catch_warnings(action="ignore"),
        # A stack trace for every node would take a quarter of the time.
        mock.patch.object(fx_config, "do_not_emit_stack_traces", True, create=True),
        _WithoutIdleCasts(),
    ):
        program = torch.export.export(Flat(), inputs, strict=False)
        decoder = TorchFXPythonDecoder.from_exported_program(program, dynamic_shapes=False)
    frontend = ov.frontend.FrontEndManager().load_by_framework("pytorch")
    model = frontend.convert(frontend.load(decoder))
    for node in model.get_ordered_ops():
        if node.get_type_name() == "Interpolate" and node.get_attributes()["mode"] in _SMOOTH_MODES:
            node.output(0).replace(_resize_by_gathers(node).output(0))
        elif node.get_type_name() == "GatherElements" and _is_by_rows(node):
            rows = ops.gather(node.input_value(0), node.input_value(1), 1, batch_dims=1)
            node.output(0).replace(rows.output(0))
    model.validate_nodes_and_infer_types()
    return model, results


class _WithoutIdleCasts(TorchFunctionMode):
    """Casts to a tensor's own type would be a sixth of the graph, and of the time to export it."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in (Tensor.float, Tensor.to) and not kwargs:
            x, *wanted = args
            if (wanted or [torch.float32]) == [x.dtype]:
                return x
        return func(*args, **kwargs or {})


def _is_by_rows(gather: ov.Node) -> bool:
    """Whether it gathers within rows of a matrix, which OpenVINO's plain Gather does faster."""
    data, indices = (gather.input(n).get_shape() for n in (0, 1))
    return len(data) == 2 and data[0] == indices[0] and gather.get_attributes()["axis"] == 1


def _resize_by_gathers(resize: ov.Node) -> ov.Node:
    """OpenVINO's own smooth resizing is 5 to 70 times slower on few channels."""
    mode = _SMOOTH_MODES[resize.get_attributes()["mode"]]
    x, before, after = resize.input_value(0), resize.input(0).get_shape(), resize.output(0).shape
    # The horizontal pass is the slower, so it comes where there are fewer rows.
    for axis in (3, 2) if after[2] > before[2] else (2, 3):
        if before[axis] != after[axis]:
            taps = _taps(before[axis], after[axis], *mode)
            shape = (1, 1, -1, 1) if axis == 2 else (1, 1, 1, -1)
            terms = [ops.multiply(ops.gather(x, i, axis), w.reshape(shape)) for i, w in taps]
            x = reduce(ops.add, terms)
    return x


@lru_cache(64)
def _taps(before: int, after: int, mode: str, antialias: bool) -> list[tuple[Any, Any]]:
    """Each tap's indices and weights along one axis, measured by resizing impulse trains."""
    period = min(before, 4 * -(-before // after) + 2)
    places = torch.arange(before, dtype=torch.float64)
    combs = (places % period == torch.arange(period)[:, None]).double()
    both = torch.stack([combs, combs * places])[:, :, None]
    resized = F.interpolate(both, (1, after), mode=mode, antialias=antialias)
    weights, moments = resized[:, :, 0].numpy()
    used = abs(weights) > 1e-9
    indices = np.rint(moments / np.where(used, weights, 1)).astype(np.int32)
    order = np.argsort(~used, 0, kind="stable")[: used.sum(0).max()]
    picked = (np.take_along_axis(x, order, 0) for x in (indices, weights.astype(np.float32)))
    return list(zip(*picked, strict=True))
