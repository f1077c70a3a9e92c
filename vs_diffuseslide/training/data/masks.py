"""Which frames of a segment are hidden from the network: section 3.4 of the MiVID paper."""

from collections.abc import Sequence
from random import Random

_RANDOM, _MOTION, _CURRICULUM = 0.25, 2.0, (0.1, 0.6)
"""The paper gives no figures. With these, each strategy hides about two frames of nine."""


def chances(changes: Sequence[float], progress: float) -> dict[str, list[float]]:
    """Each strategy's chance of hiding each frame but the first and the last.

    `changes` are the distances from each frame to the next.
    """
    inner, total, (least, most) = len(changes) - 1, sum(changes) + 1e-6, _CURRICULUM
    return {
        "random": [_RANDOM] * inner,  # Equation 19.
        "motion": [_MOTION * (x + 1e-9) / total for x in changes[:-1]],  # Equation 22.
        "curriculum": [least + (most - least) * progress] * inner,  # Equation 24.
    }


def draw_mask(rng: Random, changes: Sequence[float], masking: str, progress: float) -> list[bool]:
    """One strategy's mask, or for "hybrid" the union of all. It hides at least one frame."""
    used = [row for name, row in chances(changes, progress).items() if masking in (name, "hybrid")]
    inner = [any(rng.random() < chance for chance in frame) for frame in zip(*used, strict=True)]
    if not any(inner):
        weights = [sum(frame) for frame in zip(*used, strict=True)]
        inner[rng.choices(range(len(inner)), weights)[0]] = True
    return [False, *inner, False]
