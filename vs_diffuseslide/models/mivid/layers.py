"""The layers that the network's stages share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...ops.filters import SQUARE, shifted
from ...ops.warp import axis


class Conv(nn.Conv2d):
    """Concatenates its inputs, and zero-pads the channels to a count that suits tensor cores."""

    precision = torch.float32
    """The compute dtype. Coordinates and pictures stay float32, outside the layers."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 3,
        stride: int = 1,
        dilation: int = 1,
        gain: float = 1.2,
    ) -> None:
        self._gain = gain
        padding = (kernel - stride) // 2 * dilation
        super().__init__(inputs, outputs, kernel, stride, padding, dilation)

    def reset_parameters(self) -> None:
        if not self.weight.is_meta:  # On meta, this imports torch's compiler: seconds, and 200 MB.
            nn.init.normal_(self.weight, std=self._gain / self.weight[0].numel() ** 0.5)
            nn.init.zeros_(self.get_parameter("bias"))

    def forward(self, *inputs: Tensor) -> Tensor:
        parts = [x.to(self.precision) for x in inputs]
        if spare := self.in_channels - sum([int(x.shape[1]) for x in parts]):
            parts.append(parts[0].new_zeros(parts[0].shape[0], spare, *parts[0].shape[2:]))
        x = torch.cat(parts, 1) if len(parts) > 1 else parts[0]
        assert self.bias is not None
        return self._conv_forward(
            x.contiguous(memory_format=torch.channels_last),
            self.weight.to(self.precision),
            self.bias.to(self.precision),
        )


class Head(Conv):
    """An output layer. It starts at zero, so that an untrained stage changes nothing."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1, gain=0)

    def forward(self, *inputs: Tensor) -> Tensor:
        return super().forward(*inputs).float().contiguous()


class Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.first = Conv(width, width, dilation=dilation)
        self.second = Conv(width, width, gain=0.36)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.silu(self.first(x)))


class Level(nn.Module):
    """One level of a U-Net: down, through some layers, up, and added to the input."""

    def __init__(self, width: int, inner: int, *layers: nn.Module) -> None:
        super().__init__()
        self.down, self.body = Conv(width, inner, 2, 2), nn.Sequential(*layers)
        self.up = Conv(inner, width, 1, gain=0.36)

    def forward(self, x: Tensor) -> Tensor:
        return x + F.interpolate(self.up(self.body(self.down(x))), scale_factor=2.0)


def use_precision(network: nn.Module, precision: torch.dtype) -> None:
    """Set the compute dtype of every `Conv`."""
    for layer in network.modules():
        if isinstance(layer, Conv):
            layer.precision = precision
            if not layer.training:  # In training, the master weights stay float32.
                layer.to(precision)
                # OpenVINO's frontend reads freed memory if bfloat16 weights are channels-last.
                if precision != torch.bfloat16:
                    layer.to(memory_format=torch.channels_last)


def rms_norm(x: Tensor) -> Tensor:
    """RMS normalisation over channels, computed in float32."""
    exact = x.float()
    return (exact * ((exact * exact).mean(1, keepdim=True) + 1e-4).rsqrt()).to(x.dtype)


def deviation(x: Tensor) -> Tensor:
    """The standard deviation of each picture, (N, 1, 1, 1)."""
    return x.std((2, 3), keepdim=True)


def convex_upsample(field: Tensor, logits: Tensor) -> Tensor:
    """RAFT's convex upsampling by 2: each new cell is a learned mix of the 3x3 old ones around it.

    Where the (N, 36, H, W) logits are 0, it is nearly bilinear.
    """
    prior = -2.2 * (axis(3, field)[:, None] - 1 - (axis(2, field) - 0.5) / 2).square()
    prior = (prior[:, None, :, None] + prior[None, :, None, :]).reshape(9, 1, 4, 1)
    weights = (logits.flatten(2).unflatten(1, (9, 1, 4)) + prior).softmax(1)
    around = torch.stack(shifted(field, SQUARE), 1).flatten(3)[:, :, :, None]
    mixed = (weights * around).sum(1)
    return F.pixel_shuffle(mixed.view(field.shape[0], -1, *field.shape[2:]), 2)
