"""Making whole again what the network tore or lost."""

from torch import Tensor

from ..layout import Planes
from ..memo import Memo
from ..motion.missing import find_missing
from ..motion.patches import choose_patches, lay_patches
from ..motion.paths import Alignment
from ..motion.sheet import Sheet, fit_sheet
from ..motion.views import View
from ..motion.warp import halve
from .keyframes import Keyframes, Pair
from .shots import Shots, Spot


class Repairs:
    def __init__(self, keyframes: Keyframes, shots: Shots, view: View) -> None:
        """What is lost is judged by the motion in `view`."""
        self._keyframes, self._shots, self._view = keyframes, shots, view
        self._sheets = Memo[Pair, Sheet | None](1)

    def mend(self, made: Planes, spot: Spot, flows: Tensor) -> tuple[Planes, Tensor | float]:
        """The frame, and how far a sheet has rescued the motion that was lost in it.

        `flows` are those of one or more drafts of it.
        """
        keyframes, pair, t = self._keyframes, spot.pair, float(spot.t)
        canvas, scene = keyframes.canvas, keyframes.scene(pair)
        paths, quarter = self._shots.paths(pair, self._view), keyframes.quarter(pair)

        def small(frame: Planes) -> Tensor:
            return halve(halve(canvas.picture(frame)))

        def covered(frame: Planes, by: Alignment, cover: Tensor) -> Planes:
            return canvas.towards(frame, canvas.mix(scene, by.flows, by.mix.sigmoid()), cover)

        rescued: Tensor | float = 0.0
        if sheet := self._sheets.get(pair, lambda: fit_sheet(quarter, paths)):
            (smooth, cover), rescued = sheet.at(t, paths), sheet.holds
            made, flows = covered(made, smooth, cover), smooth.flows.where(cover > 0.5, flows)
        made = lay_patches(choose_patches(small(made), quarter, flows, t), made, scene, canvas)
        if missing := find_missing(lambda: small(made), quarter, paths, t):
            made = covered(made, missing[0], missing[1] * (1 - rescued))
        return made, rescued
