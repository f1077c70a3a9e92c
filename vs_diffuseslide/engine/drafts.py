"""First guesses at new frames, and what to show where motion cannot be trusted."""

from torch import Tensor

from ..layout import Planes
from ..motion import trust
from ..motion.paths import Alignment, Arrival, Paths, align, arrive, extend, observed
from ..motion.views import PLAIN, View
from ..motion.warp import box_blur, halve, nothing
from .keyframes import Keyframes, Pair, upload
from .shots import Shots, Spot


class Drafts:
    def __init__(self, keyframes: Keyframes, shots: Shots, linear: bool) -> None:
        self._keyframes, self._shots, self._linear = keyframes, shots, linear

    def arrival(self, spot: Spot, follow: bool = False, view: View = PLAIN) -> Arrival:
        """`follow` asks for the real motion, even if the draft is to be a plain blend."""
        return arrive(view.paths(self._paths(spot.pair, follow, view)), view.share(float(spot.t)))

    def make(self, spot: Spot, follow: bool = False) -> tuple[Planes, Alignment]:
        keyframes = self._keyframes
        alignment = align(self.arrival(spot, follow), float(spot.t))
        scene, share = keyframes.scene(spot.pair), alignment.mix.sigmoid()
        mixed = keyframes.canvas.mix(scene, alignment.flows, share)
        return self.made_safe(mixed, spot, alignment), alignment

    def made_safe(
        self, made: Planes, spot: Spot, alignment: Alignment, rescued: Tensor | float = 0.0
    ) -> Planes:
        """Borders go back. Where motion was lost, a cross-fade jars less than a torn picture."""
        made = self._keyframes.bordered(made, spot.pair, float(spot.t))
        quarter, paths = self._keyframes.quarter(spot.pair), self._paths(spot.pair, False)
        doubt = trust.doubt(quarter, paths, alignment) * (1 - rescued)
        canvas = self._keyframes.canvas
        return made if nothing(doubt) else canvas.towards(made, self.blend(spot), doubt)

    def blend(self, spot: Spot) -> Planes:
        return [x[:1].lerp(x[1:], float(spot.t)) for x in self._keyframes.both(spot.pair)]

    def extension(self, spot: Spot) -> tuple[Planes, Alignment]:
        """The last frame of a shot, carried on by the motion that led to it."""
        lead_in = self._shots.lead_in(spot.pair)
        assert lead_in is not None
        keyframes, key = self._keyframes, spot.pair.first
        before = self._shots.pair_at(key - 1)
        borders, back = keyframes.borders(before), keyframes.confined(lead_in[0], before)
        alignment, twice = extend(back, float(spot.t) / lead_in[1]), keyframes.both(Pair(key, key))
        scene = [borders.cleared(plane) for plane in twice]
        made = keyframes.canvas.mix(scene, alignment.flows, alignment.mix.sigmoid())
        return borders.restore(made, twice, 0), alignment

    def given(self, n: int, spot: Spot) -> Planes:
        """The user's draft of output frame `n`. If it has no alpha, that is made here."""
        planes = upload(self._keyframes.chunk.drafts[n], self._keyframes.device)
        count = min(len(self._keyframes[key].planes) for key in spot.pair)
        return planes[:count] if len(planes) >= count else planes + self.make(spot)[0][-1:]

    def arrival_at(self, given: Planes, pair: Pair) -> Arrival:
        """Motion as a given draft has it: measured from that to each keyframe."""
        keyframes = self._keyframes
        features = keyframes.describe(keyframes.canvas.picture(given))
        return observed(*(keyframes.measure(features, keyframes.features(key))[0] for key in pair))

    def faithful(self, made: Planes, given: Planes) -> Planes:
        """A given draft is kept wherever the keyframes could not be brought to match it."""
        canvas = self._keyframes.canvas
        miss = halve(halve(canvas.picture(made) - canvas.picture(given))).abs_().sum(1, True)
        return canvas.towards(made, given, (box_blur(miss, 1) * 40 - 0.5).clamp_(0, 1))

    def _paths(self, pair: Pair, follow: bool, view: View = PLAIN) -> Paths:
        if self._linear and not follow:
            return Paths.still(self._keyframes.canvas.size, self._keyframes.device)
        return self._shots.paths(pair, view)
