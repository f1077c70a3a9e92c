"""What is known of each pretrained backbone before it is loaded. No torch."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Entry:
    title: str
    hub_id: str
    licence: str
    gigabytes: float
    """The size of its weights in half precision."""
    pipeline: str
    """The class that its model_index.json names."""
    networks: tuple[str, ...]
    """The folders that hold weights."""
    size: tuple[int, int]
    """The height and width that it was trained at."""
    steps: int
    """The paper's N: Euler steps from pure noise."""
    guidance: float
    """The guidance scale for generating keyframes."""
    fps: int
    """The frame rate that it is conditioned on."""


BACKBONES = {
    "svd": Entry(
        title="Stable Video Diffusion",
        hub_id="stabilityai/stable-video-diffusion-img2vid",
        licence="the Stability AI Community License, which limits commercial use",
        gigabytes=4.5,
        pipeline="StableVideoDiffusionPipeline",
        networks=("unet", "vae", "image_encoder"),
        size=(576, 1024),
        steps=25,
        guidance=3,
        fps=7,
    ),
    "i2vgen": Entry(
        title="I2VGen-XL",
        hub_id="ali-vilab/i2vgen-xl",
        licence="its authors' terms, which allow research and non-commercial use only",
        gigabytes=5.0,
        pipeline="I2VGenXLPipeline",
        networks=("unet", "vae", "image_encoder", "text_encoder"),
        size=(704, 1280),
        steps=50,
        guidance=9,
        fps=16,
    ),
}
