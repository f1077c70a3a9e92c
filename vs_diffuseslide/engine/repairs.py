"""Making whole again what the network tore or lost."""

import torch
from torch import Tensor

from ..layout import Planes
from ..memo import Memo
from ..motion.patches import choose_patches, lay_patches
from ..motion.sheet import Sheet, fit_sheet
from ..motion.views import View
from ..motion.warp import halve
from .keyframes import Keyframes, Pair
from .shots import Shots, Spot


class Repairs:
    def __init__(self, keyframes: Keyframes, shots: Shots, view: View) -> None:
        """Sheets are fitted to the motion in `view`."""
        self._keyframes, self._shots, self._view = keyframes, shots, view
        self._sheets = Memo[Pair, Sheet | None](1)

    def mend(self, made: Planes, spot: Spot, flows: Tensor) -> tuple[Planes, Tensor | float]:
        """The frame, and how far a sheet has rescued the motion that was lost in it.

        `flows` are those of one or more drafts of it.
        """
        keyframes, pair, t = self._keyframes, spot.pair, float(spot.t)
        canvas, scene = keyframes.canvas, keyframes.scene(pair)
        paths, quarter = self._shots.paths(pair, self._view), halve(halve(keyframes.pictures(pair)))
        if sheet := self._sheets.get(pair, lambda: fit_sheet(quarter, paths)):
            smooth, cover = sheet.at(t, paths)
            made = canvas.towards(
                made, canvas.mix(scene, smooth.flows, smooth.mix.sigmoid()), cover
            )
            flows = torch.where(cover > 0.5, smooth.flows, flows)
        patches = choose_patches(halve(halve(canvas.picture(made))), quarter, flows, t)
        return lay_patches(patches, made, scene, canvas), sheet.holds if sheet else 0.0
