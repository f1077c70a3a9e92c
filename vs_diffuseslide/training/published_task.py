"""Teaching the published model: Algorithm 1 of the MiVID paper."""

from collections.abc import Sequence
from random import Random

import torch
from torch import Tensor

from ..models.mivid.published import SEGMENT, Published
from ..sampling.ancestral import LEVELS, add_noise, remove_noise, signal_shares
from .footage import Clip, to_picture, to_rgb
from .losses import Perceptual, absolute, squared
from .masks import draw_mask
from .pool import Pool
from .recipe import Recipe

_CROP = 64
_VGG, _LPIPS = 0.02, 0.1
"""The paper gives no weights. These make each about as large as the pixel loss."""


class PublishedTask:
    def __init__(
        self,
        network: Published,
        clips: Sequence[Clip],
        recipe: Recipe,
        seed: str,
        perceptual: Perceptual | None,
    ) -> None:
        self.network, self._recipe, self._perceptual = network, recipe, perceptual
        self._clips = Pool(lambda rng, _: rng.choice(clips), seed, size=16, steps_each=4)

    def losses(self, rng: Random, step: int) -> dict[str, Tensor]:
        recipe, device = self._recipe, next(self.network.parameters()).device
        segments = [_segment(rng, self._clips.draw(rng, step)) for _ in range(recipe.batch)]
        masks = [draw_mask(rng, each, recipe.masking, step / recipe.steps) for each in segments]
        clean = torch.stack(segments).transpose(1, 2).to(device)
        masked = torch.tensor(masks, device=device)[:, None, :, None, None]
        shares = [signal_shares()[rng.randint(1, LEVELS)] for _ in segments]
        signal, noise = (
            clean.new_tensor(shares).view(-1, 1, 1, 1, 1),
            torch.randn(clean.shape, device=device),
        )
        noisy = add_noise(clean, masked, noise, signal)
        predicted = self.network(noisy, masked, signal)

        def hidden(x: Tensor) -> Tensor:
            return x.transpose(1, 2)[masked.flatten(1)]

        made, true = hidden(remove_noise(noisy, predicted, signal)), hidden(clean)
        losses = {  # Equation 28.
            "noise": squared(hidden(predicted - noise)).mean(),
            "pixels": squared(made - true).mean() + absolute(made - true),
        }
        if self._perceptual:
            # The trunk costs more than the whole network, so it sees two frames of each batch.
            some = rng.sample(range(len(made)), min(2, len(made)))
            vgg, lpips = self._perceptual(made[some], true[some])
            losses["vgg"] = vgg * _VGG * recipe.perceptual
            losses["lpips"] = lpips * _LPIPS * recipe.perceptual
        return losses


def _segment(rng: Random, clip: Clip) -> Tensor:
    """A crop of consecutive frames. A shorter shot is played there and back."""
    start, turn = rng.randint(0, max(0, len(clip) - SEGMENT)), len(clip) - 1
    order = [turn - abs((start + n) % (2 * turn) - turn) for n in range(SEGMENT)]
    top, left = (rng.randint(0, side - _CROP) for side in clip.shape[2:])
    crop = torch.stack([clip[n, :, top : top + _CROP, left : left + _CROP] for n in order])
    return to_rgb(to_picture(crop.flip([axis for axis in (0, 3) if rng.random() < 0.5])))
