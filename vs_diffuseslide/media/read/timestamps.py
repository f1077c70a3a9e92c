"""Recovers each frame's presentation time from the container's timestamps."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate, pairwise
from statistics import median_low
from typing import NamedTuple

from ...errors import Refusal
from ...timeline import undo_rounding
from ...timeline.rates import MATROSKA_TICK

_LOOKAHEAD = 8
"""The longest run of bad timestamps that is repaired as a glitch."""
_JUMP = 10
"""In MPEG-TS or MPEG-PS, a jump of more seconds than this is a discontinuity, not a pause."""


class Times(NamedTuple):
    start: Fraction
    """The first frame's timestamp, on the clock that the file's other tracks share."""
    starts: list[Fraction]
    """Each frame's start, and then the last frame's end, relative to `start`."""
    splices: list[Fraction]
    """For each timestamp discontinuity, as in joined files, the offset to add from there on."""


def frame_times(
    ticks: Sequence[int | None],
    fields: Sequence[int],
    time_base: Fraction,
    rate: Fraction,
    last: Fraction,
    broadcast: bool,
) -> Times:
    """`rate` and the `last` frame's duration are the container's, and may be nonsense."""
    known = [(n, pts) for n, pts in enumerate(ticks) if pts is not None]
    gaps = [
        b - a if j == i + 1 else Fraction(b - a, j - i)
        for (i, a), (j, b) in pairwise(known)
        if a < b
    ]
    if not known or len(gaps) < 0.75 * (len(known) - 1) or (not gaps and len(ticks) > 1):
        # Raw streams and some AVIs have no usable timestamps, only a frame rate.
        if not rate:
            raise Refusal("it has neither rising timestamps nor a frame rate")
        elapsed = [Fraction(n, 2) for n in accumulate(fields, initial=0)]
        start = known[0][1] * time_base - elapsed[known[0][0]] / rate if known else Fraction(0)
        return Times(start, [n / rate for n in elapsed], [])
    median, jump = Fraction(median_low(gaps or [1])), _JUMP / time_base if broadcast else None
    repaired: Sequence[int | Fraction] = [pts for _, pts in known]
    splices: list[Fraction] = []
    if len(gaps) < len(ticks) - 1 or (jump and max(gaps, default=0) >= jump):
        repaired, splices = _repair(ticks, known, median, jump)
    step = median * time_base
    if len(set(gaps)) == 1 and len(gaps) == len(ticks) - 1 and step.numerator in (1, 1001):
        times = [n * step for n in range(len(ticks))]  # A standard rate, stored exactly.
    elif all(pts.denominator == 1 for pts in repaired):
        times = undo_rounding([int(pts) for pts in repaired], time_base, rate)
    else:
        times = [(pts - repaired[0]) * time_base for pts in repaired]
    times.append(times[-1] + _final_duration(times, last, time_base, rate))
    return Times(repaired[0] * time_base, times, [offset * time_base for offset in splices])


def _repair(
    ticks: Sequence[int | None],
    known: list[tuple[int, int]],
    median: Fraction,
    jump: Fraction | None,
) -> tuple[list[Fraction], list[Fraction]]:
    """Interpolate missing, repeated or out-of-order timestamps. Also return the splice offsets."""
    repaired, offsets = [known[0][1] - known[0][0] * median], [Fraction(0)]
    upcoming = 0
    for n in range(1, len(ticks)):
        while upcoming < len(known) and known[upcoming][0] < n:
            upcoming += 1
        ahead = [
            (at - n + 1, pts + offsets[-1] - repaired[-1])
            for at, pts in known[upcoming : upcoming + _LOOKAHEAD]
        ]
        # Skip a single late outlier, which would make all the timestamps after it seem early.
        if len(ahead) > 2 and ahead[0][1] > ahead[2][1] > ahead[1][1] > 0:
            del ahead[0]
        steps = (gap / frames for frames, gap in ahead if 0 < gap < (jump or gap + 1))
        step = next(steps, None)
        goes_back = len(ahead) > 2 and ahead[0][1] < ahead[1][1] < 0
        if ticks[n] is not None and (goes_back or (step is None and len(ahead) > 2)):
            offsets.append(offsets[-1] + median * ahead[0][0] - ahead[0][1])
            step = median
        repaired.append(repaired[-1] + (step or median))
    return repaired, offsets[1:]


def _final_duration(
    times: list[Fraction], stated: Fraction, time_base: Fraction, rate: Fraction
) -> Fraction:
    """The stated duration, or the previous frame's if `stated` merely rounds it or is too short."""
    if len(times) == 1:
        return stated if stated > 0 else 1 / (rate or Fraction(25))
    gap = times[-1] - times[-2]
    rounded = abs(stated - gap) < min(max(time_base * 2, MATROSKA_TICK), gap / 2)
    return gap if rounded or all(stated <= (b - a) * 0.6 for a, b in pairwise(times)) else stated


class SpliceOffsets:
    """Applies the video's discontinuity offsets to another track's timestamps, given in order."""

    def __init__(self, splices: Sequence[Fraction]) -> None:
        self._offset, self._later = 0.0, [float(offset) for offset in reversed(splices)]

    def __call__(self, time: float, expected: float) -> float:
        def error(offset: float) -> float:
            return abs(time + offset - expected)

        while self._later and error(self._later[-1]) < error(self._offset):
            self._offset = self._later.pop()
        return time + self._offset
