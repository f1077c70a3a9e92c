"""Drawn animation: pans and sliding layers move on, while each drawing waits for its own frame."""

from fractions import Fraction

import torch

from ...analysis.layers import camera_flow, unexplained
from ...memo import Memo
from ...ops.filters import resize, size_of
from ...ops.pairs import sides
from ...ops.synthesis import Synthesis
from ...ops.warp import inside
from ..shots import Position, Shots
from ..sources import Pair
from ..stage_cache import BatchContext
from ..stages import Draft, PairState
from .drafts import Drafts
from .protocol import Mode, Output

_PATCHES = 2e-4
"""A pair that leaves more of the picture unexplained, in patches, has a new drawing."""
_MORE = 1.3
"""So does one that leaves this many times as much unexplained as the pair before."""


class Cels(Mode):
    """Each frame is read from the source frame before it, so that no two drawings dissolve."""

    def __init__(self) -> None:
        self._measured = Memo[Pair, tuple[float, float]](4)

    def render(self, shots: Shots, n: int, position: Position) -> Output | None:
        if position.origin != "new":
            return None
        drafts, pair = Drafts(shots), position.pair
        draft = _from_earlier_frame(drafts, position, self._synthesis(drafts, position))
        return drafts.finished(draft, *pair)

    def _synthesis(self, drafts: Drafts, position: Position) -> Synthesis:
        pair, shots = position.pair, drafts.shots
        before = shots.pair_at(pair.first - 1)
        (own, patches), rigid = self._unexplained(shots.batch, pair), False
        earlier = own
        if shots.moves(before):
            earlier, earlier_patches = self._unexplained(shots.batch, before)
            rigid = earlier_patches < _PATCHES
        elif shots.exists(before.first):
            earlier = 0
        if patches < _PATCHES and own <= _MORE * earlier + 10 * _PATCHES:
            return drafts.synthesis(position)
        if rigid:  # The drawing is where it was, so the layers move as they did.
            t = min(position.t / Fraction(shots.ratio(before, pair)), Fraction(1))
            return drafts.synthesis(Position(before, t, "new"))
        pan, share = camera_flow(sides(shots.batch.flow(pair))[0]), float(position.t)
        none = pan[:, :1] * 0
        return Synthesis(torch.cat([pan * -share, pan * (1 - share)]), none, none)

    def _unexplained(self, batch: BatchContext, pair: Pair) -> tuple[float, float]:
        first, second = (batch.picture(index).luma for index in pair)
        return self._measured.get(
            pair, lambda: unexplained(first, second, sides(batch.flow(pair))[0])
        )


def _for_drawings(state: PairState) -> PairState:
    """A drawing does not fade from a blank frame, and a pan can carry it into a still region."""
    state = state.one_sided()
    masks = state.masks and state.masks._replace(same=state.masks.same * 0)
    return state._replace(masks=masks, blank=state.blank * 0)


def _from_earlier_frame(drafts: Drafts, position: Position, synthesis: Synthesis) -> Draft:
    """Only what has just been uncovered, or has come into view, is read from the next frame."""
    flows, t = synthesis.flows, float(position.t)
    # Even a slight sign of stillness counts, or the ground would drag at a drawing's outline.
    still = resize(synthesis.still, size_of(flows)) > 0.15
    flows = torch.where(still, 0, flows)
    mask = (resize(synthesis.mask, size_of(flows)) > max(0.9, (1 + t) / 2)) & ~still
    mask = mask.float().maximum(1 - inside(sides(flows)[0]))
    state = _for_drawings(drafts.pair_state(position.pair))
    made = drafts.draft(position, Synthesis(flows, mask, mask * 0), state)
    return made._replace(confidence=drafts.time(1))
