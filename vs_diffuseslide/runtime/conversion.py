"""From a stage to an OpenVINO model, through torch.export.

Import it only after `exported.openvino`, which keeps OpenVINO's telemetry out.
"""

import warnings
from collections.abc import Callable
from itertools import count
from typing import Any
from unittest import mock

import openvino as ov
import torch
from openvino.frontend.pytorch.fx_decoder import TorchFXPythonDecoder
from torch import Tensor, nn
from torch.fx import config as fx_config
from torch.overrides import TorchFunctionMode

from ..ops.pairs import leaves, mapped, refilled
from .eager import Stage
from .rewrites import replace_slow_operators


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
    replace_slow_operators(model)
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
