"""I2VGen-XL (arXiv 2311.04145) as a denoiser."""

from typing import Any, Self

import numpy as np
import torch
from diffusers import AutoencoderKL, DDIMScheduler, I2VGenXLUNet
from PIL import Image
from torch import Tensor
from transformers import CLIPTextModel, CLIPTokenizer, CLIPVisionModelWithProjection

from ...errors import Refusal
from .backbone import Backbone, Condition, Noise, Placement
from .catalogue import BACKBONES
from .checkpoint import Checkpoint


class I2vgen(Backbone):
    entry = BACKBONES["i2vgen"]
    frames = 16

    def __init__(
        self,
        unet: Any,
        vae: Any,
        image_encoder: Any,
        scheduler: Any,
        placement: Placement,
        prompts: Tensor,
    ) -> None:
        """`prompts` holds the empty prompt and then the user's, both encoded."""
        super().__init__(unet, vae, image_encoder, placement)
        self._prompts = prompts.to(placement.device, placement.dtype)
        scheduler.set_timesteps(self.entry.steps)
        signal = scheduler.alphas_cumprod[scheduler.timesteps].double()
        sigmas = ((1 - signal) / signal).sqrt().tolist()
        self._timesteps = dict(zip(sigmas, scheduler.timesteps.tolist(), strict=True))
        self.sigmas = [*sigmas, 0.0]

    @classmethod
    def load(cls, checkpoint: Checkpoint, placement: Placement, prompt: str) -> Self:
        prompts = _encode_prompts(checkpoint, prompt)
        return cls(
            checkpoint.network(I2VGenXLUNet, "unet", placement.dtype),
            checkpoint.network(AutoencoderKL, "vae", placement.dtype),
            checkpoint.network(CLIPVisionModelWithProjection, "image_encoder", placement.dtype),
            checkpoint.helper(DDIMScheduler, "scheduler"),
            placement,
            prompts,
        )

    def _decode(self, latents: Tensor) -> Tensor:
        return torch.cat([self.vae.decode(latent).sample for latent in latents.split(1)])

    def _for_clip(self, picture: Tensor, side: int) -> Tensor:
        """The central square, by the same two 8-bit resizes as in diffusers."""
        samples = (picture[0] * 255).round().byte().permute(1, 2, 0).cpu().numpy()
        height, width = samples.shape[:2]
        scale = min(1, height / width)
        columns, rows = int(width // scale), int(height // scale)
        cover = Image.fromarray(samples).resize((columns, rows), Image.Resampling.BOX)
        left, top = (columns - width) // 2, (rows - width) // 2
        square = cover.crop((left, top, left + width, top + width))
        small = np.array(square.resize((side, side), Image.Resampling.BILINEAR))
        return torch.from_numpy(small).to(picture.device).permute(2, 0, 1)[None] / 255

    def _conditioning_latent(self, pixels: Tensor, noise: Noise) -> Tensor:
        posterior = self._posterior(pixels)
        drawn = posterior.mean + posterior.std * noise(posterior.mean.shape).to(posterior.mean)
        return drawn * self.vae.config.scaling_factor

    def _velocity(self, x: Tensor, sigma: float, condition: Condition, conditional: bool) -> Tensor:
        # The first frame gets the image latent, and the others their position in the window.
        positions = torch.linspace(0, 1, len(x), device=x.device).to(x.dtype).view(-1, 1, 1, 1)
        latents = torch.cat([condition.latent, positions.expand_as(x)[1:]])
        v = self.unet(
            x.transpose(0, 1)[None],
            torch.tensor(self._timesteps[sigma], device=x.device),
            fps=torch.tensor([self.entry.fps], device=x.device),
            image_latents=latents.transpose(0, 1)[None],
            image_embeddings=condition.embedding * conditional,
            encoder_hidden_states=self._prompts[int(conditional)][None],
        ).sample
        return v[0].transpose(0, 1)

    def _guidance(self, v: Tensor, scale: float) -> float:
        return scale


def _encode_prompts(checkpoint: Checkpoint, prompt: str) -> Tensor:
    """The text encoder is needed only once, so it runs on the CPU and is then dropped."""
    tokenizer = checkpoint.helper(CLIPTokenizer, "tokenizer")
    most, count = tokenizer.model_max_length, len(tokenizer(prompt, verbose=False).input_ids)
    if count > most:
        raise Refusal(f"the prompt has {count} tokens, and I2VGen-XL reads {most}: shorten it")
    tokens = tokenizer(["", prompt], padding="max_length", return_tensors="pt").input_ids
    encoder = checkpoint.network(CLIPTextModel, "text_encoder", torch.float32)
    penultimate = encoder(tokens, output_hidden_states=True).hidden_states[-2]
    return encoder.final_layer_norm(penultimate)
