"""Building blocks that the motion and denoising networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def conv(inputs: int, outputs: int, kernel: int = 3, dilation: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2 * dilation, dilation=dilation)
    return _activated(layer)


def down(inputs: int, outputs: int, kernel: int = 4) -> nn.Sequential:
    """Halve the resolution. An even kernel keeps the cells centred on the pixels they cover."""
    return _activated(nn.Conv2d(inputs, outputs, kernel, stride=2, padding=kernel // 2 - 1))


def _activated(layer: nn.Conv2d) -> nn.Sequential:
    nn.init.kaiming_normal_(layer.weight, a=0.5)
    return nn.Sequential(layer, nn.LeakyReLU(0.1, inplace=True))


def head(inputs: int, outputs: int, kernel: int = 3) -> nn.Conv2d:
    """An output layer that starts at zero, so that an untrained network changes nothing."""
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class Gather(nn.Sequential):
    """A 1x1 convolution of a hidden state, if any, and many planes of cues.

    As a matrix product it reads the planes as they lie, which saves the largest copy of a pass.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(*conv(inputs, outputs, 1))

    def forward(self, hidden: Tensor | None, *cues: Tensor) -> Tensor:
        weight, planes = self.get_parameter("0.weight").flatten(1).T, torch.cat(cues, 1)
        batch, count, height, width = planes.shape
        cells = planes.flatten(2).transpose(1, 2)
        out = torch.baddbmm(
            self.get_parameter("0.bias"), cells, weight[-count:].expand(batch, -1, -1)
        )
        out = out.view(batch, height, width, -1)
        if hidden is not None:
            out = out + hidden.permute(0, 2, 3, 1) @ weight[:-count]
        return F.leaky_relu(out, 0.1).permute(0, 3, 1, 2)


class Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(
            conv(width, width, dilation=dilation), nn.Conv2d(width, width, 3, padding=1)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).add_(x)


class Up(nn.Module):
    """Double the resolution and add the result to a skip connection."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return skip + F.interpolate(self.project(x), skip.shape[-2:], mode="nearest")


def stack_channels(*parts: Tensor) -> Tensor:
    """Join a network's inputs in the memory layout that convolutions run fastest on."""
    return torch.cat(parts, 1).contiguous(memory_format=torch.channels_last)


def planar(x: Tensor) -> Tensor:
    """A network's output as float32 planes, ready for arithmetic on coordinates."""
    return x.float().contiguous()
