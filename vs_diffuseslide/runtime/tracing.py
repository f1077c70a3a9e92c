"""Recording a function's operators as an FX graph, on torch's meta device, which computes nothing.

torch.export records the same operators, but takes several times as long.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.utils._python_dispatch import TorchDispatchMode


@torch.inference_mode()  # Otherwise an operator such as `interpolate` may arrive in small parts.
def traced(function: Callable[..., Sequence[Tensor]], examples: Sequence[Tensor]) -> fx.GraphModule:
    """Only the examples' shapes and types count. Reading a value in Python is a RuntimeError."""
    recorder = _Recorder()
    inputs = [torch.empty(x.shape, dtype=x.dtype, device="meta") for x in examples]
    for n, x in enumerate(inputs):
        recorder.note(x, recorder.graph.placeholder(f"input_{n}"))
    with recorder:
        outputs = function(*inputs)
    recorder.graph.output(recorder.as_nodes(tuple(outputs)))
    return fx.GraphModule(recorder.constants, recorder.graph)


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.graph, self.constants = fx.Graph(), nn.Module()
        self._nodes: dict[Tensor, fx.Node] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        nodes = self.as_nodes(args), self.as_nodes(kwargs or {})
        given, named = fx.map_arg(nodes, lambda node: node.meta["val"])
        result = func(*given, **named)
        if args and result is given[0] and not func._schema.is_mutable:
            return args[0]  # Casts to a tensor's own type would be a sixth of the graph.
        self.note(result, self.graph.call_function(func, *nodes))
        return result

    def note(self, result: Tensor | Sequence[Tensor], node: fx.Node) -> None:
        node.meta["val"] = result
        if isinstance(result, Tensor):
            self._nodes[result] = node
        else:
            for n, x in enumerate(result):
                self.note(x, self.graph.call_function(operator.getitem, (node, n)))

    def as_nodes(self, nested: Any) -> Any:
        return fx.node.map_aggregate(nested, lambda x: self._node(x) if torch.is_tensor(x) else x)

    def _node(self, x: Tensor) -> fx.Node:
        """A tensor that no operator made, such as a layer's weights, is a constant."""
        if x not in self._nodes:
            self.constants.register_buffer(name := f"constant_{len(self._nodes)}", x)
            self._nodes[x] = self.graph.get_attr(name)
            with torch.inference_mode(x.is_inference()):  # A view must be of its base's kind.
                self._nodes[x].meta["val"] = x.to("meta")
        return self._nodes[x]
