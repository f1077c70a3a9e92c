"""Teaching the published model: Algorithm 1 of the MiVID paper."""

from random import Random
from typing import NamedTuple

import torch
from torch import Tensor

from ...models.mivid.paper import SEGMENT, Published
from ...sampling.ancestral import LEVELS, add_noise, remove_noise, signal_shares
from ..data.clips import LARGEST, to_planes, to_rgb
from ..data.masks import draw_mask
from ..data.pool import Pool
from ..losses.perceptual import Perceptual
from ..losses.pixels import squared
from ..recipe import Recipe

_VGG, _LPIPS = 0.02, 0.1
"""The paper gives no weights. These make each about as large as the pixel loss."""


class SegmentDraw(NamedTuple):
    frames: Tensor
    """Each segment's pool indices. `rows` and `columns` index its crop."""
    rows: Tensor
    columns: Tensor
    masked: Tensor
    signal: Tensor
    judged: Tensor
    """The few masked frames that VGG is run on, as it costs more than the whole network."""


class PublishedTask:
    critic = None

    def __init__(
        self,
        network: Published,
        pool: Pool,
        recipe: Recipe,
        perceptual: Perceptual | None,
        precision: torch.dtype,
    ) -> None:
        self.network, self._pool, self._recipe = network, pool, recipe
        self._perceptual, self._precision = perceptual, precision

    def draw(self, rng: Random, step: int) -> SegmentDraw:
        self._pool.advance(step)
        recipe, segments = self._recipe, []
        for _ in range(recipe.batch):
            held = self._pool.clip(rng)
            # A short shot is extended by playing it forwards and backwards.
            start, turn = rng.randint(0, max(0, len(held.times) - SEGMENT)), len(held.times) - 1
            order = [turn - abs((start + n) % (2 * turn) - turn) for n in range(SEGMENT)]
            order = order[:: rng.choice([1, -1])]
            changes = [held.changes[min(order[n : n + 2])] for n in range(SEGMENT - 1)]
            rows, columns = (
                range(min(rng.randint(0, max(0, own - side)), whole - side), whole)[:side]
                for own, side, whole in zip(held.size, recipe.size, LARGEST, strict=True)
            )
            indices, columns = [held.start + n for n in order], columns[:: rng.choice([1, -1])]
            mask = draw_mask(rng, changes, recipe.masking, step / recipe.steps)
            segments.append((indices, rows, columns, mask, signal_shares()[rng.randint(1, LEVELS)]))
        frames, down, across, masked, signal = map(torch.tensor, zip(*segments, strict=True))
        judged = rng.choices(masked.flatten().nonzero()[:, 0].tolist(), k=max(2, recipe.batch // 4))
        return SegmentDraw(frames, down, across, masked, signal, torch.tensor(judged))

    def losses(self, draw: SegmentDraw) -> dict[str, Tensor]:
        rows, columns = draw.rows[:, None, :, None], draw.columns[:, None, None]
        crops = self._pool.frames[draw.frames[..., None, None], :, rows, columns]
        rgb = to_rgb(to_planes(crops.flatten(0, 1).permute(0, 3, 1, 2)))
        clean = rgb.unflatten(0, (-1, SEGMENT)).transpose(1, 2)
        masked, signal = draw.masked[:, None, :, None, None], draw.signal.view(-1, 1, 1, 1, 1)
        noise, half = torch.randn_like(clean), self._precision != torch.float32
        noisy = add_noise(clean, masked, noise, signal)
        with torch.autocast(clean.device.type, torch.bfloat16, enabled=half, cache_enabled=False):
            predicted = self.network(noisy, masked, signal)

        def frames(x: Tensor) -> Tensor:
            return x.transpose(1, 2).flatten(0, 1)

        def over_masked(each: Tensor) -> Tensor:
            return (each * draw.masked.flatten()).sum() / draw.masked.sum()

        prediction = frames(remove_noise(noisy, predicted, signal))
        error = prediction - rgb
        losses = {  # Equation 28.
            "noise": over_masked(squared(frames(predicted - noise))),
            "pixels": over_masked(squared(error) + error.abs().mean((1, 2, 3))),
        }
        if self._perceptual:
            judged = (x.index_select(0, draw.judged) for x in (prediction, rgb))
            vgg, lpips = self._perceptual(*judged)
            losses["vgg"] = vgg * _VGG * self._recipe.perceptual
            losses["lpips"] = lpips * _LPIPS * self._recipe.perceptual
        return losses
