"""The footage that is on the device, and the windows of it that examples are made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...ops.filters import Size, size_of
from .clips import LARGEST, LONGEST, Clip, centre, on_its_side

_GAPS = {2: 0.42, 3: 0.16, 4: 0.26, 6: 0.11, 8: 0.05}
"""The distance in frames between a window's source frames, and its probability."""
_STEPS_EACH = 8
"""If the footage does not all fit, one clip is replaced in this many steps."""


class Window(NamedTuple):
    frames: Sequence[int]
    """Pool indices of the two source frames, their outer neighbours, and the target."""
    t: float
    gaps: tuple[float, float]
    """The time to each neighbour, in units of the pair's own interval. 0 if there is none."""
    size: Size


@dataclass(frozen=True)
class Held:
    """A clip in the pool."""

    start: int
    size: Size
    times: Sequence[int]
    changes: list[float]
    """The mean absolute difference from each frame to the next."""
    runs: list[int]
    """A segment number for each frame. A repeat or a jump starts a new segment."""
    pairs: list[tuple[int, int]]
    weights: list[float]
    """The pairs' cumulative sampling weights, which favour motion."""

    def window(self, before: int, first: int, target: int, second: int, after: int) -> Window:
        """Neighbours may lie outside the clip."""
        times, runs = self.times, self.runs
        span = times[second] - times[first]
        outer = [
            n if 0 <= n < len(runs) and runs[n] == runs[own] else own
            for n, own in ((before, first), (after, second))
        ]
        return Window(
            [self.start + n for n in (first, second, *outer, target)],
            (times[target] - times[first]) / span,
            ((times[first] - times[outer[0]]) / span, (times[outer[1]] - times[second]) / span),
            self.size,
        )


class Pool:
    """What it holds depends only on the seed and the step, so a resumed run finds the same."""

    def __init__(
        self,
        clips: Sequence[Clip],
        seed: str,
        device: torch.device,
        times: Sequence[Sequence[int]] | None = None,
        tile: Size = LARGEST,
        share: float = 1,
    ) -> None:
        """`times` are each clip's frame numbers, if some frames were taken out.

        Clips are cropped to the `tile`, and take this `share` of the memory for footage.
        """
        self._clips, self._times, self._tile = clips, times, tile
        self._order = Random(seed).sample(range(len(clips)), len(clips))
        room = torch.cuda.mem_get_info(device)[1] * 0.4 if device.type == "cuda" else 5e8
        slots = min(len(clips), max(1, int(room * share / (LONGEST * 3 * tile[0] * tile[1]))))
        self.frames = torch.zeros(slots * LONGEST, 3, *tile, dtype=torch.uint8, device=device)
        self._held: list[Held | None] = [None] * slots
        self._oldest = -slots
        self._weights: list[float] = []

    def advance(self, step: int) -> None:
        slots = len(self._held)
        oldest = step // _STEPS_EACH if slots < len(self._clips) else 0
        if oldest != self._oldest:
            for n in range(max(oldest, self._oldest + slots), oldest + slots):
                self._held[n % slots] = self._load(self._order[n % len(self._order)], n % slots)
            self._oldest = oldest
            self._weights = list(accumulate(held.weights[-1] for held in self._held if held))

    def clip(self, rng: Random) -> Held:
        [held] = rng.choices(self._held, cum_weights=self._weights)
        assert held is not None
        return held

    def window(self, rng: Random) -> Window:
        """With evenly spaced source frames."""
        held = self.clip(rng)
        [(first, second)] = rng.choices(held.pairs, cum_weights=held.weights)
        target = rng.randrange(first + 1, second)
        return held.window(2 * first - second, first, target, second, 2 * second - first)

    def _load(self, number: int, slot: int) -> Held:
        clip = centre(on_its_side(self._clips[number]), self._tile)
        count, size = len(clip), size_of(clip)
        device = self.frames.device
        # A small clip is padded by reflection.
        rows, columns = (
            torch.from_numpy(np.pad(np.arange(n), (0, whole - n), "symmetric")).to(device)
            for n, whole in zip(size, self._tile, strict=True)
        )
        own = clip.to(device)
        self.frames[slot * LONGEST :][:count] = own.index_select(2, rows).index_select(3, columns)
        times = self._times[number] if self._times else range(count)
        # Adaptation targets the clip's own motion, and the shortest gap already doubles that.
        gaps, small = {2: 1.0} if self._times else _GAPS, F.avg_pool2d(own[:, :1].float(), 8).cpu()
        return _surveyed(slot * LONGEST, size, times, small, gaps)


def _surveyed(
    start: int, size: Size, times: Sequence[int], small: Tensor, gaps: dict[int, float]
) -> Held:
    change = small.diff(dim=0).abs().mean((1, 2, 3)).numpy() / np.diff(times)
    padded, contrasts = np.pad(change, 1, "reflect"), small.std((1, 2, 3)).tolist()
    least, most = (pick(padded[:-2], padded[2:]) for pick in (np.minimum, np.maximum))
    breaks = (change < 0.25 * least) | (change < 0.05) | (change > 1.7 * most + 0.3)
    runs, changes = [0, *np.cumsum(breaks).tolist()], change.tolist()
    weights = {}
    for gap, odds in gaps.items():
        for first in range(len(small) - gap):
            second, contrast = first + gap, contrasts[first]
            busy = min(sum(changes[first:second]) / gap / (contrast + 1e-3) * 40, 5) ** 0.8
            whole = runs[first] == runs[second] and contrast > 4
            curves = first >= gap and second + gap < len(small)
            weights[first, second] = odds * busy * whole * (1 if curves else 0.35) + 1e-9
    cumulative = list(accumulate(weights.values()))
    return Held(start, size, times, changes, runs, list(weights), cumulative)
