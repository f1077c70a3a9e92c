"""What the pretrained video models share: a VAE, a CLIP image encoder and a v-predicting UNet.

Pictures are (frames, 3, height, width) RGB from 0 to 1. Latents are (frames, 4, height / 8,
width / 8) and float32, whatever precision the networks run in.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from .catalogue import Entry

type Noise = Callable[[Sequence[int]], Tensor]
"""Unit Gaussian noise of a given shape."""

_CLIP_MEAN = (0.48145466, 0.4578275, 0.40821073)
_CLIP_DEVIATION = (0.26862954, 0.26130258, 0.27577711)


@dataclass(frozen=True)
class Placement:
    device: torch.device
    dtype: torch.dtype = torch.float32
    offload: bool = False
    """Whether idle networks are offloaded to main memory."""
    decode_chunk: int = 7
    """Frames that the VAE can decode at once."""

    @staticmethod
    def on(device: torch.device, entry: Entry, dtype: torch.dtype) -> "Placement":
        if device.type == "cpu":
            return Placement(device)
        if device.type == "mps":  # It shares main memory, and may not report what is free.
            free = total = torch.mps.recommended_max_memory()
        else:
            free, total = torch.accelerator.get_memory_info(device)
        # Decoding seven frames takes 8.5 GB beside the weights. The chunk size affects the output,
        # so it depends on the total memory and not on what happens to be free.
        gigabyte = 1e9 * dtype.itemsize / 2  # These figures are for half precision.
        offload = free < (entry.gigabytes + 10) * gigabyte
        return Placement(device, dtype, offload, 7 if total > 15 * gigabyte else 2)


@dataclass(frozen=True)
class Condition:
    """A window's conditioning: its first frame's CLIP embedding and latent, and the guidance."""

    embedding: Tensor
    latent: Tensor
    guidance: float
    """1 or less skips the unconditional pass."""
    motion_bucket: int


class Backbone(ABC):
    entry: Entry
    frames: int
    """The number of frames that the model generates, and so the length of a window."""
    sigmas: list[float]
    """The whole schedule, from pure noise down to 0."""

    def __init__(self, unet: Any, vae: Any, image_encoder: Any, placement: Placement) -> None:
        self.unet, self.vae, self.image_encoder = unet, vae, image_encoder
        self.placement = placement
        self._present: str | None = None

    def encode(self, pictures: Tensor) -> Tensor:
        return self._posterior(pictures * 2 - 1).mode().float() * self.vae.config.scaling_factor

    def decode(self, latents: Tensor) -> Tensor:
        self.bring("coders")
        latents = (latents / self.vae.config.scaling_factor).to(self.placement.dtype)
        return (self._decode(latents).float() / 2 + 0.5).clamp_(0, 1)

    def condition(
        self, picture: Tensor, noise: Noise, guidance: float, motion_bucket: int
    ) -> Condition:
        self.bring("coders")
        small = self._for_clip(picture, self.image_encoder.config.image_size)
        mean, deviation = (small.new_tensor(v).view(3, 1, 1) for v in (_CLIP_MEAN, _CLIP_DEVIATION))
        pixels = ((small - mean) / deviation).to(self.placement.dtype)
        embedding = self.image_encoder(pixels).image_embeds[:, None]
        latent = self._conditioning_latent(picture * 2 - 1, noise).to(self.placement.dtype)
        return Condition(embedding, latent, guidance, motion_bucket)

    def denoise(self, x: Tensor, sigma: float, condition: Condition) -> Tensor:
        """Classifier-free guidance runs its two passes in turn, which halves their memory."""
        self.bring("unet")
        norm = (sigma**2 + 1) ** 0.5
        scaled = (x / norm).to(self.placement.dtype)
        v = self._velocity(scaled, sigma, condition, conditional=True).float()
        if condition.guidance > 1:
            free = self._velocity(scaled, sigma, condition, conditional=False).float()
            v = free + self._guidance(v, condition.guidance) * (v - free)
        return x / norm**2 - sigma / norm * v

    def bring(self, wanted: Literal["unet", "coders"]) -> None:
        """Move these networks to the device. With offloading, the others leave it first."""
        if self._present == wanted:
            return
        stages = {"unet": [self.unet], "coders": [self.vae, self.image_encoder]}
        with torch.inference_mode(False):
            if self.placement.offload and self._present:
                for network in stages[self._present]:
                    network.to("cpu")
            for network in stages[wanted]:
                network.to(self.placement.device)
        self._present = wanted

    def _posterior(self, pixels: Tensor) -> Any:
        self.bring("coders")
        dtype = next(self.vae.encoder.parameters()).dtype
        return self.vae.encode(pixels.to(dtype)).latent_dist

    @abstractmethod
    def _decode(self, latents: Tensor) -> Tensor: ...

    @abstractmethod
    def _for_clip(self, picture: Tensor, side: int) -> Tensor:
        """The picture as the square that this model's image encoder was shown in training."""

    @abstractmethod
    def _conditioning_latent(self, pixels: Tensor, noise: Noise) -> Tensor: ...

    @abstractmethod
    def _velocity(
        self, x: Tensor, sigma: float, condition: Condition, conditional: bool
    ) -> Tensor: ...

    @abstractmethod
    def _guidance(self, v: Tensor, scale: float) -> Tensor | float:
        """The guidance for each frame of a window."""
