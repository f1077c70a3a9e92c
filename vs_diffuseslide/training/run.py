"""A training run from footage as arrays: its network, its steps, and its checkpoint."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import distributed

from ..errors import Refusal
from ..models.mivid.network import Network
from ..models.mivid.paper import Published
from ..models.mivid.weights import Weights, name_of
from ..stored import Format
from .data.clips import HD_LINES, HD_TILE, Clip
from .data.pool import Pool
from .loop import Task, Trainer
from .losses.critic import Critic
from .losses.perceptual import Perceptual
from .recipe import Recipe
from .tasks.anchored import AnchoredTask
from .tasks.motion import MotionTask
from .tasks.published import PublishedTask
from .tasks.replay import Replay

log = logging.getLogger("vs_diffuseslide")

CHECKPOINT = Format("checkpoint", 3)
_BEFORE_FORMAT_3 = {"shrink": 1.35, "critic": 0, "hd": 0}
"""The values that all runs used before checkpoints recorded them."""
_HD_SHARE = 0.4
"""The fraction of the footage memory that HD clips get."""


class Run:
    def __init__(
        self,
        network: Weights,
        clips: Sequence[Clip],
        recipe: Recipe,
        times: Sequence[Sequence[int]] | None = None,
        trunk: Path | None = None,
        hd_clips: Sequence[Clip] = (),
        anchor: Weights | None = None,
    ) -> None:
        """`network` is the one to start from, on the device to train on.

        With `times`, each clip's frame numbers, it adapts to that footage alone, unaugmented.
        `hd_clips` are at their own scale, for a recipe that has HD examples.
        With an `anchor`, it learns synthetic scenes, and is distilled from that one on footage.
        """
        self.recipe, self._start, device = recipe, network, next(network.parameters()).device
        self.losses: list[dict[str, float]] = []
        """The mean losses over each hundredth of the run, with the step that ends it."""
        self.scores: list[dict[str, float]] = []
        """Whatever the caller measures along the way. They are kept in the checkpoint."""
        self._recent: dict[str, list[float]] = defaultdict(list)
        seed = f"{recipe.seed} {distributed.get_rank() if distributed.is_initialized() else 0}"
        cuda, network = device.type == "cuda", deepcopy(network)
        half = recipe.bfloat16 or (cuda and torch.cuda.is_bf16_supported(False))
        precision = torch.bfloat16 if half else torch.float32
        if anchor and not (isinstance(anchor, Network) and isinstance(network, Network)):
            raise Refusal("--anchor and --start must both be weights of today's bundled network")
        perceptual = None
        if recipe.perceptual:
            perceptual = Perceptual(trunk).to(device)
            perceptual.trunk.to(precision)
        pool = Pool(clips, seed, device, times, share=1 - _HD_SHARE if recipe.hd else 1)
        hd_pool = None
        if recipe.hd and not hd_clips:
            raise Refusal(f"--hd needs footage of {HD_LINES} lines or more to train on")
        if recipe.hd:
            hd_pool = Pool(hd_clips, seed, device, tile=HD_TILE, share=_HD_SHARE)
        self.task: Task
        if isinstance(network, Published):
            self.task = PublishedTask(network, pool, recipe, perceptual, precision)
        else:
            cuda = cuda and network.static
            compiles = cuda and not times and bool(find_spec("triton"))
            if compiles:
                log.warning("Compiling for this GPU takes a few minutes the first time")
            compiled = partial(torch.compile, dynamic=False) if compiles else lambda f: f
            network.use(precision)
            torch.manual_seed(recipe.seed)  # Every process starts with the same critic.
            critic = Critic(precision).to(device) if recipe.critic else None
            kind: Any = partial(AnchoredTask, anchor) if anchor else MotionTask
            task = kind(network, pool, hd_pool, recipe, perceptual, critic, compiled, bool(times))
            replays = recipe.config == "denoiser" and device.type == "cpu" and not recipe.hd
            self.task = Replay(task, seed) if replays else task
        self._trainer = Trainer(self.task, recipe, seed, capture=cuda)

    @property
    def steps(self) -> int:
        return self._trainer.steps

    def step(self, progress: float | None = None) -> float:
        """Returns the batch's loss. `progress` is for a run that ends at a time and not a step."""
        total = self.recipe.steps
        losses = self._trainer.step(self.steps / total if progress is None else progress)
        for name, loss in losses.items():
            self._recent[name].append(loss)
        if self.steps * 100 // total > (self.steps - 1) * 100 // total:
            means = {name: fmean(values) for name, values in self._recent.items()}
            self.losses.append({"step": self.steps, **means})
            self._recent.clear()
        return sum(losses.values())

    def result(self) -> Weights:
        """A copy of the network with the averaged weights."""
        result, config = deepcopy(self._start), self.recipe.config
        part = result.get_submodule("" if config in ("whole", "paper") else config)
        part.load_state_dict(self._trainer.averaged)
        return result

    def save(self, path: Path, inputs: dict[str, object]) -> None:
        """`inputs` identify whatever else the run depends on."""
        record = {"losses": self.losses, "scores": self.scores, "recent": self._recent}
        CHECKPOINT.write(path, self._trainer.state(), {"run": self._identity | inputs} | record)

    def resume(self, path: Path, inputs: dict[str, object]) -> None:
        state, record, version = CHECKPOINT.read(path)
        now = self._identity | inputs
        if version == 1:  # It has no size or network, and its footage was cut by another detector.
            now = {k: v for k, v in now.items() if k not in ("size", "network", "footage")}
        try:
            was = (_BEFORE_FORMAT_3 if version < 3 else {}) | record["run"]
            for name, value in now.items():
                if was[name] != value:
                    raise Refusal(
                        f"{path} is from a run that differs in its {name}: run that command "
                        "again, or give --restart to discard it"
                    )
            self._trainer.resume(state)
            self.losses, self.scores = record["losses"], record["scores"]
            self._recent.update(record["recent"])
        except (LookupError, RuntimeError, TypeError):
            raise Refusal(f"{path} is damaged: give --restart to discard it") from None

    @property
    def _identity(self) -> dict[str, object]:
        size, network = list(self.recipe.size), name_of(self._start)
        return asdict(self.recipe) | {"size": size, "network": network}


def untrained(recipe: Recipe) -> Weights:
    torch.manual_seed(recipe.seed)
    return Published(cues=True) if recipe.config == "paper" else Network()
