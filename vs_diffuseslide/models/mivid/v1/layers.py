"""The building blocks. Their nesting gives the tensors their names in the file."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def conv(inputs: int, outputs: int, kernel: int = 3, dilation: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2 * dilation, dilation=dilation)
    return nn.Sequential(layer, nn.LeakyReLU(0.1))


def down(inputs: int, outputs: int, kernel: int = 4) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, 2, kernel // 2 - 1), nn.LeakyReLU(0.1))


def head(inputs: int, outputs: int, kernel: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)


class ResidualV1(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(conv(width, width, dilation=dilation), head(width, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


class Up(nn.Module):
    """Double the resolution and add the result to a skip connection."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return skip + F.interpolate(self.project(x), skip.shape[-2:])


def choose(candidates: Tensor, logits: Tensor) -> Tensor:
    """The mean of (N, candidates, 2, H, W) flows, by their logits."""
    return torch.sum(candidates * logits.softmax(1)[:, :, None], 1)
