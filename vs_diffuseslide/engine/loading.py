"""The networks that the options name, loaded when first needed. Only this brings in diffusers."""

import logging
from functools import cached_property
from pathlib import Path

import torch

from ..errors import Refusal
from ..models.backbone import Backbone, Placement
from ..models.catalogue import BACKBONES
from ..models.mivid.published import Published
from ..models.mivid.weights import BUNDLED, Networks, load_networks, load_weights
from .devices import choose_device
from .settings import Options

log = logging.getLogger("vs_diffuseslide")


class Model:
    """One may serve many clips, one after another."""

    def __init__(self, options: Options, quiet: bool = False) -> None:
        self._options, self.device = options, choose_device(options.device)
        self._announced = quiet

    def announce(self) -> None:
        """Say once what runs where, so that a job on the CPU by mistake is noticed."""
        if not self._announced:
            options, self._announced = self._options, True
            log.warning(
                "vs-diffuseslide: %s, %s, on %s", options.model, options.preset, self.device
            )

    @cached_property
    def _weights(self) -> Networks | Published:
        given = self._options.weights if self._options.model == "mivid" else None
        return load_weights(BUNDLED if given is None else Path(given))

    @cached_property
    def networks(self) -> Networks:
        """Every model finds cuts with the motion estimator that is among these."""
        networks = self._weights if isinstance(self._weights, Networks) else load_networks()
        return networks.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @cached_property
    def published(self) -> Published | None:
        """MiVID as published, if that is what the weights are."""
        options = self._options
        if isinstance(self._weights, Networks):
            if (options.model, options.preset) == ("mivid", "paper"):
                raise Refusal(f"{options.weights} was not trained with --config paper")
            return None
        if options.draft in ("motion", "clip"):
            raise Refusal(f"{options.weights} samples from noise alone, and takes no draft")
        return self._weights.to(self.device)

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
