"""Deciding whether a break in the motion is a cut."""

from collections.abc import Callable, Iterable

from ..analysis import cuts
from .sources import Pair
from .stage_cache import BatchContext

type Onward = Callable[[int, int], Iterable[int]]
"""From a source index and a direction, 1 or -1, to the next few source frames."""


def is_cut(batch: BatchContext, pair: Pair, onward: Onward) -> bool:
    if batch.speculative and pair not in batch.cache.cuts:
        batch.assumed.append(pair)
        return False
    return batch.cache.cuts.get(
        pair, lambda: batch.breaks(pair) and not _is_effect(batch, pair, onward)
    )


def _is_effect(batch: BatchContext, pair: Pair, onward: Onward) -> bool:
    """Whether a break is only a whip pan, a fade, a dissolve or a flash."""
    picture = batch.picture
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
            if lit and not batch.breaks(Pair(*sorted((near, index)))):
                return True
    return False
