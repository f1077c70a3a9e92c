"""Teaching a motion model, through the same stages and the same blend that render a frame."""

from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ...models.mivid.network import Network
from ...models.mivid.weights import MotionNetwork
from ...models.protocol import Flow, Neighbours, Noisy
from ...ops.canvas import Canvas, Picture, motion_size
from ...ops.filters import Size, halve, resize, size_of
from ...ops.pairs import mapped, paired, sides, twice
from ...ops.synthesis import Synthesis, compose
from ..data.clips import PLANES
from ..data.labels import Labels, fit_acceleration, labels_of
from ..data.pool import Pool
from ..data.scenes import Batch, Draw, Mix, Scenes
from ..losses import flow as flow_losses
from ..losses.critic import BLOCKS, Critic
from ..losses.patches import worst_patches
from ..losses.perceptual import Perceptual
from ..losses.pixels import detail_distance, distance
from ..recipe import Recipe

_HD_SHRINK = 2
"""The equivalent of `Recipe.shrink` for HD examples."""
ROUNDS = 3
_NOISY = 0.05
"""The share of examples in which the network is shown the target, with noise on it."""
_CRITIC_HEAD_START = 300
"""The steps over which the adversarial weight ramps up, since an untrained critic is noise."""


class Draws(NamedTuple):
    usual: Draw
    hd: Draw | None
    critic: Tensor
    """The adversarial loss's weight at this step."""


class Examples(NamedTuple):
    """A batch with its features, flows and labels. Any HD examples come last."""

    batch: Batch
    hd: Batch | None
    pictures: Picture
    target: Tensor
    """The target's luma, at the working size."""
    features: Any
    flow: Flow
    neighbours: Neighbours
    labels: Labels
    acceleration: Tensor | None = None
    """In an anchored run: the acceleration of the anchor's paths."""

    @property
    def batches(self) -> list[Batch]:
        return [x for x in (self.batch, self.hd) if x]

    def paired_by(self, model: Any) -> Any:
        return model.pair(self.pictures, self.features, self.flow, self.neighbours)


class MotionTask:
    mix = staticmethod(Mix.usual)

    def __init__(
        self,
        network: MotionNetwork,
        pool: Pool,
        hd_pool: Pool | None,
        recipe: Recipe,
        perceptual: Perceptual | None,
        critic: Critic | None,
        compiled: Callable[[Any], Any],
        faithful: bool,
    ) -> None:
        """A `faithful` task uses only real footage, unaugmented, as adaptation does."""
        self._model, self._recipe, self._faithful = network, recipe, faithful
        self._perceptual, self.critic = perceptual, critic
        self.network = network.get_submodule("" if recipe.config == "whole" else recipe.config)
        network.requires_grad_(False)
        self.network.requires_grad_(True)
        pixels = int(recipe.size[0] * recipe.size[1] / recipe.shrink**2)
        count = max(recipe.batch, 2)
        canvas = Canvas(PLANES, working := motion_size(recipe.size, pixels))
        mix = Mix(0, 0, 0, count) if faithful else self.mix(count)
        variety = min(max(recipe.steps * mix.graphic // 16, 8), 640)
        self._scenes = Scenes(pool, mix, recipe.size, working, compiled, variety, faithful)
        large = working[0] * _HD_SHRINK, working[1] * _HD_SHRINK
        self._hd = hd_pool and Scenes(hd_pool, Mix(0, 0, 0, recipe.hd), large, working, compiled)
        self._pools = [each for each in (pool, hd_pool) if each]
        self._picture, self._picture_losses = canvas.picture, compiled(_picture_losses)
        self._compare = perceptual and compiled(perceptual.compare)
        self._labels, self._flow_loss, self._alignment_loss = map(
            compiled, (labels_of, flow_losses.flow_loss, flow_losses.alignment_loss)
        )
        for stage in network.stages() if isinstance(network, Network) else ():
            stage.forward = compiled(stage.forward)

    def draw(self, rng: Random, step: int) -> Draws:
        for pool in self._pools:
            pool.advance(step)
        how = rng, self._recipe.masking, step / self._recipe.steps
        usual, hd = self._scenes.draw(*how), self._hd.draw(*how) if self._hd else None
        return Draws(usual, hd, torch.tensor(self.critic_weight(step)))

    def critic_weight(self, step: int) -> float:
        return self._recipe.critic * min(step / _CRITIC_HEAD_START, 1.0)

    def losses(self, draws: Draws) -> dict[str, Tensor]:
        examples, flow_loss = self.examples(draws)
        # Flow alone is never the loss: the denoiser also reads the features and the hidden state.
        return flow_loss | self.denoiser_losses(examples, draws.critic)

    def examples(self, draws: Draws) -> tuple[Examples, dict[str, Tensor]]:
        """The examples, and the flow loss if the flow network is being trained."""
        model: Any = self._model
        fake = 2 * self._scenes.synthetic
        with torch.no_grad():
            batch = self._scenes.make(draws.usual)
            hd = self._hd.make(draws.hd) if self._hd and draws.hd else None
            shrunk: list[Any] = [
                (*map(self._picture, x[:3]), x.t, x.gaps) for x in (batch, hd) if x
            ]
            pictures, outer, target, t, gaps = mapped(_joined, *shrunk)
        features = model.encode(pictures)
        flows, volume = self._match(features)
        with torch.no_grad():
            beyond = model.encode(outer)
            neighbours = Neighbours(beyond, self._match(features, beyond)[0][-1], gaps)
            real = model.encode(mapped(lambda x: x[fake // 2 :], target))
            inward = self._match(mapped(twice, real), mapped(lambda x: x[fake:], features))[0][-1]
            labels = self._labels(inward, batch.frame_flows, pictures.luma, target.luma, t)
        found = features, flows[-1], neighbours, labels
        examples = Examples(batch, hd, pictures, target.luma, *found)
        if self._recipe.config == "denoiser":
            return examples, {}
        rounds = [flow.vectors for flow in flows], [flow.confidence for flow in flows]
        return examples, {"flow": 0.35 * self._flow_loss(*rounds, volume, labels, batch.pair_flows)}

    def denoiser_losses(self, examples: Examples, critic_weight: Tensor) -> dict[str, Tensor]:
        return self._frame_losses(examples, examples.paired_by(self._model), critic_weight)

    def _frame_losses(
        self, examples: Examples, given: Any, critic_weight: Tensor
    ) -> dict[str, Tensor]:
        """`given` is what the model's pair stage made of the examples."""
        model: Any = self._model
        batch, target, labels = examples.batch, examples.target, examples.labels
        batches = examples.batches
        counts, t = [len(x.t) for x in batches], _joined(*(x.t for x in batches))
        losses, rough = {}, []
        if isinstance(model, Network):
            if self._faithful:  # Otherwise it would memorise this clip's camera shake.
                paths = fit_acceleration(mapped(Tensor.detach, given.paths), labels)
                given = given._replace(paths=paths)
            synthesis, (fields, lumas) = model.denoiser["frame"](given, t, _noised(target))
            rough = [(lumas[0], halve(target)), (lumas[1], target)]
            losses["alignment"] = 0.2 * self._alignment_loss(fields, t, batch.frame_flows, labels)
        else:
            synthesis = model.synthesize(given, t)
        parts = zip(batches, _split((synthesis, rough), counts), strict=True)
        each = [self._picture_losses(x, *own, self._recipe.size) for x, own in parts]
        pixels, detail, *rgb = zip(*each, strict=True)
        losses["pixels"] = _mean(pixels, counts)
        if self._perceptual and self._compare:
            weight = 1.5 * self._recipe.perceptual
            lpips, fake, real = self._compare(*(_joined(*patches) for patches in rgb))
            losses["lpips"] = lpips * weight
            losses["detail"] = _mean(detail, counts) * 5 * self._recipe.perceptual
            if self.critic:
                heads = list(self._perceptual.heads)[BLOCKS]
                fooled = self.critic.adversarial_loss(fake, real, heads)
                losses["lpips"] = (lpips + fooled * critic_weight) * weight
                losses["critic"] = self.critic.own_loss(fake, real)
        return losses

    @torch.no_grad()
    def syntheses(self, draws: Draws) -> list[tuple[Batch, Synthesis]]:
        """The network's synthesis fields for the usual examples, and for any HD ones."""
        model: Any = self._model
        examples = self.examples(draws)[0]
        batches = examples.batches
        synthesis = model.synthesize(examples.paired_by(model), _joined(*(x.t for x in batches)))
        return list(zip(batches, _split(synthesis, [len(x.t) for x in batches]), strict=True))

    def _match(self, features: Any, others: Any = None) -> tuple[list[Flow], Tensor | None]:
        """Flow to `others`: every round and the correlation volume, or for v1 the last round."""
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


def _joined(*parts: Tensor) -> Tensor:
    return torch.cat(parts) if len(parts) > 1 else parts[0]


def _split[Tree](tree: Tree, counts: list[int]) -> list[Tree]:
    """Split into batches of `counts` examples. A tensor may have one or two rows per example."""

    def part(n: int, x: Tensor) -> Tensor:
        return x.split([count * len(x) // sum(counts) for count in counts])[n]

    return [mapped(partial(part, n), tree) for n in range(len(counts))]


def _mean(losses: Sequence[Tensor], counts: list[int]) -> Tensor:
    weighted = [loss * count / sum(counts) for loss, count in zip(losses, counts, strict=True)]
    return torch.stack(weighted).sum()


def _picture_losses(
    batch: Batch,
    synthesis: Synthesis,
    rough: list[tuple[Tensor, Tensor]],
    smallest: Size,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The loss on pixels and on detail, and patches of the prediction and the target as RGB."""
    size, target = size_of(batch.target[0]), batch.target
    planes = compose(synthesis, batch.sources, batch.t, PLANES)
    terms = [*zip(planes, target, strict=True), *rough]
    weights = 10, 3.5, 3.5, 1.5, 1.5
    pixels = torch.stack([w * distance(*two) for w, two in zip(weights, terms, strict=False)]).sum()
    if count := len(batch.frame_flows) // 2:
        small = flow_losses.emphasis(F.avg_pool2d(sides(batch.frame_flows)[0], 4) / 2) - 1
        error = (planes[0] - target[0])[:count].abs()
        pixels = pixels + 4 * (error * resize(small, size)).mean()
    return pixels, detail_distance(planes[0], target[0]), *worst_patches(planes, target, smallest)
