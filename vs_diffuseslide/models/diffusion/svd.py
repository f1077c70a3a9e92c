"""Stable Video Diffusion (arXiv 2311.15127) as a denoiser."""

from math import log
from typing import Any, Self

import torch
from diffusers import (
    AutoencoderKLTemporalDecoder,
    EulerDiscreteScheduler,
    UNetSpatioTemporalConditionModel,
)
from torch import Tensor
from torch.nn import functional as F
from transformers import CLIPVisionModelWithProjection

from .backbone import Backbone, Condition, Noise, Placement
from .catalogue import BACKBONES
from .checkpoint import Checkpoint

AUGMENTATION = 0.02
"""The noise added to the conditioning picture."""


class Svd(Backbone):
    entry = BACKBONES["svd"]

    def __init__(
        self, unet: Any, vae: Any, image_encoder: Any, scheduler: Any, placement: Placement
    ) -> None:
        super().__init__(unet, vae, image_encoder, placement)
        self.frames = unet.config.num_frames
        scheduler.set_timesteps(self.entry.steps)
        self.sigmas = scheduler.sigmas.tolist()

    @classmethod
    def load(cls, checkpoint: Checkpoint, placement: Placement) -> Self:
        dtype = placement.dtype
        vae = checkpoint.network(AutoencoderKLTemporalDecoder, "vae", dtype)
        if vae.config.force_upcast:  # Its encoder overflows in half precision.
            vae.encoder.float()
            vae.quant_conv.float()
        return cls(
            checkpoint.network(UNetSpatioTemporalConditionModel, "unet", dtype),
            vae,
            checkpoint.network(CLIPVisionModelWithProjection, "image_encoder", dtype),
            checkpoint.helper(EulerDiscreteScheduler, "scheduler"),
            placement,
        )

    def _decode(self, latents: Tensor) -> Tensor:
        return self.vae.decode(latents, num_frames=len(latents)).sample

    def _for_clip(self, picture: Tensor, side: int) -> Tensor:
        """Gaussian antialiasing, then a resize to a square with no crop."""
        for _ in "xy":
            deviation = max((picture.shape[3] / side - 1) / 2, 0.001)
            radius = int(max(4 * deviation, 3)) // 2
            offsets = torch.arange(-radius, radius + 1, device=picture.device)
            kernel = (-0.5 * (offsets / deviation) ** 2).softmax(0).expand(3, 1, 1, -1)
            picture = F.conv2d(F.pad(picture, (radius, radius, 0, 0), "reflect"), kernel, groups=3)
            picture = picture.mT
        return F.interpolate(picture, (side, side), mode="bicubic", align_corners=True)

    def _conditioning_latent(self, pixels: Tensor, noise: Noise) -> Tensor:
        """Unlike the latents being denoised, this one is not scaled."""
        return self._posterior(pixels + AUGMENTATION * noise(pixels.shape).to(pixels)).mode()

    def _velocity(self, x: Tensor, sigma: float, condition: Condition, conditional: bool) -> Tensor:
        latent, embedding = condition.latent * conditional, condition.embedding * conditional
        time_ids = [[self.entry.fps - 1, condition.motion_bucket, AUGMENTATION]]
        return self.unet(
            torch.cat([x, latent.expand_as(x)], 1)[None],
            x.new_tensor(0.25 * log(sigma), dtype=torch.float32),
            encoder_hidden_states=embedding,
            added_time_ids=x.new_tensor(time_ids),
        ).sample[0]

    def _guidance(self, v: Tensor, scale: float) -> Tensor:
        return torch.linspace(1, scale, len(v), device=v.device).view(-1, 1, 1, 1)
