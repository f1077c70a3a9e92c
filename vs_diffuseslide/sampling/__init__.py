"""DiffuseSlide (arXiv 2506.01454), for any model that can denoise a run of frames.

Latents have frames on their first axis. A noisy latent is `clean + sigma * noise`.
"""

from .blend import blend
from .diffuseslide import Denoise, Pull, diffuse_slide
from .noise import keyed_noise
from .schedule import Sweep, plan_sweeps, plan_windows

__all__ = [
    "Denoise",
    "Pull",
    "Sweep",
    "blend",
    "diffuse_slide",
    "keyed_noise",
    "plan_sweeps",
    "plan_windows",
]
