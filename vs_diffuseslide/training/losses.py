"""How far a prediction is from its target: in pixels, and as an ImageNet VGG16 sees them."""

import warnings
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn

from ..errors import Refusal, needing
from ..ops.filters import blur

TRUNK = "timm/vgg16.tv_in1k"


def squared(error: Tensor) -> Tensor:
    """The mean square of each frame."""
    return error.square().mean((1, 2, 3))


def distance(prediction: Tensor, target: Tensor) -> Tensor:
    """Charbonnier, and each frame's RMS error, which weighs its worst places more."""
    error = prediction - target
    return (error.square() + 1e-6).sqrt().mean() + 0.5 * (squared(error) + 1e-6).sqrt().mean()


def detail_distance(prediction: Tensor, target: Tensor) -> Tensor:
    """Between their local amounts of fine detail. It forgives a small shift, but not blur."""

    def amount(x: Tensor) -> Tensor:
        return (nn.functional.avg_pool2d((x - blur(x)).square(), 8) + 1e-6).sqrt()

    return (amount(prediction) - amount(target)).abs().mean()


class Perceptual(nn.Module):
    """The `lpips` package's metric on timm's copy of the trunk. The first use downloads 550 MB."""

    def __init__(self, trunk: Path | None = None) -> None:
        """`trunk` is a file with that copy's `features`, for a machine that cannot download."""
        super().__init__()
        with needing("train"), warnings.catch_warnings(action="ignore", category=UserWarning):
            import lpips

            self.metric: Any = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)
        with safe_open(trunk or download_trunk(), "pt") as file:
            # lpips cuts the trunk into slices, but keeps each layer's number.
            tensors = {
                name: file.get_tensor(f"features.{name.split('.', 1)[1]}")
                for name in self.metric.net.state_dict()
            }
        self.metric.net.load_state_dict(tensors)
        self.requires_grad_(False).eval().to(memory_format=torch.channels_last)

    def forward(self, prediction: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """From RGB between -1 and 1: the distance of the third block's features, and LPIPS."""

        def features(rgb: Tensor) -> list[Tensor]:
            x = self.metric.scaling_layer(rgb).to(self.metric.net.slice1[0].weight.dtype)
            return [
                y.float() for y in self.metric.net(x.contiguous(memory_format=torch.channels_last))
            ]

        def unit(x: Tensor) -> Tensor:
            return x * (x.square().sum(1, True) + 1e-12).rsqrt()

        own, theirs = features(prediction), features(target)
        layers = [
            ((unit(a) - unit(b)).square() * head.model[1].weight).sum(1).mean()
            for a, b, head in zip(own, theirs, self.metric.lins, strict=True)
        ]
        return (own[2] - theirs[2]).abs().mean(), torch.stack(layers).sum()


def download_trunk() -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(TRUNK, "model.safetensors")
    except OSError:
        raise Refusal(f"LPIPS needs {TRUNK} from Hugging Face, which cannot be had") from None
