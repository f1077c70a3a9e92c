"""From a stage to an OpenVINO model.

Import it only after `exported.openvino`, which keeps OpenVINO's telemetry out.
"""

from itertools import count
from typing import Any

import openvino as ov
import torch
from openvino.frontend.pytorch.fx_decoder import TorchFXPythonDecoder
from torch import Tensor

from ..ops.pairs import leaves, mapped, refilled
from .eager import Stage
from .rewrites import replace_slow_operators
from .tracing import traced


def converted(stage: Stage, examples: list[Any]) -> tuple[ov.Model, Any]:
    """The model, and the stage's nested results with each tensor as an index into inputs + outputs.

    An input that the stage returns unchanged is not an output: OpenVINO would alias their buffers.
    """
    results = None

    def flat(*tensors: Tensor) -> list[Tensor]:
        nonlocal results
        values = stage(*refilled(examples, iter(tensors)))
        # NumPy has no bfloat16.
        values = mapped(lambda x: x.float() if x.dtype == torch.bfloat16 else x, values)
        given, outputs = {id(x): n for n, x in enumerate(tensors)}, count(len(tensors))
        results = mapped(lambda x: given[id(x)] if id(x) in given else next(outputs), values)
        return [x for x in leaves(values) if id(x) not in given]

    frontend = ov.frontend.FrontEndManager().load_by_framework("pytorch")
    # The frontend does not keep its decoder alive.
    decoder = TorchFXPythonDecoder(traced(flat, leaves(examples)))
    model = frontend.convert(frontend.load(decoder))
    replace_slow_operators(model)
    return model, results
