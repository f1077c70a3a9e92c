"""A training run from footage as arrays: its networks, its steps, and its checkpoint."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

import torch
from torch import distributed

from ..errors import Refusal
from ..models.mivid.published import Published
from ..models.mivid.weights import Networks
from ..stored import Format
from .denoiser_task import DenoiserTask
from .examples import mixed_segment
from .footage import Clip
from .loop import Task, Trainer
from .losses import Perceptual
from .motion_task import MotionTask
from .published_task import PublishedTask
from .recipe import Recipe

CHECKPOINT = Format("checkpoint", 1)


class Run:
    def __init__(
        self, networks: Networks | Published, clips: Sequence[Clip], recipe: Recipe
    ) -> None:
        """`networks` are the ones to start from, on the device to train on."""
        self.recipe, self._networks = recipe, networks
        self.losses: list[dict[str, float]] = []
        """The means of each hundredth of the run, with the step that ends it."""
        self.scores: list[dict[str, float]] = []
        """Whatever the caller measures along the way. They are kept in the checkpoint."""
        self._recent: dict[str, list[float]] = defaultdict(list)
        seed = f"{recipe.seed} {distributed.get_rank() if distributed.is_initialized() else 0}"
        self._trainer = Trainer(self._task(clips, seed), recipe, seed)

    def _task(self, clips: Sequence[Clip], seed: str) -> Task:
        networks, recipe = self._networks, self.recipe
        if recipe.config == "motion":
            assert isinstance(networks, Networks)
            return MotionTask(networks.motion, clips, recipe, seed)
        device = next(networks.parameters()).device
        perceptual = Perceptual().to(device) if recipe.perceptual else None
        if isinstance(networks, Published):
            return PublishedTask(networks, clips, recipe, seed, perceptual)
        return DenoiserTask(
            networks,
            lambda rng, step: mixed_segment(rng, clips, recipe.masking, step / recipe.steps),
            recipe,
            seed,
            perceptual,
        )

    @property
    def steps(self) -> int:
        return self._trainer.steps

    def step(self) -> float:
        """Returns the batch's loss."""
        losses, total = self._trainer.step(self.steps / self.recipe.steps), self.recipe.steps
        for name, loss in losses.items():
            self._recent[name].append(loss)
        if self.steps * 100 // total > (self.steps - 1) * 100 // total:
            means = {name: fmean(values) for name, values in self._recent.items()}
            self.losses.append({"step": self.steps, **means})
            self._recent.clear()
        return sum(losses.values())

    def result(self) -> Networks | Published:
        """The networks as they would be kept now."""
        result = deepcopy(self._networks)
        part = "" if isinstance(result, Published) else self.recipe.config
        result.get_submodule(part).load_state_dict(self._trainer.averaged.state_dict())
        return result

    def save(self, path: Path, inputs: dict[str, object]) -> None:
        """`inputs` identify whatever else the run depends on."""
        record = {"losses": self.losses, "scores": self.scores, "recent": self._recent}
        CHECKPOINT.write(
            path, self._trainer.state(), {"run": asdict(self.recipe) | inputs} | record
        )

    def resume(self, path: Path, inputs: dict[str, object]) -> None:
        state, record = CHECKPOINT.read(path)
        try:
            for name, value in (asdict(self.recipe) | inputs).items():
                if record["run"][name] != value:
                    raise Refusal(
                        f"{path} is from a run that differs in its {name}: run that command "
                        "again, or give --restart to discard it"
                    )
            self._trainer.resume(state)
            self.losses, self.scores = record["losses"], record["scores"]
            self._recent.update(record["recent"])
        except (LookupError, RuntimeError, TypeError):
            raise Refusal(f"{path} is damaged: give --restart to discard it") from None


def untrained(recipe: Recipe) -> Networks | Published:
    torch.manual_seed(recipe.seed)
    return Published() if recipe.config == "paper" else Networks()
