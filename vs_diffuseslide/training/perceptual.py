"""LPIPS, from the `lpips` package's linear layers and timm's copy of the ImageNet VGG16."""

import warnings

import torch
from torch import Tensor, nn

TRUNK = "vgg16.tv_in1k"


def load_lpips() -> nn.Module:
    """A module that takes two RGB batches from -1 to 1. The first use downloads 550 MB."""
    import lpips
    import timm

    with warnings.catch_warnings(action="ignore", category=UserWarning):
        metric: nn.Module = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)
    trunk = timm.create_model(TRUNK, pretrained=True).get_submodule("features").state_dict()
    # lpips cuts the trunk into slices, but keeps each layer's number.
    ours = metric.get_submodule("net")
    ours.load_state_dict({name: trunk[name.split(".", 1)[1]] for name in ours.state_dict()})
    return metric.requires_grad_(False).eval().to(memory_format=torch.channels_last)


def to_rgb(picture: Tensor) -> Tensor:
    """Limited-range BT.709 luma and centred chroma as RGB from -1 to 1."""
    y, u, v = picture.unbind(1)
    y = (y - 16 / 255) * (255 / 219)
    return torch.stack([y + 1.793 * v, y - 0.213 * u - 0.533 * v, y + 2.112 * u], 1) * 2 - 1
