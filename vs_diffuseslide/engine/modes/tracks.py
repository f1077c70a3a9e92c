"""Following an editor's tracks.

Each tracked thing is cut out as a layer, and both of its pictures are centred on the track. That
leaves the network only the thing's own turning and change of shape to find, at a size where it is
large. The layer is then laid over the rest of the frame, at its place on the track.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...analysis.confidence import agreement, nothing_lost
from ...analysis.tracks import track_mattes
from ...fixes.entries import Displacement
from ...fixes.timelines import Steered
from ...memo import Memo
from ...ops.canvas import Canvas
from ...ops.filters import Size, dilate, enlarge, ramp, resize, size_of
from ...ops.layout import Layout, Planes
from ...ops.pairs import paired, sides
from ...ops.synthesis import Synthesis
from ...ops.warp import axis, sample, scaled, warp
from ..shots import Position, Shots
from ..sources import Pair
from ..stage_cache import BatchContext
from ..stages import Draft, Encoded
from .drafts import Drafts
from .protocol import Mode, Output

_CROP = Canvas(Layout("yuv", None, alpha=Layout("grey", None)), (128, 128))
_MARGIN = 1.4
"""From a layer's centre to its edge, in radii."""


class _Layer(NamedTuple):
    """Positions run from -1 to 1 across the frame, as in `grid_sample`."""

    centres: Tensor
    """(2, 2, 1, 1): x and y in each frame."""
    extent: Tensor
    """(1, 2, 1, 1): half its width and height."""
    mattes: Tensor
    """They cover the whole frame."""
    paths: Any


class Tracks(Mode):
    def __init__(self, timeline: Steered) -> None:
        self._timeline, self._layers = timeline, Memo[Pair, list[_Layer]](2)

    def render(self, shots: Shots, n: int, position: Position) -> Output | None:
        pair, batch, t = position.pair, shots.batch, float(position.t)
        if position.origin != "new" or not (moves := self._timeline.displacements(*pair)):
            return None
        layers = self._layers.get(pair, lambda: [_layer(batch, pair, x) for x in moves])
        drafts, sources = Drafts(shots), batch.planes(*pair)
        draft = _background(drafts, position, layers)
        planes, restored = draft.planes, draft.restored
        for layer in layers:
            own = batch.stages(*pair).model.synthesize(layer.paths, drafts.time(t))
            planes, cover = _laid_over(planes, sources, layer, own, t)
            restored = None if restored is None else restored * (cover == 0)
        return drafts.finished(draft._replace(planes=planes, restored=restored), *pair)


def _positions(size: Size, like: Tensor) -> Tensor:
    """(1, 2, H, W): each pixel's x and y, from -1 to 1."""
    ys, xs = ((axis(n, like) * 2 + 1) / n - 1 for n in size)
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"))[None]


def _at(x: Tensor, positions: Tensor, mode: str = "bilinear") -> Tensor:
    return sample(x, positions.permute(0, 2, 3, 1).expand(len(x), -1, -1, -1), mode)


def _layer(batch: BatchContext, pair: Pair, move: Displacement) -> _Layer:
    def yuv(indices: Any) -> Tensor:
        pictures = map(batch.picture, indices)
        return torch.cat([torch.cat([x.luma, enlarge(x.chroma)], 1) for x in pictures]).float()

    pictures, (height, width) = yuv(pair), batch[pair.first].size
    outer = zip((pair.first - 1, pair.second + 1), reversed(pair), strict=True)
    beyond = yuv(index if index in batch.chunk.sources else other for index, other in outer)
    pixel = pictures.new_tensor([2 / width, 2 / height]).view(1, 2, 1, 1)
    centres = pictures.new_tensor([move.start, move.end]).view(2, 2, 1, 1) * pixel - 1
    offsets = (_positions(size_of(pictures), pictures) - centres) / (move.radius * pixel)
    mattes = track_mattes(pictures, beyond, batch.flow(pair), offsets)
    extent, stages = _MARGIN * move.radius * pixel, batch.stages(*pair)
    crops = _at(torch.cat([pictures, mattes], 1), centres + extent * _positions(_CROP.size, pixel))
    picture = _CROP.picture(list(crops.split(1, 1)))
    paths = stages.straight(Encoded(picture, stages.model.encode(picture)))
    return _Layer(centres, extent, mattes, paths)


def _background(drafts: Drafts, position: Position, layers: list[_Layer]) -> Draft:
    """Where one warped frame shows a tracked thing, the other shows what is behind it."""
    synthesis, lumas = drafts.synthesis(position), drafts.pair_state(position.pair).lumas
    things = dilate((torch.stack([x.mattes for x in layers]).amax(0) > 0.1).byte(), 2).float()
    first, second = sides(warp(things, synthesis.flows))
    mask = resize(synthesis.mask, size_of(things))
    mask = mask.lerp((first > second).float(), (first - second).abs())
    still = resize(synthesis.still, size_of(things)) * (1 - torch.maximum(*sides(things)))
    draft = drafts.draft(position, synthesis._replace(mask=mask, still=still))
    # The tracked things are not lost, so only the rest of the frame is scored.
    rest = warp(lumas, synthesis.flows) * (resize(first + second, size_of(lumas)) == 0)
    confidence = agreement(rest, mask).minimum(nothing_lost(rest, synthesis.flows, mask))
    return draft._replace(confidence=confidence.maximum(draft.confidence))


def _laid_over(
    planes: Planes, sources: Planes, layer: _Layer, own: Synthesis, t: float
) -> tuple[Planes, Tensor]:
    """The planes with a layer on top, and how far it covers each pixel of the first."""
    rows, columns = size_of(own.flows)
    flows, centre = scaled(own.flows, 2 / columns, 2 / rows), torch.lerp(*sides(layer.centres), t)
    laid, covers = [], []
    for plane, both in zip(planes, sources, strict=True):
        local = (_positions(size_of(plane), plane) - centre) / layer.extent
        box = ..., _inside(local[0, 1, :, 0]), _inside(local[0, 0, 0])
        plane, cover, local = plane.clone(), torch.zeros_like(plane), local[box]
        places = layer.centres + layer.extent * (local + _at(flows, local))
        share = _at(own.mask, local).clamp(t / 4, (3 + t) / 4)
        weights = paired(1 - share, share) * _at(layer.mattes, places)
        total = weights.sum(0, True)
        colour = (weights * _at(both, places, "bicubic")).sum(0, True) / total.clamp_min(1e-6)
        cover[box] = ramp(total, 0.2, 0.5)
        plane[box] = plane[box].lerp(colour, cover[box])
        laid.append(plane)
        covers.append(cover)
    return laid, covers[0]


def _inside(positions: Tensor) -> slice:
    """The run of rising positions that are from -1 to 1, with at least one in it."""
    start = min(int((positions < -1).sum()), len(positions) - 1)
    return slice(start, max(int((positions <= 1).sum()), start + 1))
