"""A backbone with no networks, whose right answers are known."""

from fractions import Fraction

import torch
from torch.nn import functional as F

from vs_diffuseslide.engine import loading
from vs_diffuseslide.engine.pretrained import sampler
from vs_diffuseslide.models.diffusion.backbone import Placement
from vs_diffuseslide.models.diffusion.catalogue import BACKBONES

SIGMAS = [(700 ** (1 / 7) + n / 24 * (0.002 ** (1 / 7) - 700 ** (1 / 7))) ** 7 for n in range(25)]


class StandIn:
    """Its VAE halves the picture. `clean(x, sigma, start, times)` denoises a window, given also
    the latents that it started from and its frames' times in keyframes."""

    entry, frames, sigmas = BACKBONES["svd"], 14, (*SIGMAS, 0.0)
    placement = Placement(torch.device("cpu"))

    def __init__(self, monkeypatch, clean=lambda x, sigma, start, times: start):
        self.clean, self.conditions, self.windows, self.runs = clean, [], [], []
        sample = sampler.diffuse_slide

        def watched(start, denoise, windows, sweeps, *, names, **rest):
            self.runs.append(names)
            spans = [slice(window.start, window.stop) for window, _ in windows]
            told = [(w, (start[s], names[s])) for (w, _), s in zip(windows, spans, strict=True)]
            return sample(start, denoise, told, sweeps, names=names, **rest)

        monkeypatch.setattr(sampler, "diffuse_slide", watched)
        monkeypatch.setattr(loading, "load_backbone", lambda *_: self)

    def encode(self, pictures):
        return F.avg_pool2d(pictures * 2 - 1, 2)

    def decode(self, latents):
        return (F.interpolate(latents, scale_factor=2.0, mode="bilinear") / 2 + 0.5).clamp(0, 1)

    def condition(self, picture, noise, guidance, motion_bucket):
        self.conditions.append((picture, guidance, motion_bucket))

    def denoise(self, x, sigma, told):
        start, times = told
        self.windows.append((Fraction(times[0]), len(times)))
        return self.clean(x, sigma, start, times)
