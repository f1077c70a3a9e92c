"""A plain cross-fade, for a range whose motion cannot be followed."""

from ..shots import Position, Shots
from .drafts import Drafts
from .protocol import Mode, Output


class CrossFade(Mode):
    def render(self, shots: Shots, n: int, position: Position) -> Output | None:
        if position.origin != "new":
            return None
        drafts = Drafts(shots)
        made = drafts.finished(drafts.cross_fade(position), *position.pair)
        return made._replace(origin="blended")
