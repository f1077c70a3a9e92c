"""Noise seeded by a key, so that it depends on neither the order of work nor the device."""

from collections.abc import Sequence
from hashlib import blake2b

import torch
from torch import Tensor


def keyed_noise(shape: Sequence[int], *key: object) -> Tensor:
    """Unit Gaussian noise on the CPU. The key's parts must print the same in every process."""
    digest = blake2b("|".join(map(str, key)).encode(), digest_size=8).digest()
    generator = torch.Generator().manual_seed(int.from_bytes(digest))
    return torch.randn(shape, generator=generator, dtype=torch.float32)
