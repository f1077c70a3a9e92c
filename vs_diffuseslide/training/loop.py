"""The optimisation loop, the same for every network and for any number of processes."""

from copy import deepcopy
from random import Random
from typing import Protocol

import torch
from torch import Tensor, distributed, nn

from .recipe import Recipe


class Task(Protocol):
    @property
    def network(self) -> nn.Module: ...

    def losses(self, rng: Random, step: int) -> dict[str, Tensor]:
        """A batch's named losses, which are summed. The batch depends only on the arguments."""


class Trainer:
    def __init__(self, task: Task, recipe: Recipe, seed: str) -> None:
        self._task, self._recipe, self._seed = task, recipe, seed
        self.steps = 0
        self.averaged = deepcopy(task.network).requires_grad_(False)
        """A running average of the network's weights: the ones worth keeping."""
        self._parameters = parameters = list(task.network.parameters())
        self._views: list[tuple[Tensor, Tensor]] = []
        self._optimisers: list[torch.optim.Optimizer] = [torch.optim.Adam(parameters)]
        if recipe.config != "paper":
            # Hidden layers learn in far fewer steps with Muon. It takes only matrices, so it gets
            # flat views that share the kernels' storage.
            hidden = [p for p in parameters if p.ndim > 1 and len(p) >= 16]
            rest = [p for p in parameters if p.ndim == 1 or len(p) < 16]
            self._views = [(p, p.detach().view(len(p), -1)) for p in hidden]
            matrices = [view for _, view in self._views]
            self._optimisers = [
                torch.optim.Muon(matrices, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
                torch.optim.Adam(rest, betas=(0.9, 0.99)),
            ]

    def step(self, progress: float) -> dict[str, float]:
        """Learn from one batch, `progress` of the way through the run, and return its losses."""
        rng, device = Random(f"{self._seed} step {self.steps}"), self._parameters[0].device
        torch.manual_seed(rng.getrandbits(62))
        with torch.autocast(device.type, torch.bfloat16, enabled=self._recipe.bfloat16):
            losses = self._task.losses(rng, self.steps)
        total = torch.stack(list(losses.values())).sum()
        gradients = torch.autograd.grad(total, self._parameters, materialize_grads=True)
        self._descend(torch.cat([gradient.flatten() for gradient in gradients]), progress)
        self.steps += 1
        for mean, parameter in zip(self.averaged.parameters(), self._parameters, strict=True):
            mean.lerp_(parameter.detach(), max(0.01, min(1, 5 / self.steps)))
        return {name: loss.item() for name, loss in losses.items()}

    def _descend(self, gradient: Tensor, progress: float) -> None:
        if distributed.is_initialized():
            distributed.all_reduce(gradient)
            gradient /= distributed.get_world_size()
        if not (size := gradient.norm()).isfinite():
            return
        parts = (gradient / size.clamp_min(1)).split([p.numel() for p in self._parameters])
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.grad = part.view_as(parameter)
        for kernel, view in self._views:
            view.grad = None if kernel.grad is None else kernel.grad.view_as(view)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = self._recipe.rate_at(self.steps, progress)
            optimiser.step()

    def state(self) -> dict[str, Tensor]:
        """All that a run needs to go on exactly as it would have."""
        state = {"steps": torch.tensor(self.steps), **self._networks().state_dict()}
        for number, optimiser in enumerate(self._optimisers):
            for index, values in optimiser.state_dict()["state"].items():
                state |= {f"optimiser.{number}.{index}.{name}": x for name, x in values.items()}
        return state

    def resume(self, state: dict[str, Tensor]) -> None:
        self.steps, networks = int(state["steps"]), self._networks()
        networks.load_state_dict({name: state[name] for name in networks.state_dict()})
        packed = [optimiser.state_dict() for optimiser in self._optimisers]
        for key in (key for key in state if key.startswith("optimiser.")):
            _, number, index, name = key.split(".")
            packed[int(number)]["state"].setdefault(int(index), {})[name] = state[key]
        for optimiser, own in zip(self._optimisers, packed, strict=True):
            optimiser.load_state_dict(own)

    def _networks(self) -> nn.Module:
        return nn.ModuleDict({"network": self._task.network, "averaged": self.averaged})
