"""CPU versions of the steps that torch would take many passes over memory for.

Numba compiles them at first use and keeps the result on disk. Each has a twin in plain torch, next
to its caller, which defines it and serves every other device and training.
"""

from importlib import import_module
from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from . import cues, masks, matching, patches, resampling, warping

__all__ = ["cues", "masks", "matching", "patches", "resampling", "suit", "warping"]


def suit(*tensors: Tensor) -> bool:
    plain = all(x.is_cpu and x.dtype == torch.float32 for x in tensors)
    return plain and not torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")


def __getattr__(name: str) -> object:
    """Numba is imported only once a kernel is wanted, so a GPU needs none."""
    if name not in __all__:
        raise AttributeError(name)
    return import_module(f".{name}", __name__)
