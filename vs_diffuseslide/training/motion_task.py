"""Teaching a motion model, through the same stages and the same blend that render a frame."""

from collections.abc import Callable
from random import Random
from typing import Any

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
from ..ops.warp import resize_flow
from . import flow_losses
from .footage import centre, to_rgb
from .losses import Perceptual, detail_distance, distance
from .pool import Pool
from .recipe import Recipe
from .scenes import Batch, Draw, Scenes

_LAYOUT = Layout("yuv", None)
_SHRINK = 1.35
"""In use, a frame is larger than the picture that the network works on. So it is here."""
_ROUNDS = 3
_NOISY = 0.05
"""The share of examples in which the network is shown the target, with noise on it."""


class MotionTask:
    def __init__(
        self,
        network: MotionNetwork,
        pool: Pool,
        recipe: Recipe,
        perceptual: Perceptual | None,
        compiled: Callable[[Any], Any],
        faithful: bool = False,
    ) -> None:
        self._model, self._pool, self._recipe = network, pool, recipe
        self.network = network.get_submodule("" if recipe.config == "whole" else recipe.config)
        network.requires_grad_(False)
        self.network.requires_grad_(True)
        pixels = int(recipe.size[0] * recipe.size[1] / _SHRINK**2)
        canvas = Canvas(_LAYOUT, motion_size(recipe.size, pixels))
        self._scenes = Scenes(
            pool, max(recipe.batch, 2), recipe.size, canvas.size, compiled, faithful
        )
        self._picture, self._picture_losses = canvas.picture, compiled(_picture_losses)
        self._perceptual = perceptual and compiled(perceptual.forward)
        self._pseudo_labels, self._flow_loss, self._alignment_loss = map(
            compiled, (flow_losses.pseudo_labels, flow_losses.flow_loss, flow_losses.alignment_loss)
        )
        for stage in network.stages() if isinstance(network, Network) else ():
            stage.forward = compiled(stage.forward)

    def draw(self, rng: Random, step: int) -> Draw:
        self._pool.advance(step)
        return self._scenes.draw(rng, self._recipe.masking, step / self._recipe.steps)

    def losses(self, draw: Draw) -> dict[str, Tensor]:
        model: Any = self._model
        config, fake = self._recipe.config, 2 * self._scenes.synthetic
        with torch.no_grad():
            batch = self._scenes.make(draw)
            pictures, outer, target = map(self._picture, batch[:3])
        features = model.encode(pictures)
        flows, volume = self._match(features)
        with torch.no_grad():
            real = mapped(lambda x: twice(x[fake // 2 :]), target) if config != "denoiser" else None
            beyond, outward, inward = self._context(features, outer, real, fake)
        losses = {}
        if inward:
            taught = resize_flow(inward.vectors, size_of(batch.pair_flows))
            sure = resize(inward.confidence, size_of(taught))
            lumas = pictures.luma[fake:], target.luma[fake // 2 :]
            label, weight, both = self._pseudo_labels(taught, sure, *lumas)
            label = torch.cat([batch.pair_flows, label])
            weight = torch.cat([flow_losses.emphasis(batch.pair_flows), weight])
            rounds = [flow.vectors for flow in flows], [flow.confidence for flow in flows]
            losses["flow"] = 0.35 * self._flow_loss(*rounds, volume, label, weight)

        # Flow alone is never the loss: the denoiser also reads the features and the hidden state.
        paths = model.pair(pictures, features, flows[-1], Neighbours(beyond, outward, batch.gaps))
        noisy, rough = None, []
        if isinstance(model, Network):
            noisy = _noised(target.luma)
            synthesis, (fields, lumas) = model.denoiser["frame"](paths, batch.t, noisy)
            rough = [(lumas[0], halve(target.luma)), (lumas[1], target.luma)]
            if inward:
                exact = batch.frame_flows
                losses["alignment"] = 0.2 * self._alignment_loss(
                    fields, batch.t, exact, taught, both
                )
        else:
            synthesis = model.synthesize(paths, batch.t)
        losses["pixels"], detail, *rgb = self._picture_losses(synthesis, batch, noisy, rough)
        if self._perceptual:
            # On a CPU the trunk costs more than the whole network, so it sees two of each batch.
            lpips = self._perceptual(*[x[-2:] if x.is_cpu else x for x in rgb])[1]
            losses["lpips"] = lpips * 1.5 * self._recipe.perceptual
            losses["detail"] = detail * 5 * self._recipe.perceptual
        return losses

    def _match(self, features: Any) -> tuple[list[Flow], Tensor | None]:
        """Every round's flow and the correlation volume, if the network shows them."""
        if isinstance(self._model, Network):
            return self._model.motion["flow"](features, _ROUNDS)
        return [self._model.match(features, _ROUNDS)], None

    def _context(
        self,
        features: Any,
        outer: Picture,
        targets: Picture | None,
        fake: int,
    ) -> tuple[Any, Flow, Flow | None]:
        """The neighbours' features, the flows to them, and from real targets to their pairs."""
        count = len(outer.luma)
        others = self._model.encode(
            mapped(lambda *x: torch.cat(x), outer, targets) if targets else outer
        )
        beyond = mapped(lambda x: x[:count], others)
        pairs = mapped(paired, features, beyond)
        if targets:
            inward = mapped(lambda own, x: paired(x[count:], own[fake:]), features, others)
            pairs = mapped(lambda *x: torch.cat(x), pairs, inward)
        found = mapped(lambda x: sides(x)[0].contiguous(), self._match(pairs)[0][-1])
        outward = mapped(lambda x: x[:count], found)
        return beyond, outward, mapped(lambda x: x[count:], found) if targets else None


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
    predicted, true = (centre(to_rgb(x), (192, 224)) for x in (planes, target))
    return pixels, detail_distance(planes[0], target[0]), predicted, true
