"""Deciding whether a break in the motion is a cut."""

from collections.abc import Callable, Iterable

from ..analysis import cuts
from ..memo import Memo
from .sources import Pair
from .stage_cache import StageCache

type Onward = Callable[[int, int], Iterable[int]]
"""The next few source frames from one, in a direction."""


class Detector:
    """Its answers make the host wait for the device, so a chunk is begun as if all were no."""

    def __init__(self, motion: StageCache, memory: int) -> None:
        self._motion, self._known = motion, Memo[Pair, bool](memory)
        self.assumed: list[Pair] | None = None
        """If this is a list, pairs that are not yet known are put in it and taken for no cut."""

    def is_cut(self, pair: Pair, onward: Onward) -> bool:
        if self.assumed is not None and pair not in self._known:
            self.assumed.append(pair)
            return False
        return self._known.get(
            pair, lambda: self._motion.breaks(pair) and not self._effect(pair, onward)
        )

    def _effect(self, pair: Pair, onward: Onward) -> bool:
        """Whether a break is only a whip pan, a fade, a dissolve or a flash."""
        picture = self._motion.picture
        if cuts.is_whip(*map(picture, pair)):
            return True
        for (near, far), step in ((pair, 1), (pair[::-1], -1)):
            beyond = list(onward(far, step))
            if beyond:
                three = picture(near), picture(far), picture(beyond[0])
                if cuts.is_gradual(*three) or cuts.starts_whip(*three):
                    return True
            for index in beyond:
                lit = all(cuts.is_lit(picture(dim), picture(far)) for dim in (near, index))
                if lit and not self._motion.breaks(Pair(*sorted((near, index)))):
                    return True
        return False
