"""The finish's small networks. Each has a file of its own, and serves every motion model."""

from functools import lru_cache
from pathlib import Path
from typing import ClassVar, Self

import torch
from torch import nn

from ..stored import Format, checksum
from .mivid.layers import use_precision


class Auxiliary(nn.Module):
    FORMAT: ClassVar[Format]
    BUNDLED: ClassVar[Path]
    name = "untrained"

    def extra_repr(self) -> str:
        """Puts the weights' checksum in the repr, which keys a runtime's cache."""
        return self.name

    @classmethod
    def load(cls, path: Path | None = None) -> Self:
        """The bundled weights, unless a file is given."""
        tensors = cls.FORMAT.read(path or cls.BUNDLED).tensors
        with torch.device("meta"):
            network = cls()
        network.load_state_dict(tensors, assign=True)
        network.name = checksum(tensors)
        return network

    @classmethod
    @lru_cache(8)
    def bundled(cls, device: torch.device, precision: torch.dtype) -> Self:
        """One shared copy, ready to run."""
        network = cls.load().requires_grad_(False).eval().to(device)
        use_precision(network, precision)
        return network
