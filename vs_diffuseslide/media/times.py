"""When each frame of a file is really shown, given what its container says."""

from fractions import Fraction
from itertools import pairwise
from statistics import median_low

from ..errors import Refusal
from ..timeline import undo_rounding

_NO_TIME = -(2**63)
_REACH = 8
"""How many bad stamps in a row are still a glitch."""


def frame_times(
    ticks: list[int], tick: Fraction, rate: Fraction, last: Fraction
) -> tuple[Fraction, list[Fraction]]:
    """When the first frame starts and, counted from then, when each starts and the last ends.

    `rate` and the `last` frame's duration are the container's, and may be nothing or nonsense.
    """
    gaps = [b - a for a, b in pairwise(ticks) if _NO_TIME < a < b]
    if ticks[0] == _NO_TIME or len(gaps) < 0.75 * (len(ticks) - 1):
        # Raw streams and some AVIs have no usable times, only a rate.
        if not rate:
            raise Refusal("it has neither rising timestamps nor a frame rate")
        start = next((n * tick - i / rate for i, n in enumerate(ticks) if n != _NO_TIME), 0)
        return Fraction(start), [n / rate for n in range(len(ticks) + 1)]
    if len(gaps) == len(ticks) - 1:
        times = undo_rounding(ticks, tick, rate)
    else:
        times = [(n - ticks[0]) * tick for n in _mended(ticks, median_low(gaps))]
    return ticks[0] * tick, [*times, times[-1] + _last(times, last, tick, rate)]


def _mended(ticks: list[int], usual: int) -> list[Fraction]:
    """A stamp that is missing, repeated or early is placed evenly between its neighbours."""
    mended = [Fraction(ticks[0])]
    for n in range(1, len(ticks)):
        ahead = enumerate(ticks[n : n + _REACH], 1)
        steps = ((stamp - mended[-1]) / distance for distance, stamp in ahead if stamp > mended[-1])
        step = next(steps, None)
        if step is None and n + _REACH < len(ticks):
            raise Refusal(
                f"its clock starts again at frame {n}, as in joined files: remux it first"
            )
        mended.append(mended[-1] + (step or usual))
    return mended


def _last(times: list[Fraction], stated: Fraction, tick: Fraction, rate: Fraction) -> Fraction:
    """The container's figure, unless it is the usual duration rounded, or too short to be real."""
    gaps = [later - earlier for earlier, later in pairwise(times)]
    if not gaps:
        return stated or 1 / (rate or Fraction(25))
    rounded = abs(stated - gaps[-1]) < min(tick * 2, gaps[-1] / 2)
    return gaps[-1] if rounded or stated < min(gaps) / 2 else stated
