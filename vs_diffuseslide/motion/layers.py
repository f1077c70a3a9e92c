"""Building blocks that the motion and denoising networks share."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .. import kernels

_LEAK = 0.1
HALF_PRECISION = {"cuda", "mps", "xpu"}
"""The kinds of device on which layers use it. Coordinates and pictures are float32 everywhere."""


def half_precision(device: torch.device) -> AbstractContextManager[object]:
    wanted = device.type in HALF_PRECISION
    return torch.autocast(device.type, torch.float16) if wanted else nullcontext()


def conv(inputs: int, outputs: int, kernel: int = 3, dilation: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2 * dilation, dilation=dilation)
    return _Activated(layer)


def down(inputs: int, outputs: int, kernel: int = 4) -> nn.Sequential:
    """Halve the resolution. An even kernel keeps the cells centred on the pixels they cover."""
    return _Activated(nn.Conv2d(inputs, outputs, kernel, stride=2, padding=kernel // 2 - 1))


class _Activated(nn.Sequential):
    def __init__(self, layer: nn.Conv2d) -> None:
        if not layer.weight.is_meta:  # There it would import torch's compiler: seconds, and 200 MB.
            nn.init.kaiming_normal_(layer.weight, a=0.5)
        super().__init__(layer, nn.LeakyReLU(_LEAK, inplace=True))

    def forward(self, x: Tensor) -> Tensor:
        return _fused(self[0], x) if _fuses(x) else super().forward(x)


def _fuses(x: Tensor) -> bool:
    return kernels.suit(x) and torch.backends.mkldnn.is_available()


def _fused(layer: Any, x: Tensor, plus: Tensor | None = None) -> Tensor:  # noqa: ANN401
    """oneDNN applies the activation, or else the sum, while each result is still in a register."""
    given = layer.weight, layer.bias, layer.padding, layer.stride, layer.dilation, 1
    if plus is None:
        return torch.ops.mkldnn._convolution_pointwise(x, *given, "leaky_relu", [_LEAK], "")
    return torch.ops.mkldnn._convolution_pointwise.binary(x, plus, *given, "add", 1, None, [], None)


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
        if hidden is not None:
            state = hidden.permute(0, 2, 3, 1).flatten(1, 2).to(out.dtype)
            out.baddbmm_(state, weight[:-count].to(out.dtype).expand(batch, -1, -1))
        return F.leaky_relu_(out, _LEAK).view(batch, height, width, -1).permute(0, 3, 1, 2)


class Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(
            conv(width, width, dilation=dilation), nn.Conv2d(width, width, 3, padding=1)
        )

    def forward(self, x: Tensor) -> Tensor:
        return _fused(self.body[1], self.body[0](x), x) if _fuses(x) else self.body(x).add_(x)


class Up(nn.Module):
    """Double the resolution and add the result to a skip connection."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return F.interpolate(self.project(x), skip.shape[-2:], mode="nearest").add_(skip)


def stack_channels(*parts: Tensor) -> Tensor:
    """Join a network's inputs in the memory layout that convolutions run fastest on."""
    return torch.cat(parts, 1).contiguous(memory_format=torch.channels_last)


def planar(x: Tensor) -> Tensor:
    """A network's output as float32 planes, ready for arithmetic on coordinates."""
    return x.float().contiguous()
