"""Finding repeated, black, corrupt and dropped frames, from thumbnails of a whole clip."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from .duplicates import REPEAT_RATIO, is_repeat

SIZE = (144, 256)
_RUN, _BLACK_RUN = 3, 6  # Frames. A longer run of faults, or of black frames, is deliberate.
_BLACK, _LIT = 0.02, 0.03  # Luma: a black frame's brightest block, and its neighbours' least mean.
_FADING = 0.8  # The ratio of a frame's mean luma to the next one out, at or below which it fades.
_ODD_RATIO, _ODD_FLOOR = 1.5, 0.02  # An outlier block's change: times the usual, plus intensity.
_ODD = 0.32  # The fraction of a window's blocks that are outliers, above that of nearby frames.
_ODD_RUN = 0.3  # Added to that fraction for a run of several frames.
_AROUND = 12  # Frames either side that count as nearby.
_WHOLE_FRAME = 0.6  # The fraction of all blocks that are outliers, above which no seam is needed.
_SEAM = 2.05  # The ratio that `_seam` returns. About 98% of planted faults exceed it.
_SEAM_FLOOR = 0.02  # Intensity, added to both terms of that ratio.
_GREEN = -0.1  # Both chroma values of a green block are below this.
_FLAT = 0.01  # Intensity: the most that a solid patch's pixels spread, in any channel.
_PATCH = (16, 48)  # Pixels: the smallest solid patch.
_ALONE = 3  # Frames either side of a faulty repeat that must hold no other repeat.
_CATCH_UP = 1.15  # The change after a faulty repeat, as a multiple of the mean change around it.
_JUMP = 1.45  # The change across a dropped frame, as a multiple of the largest change around it.
_MOVING = 0.02  # Intensity: the least change in one block across a dropped frame.


class Faults(NamedTuple):
    repeats: list[int]
    """Every frame that repeats the one before amid motion, deliberately or not."""
    bad: dict[int, str]
    """The frames to rebuild, each with its fault: repeat, black or corrupt."""
    jumps: list[int]
    """Frames that come after twice the usual motion, as if one had been dropped. Cuts do too."""


class _Measures(NamedTuple):
    change: NDArray[np.float64]
    """The mean difference from the previous frame, in 8x8 block means. It grows with motion."""
    peak: NDArray[np.float64]
    """The difference from the previous frame in the block where it is largest."""
    level: NDArray[np.float64]
    brightest: NDArray[np.float64]
    outliers: NDArray[np.float64]
    """(run length, first frame): the `_outlier` score."""
    blocky: NDArray[np.float64]
    """(run length, first frame): whether the outliers look like decoding damage."""
    green: NDArray[np.float64]
    """(run length, first frame): whether they include a solid green patch."""


def _apart(first: Tensor, second: Tensor) -> Tensor:
    """The mean absolute difference in each 8x8 block, summed over channels."""
    return F.avg_pool2d((first - second).abs().sum(1, True), 8)


def _outlier(frames: list[Tensor]) -> tuple[float, bool, bool]:
    """The largest fraction of outlier blocks in a window, and if they are damage, and green.

    `frames` is a run with two more either side. A block is an outlier if it changes far more into
    and out of the run than across it or beside it. Damage fills the frame or has a seam.
    """
    earlier, before, *run, after, later = frames
    usual = _apart(before, after).maximum(_apart(earlier, before)).maximum(_apart(after, later))
    change = _apart(before, run[0]).minimum(_apart(run[-1], after))
    odd = (change > _ODD_RATIO * usual + _ODD_FLOOR).float()
    score = max(float(F.avg_pool2d(odd, shape, 1).max()) for shape in ((4, 8), (2, 20)))
    whole = float(odd.mean()) > _WHOLE_FRAME
    blocky = score > _ODD and (whole or _seam(before, run[0], after) > _SEAM)
    return score, blocky, blocky and all(_has_green_patch(frame, odd) for frame in run)


def _has_green_patch(frame: Tensor, odd: Tensor) -> bool:
    """Whether outlier blocks form a patch of one flat green, as a decoder's empty buffer shows."""
    highest, lowest = (sign * F.max_pool2d(sign * frame, _PATCH, 8) for sign in (1, -1))
    flat = (highest - lowest).amax(1) < _FLAT
    green = highest[:, 1:].amax(1) < _GREEN
    all_odd = F.avg_pool2d(odd, (_PATCH[0] // 8, _PATCH[1] // 8), 1)[:, 0] == 1
    return bool((flat & green & all_odd).any())


def _seam(before: Tensor, frame: Tensor, after: Tensor) -> float:
    """The sharpest horizontal edge in a frame's difference from both neighbours, as a ratio.

    Damage starts along a row of blocks. A wing or a flash has a soft or ragged outline.
    """
    own = torch.minimum(*((frame - x).abs().sum(1, True) for x in (before, after)))
    rows = (F.avg_pool2d(own, (1, 8)) + _SEAM_FLOOR).log()
    # It must run along three quarters of seven blocks.
    steps = (rows[..., 2:, :] - rows[..., :-2, :]).unfold(3, 7, 1)
    return float(torch.cat([steps, -steps]).quantile(0.25, -1).max().exp())


def _measure(pictures: Iterable[Tensor]) -> _Measures:
    recent: list[Tensor] = []
    rows: list[list[float]] = []

    def score(picture: Tensor, end: int) -> None:
        """Append the picture of frame `end`, and score the runs that end two frames earlier."""
        recent[:] = [*(recent or [picture])[-_RUN - 3 :], picture]
        for run in range(1, len(recent) - 3):
            rows[end - 1 - run][3 + run :: _RUN] = _outlier(recent[-run - 4 :])

    for n, picture in enumerate(pictures):
        last, blocks = recent[-1] if recent else picture, F.avg_pool2d(picture[:, :1], 8)
        change, peak = F.avg_pool2d(picture - last, 8).abs().mean(), _apart(picture, last).max()
        rows.append([float(x) for x in (change, peak, blocks.mean(), blocks.max())])
        rows[-1] += [0.0] * 3 * _RUN
        score(picture, n)
    score(recent[-1], len(rows))
    table = np.array(rows).T
    return _Measures(table[0], table[1], table[2], table[3], *np.split(table[4:], 3))


def find_faults(pictures: Iterable[Tensor]) -> Faults:
    """Each picture is (1, 3, *SIZE): luma from black at 0 to white at 1, and chroma."""
    found = _measure(pictures)
    count, bad = len(found.change), dict[int, str]()
    for first, stop in _runs(found.brightest < _BLACK):
        # A fade grows dark first.
        sides = [
            found.level[[near, min(max(far, 0), count - 1)]]
            for near, far in ((first - 1, first - 2), (stop % count, stop + 1))
        ]
        brief = first > 0 and stop < count and stop - first <= _BLACK_RUN
        if brief and all(near > max(_FADING * far, _LIT) for near, far in sides):
            bad |= dict.fromkeys(range(first, stop), "black")
    while corrupt := _corrupt(found, set(bad)) - bad.keys():
        bad |= dict.fromkeys(corrupt, "corrupt")
    busiest = [found.peak[max(n - _RUN, 0) : n + _RUN + 1].max() for n in range(count)]
    repeated = np.array([is_repeat(own, [busiest[n]]) for n, own in enumerate(found.peak)])
    repeated[0] = False
    for first, stop in _runs(repeated):
        # Animation on twos, a pulldown and a pause repeat frames too, but do not jump to catch up.
        nearby = [*repeated[max(first - _ALONE, 0) : first], *repeated[stop : stop + _ALONE]]
        if not any(nearby) and first > 1 and stop < count - 1 and stop - first <= _RUN:
            before, jump, after = found.change[[first - 1, stop, stop + 1]]
            motion = min(found.peak[[first - 1, stop + 1]])
            least, most = _CATCH_UP * (before + after) / 2, (stop - first + 2) * max(before, after)
            if found.peak[first:stop].max() < motion / REPEAT_RATIO and least < jump < most:
                bad |= {n: bad.get(n, "repeat") for n in range(first, stop)}
    jumps = [
        n
        for n in range(3, count - 2)
        if not any(k in bad or repeated[k] for k in range(n - 2, n + 3))
        and found.peak[n] > _MOVING
        and found.change[n] > _JUMP * found.change[[n - 2, n - 1, n + 1, n + 2]].max()
    ]
    repeats = [n for n in np.flatnonzero(repeated).tolist() if bad.get(n, "repeat") == "repeat"]
    return Faults(repeats, dict(sorted(bad.items())), jumps)


def _corrupt(found: _Measures, known: set[int]) -> set[int]:
    """Frames whose damage stands out from their surroundings, apart from the `known` faults.

    Flicker and fast motion give outliers repeatedly. A known fault is neither, and hides no other.
    """
    corrupt = set[int]()
    for run, scores in enumerate(found.outliers, 1):
        every = range(len(scores))
        for first in np.flatnonzero(found.blocky[run - 1]).tolist():
            earlier, later = every[: max(first - run, 0)], every[first + run + 1 :]
            nearby, frames = [*earlier[-_AROUND:], *later[:_AROUND]], range(first, first + run)
            # Right beside a known fault, more outliers are more likely to be one burst of motion.
            explained = set() if known & {first - 1, frames.stop} else known
            around = [scores[n] for n in nearby if explained.isdisjoint(range(n, n + run))]
            stands_out = scores[first] - sorted([0, 0, *around])[-2] > _ODD + _ODD_RUN * (run > 1)
            lit = found.brightest[frames].min() >= _BLACK
            if lit and (stands_out or found.green[run - 1, first]):
                corrupt.update(frames)
    return corrupt


def _runs(flags: NDArray[np.bool_]) -> list[list[int]]:
    """The [start, stop) of each run of true flags."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
