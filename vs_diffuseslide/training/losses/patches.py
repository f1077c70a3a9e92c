"""The parts of a batch that LPIPS and the critic are shown."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ...ops.filters import Size
from ...ops.layout import Planes
from ..data.clips import to_rgb

_CELL = 16
_SIDE, _CPU_SIDE, _CPU_COUNT = 192, 96, 2
"""On a CPU, a large patch of every example would cost more than the whole network."""


def worst_patches(prediction: Planes, target: Planes, smallest: Size) -> tuple[Tensor, Tensor]:
    """RGB patches of both, at most one per example, sampled in proportion to squared error.

    They would fit in an example of the `smallest` size, so that all sizes can share a batch.
    """
    on_cpu = prediction[0].is_cpu
    side = min(_CPU_SIDE if on_cpu else _SIDE, *smallest) // _CELL * _CELL
    error = F.avg_pool2d((prediction[0].detach() - target[0]).square(), _CELL)
    error = F.avg_pool2d(error, side // _CELL, 1)
    # The Gumbel-max trick, which unlike torch.multinomial reads nothing back to the host.
    odds = (error + 1e-7) / -torch.rand_like(error).clamp(1e-9, 1 - 1e-6).log()
    best, places = odds.flatten(1).max(1)
    if on_cpu:
        chosen = best.topk(min(_CPU_COUNT, len(best))).indices
        prediction, target = [x[chosen] for x in prediction], [x[chosen] for x in target]
        places = places[chosen]
    corners = places // error.shape[3] * _CELL, places % error.shape[3] * _CELL

    def cut(plane: Tensor) -> Tensor:
        shrink = prediction[0].shape[3] // plane.shape[3]
        span = torch.arange(side // shrink, device=plane.device)
        rows, columns = (corner[:, None] // shrink + span for corner in corners)
        pixels = (rows[:, :, None] * plane.shape[3] + columns[:, None]).flatten(1)
        return plane.flatten(1).gather(1, pixels).view(-1, 1, len(span), len(span))

    return to_rgb([cut(x) for x in prediction]), to_rgb([cut(x) for x in target])
