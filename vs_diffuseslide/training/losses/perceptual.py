"""LPIPS (Zhang et al., 2018): how unlike two pictures are, as an ImageNet VGG16 sees them."""

from collections.abc import Iterable
from hashlib import sha256
from importlib.metadata import distribution
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor, nn

from ...errors import Refusal, needing
from ...hub import downloading
from .critic import BLOCKS

TRUNK = "timm/vgg16.tv_in1k"
_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
"""The width of each of VGG16's blocks, and its number of convolutions."""
_SHIFT, _SCALE = (-0.030, -0.088, -0.188), (0.458, 0.448, 0.450)
"""From RGB between -1 and 1 to ImageNet's normalisation."""
_HEADS = "lpips/weights/v0.1/vgg.pth"
_HEADS_SHA256 = "a78928a0af1e5f0fcb1f3b9e8f8c3a2a5a3de244d830ad5c1feddc79b8432868"
_HEADS_OFFSETS = (6001, 5481, 6265, 3425, 1369)
"""Where each block's channel weights lie in that file, as little-endian float32."""


class Perceptual(nn.Module):
    """The first use downloads timm's copy of the trunk, which is 550 MB."""

    def __init__(self, trunk: Path | None = None) -> None:
        """`trunk` is a local file of VGG16's `features` weights, for a machine that is offline."""
        super().__init__()
        self.heads = nn.ParameterList(_heads())
        with torch.device("meta"):
            self.trunk = _vgg16()
        with safe_open(trunk or download_trunk(), "pt") as file:
            stored = {name: file.get_tensor(f"features.{name}") for name in self.trunk.state_dict()}
        self.trunk.load_state_dict({name: x.float() for name, x in stored.items()}, assign=True)
        self.shift = nn.Buffer(torch.tensor(_SHIFT).view(3, 1, 1))
        self.scale = nn.Buffer(torch.tensor(_SCALE).view(3, 1, 1))
        self.requires_grad_(False).eval().to(memory_format=torch.channels_last)

    def features(self, rgb: Tensor) -> list[Tensor]:
        """Each VGG16 block's activations, for RGB between -1 and 1."""
        x = ((rgb - self.shift) / self.scale).to(self.trunk.get_parameter("0.weight").dtype)
        x, blocks = x.contiguous(memory_format=torch.channels_last), []
        for layer in self.trunk:
            if isinstance(layer, nn.MaxPool2d):
                blocks.append(x.float())
            x = layer(x)
        return [*blocks, x.float()]

    def forward(self, prediction: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """From RGB between -1 and 1: the distance of the third block's features, and LPIPS."""
        own, theirs = self.features(prediction), self.features(target)
        lpips = self._lpips(map(_unit, own), map(_unit, theirs))
        return (own[2] - theirs[2]).abs().mean(), lpips

    def compare(
        self, prediction: Tensor, target: Tensor
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """LPIPS, and the features of both pictures that a critic reads."""
        own, theirs = ([_unit(x) for x in self.features(rgb)] for rgb in (prediction, target))
        precision = self.trunk.get_parameter("0.weight").dtype
        fake, real = ([x.to(precision) for x in each[BLOCKS]] for each in (own, theirs))
        return self._lpips(own, theirs), fake, real

    def _lpips(self, own: Iterable[Tensor], theirs: Iterable[Tensor]) -> Tensor:
        blocks = zip(own, theirs, self.heads, strict=True)
        return torch.stack([((a - b).square() * head).sum(1).mean() for a, b, head in blocks]).sum()


def _unit(x: Tensor) -> Tensor:
    return x * (x.square().sum(1, True) + 1e-12).rsqrt()


def _vgg16() -> nn.Sequential:
    """Its layers are numbered as torchvision's and timm's are."""
    layers: list[nn.Module] = []
    for (before, _), (width, count) in pairwise(((3, 0), *_BLOCKS)):
        for n in range(count):
            layers += nn.Conv2d(width if n else before, width, 3, padding=1), nn.ReLU(inplace=True)
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers[:-1])


def _heads() -> list[Tensor]:
    """LPIPS's channel weights, read as raw bytes from the `lpips` package, never unpickled."""
    with needing("train"):
        path = Path(str(distribution("lpips").locate_file(_HEADS)))
    if sha256(stored := path.read_bytes()).hexdigest() != _HEADS_SHA256:
        raise Refusal(f"{path} is not the file that lpips 0.1.4 has: install that package again")
    return [
        torch.tensor(np.frombuffer(stored, "<f4", width, offset)).view(width, 1, 1)
        for (width, _), offset in zip(_BLOCKS, _HEADS_OFFSETS, strict=True)
    ]


def download_trunk() -> str:
    from huggingface_hub import hf_hub_download

    try:
        with downloading(TRUNK):
            return hf_hub_download(TRUNK, "model.safetensors")
    except OSError:
        raise Refusal(f"LPIPS needs {TRUNK} from Hugging Face, which cannot be had") from None
