"""The processes of one run: this one alone, or all that torchrun or Accelerate started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from ..runtime.devices import choose_device


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def gather[Value](self, own: Value) -> list[Value]:
        """Every process's value. It also waits for them all."""
        values = [own] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, own)
        return values


@contextmanager
def joined(device_name: str | None) -> Iterator[Processes]:
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Processes(device)
        return
    if device.type != "cpu":
        device = torch.device(device.type, int(os.environ["LOCAL_RANK"]))
        torch.accelerator.set_device_index(device)
    backend = distributed.get_default_backend_for_device(device)
    # Builds for Windows have no NCCL.
    distributed.init_process_group(backend if distributed.is_backend_available(backend) else "gloo")
    try:
        yield Processes(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
