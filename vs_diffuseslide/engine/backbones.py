"""Loading the pretrained model that the options name. Only this brings in diffusers."""

import torch

from ..models.backbone import Backbone, Placement
from ..models.catalogue import BACKBONES
from .settings import Options


def load_backbone(options: Options, device: torch.device) -> Backbone:
    from ..models.checkpoint import find_checkpoint

    checkpoint = find_checkpoint(options.model, options.weights)
    placement = Placement.on(device, BACKBONES[options.model])
    if options.model == "svd":
        from ..models.svd import Svd

        return Svd.load(checkpoint, placement)
    from ..models.i2vgen import I2vgen

    return I2vgen.load(checkpoint, placement, options.prompt)
