"""A network's choice among candidates for each cell's motion."""

from dataclasses import dataclass

from torch import Tensor

from .. import kernels


@dataclass(frozen=True)
class Choice:
    """The result, with what it came from, which training supervises."""

    flow: Tensor
    candidates: Tensor
    out: Tensor
    prior: Tensor

    @property
    def logits(self) -> Tensor:
        return _logits(self.out, self.prior)


def _logits(out: Tensor, prior: Tensor) -> Tensor:
    return out[:, : prior.shape[1]].float().contiguous() + prior


def weigh(candidates: Tensor, out: Tensor, prior: Tensor) -> Tensor:
    """The mean of (batch, sides, candidates, 2, height, width) flows, by their logits.

    Those are the first channels of a network's `out`, plus `prior`.
    """
    if kernels.suit(candidates, out, prior):
        return kernels.cues.choose(candidates, out, prior)
    return (candidates * _logits(out, prior).softmax(1)[:, None, :, None]).sum(2)


def choose(candidates: Tensor, out: Tensor, prior: Tensor, correction: Tensor) -> Choice:
    flow = weigh(candidates[:, None], out, prior)[:, 0] + correction
    return Choice(flow, candidates, out, prior)
