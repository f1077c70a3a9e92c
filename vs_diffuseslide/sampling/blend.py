"""The paper's draft: frames between two keyframes as blends of their latents."""

from math import sin

import torch
from torch import Tensor


def blend(first: Tensor, second: Tensor, t: float, spherical: bool = False) -> Tensor:
    """Equation 1's linear blend or, as in the authors' code, a slerp of two whole latents."""
    if spherical:
        cosine = torch.cosine_similarity(first.flatten(), second.flatten(), dim=0)
        # The arc is undefined between frames that are the same, or opposite.
        if abs(cosine) < 0.9995:
            angle = float(cosine.acos())
            return (first * sin((1 - t) * angle) + second * sin(t * angle)) / sin(angle)
    return first.lerp(second, t)
