"""Seconds and memory that full-size SVD takes on a GPU. Its weights are random."""

import argparse
import time

import torch
from benchmark_gpu import scene
from diffusers import (
    AutoencoderKLTemporalDecoder,
    EulerDiscreteScheduler,
    UNetSpatioTemporalConditionModel,
)
from tables import header, row
from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

from vs_diffuseslide import interpolate_frames
from vs_diffuseslide.engine import loading
from vs_diffuseslide.models.diffusion.backbone import Placement
from vs_diffuseslide.models.diffusion.svd import Svd
from vs_diffuseslide.runtime.devices import choose_device, precision_on


def random_svd(placement: Placement) -> Svd:
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "layers_per_block": 2}
    clip = CLIPVisionConfig(
        hidden_size=1280,
        intermediate_size=5120,
        num_hidden_layers=32,
        num_attention_heads=16,
        patch_size=14,
        projection_dim=1024,
    )
    with placement.device:
        unet = UNetSpatioTemporalConditionModel(num_frames=14, num_attention_heads=(5, 10, 20, 20))
        vae = AutoencoderKLTemporalDecoder(block_out_channels=(128, 256, 512, 512), **blocks)
        encoder = CLIPVisionModelWithProjection(clip)
    for network in (unet, vae.decoder, encoder):  # The VAE's encoder stays in float32, as in use.
        torch.nn.Module.to(network, placement.dtype).eval()
    schedule = EulerDiscreteScheduler(use_karras_sigmas=True, sigma_min=0.002, sigma_max=700)
    return Svd(unet, vae, encoder, schedule, placement)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--presets", nargs="+", default=["fast", "standard", "best", "paper"])
    parser.add_argument("--frames", type=int, default=14, help="of the source, which is doubled")
    parser.add_argument("--size", type=int, nargs=2, default=Svd.entry.size)
    args, device = parser.parse_args(), choose_device(None)
    backbone = random_svd(Placement.on(device, Svd.entry, precision_on(device)))
    loading.load_backbone = lambda options, device: backbone
    frames = [x.permute(1, 2, 0).numpy() for x in scene(tuple(args.size), args.frames)]
    list(interpolate_frames(frames[:2], model="svd", preset="fast"))
    header("Preset", "Seconds", "Peak GB")
    for preset in args.presets:
        began = time.perf_counter()
        list(interpolate_frames(frames, model="svd", preset=preset))
        peak = torch.cuda.max_memory_allocated() / 1e9 if device.type == "cuda" else 0
        row(preset, f"{time.perf_counter() - began:.1f}", f"{peak:.1f}")


if __name__ == "__main__":
    main()
