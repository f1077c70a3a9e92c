"""How far a prediction is from its target, in pixels."""

from torch import Tensor
from torch.nn import functional as F

from ...ops.filters import blur


def squared(error: Tensor) -> Tensor:
    """The mean square of each frame."""
    return error.square().mean((1, 2, 3))


def distance(prediction: Tensor, target: Tensor) -> Tensor:
    """Charbonnier, and each frame's RMS error, which weighs its worst places more."""
    error = prediction - target
    return (error.square() + 1e-6).sqrt().mean() + 0.5 * (squared(error) + 1e-6).sqrt().mean()


def detail_distance(prediction: Tensor, target: Tensor) -> Tensor:
    """The L1 distance between local high-pass RMS. It forgives a small shift, but not blur."""

    def amount(x: Tensor) -> Tensor:
        return (F.avg_pool2d((x - blur(x)).square(), 8) + 1e-6).sqrt()

    return (amount(prediction) - amount(target)).abs().mean()
