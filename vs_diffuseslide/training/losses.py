"""How far a made frame is from the true one: in pixels, and as an ImageNet VGG16 sees them."""

import warnings
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn

from ..errors import Refusal, needing
from ..motion.warp import halve

TRUNK = "timm/vgg16.tv_in1k"


def squared(error: Tensor) -> Tensor:
    """The mean square of each frame."""
    return error.square().mean((1, 2, 3))


def absolute(error: Tensor, scales: int = 1) -> Tensor:
    """The mean size. Coarser scales also pull on what is a few pixels out of place."""
    total = error.abs().mean()
    for _ in range(scales - 1):
        error = halve(error)
        total = total + 0.3 * error.abs().mean()
    return total


class Perceptual(nn.Module):
    """The `lpips` package's metric on timm's copy of the trunk. The first use downloads 550 MB."""

    def __init__(self) -> None:
        super().__init__()
        with needing("train"), warnings.catch_warnings(action="ignore", category=UserWarning):
            import lpips
            from huggingface_hub import hf_hub_download

            self.metric: Any = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)
        try:
            path = hf_hub_download(TRUNK, "model.safetensors")
        except OSError:
            raise Refusal(f"LPIPS needs {TRUNK} from Hugging Face, which cannot be had") from None
        with safe_open(path, "pt") as file:
            # lpips cuts the trunk into slices, but keeps each layer's number.
            trunk = {
                name: file.get_tensor(f"features.{name.split('.', 1)[1]}")
                for name in self.metric.net.state_dict()
            }
        self.metric.net.load_state_dict(trunk)
        self.requires_grad_(False).eval().to(memory_format=torch.channels_last)

    def forward(self, made: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
        """From RGB between -1 and 1: the distance of the third block's features, and LPIPS."""
        features: list[Any] = []
        with self.metric.net.slice3.register_forward_hook(lambda *seen: features.append(seen[2])):
            lpips = self.metric(made, true)
        return absolute((features[0] - features[1]).float()), lpips.float().mean()
