"""Telling, section by section, how the fields of a video's frames belong together.

Flags lie, so it is judged from the picture. FFmpeg's `idet` measures the same differences, but its
verdict cannot tell interlaced video from whole pictures that straddle two frames.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Evidence(NamedTuple):
    """Mean squares, in 8-bit levels.

    The first three are the combing of two fields woven together.
    """

    own: float = 0
    top_with_last_bottom: float = 0
    bottom_with_last_top: float = 0
    top_change: float = 0
    bottom_change: float = 0


class Reconstruction(NamedTuple):
    frame: int
    how: str
    """whole; woven, from its first field and the frame before's second; first, or second, field."""
    bottom_first: bool = False


class _State(NamedTuple):
    scan: str
    phase: int
    bottom_first: bool


_CADENCES = {
    "progressive": "P", "interlaced": "I", "shifted": "S", "telecine": "PPDSR", "2:3:3:2": "PPDRP",
}  # fmt: skip
"""A frame is Progressive, Interlaced, or Shifted by a field. Pulldown adds a shifted frame whose
first field is a Duplicate, and a whole frame whose second field is a Repeat."""
_FILM_SHIFTS = (Fraction(0), Fraction(1, 4), Fraction(0), Fraction(-1, 2), Fraction(-1, 4))
"""From each frame's time to its picture's, in frames."""
_STATES = [
    _State(scan, phase, order)
    for scan, cadence in _CADENCES.items()
    for order in (False, True)[: 1 + (scan != "progressive")]
    for phase in range(len(cadence))
]
_SWITCH = 3.0
"""The cost of a new section. The most that one frame can cost is 1.5."""
_NOISE = 0.05
_FIELD = Fraction(1001, 60000)
_NOTICES = {
    "interlaced": "interlaced, so each field is made a frame first",
    "telecine": "telecined film, so its own frames are recovered first",
    "shifted": "progressive with its fields shifted, so they are matched first",
}


def evidence(before: NDArray[np.float32], now: NDArray[np.float32]) -> Evidence:
    def combing(top: NDArray[np.float32], bottom: NDArray[np.float32]) -> float:
        """How far lines lie outside the range of their two neighbours."""
        down, up = top - bottom, top[1:] - bottom[:-1]
        return float(np.maximum(down[:-1] * up, 0).mean() + np.maximum(down[1:] * up, 0).mean()) / 2

    top, bottom, last_top, last_bottom = now[::2], now[1::2], before[::2], before[1::2]
    return Evidence(
        combing(top, bottom),
        combing(top, last_bottom),
        combing(last_top, bottom),
        float(np.square(top - last_top).mean()),
        float(np.square(bottom - last_bottom).mean()),
    )


class Scan:
    """A video's progressive pictures, and when each starts and the last one ends."""

    def __init__(
        self,
        measures: Sequence[float],
        flagged: Sequence[int],
        fields: Sequence[int],
        times: Sequence[Fraction],
        bottom_first: bool,
        forced: str | None,
    ) -> None:
        """`bottom_first` is what the stream says. `fields` counts those that each frame lasts."""
        self._logs = np.log(np.reshape(measures, (-1, 5)) + _NOISE)
        rate = 1 / median_low(b - a for a, b in pairwise(times))
        scans = [forced] if forced else _possible(float(rate), any(flagged))
        states = [state for state in _STATES if state.scan in scans]
        costs = np.stack([self._costs(state, flagged, bottom_first) for state in states], 1)
        # After these, frames were dropped.
        gaps = [(b - a) * rate > 1.75 for a, b in pairwise(times)]
        path = _cheapest(states, costs, fields, gaps)
        self.notices = _notices(path, flagged, forced)
        self.pictures: list[Reconstruction] = []
        self.times: list[Fraction] = []
        times = _without_flagged_pulldown(times)
        for n, state in enumerate(path):
            length = (
                1 / rate if gaps[n] and state.scan != "progressive" else times[n + 1] - times[n]
            )
            for picture, start, lasts in self._pictures(n, state, fields[n]):
                if not self.times or times[n] + start * length > self.times[-1]:
                    self.pictures.append(picture)
                    self.times.append(times[n] + start * length)
                    end = self.times[-1] + lasts * length
        if not self.pictures:
            self.pictures, self.times, end = [Reconstruction(0, "whole")], [times[0]], times[-1]
        self.times.append(end)

    def _costs(
        self, state: _State, flagged: Sequence[int], bottom_first: bool
    ) -> NDArray[np.float64]:
        """How far each frame breaks the rule that fields further apart in time comb more."""
        own, near, far, first, second = self._logs.T[[0, 2, 1, 4, 3] if state.bottom_first else ...]
        equal, repeat = np.abs(first - second), first - second
        straddles = np.maximum((far + near) / 2 - own, 0) + np.maximum(near - far, 0)
        adjacent = np.abs(own - near) + np.maximum(near - far, 0)
        terms = {
            "P": (np.abs(near - far), equal),
            "I": (adjacent, equal),
            "S": (straddles, equal),
            "D": (straddles, repeat),
            "R": (adjacent, -repeat),
        }[_CADENCES[state.scan][state.phase]]
        excess = sum(np.maximum(term - _NOISE, 0) for term in terms)
        broken = excess / (1 + excess / 1.5)
        # Flags decide what the picture leaves open. A progressive flag is the more often right.
        as_flagged = state.scan == "interlaced" and state.bottom_first == bottom_first
        return broken + np.where(
            flagged, 0.002 * (not as_flagged), 0.1 * (state.scan != "progressive")
        )

    def _pictures(
        self, n: int, state: _State, fields: int
    ) -> list[tuple[Reconstruction, Fraction, Fraction]]:
        """Each with its start and its length, as shares of the frame's."""
        kind, order = _CADENCES[state.scan][state.phase], state.bottom_first
        if kind == "I":
            field = Fraction(1, fields)
            first, second = Reconstruction(n, "first", order), Reconstruction(n, "second", order)
            return [(first, Fraction(0), field), (second, field, 1 - field)]
        if kind == "D":
            return []
        film = len(_CADENCES[state.scan]) > 1
        how = "woven" if kind == "S" else "whole"
        if (kind == "S" and not n) or (
            state.scan != "progressive" and self._orphan(n, kind, order)
        ):
            how = "first"
        start = _FILM_SHIFTS[state.phase] if film else Fraction(-(kind == "S"), 2)
        return [(Reconstruction(n, how, order), start, Fraction(5, 4) if film else Fraction(1))]

    def _orphan(self, n: int, kind: str, bottom_first: bool) -> bool:
        """An edit can leave a field without its partner.

        The match then combs as none nearby does.
        """
        nearby = self._logs[max(n - 3, 1) : n + 4, :3].min(1)
        combing = self._logs[n, 1 + bottom_first if kind == "S" else 0]
        return len(nearby) > 2 and bool(combing > np.sort(nearby)[-2] + 1)


def _possible(rate: float, flagged: bool) -> list[str]:
    if not (flagged or 24.9 < rate < 30.1):
        return ["progressive"]
    return list(_CADENCES)[: 5 if abs(rate - 30) < 0.1 else 3]


def _cheapest(
    states: list[_State], costs: NDArray[np.float64], fields: Sequence[int], gaps: Sequence[bool]
) -> list[_State]:
    """Viterbi. Within a section, a cadence advances by one phase for each frame."""
    if len(states) == 1:
        return states * len(costs)
    before = [s._replace(phase=(s.phase - 1) % len(_CADENCES[s.scan])) for s in states]
    # A frame of three fields swaps the order of those that follow.
    swapped = [s._replace(bottom_first=s.bottom_first != (s.scan == "interlaced")) for s in before]
    links = [np.array([states.index(s) for s in each]) for each in (before, swapped)]
    interlaced = np.array([state.scan == "interlaced" for state in states])
    total, came = np.zeros(len(states)), np.zeros(costs.shape, np.int8)
    for n, cost in enumerate(costs):
        link, best = links[n and fields[n - 1] % 2], total.argmin()
        switched = total[best] + (_SWITCH / 10 if n and gaps[n - 1] else _SWITCH)
        stays = total[link] <= switched
        plain = np.where(stays, total[link], switched) + cost
        # Where only the field order changes, a frame's evidence spans both, and fits neither.
        flipped = np.where(interlaced, total[links[1]] + _SWITCH, np.inf)
        came[n] = np.where(flipped < plain, links[1], np.where(stays, link, best))
        total = np.minimum(plain, flipped)
    path = [int(total.argmin())]
    for row in came[:0:-1]:
        path.append(int(row[path[-1]]))
    return [states[i] for i in reversed(path)]


def _notices(path: list[_State], flagged: Sequence[int], forced: str | None) -> list[str]:
    scans = [state.scan.replace("2:3:3:2", "telecine") for state in path]
    notices = []
    for scan, text in _NOTICES.items():
        if share := scans.count(scan) / len(scans):
            which = "it" if share == 1 else f"{max(share, 0.01):.0%} of it"
            notices.append(
                f"{which} is {text}" + ". If it is not, give --scan progressive" * (not forced)
            )
    if not forced and any(
        flag and scan == "progressive" for flag, scan in zip(flagged, scans, strict=True)
    ):
        notices.append(
            "frames that are flagged as interlaced but are whole pictures are kept whole"
        )
    return notices


def _without_flagged_pulldown(times: Sequence[Fraction]) -> list[Fraction]:
    """On a DVD, film's frames are whole, but are timed to last two fields and three in turn."""
    lengths = (float((b - a) / _FIELD) for a, b in pairwise(times))
    fields = [round(n) if abs(n - round(n)) < 0.1 else 0 for n in lengths]
    even, start = list(times), 0
    for stop in range(1, len(times)):
        if stop == len(fields) or {fields[stop - 1], fields[stop]} != {2, 3}:
            if stop - start > 8:
                # Containers often misstate the very last frame's length.
                last = len(fields) if stop >= len(fields) - 1 else stop - 1
                even[start : last + 1] = [
                    times[start] + n * _FIELD * 5 / 2 for n in range(last + 1 - start)
                ]
            start = stop
    return even
