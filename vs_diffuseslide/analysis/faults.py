"""Finding repeated, black, corrupt and dropped frames, from small pictures of a whole clip."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from .duplicates import is_repeat

SIZE = (144, 256)
_RUN, _BLACK_RUN = 3, 6
"""The most frames in a row that are a fault, and not meant."""
_ODD, _AROUND = 0.32, 12
"""How far a corrupt frame's score stands out, and from how many frames either side."""
_SEAM = 2.05
"""The least `_seam` of damage. About 98% of planted faults exceed it."""


class Faults(NamedTuple):
    repeats: list[int]
    """Every frame that repeats the one before, amid motion, whether or not that is meant."""
    bad: dict[int, str]
    """Those to rebuild, each a repeat, black or corrupt."""
    jumps: list[int]
    """Frames that come after twice the usual motion, as if one had been dropped. Cuts do too."""


class _Measures(NamedTuple):
    change: NDArray[np.float64]
    """From the frame before: the mean, of blurred pictures, which grows with the distance."""
    peak: NDArray[np.float64]
    """The same, in the block where it is largest."""
    level: NDArray[np.float64]
    brightest: NDArray[np.float64]
    outliers: NDArray[np.float64]
    """For each length of run, and each first frame: the `_outlier` score."""
    blocky: NDArray[np.float64]
    """Likewise, whether that part has the outline of damage."""


def _apart(first: Tensor, second: Tensor) -> Tensor:
    """In each 8x8 block."""
    return F.avg_pool2d((first - second).abs().sum(1, True), 8)


def _outlier(frames: list[Tensor]) -> tuple[float, bool]:
    """Of a run with two frames either side: the share of a patch or a slice that does not belong.

    There, going into the run and out of it both change far more than skipping it does, and more
    than the frames before and after it do. It is blocky if it fills the frame or has a seam.
    """
    earlier, before, *run, after, later = frames
    usual = _apart(before, after).maximum(_apart(earlier, before)).maximum(_apart(after, later))
    odd = (_apart(before, run[0]).minimum(_apart(run[-1], after)) > 1.5 * usual + 0.02).float()
    score = max(float(F.avg_pool2d(odd, shape, 1).max()) for shape in ((4, 8), (2, 20)))
    return score, score > _ODD and (float(odd.mean()) > 0.6 or _seam(before, run[0], after) > _SEAM)


def _seam(before: Tensor, frame: Tensor, after: Tensor) -> float:
    """The steepest step, as a ratio, in its difference from both neighbours down the rows.

    Damage starts along a row of blocks. A wing or a flash has a soft or ragged outline.
    """
    own = torch.minimum(*((frame - x).abs().sum(1, True) for x in (before, after)))
    rows = (F.avg_pool2d(own, (1, 8)) + 0.02).log()
    # It must run along three quarters of seven blocks.
    steps = (rows[..., 2:, :] - rows[..., :-2, :]).unfold(3, 7, 1)
    return float(torch.cat([steps, -steps]).quantile(0.25, -1).max().exp())


def _measure(pictures: Iterable[Tensor]) -> _Measures:
    recent: list[Tensor] = []
    rows: list[list[float]] = []

    def score(picture: Tensor, end: int) -> None:
        """The runs that end two frames before frame `end`, which this is."""
        recent[:] = [*(recent or [picture])[-_RUN - 3 :], picture]
        for run in range(1, len(recent) - 3):
            rows[end - 1 - run][3 + run :: _RUN] = _outlier(recent[-run - 4 :])

    for n, picture in enumerate(pictures):
        last, blocks = recent[-1] if recent else picture, F.avg_pool2d(picture[:, :1], 8)
        change, peak = F.avg_pool2d(picture - last, 8).abs().mean(), _apart(picture, last).max()
        rows.append([float(x) for x in (change, peak, blocks.mean(), blocks.max())])
        rows[-1] += [0.0] * 2 * _RUN
        score(picture, n)
    score(recent[-1], len(rows))
    table = np.array(rows).T
    return _Measures(table[0], table[1], table[2], table[3], *np.split(table[4:], 2))


def find_faults(pictures: Iterable[Tensor]) -> Faults:
    """Each is (1, 3, *SIZE): luma from black at 0 to white at 1, and chroma."""
    found = _measure(pictures)
    count, bad = len(found.change), dict[int, str]()
    for first, stop in _runs(found.brightest < 0.02):
        # A fade grows dark first.
        sides = [
            found.level[[near, min(max(far, 0), count - 1)]]
            for near, far in ((first - 1, first - 2), (stop % count, stop + 1))
        ]
        if (
            first
            and stop < count
            and stop - first <= _BLACK_RUN
            and all(a > max(0.8 * b, 0.03) for a, b in sides)
        ):
            bad |= dict.fromkeys(range(first, stop), "black")
    for run, scores in reversed(list(enumerate(found.outliers, 1))):
        for first in np.flatnonzero(found.blocky[run - 1]).tolist():
            # Something that flickers or races about does this again and again.
            earlier, later = scores[: max(first - run, 0)], scores[first + run + 1 :]
            around = [0, 0, *earlier[-_AROUND:], *later[:_AROUND]]
            frames = range(first, first + run)
            stands_out = scores[first] - sorted(around)[-2] > _ODD + 0.3 * (run > 1)
            if stands_out and found.brightest[frames].min() >= 0.02:
                bad |= dict.fromkeys(frames, "corrupt")
    busiest = np.array([found.peak[max(n - _RUN, 0) : n + _RUN + 1].max() for n in range(count)])
    repeated = np.array(
        [is_repeat(own, [most]) for own, most in zip(found.peak, busiest, strict=True)]
    )
    repeated[0] = False
    for first, stop in _runs(repeated):
        # Animation on twos, a pulldown and a pause repeat frames too, but do not jump to catch up.
        alone = (
            not repeated[max(first - 3, 0) : first].any() and not repeated[stop : stop + 3].any()
        )
        if alone and first > 1 and stop < count - 1 and stop - first <= _RUN:
            before, jump, after = found.change[[first - 1, stop, stop + 1]]
            moving = found.peak[first:stop].max() < min(found.peak[[first - 1, stop + 1]]) / 4
            if moving and 1.15 * (before + after) / 2 < jump < (stop - first + 2) * max(
                before, after
            ):
                bad |= {n: bad.get(n, "repeat") for n in range(first, stop)}
    jumps = [
        n
        for n in range(3, count - 2)
        if not any(k in bad or repeated[k] for k in range(n - 2, n + 3))
        and found.peak[n] > 0.02
        and found.change[n] > 1.45 * found.change[[n - 2, n - 1, n + 1, n + 2]].max()
    ]
    repeats = [n for n in np.flatnonzero(repeated).tolist() if bad.get(n, "repeat") == "repeat"]
    return Faults(repeats, dict(sorted(bad.items())), jumps)


def _runs(flags: NDArray[np.bool_]) -> list[list[int]]:
    """The start and the stop of each."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
