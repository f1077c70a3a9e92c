"""Teaching a motion model, through the same stages and the same blend that render a frame."""

from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..models.mivid.network import Network
from ..models.mivid.weights import MotionNetwork
from ..models.protocol import Flow, Neighbours, Noisy
from ..ops.canvas import Canvas, Picture, motion_size
from ..ops.filters import halve, resize, size_of
from ..ops.layout import Layout
from ..ops.pairs import mapped, paired, sides, twice
from ..ops.synthesis import Synthesis, compose
from . import flow_losses
from .footage import centre, to_rgb
from .labels import Labels, bent, labels_of
from .losses import detail_distance, distance
from .perceptual import Perceptual
from .pool import Pool
from .recipe import Recipe
from .scenes import Batch, Draw, Mix, Scenes

_LAYOUT = Layout("yuv", None)
_SHRINK = 1.35
"""In use, a frame is larger than the picture that the network works on. So it is here."""
ROUNDS = 3
_PATCH = 96
_NOISY = 0.05
"""The share of examples in which the network is shown the target, with noise on it."""


class Examples(NamedTuple):
    """A batch, with all that the encoder and the flow make of it."""

    batch: Batch
    pictures: Picture
    target: Tensor
    """Its luma, at the working size."""
    features: Any
    flow: Flow
    neighbours: Neighbours
    labels: Labels


class MotionTask:
    def __init__(
        self,
        network: MotionNetwork,
        pool: Pool,
        recipe: Recipe,
        perceptual: Perceptual | None,
        compiled: Callable[[Any], Any],
        mix: Mix,
    ) -> None:
        self._model, self._pool, self._recipe = network, pool, recipe
        self._faithful = mix.real == sum(mix)
        self.network = network.get_submodule("" if recipe.config == "whole" else recipe.config)
        network.requires_grad_(False)
        self.network.requires_grad_(True)
        pixels = int(recipe.size[0] * recipe.size[1] / _SHRINK**2)
        canvas = Canvas(_LAYOUT, motion_size(recipe.size, pixels))
        variety = min(max(recipe.steps * mix.graphic // 16, 8), 640)
        self._scenes = Scenes(pool, mix, recipe.size, canvas.size, compiled, variety)
        self._picture, self._picture_losses = canvas.picture, compiled(_picture_losses)
        self._perceptual = perceptual and compiled(perceptual.forward)
        self._labels, self._flow_loss, self._alignment_loss = map(
            compiled, (labels_of, flow_losses.flow_loss, flow_losses.alignment_loss)
        )
        for stage in network.stages() if isinstance(network, Network) else ():
            stage.forward = compiled(stage.forward)

    def draw(self, rng: Random, step: int) -> Draw:
        self._pool.advance(step)
        return self._scenes.draw(rng, self._recipe.masking, step / self._recipe.steps)

    def losses(self, draw: Draw) -> dict[str, Tensor]:
        examples, flow_loss = self.examples(draw)
        # Flow alone is never the loss: the denoiser also reads the features and the hidden state.
        return flow_loss | self.denoiser_losses(examples)

    def examples(self, draw: Draw) -> tuple[Examples, dict[str, Tensor]]:
        """Also the loss on their flow, if that is being learnt."""
        model: Any = self._model
        fake = 2 * self._scenes.synthetic
        with torch.no_grad():
            batch = self._scenes.make(draw)
            pictures, outer, target = map(self._picture, batch[:3])
        features = model.encode(pictures)
        flows, volume = self._match(features)
        with torch.no_grad():
            beyond = model.encode(outer)
            neighbours = Neighbours(beyond, self._match(features, beyond)[0][-1], batch.gaps)
            real = model.encode(mapped(lambda x: x[fake // 2 :], target))
            inward = self._match(mapped(twice, real), mapped(lambda x: x[fake:], features))[0][-1]
            labels = self._labels(inward, batch.frame_flows, pictures.luma, target.luma, batch.t)
        examples = Examples(batch, pictures, target.luma, features, flows[-1], neighbours, labels)
        if self._recipe.config == "denoiser":
            return examples, {}
        rounds = [flow.vectors for flow in flows], [flow.confidence for flow in flows]
        return examples, {"flow": 0.35 * self._flow_loss(*rounds, volume, labels, batch.pair_flows)}

    def denoiser_losses(self, examples: Examples) -> dict[str, Tensor]:
        model: Any = self._model
        batch, pictures, target, features, flow, neighbours, labels = examples
        given, t = model.pair(pictures, features, flow, neighbours), batch.t
        losses, noisy, rough = {}, None, []
        if isinstance(model, Network):
            if self._faithful:  # Or it would learn by heart where one clip's camera shook.
                given = given._replace(paths=bent(mapped(Tensor.detach, given.paths), labels))
            noisy = _noised(target)
            synthesis, (fields, lumas) = model.denoiser["frame"](given, t, noisy)
            rough = [(lumas[0], halve(target)), (lumas[1], target)]
            losses["alignment"] = 0.2 * self._alignment_loss(fields, t, batch.frame_flows, labels)
        else:
            synthesis = model.synthesize(given, t)
        losses["pixels"], detail, *rgb = self._picture_losses(synthesis, batch, noisy, rough)
        if self._perceptual:
            lpips = self._perceptual(*rgb)[1]
            losses["lpips"] = lpips * 1.5 * self._recipe.perceptual
            losses["detail"] = detail * 5 * self._recipe.perceptual
        return losses

    def _match(self, features: Any, others: Any = None) -> tuple[list[Flow], Tensor | None]:
        """The flow to the others, at every round and with the volume if the network shows them."""
        if isinstance(self._model, Network):
            return self._model.motion["flow"](features, ROUNDS, others)
        if others is None:
            return [self._model.match(features, ROUNDS)], None
        both_ways = self._model.match(mapped(paired, features, others), ROUNDS)
        return [mapped(lambda x: sides(x)[0].contiguous(), both_ways)], None


def _noised(luma: Tensor) -> Noisy:
    chance, level = torch.rand(2, len(luma), 1, 1, 1, device=luma.device)
    sigma = torch.where(chance < _NOISY, 0.01 * 150**level, 1e4)
    return Noisy((luma + sigma * torch.randn_like(luma)) * (chance < _NOISY), sigma)


def _picture_losses(
    synthesis: Synthesis, batch: Batch, noisy: Noisy | None, rough: list[tuple[Tensor, Tensor]]
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The loss on pixels and on detail, and the middles of the prediction and the target as RGB."""
    size, target = size_of(batch.target[0]), batch.target
    planes = compose(synthesis, batch.sources, batch.t, _LAYOUT)
    if noisy and synthesis.keep is not None:
        planes[0] = planes[0].lerp(resize(noisy.luma, size), resize(synthesis.keep, size))
    terms = [*zip(planes, target, strict=True), *rough]
    weights = 10, 3.5, 3.5, 1.5, 1.5
    pixels = torch.stack([w * distance(*two) for w, two in zip(weights, terms, strict=False)]).sum()
    if count := len(batch.frame_flows) // 2:
        small = flow_losses.emphasis(F.avg_pool2d(sides(batch.frame_flows)[0], 4) / 2) - 1
        error = (planes[0] - target[0])[:count].abs()
        pixels = pixels + 4 * (error * resize(small, size)).mean()
    predicted, true = to_rgb(planes), to_rgb(target)
    if predicted.is_cpu:  # There the trunk would cost more than the whole network.
        predicted, true = _worst_patches(predicted, true)
    predicted, true = (centre(x, (192, 224)) for x in (predicted, true))
    return pixels, detail_distance(planes[0], target[0]), predicted, true


def _worst_patches(predicted: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
    """Two patches of a batch, drawn with more chance where it is more wrong."""
    side = min(_PATCH, *size_of(true))
    error = F.avg_pool2d((predicted.detach() - true).abs().mean(1), side, 8)
    drawn = torch.multinomial(error.flatten().nan_to_num() ** 1.5 + 1e-9, 2)
    places = torch.stack(torch.unravel_index(drawn, error.shape), 1).tolist()
    both = torch.stack([predicted, true])
    patches = [both[:, n, :, 8 * y :, 8 * x :][..., :side, :side] for n, y, x in places]
    made, own = torch.stack(patches, 1)
    return made, own.detach()
