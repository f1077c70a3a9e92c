"""Which frames of a segment are hidden from the network: section 3.4 of the MiVID paper."""

from random import Random

from torch import Tensor

_RANDOM, _MOTION, _CURRICULUM = 0.25, 2.0, (0.1, 0.6)
"""The paper gives no figures. With these, each strategy hides about two frames of nine."""


def chances(frames: Tensor, progress: float) -> dict[str, list[float]]:
    """Each strategy's chance of hiding each frame but the first and the last."""
    changes = frames.diff(dim=0).flatten(1).norm(dim=1) + 1e-9
    inner, (least, most) = len(frames) - 2, _CURRICULUM
    return {
        "random": [_RANDOM] * inner,  # Equation 19.
        "motion": (_MOTION * changes[:-1] / changes.sum()).tolist(),  # Equation 22.
        "curriculum": [least + (most - least) * progress] * inner,  # Equation 24.
    }


def draw_mask(rng: Random, frames: Tensor, masking: str, progress: float) -> list[bool]:
    """One strategy's mask, or for "hybrid" the union of all. It hides at least one frame."""
    used = [row for name, row in chances(frames, progress).items() if masking in (name, "hybrid")]
    inner = [any(rng.random() < chance for chance in frame) for frame in zip(*used, strict=True)]
    if not any(inner):
        weights = [sum(frame) for frame in zip(*used, strict=True)]
        inner[rng.choices(range(len(inner)), weights)[0]] = True
    return [False, *inner, False]
