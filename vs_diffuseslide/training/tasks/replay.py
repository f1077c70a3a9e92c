"""A replay buffer, so that the denoiser trains on each example several times.

On a CPU, painting a scene and finding its flow cost several times what learning from it does.
"""

from random import Random

import torch
from torch import Tensor

from ...ops.pairs import mapped
from .motion import Examples, MotionTask

_USES, _KEPT = 5, 16
"""The steps between new batches, and the number of batches that the buffer holds."""


class Replay:
    """What it holds depends only on the seed and the step, so a resumed run finds the same."""

    def __init__(self, task: MotionTask, seed: str) -> None:
        """The task's encoder and flow must be frozen, and it must have no HD examples."""
        self.network, self.critic, self._task, self._seed = task.network, task.critic, task, seed
        self._kept: dict[int, Examples] = {}

    def draw(self, rng: Random, step: int) -> tuple[Examples, Tensor]:
        newest = step // _USES
        numbers = range(max(0, newest + 1 - _KEPT), newest + 1)
        self._kept = {n: self._kept.get(n) or self._batch(n) for n in numbers}
        # Each example keeps its place in the batch, so the synthetic ones stay first.
        places = range(len(self._kept[newest].target))
        chosen = (_example(self._kept[rng.choice(numbers)], n) for n in places)
        examples = mapped(lambda *each: torch.cat(each), *chosen)
        return examples, torch.tensor(self._task.critic_weight(step))

    def losses(self, draw: tuple[Examples, Tensor]) -> dict[str, Tensor]:
        return self._task.denoiser_losses(*draw)

    def _batch(self, number: int) -> Examples:
        rng = Random(f"{self._seed} batch {number}")
        torch.manual_seed(rng.getrandbits(62))
        return self._task.examples(self._task.draw(rng, number * _USES))[0]


def _example(examples: Examples, n: int) -> Examples:
    """Example `n` of a batch. Only the synthetic ones have exact flows."""
    own, whole = mapped(lambda x: x.tensor_split(len(examples.target))[n], examples), examples.batch
    pair, frame = (x[2 * n : 2 * n + 2] for x in (whole.pair_flows, whole.frame_flows))
    return own._replace(batch=own.batch._replace(pair_flows=pair, frame_flows=frame))
