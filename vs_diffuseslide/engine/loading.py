"""The networks that the options name, loaded when first needed. Only this brings in diffusers."""

import logging
from copy import deepcopy
from functools import cached_property, lru_cache
from pathlib import Path

import torch

from ..errors import Refusal
from ..models.diffusion.backbone import Backbone, Placement
from ..models.diffusion.catalogue import BACKBONES
from ..models.mivid.paper import Published
from ..models.mivid.weights import (
    MotionNetwork,
    Weights,
    load_motion_network,
    load_weights,
    name_of,
)
from ..models.protocol import MotionModel
from ..ops.filters import Size
from ..runtime.captured import Captured
from ..runtime.choice import batch_for, batch_on_cpu, fastest_runtime
from ..runtime.devices import choose_device, precision_on
from ..runtime.eager import Eager, Tuning
from ..runtime.exported import Exported
from ..stored import checksum
from .settings import Options
from .stage_cache import canvas_size

log = logging.getLogger("vs_diffuseslide")


class Model:
    """One may serve many clips, one after another."""

    def __init__(self, options: Options, quiet: bool = False, given: Weights | None = None) -> None:
        """Weights that are `given`, as in training, run once or twice, and so as plain torch."""
        self._options, self.device = options, choose_device(options.device)
        self._announced, self._given = quiet, given

    def announce(self) -> None:
        """Say once what runs where, so that a job on the CPU by mistake is noticed."""
        if not self._announced:
            options, self._announced = self._options, True
            where = f"{self.device}, {self._runtime.title}"
            log.warning("vs-diffuseslide: %s, %s, on %s", options.model, options.preset, where)

    @cached_property
    def name(self) -> str:
        """The network's name and the checksum of its weights."""
        own = f"{name_of(self._weights)} {checksum(self._weights.state_dict())[:8]}"
        return f"{self._options.model} after {own}" if self._options.pretrained else own

    @cached_property
    def _weights(self) -> Weights:
        path = None if self._options.pretrained else self._options.weights
        return self._given or (_bundled() if path is None else load_weights(Path(path)))

    @property
    def _motion_weights(self) -> MotionNetwork:
        return _bundled() if isinstance(self._weights, Published) else self._weights

    @cached_property
    def _runtime(self) -> type[Eager]:
        plan = self._options.plan
        # A sampler takes frames singly, and needs a GPU's memory more than captured graphs do.
        samples = self._options.pretrained or self.published or plan.refines
        plain = plan.plain_torch or self._given or (samples and self.device.type != "cpu")
        return Eager if plain or not self._motion_weights.static else fastest_runtime(self.device)

    def motion(self, frame: Size) -> tuple[MotionModel, Eager]:
        """The motion model, which every job finds its cuts with, and its runtime for this size."""
        plan, batch = self._options.plan, 1
        if self._runtime is Captured:
            memory = torch.cuda.get_device_properties(self.device).total_memory
            batch = batch_for(memory, frame, canvas_size(plan, frame))
        elif self._runtime is Exported:
            batch = batch_on_cpu(torch.get_num_threads(), frame)
        tuning = Tuning(batch, plan.float32, plan.compile)
        if self._given:
            return _placed(self._motion_weights, Eager(self.device, tuning))
        return _tuned(self._motion_weights, self._runtime, self.device, tuning)  # type: ignore[arg-type]

    @cached_property
    def published(self) -> Published | None:
        """MiVID as published, if that is what the weights are."""
        options = self._options
        if not isinstance(self._weights, Published):
            if not options.pretrained and options.preset == "paper":
                raise Refusal(f"{options.weights} was not trained with --config paper")
            return None
        if options.draft in ("motion", "clip"):
            raise Refusal(f"{options.weights} samples from noise alone, and takes no draft")
        return self._weights.to(self.device)

    @cached_property
    def backbone(self) -> Backbone:
        return load_backbone(self._options, self.device)


@lru_cache(1)
def _bundled() -> MotionNetwork:
    return load_motion_network()


@lru_cache(2)
def _tuned(
    weights: MotionNetwork, runtime: type[Eager], device: torch.device, tuning: Tuning
) -> tuple[MotionModel, Eager]:
    """Kept, so that a script that is loaded again finds its stages exported or captured."""
    key = checksum(weights.state_dict(), str(weights.chance_matches))
    return _placed(weights, runtime(device, tuning, key))


def _placed(weights: MotionNetwork, runtime: Eager) -> tuple[MotionModel, Eager]:
    model = deepcopy(weights).requires_grad_(False).eval().to(runtime.device)
    model.use(runtime.precision)
    return model, runtime


def load_backbone(options: Options, device: torch.device) -> Backbone:
    from ..models.diffusion.checkpoint import find_checkpoint

    checkpoint = find_checkpoint(options.model, options.weights)
    precision = precision_on(device, options.plan.float32)
    placement = Placement.on(device, BACKBONES[options.model], precision)
    if options.model == "svd":
        from ..models.diffusion.svd import Svd

        return Svd.load(checkpoint, placement)
    from ..models.diffusion.i2vgen import I2vgen

    return I2vgen.load(checkpoint, placement, options.prompt)
