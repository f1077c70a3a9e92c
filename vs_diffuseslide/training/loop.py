"""The optimisation loop, the same for every network and for any number of processes."""

from collections.abc import Callable
from contextlib import nullcontext
from random import Random
from typing import Any, Protocol

import torch
from torch import Tensor, distributed, nn
from torch.overrides import TorchFunctionMode

from ..models.mivid.layers import Head
from ..ops.pairs import leaves, mapped
from .recipe import Recipe

type Result = tuple[dict[str, Tensor], Tensor]
"""A batch's losses, and the gradient of their sum as one vector."""

_CRITIC_RATE = 3e-4


class Task(Protocol):
    @property
    def network(self) -> nn.Module:
        """The submodule that is trained."""

    @property
    def critic(self) -> nn.Module | None:
        """A discriminator trained beside the network, by a loss that reaches only its weights."""

    def draw(self, rng: Random, step: int) -> Any:
        """A batch's random choices, made on the host, as small tensors of fixed shapes."""

    def losses(self, draw: Any) -> dict[str, Tensor]:
        """The batch's named losses, which are summed. It reads nothing back to the host."""


class _WithoutBfloat16(TorchFunctionMode):
    """torch's Muon orthogonalises in bfloat16, which most CPUs emulate 17 times more slowly."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is Tensor.to and kwargs and kwargs.get("dtype") == torch.bfloat16:
            kwargs = kwargs | {"dtype": torch.float32}
        return func(*args, **kwargs or {})


class Trainer:
    def __init__(self, task: Task, recipe: Recipe, seed: str, capture: bool = False) -> None:
        """With `capture`, a batch and its gradient are one CUDA graph."""
        self._task, self._recipe, self._seed = task, recipe, seed
        self._run: Callable[[Any], Result] = self._capture if capture else self._differentiate
        self.steps = 0
        self.averaged = {name: x.detach().clone() for name, x in task.network.named_parameters()}
        """An exponential moving average of the network's weights. These are the ones saved."""
        parameters: list[Tensor] = list(task.network.parameters())
        self._parameters = parameters
        self._critic: list[Tensor] = list(task.critic.parameters()) if task.critic else []
        self._views: list[tuple[Tensor, Tensor]] = []
        self._optimisers: list[torch.optim.Optimizer] = [torch.optim.Adam(parameters)]
        if recipe.config != "paper":
            # Hidden layers learn in far fewer steps with Muon. It takes only matrices, so it gets
            # flat views that share the kernels' storage.
            heads = {layer.weight for layer in task.network.modules() if isinstance(layer, Head)}
            hidden = [p for p in parameters if p.ndim > 1 and len(p) >= 16 and p not in heads]
            rest = [p for p in parameters if p not in set(hidden)]
            self._views = [(p, p.detach().view(len(p), -1)) for p in hidden]
            matrices = [view for _, view in self._views]
            self._optimisers = [
                torch.optim.Muon(matrices, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
                torch.optim.Adam(rest, betas=(0.9, 0.99)),
            ]
        self._scheduled = list(self._optimisers)
        if self._critic:
            self._optimisers.append(torch.optim.Adam(self._critic, _CRITIC_RATE, (0.5, 0.99)))

    def step(self, progress: float) -> dict[str, float]:
        """Learn from one batch, `progress` of the way through the run, and return its losses."""
        rng = Random(f"{self._seed} step {self.steps}")
        draw = self._task.draw(rng, self.steps)
        torch.manual_seed(rng.getrandbits(62))
        losses, gradient = self._run(mapped(lambda x: x.to(self._parameters[0].device), draw))
        self._descend(gradient, progress)
        self.steps += 1
        with torch.no_grad():
            share = min(max(8 / self.steps, 0.005), 1)
            torch._foreach_lerp_(list(self.averaged.values()), self._parameters, share)
        return dict(zip(losses, torch.stack(list(losses.values())).tolist(), strict=True))

    def _differentiate(self, draw: Any) -> Result:
        losses = self._task.losses(draw)
        total = torch.stack(list(losses.values())).sum()
        learning = self._parameters + self._critic
        gradients = torch.autograd.grad(total, learning, materialize_grads=True)
        gradient = torch.cat([each.flatten() for each in gradients])
        return {name: loss.detach() for name, loss in losses.items()}, gradient

    def _capture(self, inputs: Any) -> Result:
        # Streams and graphs belong to the current card, which need not be the network's.
        device = self._parameters[0].device
        with torch.cuda.device(device):
            stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                # This compiles, and loads kernels, which a capture forbids.
                self._differentiate(inputs)
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                result = self._differentiate(inputs)

        def replay(draw: Any) -> Result:
            for target, x in zip(leaves(inputs), leaves(draw), strict=True):
                target.copy_(x)
            with torch.cuda.device(device):
                graph.replay()
            return result

        self._run = replay
        return replay(inputs)

    def _descend(self, gradient: Tensor, progress: float) -> None:
        if distributed.is_initialized():
            distributed.all_reduce(gradient)
            gradient /= distributed.get_world_size()
        count = sum(p.numel() for p in self._parameters)
        _set_gradients(self._parameters, gradient[:count])
        if self._critic:
            _set_gradients(self._critic, gradient[count:])
        for kernel, view in self._views:
            view.grad = None if kernel.grad is None else kernel.grad.view_as(view)
        for optimiser in self._scheduled:
            optimiser.param_groups[0]["lr"] = self._recipe.rate_at(self.steps, progress)
        for optimiser in self._optimisers:
            with _WithoutBfloat16() if gradient.is_cpu else nullcontext():
                optimiser.step()

    def state(self) -> dict[str, Tensor]:
        """Everything needed to resume the run exactly."""
        state = {"steps": torch.tensor(self.steps), **self._weights()}
        for number, optimiser in enumerate(self._optimisers):
            for index, values in optimiser.state_dict()["state"].items():
                state |= {f"optimiser.{number}.{index}.{name}": x for name, x in values.items()}
        return state

    def resume(self, state: dict[str, Tensor]) -> None:
        self.steps = int(state["steps"])
        for name, x in self._weights().items():
            x.copy_(state[name].view_as(x))
        packed = [optimiser.state_dict() for optimiser in self._optimisers]
        for key in (key for key in state if key.startswith("optimiser.")):
            _, number, index, name = key.split(".")
            packed[int(number)]["state"].setdefault(int(index), {})[name] = state[key]
        for optimiser, own in zip(self._optimisers, packed, strict=True):
            optimiser.load_state_dict(own)

    def _weights(self) -> dict[str, Tensor]:
        both = {"network": self._task.network.state_dict(), "averaged": self.averaged}
        if self._task.critic:
            both["critic"] = self._task.critic.state_dict()
        return {f"{kind}.{name}": x for kind, own in both.items() for name, x in own.items()}


def _set_gradients(parameters: list[Tensor], gradient: Tensor) -> None:
    """Clip the gradient to a norm of 1, or zero it if it is not finite, and assign it."""
    size = gradient.norm()
    clipped = torch.where(size.isfinite(), gradient / size.clamp_min(1), 0)
    parts = clipped.split([p.numel() for p in parameters])
    for parameter, part in zip(parameters, parts, strict=True):
        parameter.grad = part.view_as(parameter)
