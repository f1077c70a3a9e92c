"""The optimisation loop, the same for every network."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn


class Task(Protocol):
    @property
    def network(self) -> nn.Module: ...

    def losses(self) -> dict[str, Tensor]:
        """Draw one batch and return its named losses, which are summed."""


@dataclass(frozen=True)
class Progress:
    step: int
    seconds: float
    losses: dict[str, float]
    averaged: nn.Module
    """A running average of the network's weights: the ones worth keeping."""


class _Optimiser:
    """Muon for hidden layers, which learn in far fewer steps with it, and Adam for the rest."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        hidden = [p for p in network.parameters() if p.ndim > 1 and len(p) >= 16]
        rest = [p for p in network.parameters() if p.ndim == 1 or len(p) < 16]
        # Muon takes only matrices, so it gets flat views that share the kernels' storage.
        self.views = [(p, p.detach().view(len(p), -1)) for p in hidden]
        matrices = [view for _, view in self.views]
        self.parts = [
            torch.optim.Muon(matrices, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
            torch.optim.Adam(rest, betas=(0.9, 0.99)),
        ]

    def step(self, loss: Tensor, rate: float) -> None:
        self.network.zero_grad()
        loss.backward()
        if not nn.utils.clip_grad_norm_(self.network.parameters(), 1.0).isfinite():
            return
        for parameter, view in self.views:
            view.grad = None if parameter.grad is None else parameter.grad.reshape(view.shape)
        for part in self.parts:
            part.param_groups[0]["lr"] = rate
            part.step()


def train(task: Task, *, seconds: float, rate: float, bfloat16: bool = False) -> Iterator[Progress]:
    """Train for a time, yielding after each step. The rate holds for half of it, then falls."""
    network = task.network
    optimiser = _Optimiser(network)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.99))
    device = next(network.parameters()).device
    step, spent = 0, 0.0
    while spent < seconds:
        started = time.monotonic()
        step += 1
        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
            losses = task.losses()
        schedule = min(step / 50, 1.0, 2.02 - 2 * spent / seconds)
        optimiser.step(torch.stack(list(losses.values())).sum(), rate * schedule)
        average.update_parameters(network)
        spent += time.monotonic() - started
        yield Progress(step, spent, {k: v.item() for k, v in losses.items()}, average.module)
