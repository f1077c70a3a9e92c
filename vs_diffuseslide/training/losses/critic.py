"""A GAN discriminator, so that ghosting costs more than a sharp but inexact prediction."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...models.mivid.layers import Conv, use_precision

BLOCKS = slice(1, 4)
"""The VGG16 blocks whose features it reads. LPIPS has already computed them."""
_WIDTH = 96
_norm = partial(torch.linalg.vector_norm, dim=(1, 2, 3), keepdim=True, dtype=torch.float32)


class Critic(nn.Module):
    """A patch discriminator on each block's features, which have unit length."""

    def __init__(self, precision: torch.dtype) -> None:
        super().__init__()
        self.heads = nn.ModuleList(
            nn.Sequential(
                Conv(channels, _WIDTH, cell, cell),
                nn.LeakyReLU(0.2),
                Conv(_WIDTH, _WIDTH),
                nn.LeakyReLU(0.2),
                Conv(_WIDTH, 8, 1, gain=0.1),
            )
            for channels, cell in ((128, 2), (256, 1), (512, 1))
        )
        use_precision(self, precision)

    def forward(self, features: Sequence[Tensor], real: bool) -> Tensor:
        """The logistic loss against the label `real`."""
        logits = (
            head(x * x.shape[1] ** 0.5).float().mean(1)
            for head, x in zip(self.heads, features, strict=True)
        )
        return torch.stack([F.softplus(-x if real else x).mean() for x in logits]).mean()

    def own_loss(self, prediction: Sequence[Tensor], target: Sequence[Tensor]) -> Tensor:
        """The discriminator's loss. It is 2 ln 2 = 1.386 while it cannot tell the two apart."""
        fake, real = ([x.detach() for x in each] for each in (prediction, target))
        return self(fake, False) + self(real, True)

    def adversarial_loss(
        self, prediction: Sequence[Tensor], target: Sequence[Tensor], weights: Sequence[Tensor]
    ) -> Tensor:
        """The generator's loss. Its value is 0, and only its gradient counts.

        For each example, the adversarial gradient is rescaled to the norm of the gradient of LPIPS,
        whose channel `weights` are given. So a correct prediction gets none.
        """
        held = [x.detach().requires_grad_() for x in prediction]
        pushes, terms = torch.autograd.grad(self(held, True), held), []
        for own, theirs, push, weight in zip(prediction, target, pushes, weights, strict=True):
            pull = _norm((own - theirs).detach() * weight.to(own.dtype)) * 2 / own[:, 0].numel()
            scaled = push * (pull / (_norm(push) + 1e-20)).to(own.dtype)
            terms.append((own * scaled).sum(dtype=torch.float32))
        total = torch.stack(terms).sum()
        return total - total.detach()
