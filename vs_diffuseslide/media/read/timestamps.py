"""When each frame of a file is really shown, given what its container says."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate, pairwise
from statistics import median_low
from typing import NamedTuple

from ...errors import Refusal
from ...timeline import undo_rounding
from ...timeline.rates import MATROSKA_TICK

_REACH = 8
"""How many bad stamps in a row are still a glitch."""
_JUMP = 10
"""In a broadcast stream, a leap of more seconds than this is a new clock and not a pause."""


class Times(NamedTuple):
    start: Fraction
    """The first frame's, on the clock that the file's other tracks share."""
    starts: list[Fraction]
    """Counted from then: when each frame starts, and the last one ends."""
    splices: list[Fraction]
    """Wherever the clock starts anew, as in joined files, what has to be added to it from there."""


def frame_times(
    ticks: Sequence[int | None],
    fields: Sequence[int],
    tick: Fraction,
    rate: Fraction,
    last: Fraction,
    broadcast: bool,
) -> Times:
    """`rate` and the `last` frame's duration are the container's, and may be nonsense."""
    elapsed = [Fraction(n, 2) for n in accumulate(fields, initial=0)]
    known = [(n, stamp) for n, stamp in enumerate(ticks) if stamp is not None]
    gaps = [Fraction(b - a, j - i) for (i, a), (j, b) in pairwise(known) if a < b]
    if not known or len(gaps) < 0.75 * (len(known) - 1) or (not gaps and len(ticks) > 1):
        # Raw streams and some AVIs have no usable times, only a rate.
        if not rate:
            raise Refusal("it has neither rising timestamps nor a frame rate")
        start = known[0][1] * tick - elapsed[known[0][0]] / rate if known else Fraction(0)
        return Times(start, [n / rate for n in elapsed], [])
    usual = median_low(gaps) if gaps else Fraction(1)
    mended, splices = _mended(ticks, known, usual, _JUMP / tick if broadcast else None)
    if all(stamp.denominator == 1 for stamp in mended):
        times = undo_rounding([int(stamp) for stamp in mended], tick, rate)
    else:
        times = [(stamp - mended[0]) * tick for stamp in mended]
    times.append(times[-1] + _last(times, last, tick, rate))
    return Times(mended[0] * tick, times, [offset * tick for offset in splices])


def _mended(
    ticks: Sequence[int | None],
    known: list[tuple[int, int]],
    usual: Fraction,
    jump: Fraction | None,
) -> tuple[list[Fraction], list[Fraction]]:
    """A stamp that is missing, repeated or out of order is placed evenly between its neighbours."""
    mended, offsets = [known[0][1] - known[0][0] * usual], [Fraction(0)]
    upcoming = 0
    for n in range(1, len(ticks)):
        while upcoming < len(known) and known[upcoming][0] < n:
            upcoming += 1
        ahead = [
            (at - n + 1, stamp + offsets[-1] - mended[-1])
            for at, stamp in known[upcoming : upcoming + _REACH]
        ]
        # One stamp that is too late would otherwise make all that follow it seem early.
        if len(ahead) > 2 and ahead[0][1] > ahead[2][1] > ahead[1][1] > 0:
            del ahead[0]
        steps = (gap / frames for frames, gap in ahead if 0 < gap < (jump or gap + 1))
        step = next(steps, None)
        goes_back = len(ahead) > 2 and ahead[0][1] < ahead[1][1] < 0
        if ticks[n] is not None and (goes_back or (step is None and len(ahead) > 2)):
            offsets.append(offsets[-1] + usual * ahead[0][0] - ahead[0][1])
            step = usual
        mended.append(mended[-1] + (step or usual))
    return mended, offsets[1:]


def _last(times: list[Fraction], stated: Fraction, tick: Fraction, rate: Fraction) -> Fraction:
    """The container's figure, unless it is the usual duration rounded, or too short to be real."""
    gaps = [later - earlier for earlier, later in pairwise(times)]
    if not gaps:
        return stated if stated > 0 else 1 / (rate or Fraction(25))
    rounded = abs(stated - gaps[-1]) < min(max(tick * 2, MATROSKA_TICK), gaps[-1] / 2)
    return gaps[-1] if rounded or stated <= min(gaps) * 0.6 else stated


class Spliced:
    """Puts another track's times, taken in order, on the picture's unbroken clock."""

    def __init__(self, splices: Sequence[Fraction]) -> None:
        self._offset, self._later = 0.0, [float(offset) for offset in reversed(splices)]

    def __call__(self, time: float, expected: float) -> float:
        while self._later and abs(time + self._later[-1] - expected) < abs(
            time + self._offset - expected
        ):
            self._offset = self._later.pop()
        return time + self._offset
