"""Drawn animation: pans and sliding layers move on, while each drawing waits for its own frame."""

from fractions import Fraction

import torch

from ...analysis.layers import camera_flow, unexplained
from ...memo import Memo
from ...ops.filters import resize, size_of
from ...ops.pairs import sides
from ...ops.synthesis import Synthesis, compose
from ...ops.warp import inside
from ..shots import Position, Shots
from ..sources import Pair
from ..stage_cache import StageCache
from ..stages import Draft
from .drafts import Drafts

_PATCHES = 2e-4
"""A pair that leaves more of the picture unexplained, in patches, has a new drawing."""
_MORE = 1.3
"""So does one that leaves this many times as much unexplained as the pair before."""


class Cels:
    """Each frame is read from the source frame before it, so that no two drawings dissolve."""

    repaints = False

    def __init__(self, motion: StageCache, shots: Shots, drafts: Drafts) -> None:
        self._motion, self._shots, self._drafts = motion, shots, drafts
        self._lost = Memo[Pair, tuple[float, float]](4)

    def render(self, n: int, position: Position) -> Draft:
        pair, shots = position.pair, self._shots
        before = shots.pair_at(pair.first - 1)
        (own, patches), rigid = self._unexplained(pair), False
        earlier = own
        if shots.moves(before):
            earlier, earlier_patches = self._unexplained(before)
            rigid = earlier_patches < _PATCHES
        elif shots.exists(before.first):
            earlier = 0
        if patches < _PATCHES and own <= _MORE * earlier + 10 * _PATCHES:
            return self._one_sided(position, self._drafts.synthesis(position))
        if rigid:  # The drawing is where it was, so the layers move as they did.
            t = min(position.t / Fraction(shots.ratio(before, pair)), Fraction(1))
            return self._one_sided(position, self._drafts.synthesis(Position(before, t, "new")))
        pan, share = camera_flow(self._flow(pair)), float(position.t)
        none = pan[:, :1] * 0
        return self._one_sided(
            position, Synthesis(torch.cat([pan * -share, pan * (1 - share)]), none, none)
        )

    def _one_sided(self, position: Position, synthesis: Synthesis) -> Draft:
        """Only what has just been uncovered, or has come into view, is read from the next frame."""
        flows, t = synthesis.flows, float(position.t)
        still = resize(synthesis.still, size_of(flows)) > 0.5
        flows = torch.where(still, 0, flows)
        mask = (resize(synthesis.mask, size_of(flows)) > max(0.9, (1 + t) / 2)) & ~still
        mask = mask.float().maximum(1 - inside(sides(flows)[0]))
        planes = self._motion.planes(*position.pair)
        layout = self._motion.stages(*position.pair).canvas.layout
        made = compose(Synthesis(flows, mask, mask * 0), planes, self._drafts.time(t), layout)
        return Draft(made, torch.zeros_like(made[0]), self._drafts.time(1))

    def _flow(self, pair: Pair) -> torch.Tensor:
        return sides(self._motion.flow(pair))[0]

    def _unexplained(self, pair: Pair) -> tuple[float, float]:
        first, second = (self._motion.picture(index).luma for index in pair)
        return self._lost.get(pair, lambda: unexplained(first, second, self._flow(pair)))
