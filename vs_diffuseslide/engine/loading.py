"""The networks that the options name, loaded when first needed. Only this brings in diffusers."""

from functools import cached_property
from pathlib import Path

import torch

from ..models.backbone import Backbone, Placement
from ..models.catalogue import BACKBONES
from ..models.mivid.weights import BUNDLED, Networks, load_weights
from .devices import choose_device
from .settings import Options


class Model:
    """One may serve many clips, one after another."""

    def __init__(self, options: Options) -> None:
        self._options, self.device = options, choose_device(options.device)

    @cached_property
    def networks(self) -> Networks:
        """Every model drafts with the motion estimator that is among these."""
        given = self._options.weights if self._options.model == "mivid" else None
        networks = load_weights(BUNDLED if given is None else Path(given))
        return networks.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @cached_property
    def backbone(self) -> Backbone:
        return load_backbone(self._options, self.device)


def load_backbone(options: Options, device: torch.device) -> Backbone:
    from ..models.checkpoint import find_checkpoint

    checkpoint = find_checkpoint(options.model, options.weights)
    placement = Placement.on(device, BACKBONES[options.model])
    if options.model == "svd":
        from ..models.svd import Svd

        return Svd.load(checkpoint, placement)
    from ..models.i2vgen import I2vgen

    return I2vgen.load(checkpoint, placement, options.prompt)
