"""Recording a function's operators as an FX graph, by running it once.

torch.export records the same operators, but takes ten times as long on a small frame, because it
works out each result's shape in Python.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary


@torch.inference_mode()  # Otherwise an operator such as `interpolate` may arrive in small parts.
def traced(function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor]) -> fx.GraphModule:
    """The graph holds for other inputs of these shapes, unless the function branches on values."""
    recorder = _Recorder()
    for n, x in enumerate(inputs):
        recorder.note(x, recorder.graph.placeholder(f"input_{n}"))
    with recorder:
        outputs = function(*inputs)
    recorder.graph.output(recorder.as_nodes(tuple(outputs)))
    return fx.GraphModule(recorder.constants, recorder.graph)


class _Recorder(TorchDispatchMode):
    """It refers to tensors weakly, so a trace takes no more memory than a plain run."""

    def __init__(self) -> None:
        super().__init__()
        self.graph, self.constants = fx.Graph(), nn.Module()
        self._nodes, self._storages = WeakIdKeyDictionary(), WeakIdKeyDictionary()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # To skip it, torch would import it, which takes seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if args and result is args[0] and not func._schema.is_mutable:
            return result  # Casts to a tensor's own type would be a sixth of the graph.
        node = self.graph.call_function(func, self.as_nodes(args), self.as_nodes(kwargs or {}))
        if torch.is_tensor(result):
            self.note(result, node)
        elif isinstance(result, tuple | list):
            for n, x in enumerate(result):
                self.note(x, self.graph.call_function(operator.getitem, (node, n)))
            node.meta["val"] = [self._without_values(x) for x in result]
        else:
            raise RuntimeError(f"{func} hands a tensor's value to Python, so it cannot be traced")
        return result

    def note(self, x: Tensor, node: fx.Node) -> None:
        self._nodes[x], node.meta["val"] = node, self._without_values(x)

    def as_nodes(self, nested: Any) -> Any:
        return fx.node.map_aggregate(nested, lambda x: self._node(x) if torch.is_tensor(x) else x)

    def _node(self, x: Tensor) -> fx.Node:
        if x not in self._nodes:
            self.constants.register_buffer(name := f"constant_{len(self.graph.nodes)}", x)
            self.note(x, self.graph.get_attr(name))
        return self._nodes[x]

    def _without_values(self, x: Tensor) -> Tensor:
        """Views still share their storage, so that the graph's reader can follow a write to one."""
        real = x.untyped_storage()
        empty = self._storages.setdefault(real, torch.UntypedStorage(real.nbytes(), device="meta"))
        twin = torch.empty(0, dtype=x.dtype, device="meta")
        return twin.set_(empty, x.storage_offset(), x.shape, x.stride())
