"""Classifies each section of a video as progressive, interlaced, field-shifted or telecined.

Interlace flags are unreliable, so this measures combing. FFmpeg's `idet` measures the same
differences, but cannot tell interlaced video from progressive video shifted by one field.
"""

from collections import deque
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...timeline.gaps import Gaps


class FieldMetrics(NamedTuple):
    """Mean squares in 8-bit levels: combing of three field matches, then each field's change."""

    own: float = 0
    top_with_last_bottom: float = 0
    bottom_with_last_top: float = 0
    top_change: float = 0
    bottom_change: float = 0


class Reconstruction(NamedTuple):
    frame: int
    method: str
    """One of whole, woven (first field + previous frame's second), first or second (one field)."""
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
"""For each pulldown phase, the film frame's time minus the video frame's, in video frames."""
_STATES = [
    _State(scan, phase, order)
    for scan, cadence in _CADENCES.items()
    for order in (False, True)[: 1 + (scan != "progressive")]
    for phase in range(len(cadence))
]
_SWITCH_COST = 3.0
"""The cost of starting a new section. One frame costs at most 1.5."""
_NOISE = 0.05
_PROGRESSIVE_PRIOR = 0.1
"""What any other scan type costs for a frame that is flagged as progressive."""
_BETTER, _FAR_BETTER, _EVEN = 0.35, 3.0, 0.1
"""Log ratios: two of one field match's combing to another's, and one of the two fields' changes."""
_FIELD = Fraction(1001, 60000)
_NOTICES = {
    "interlaced": "interlaced, so each field is made a frame first",
    "telecine": "telecined film, so its own frames are recovered first",
    "shifted": "progressive with its fields shifted, so they are matched first",
}


def field_metrics(before: NDArray[np.float32], now: NDArray[np.float32]) -> FieldMetrics:
    def mean_product(a: NDArray[np.float32], b: NDArray[np.float32]) -> float:
        return float(np.vecdot(a, b).sum(dtype=np.float64)) / a.size

    def combing(top: NDArray[np.float32], bottom: NDArray[np.float32]) -> float:
        """How far lines lie outside the range of their two neighbours.

        That is the mean of max(a * b, 0), which is quicker to find as (a * b + |a| * |b|) / 2.
        """
        down, up = top - bottom, top[1:] - bottom[:-1]
        signed = mean_product(down[:-1] + down[1:], up)
        return (signed + mean_product((size := abs(down))[:-1] + size[1:], abs(up))) / 4

    top, bottom, change = now[::2], now[1::2], now - before
    matches = (top, bottom), (top, before[1::2]), (before[::2], bottom)
    changes = (mean_product(field, field) for field in (change[::2], change[1::2]))
    return FieldMetrics(*(combing(*fields) for fields in matches), *changes)


class Scan:
    """The progressive frames to reconstruct, with each one's start time and the last one's end."""

    def __init__(
        self,
        metrics: Sequence[float],
        flagged: Sequence[int],
        fields: Sequence[int],
        times: Sequence[Fraction],
        bottom_first: bool,
        forced: str | None,
        older: bool = False,
    ) -> None:
        """`bottom_first` is the declared field order. `fields` is each frame's length in fields.

        `older` is `Reading.older_scan`.
        """
        self.notices: list[str] = []
        self._log_metrics = np.log(np.reshape(metrics, (-1, 5)) + _NOISE)
        self.pictures = [Reconstruction(n, "whole") for n in range(len(fields))]
        self.times = _without_flagged_pulldown(times)
        if forced == "progressive":
            return
        spacing = Gaps(times)
        rate = 1 / spacing.usual
        scans = [forced] if forced else _possible_scans(float(rate), any(flagged))
        states = [state for state in _STATES if state.scan in scans]
        # True for each frame that is followed by dropped frames.
        gaps = [n in spacing.after for n in range(len(times) - 1)]

        def best_path(graphics: bool) -> list[_State]:
            costs = [self._costs(state, flagged, bottom_first, graphics) for state in states]
            return _viterbi(states, np.stack(costs, 1), fields, gaps)

        # Some combing suits both graphics and interlacing. The rest of the video decides which.
        path = best_path(graphics=not older)
        if not older and any(state.scan != "progressive" for state in path):
            path = best_path(graphics=False)
        self.notices = _notices(path, flagged, forced)
        times, self.pictures, self.times = self.times, [], []
        for n, state in enumerate(path):
            before_gap = gaps[n] and state.scan != "progressive"
            length = 1 / rate if before_gap else times[n + 1] - times[n]
            for picture, start, duration in self._pictures(n, state, fields[n]):
                if not self.times or times[n] + start * length > self.times[-1]:
                    self.pictures.append(picture)
                    self.times.append(times[n] + start * length)
                    end = self.times[-1] + duration * length
        if not self.pictures:
            self.pictures, self.times, end = [Reconstruction(0, "whole")], [times[0]], times[-1]
        self.times.append(end)

    def _costs(
        self, state: _State, flagged: Sequence[int], bottom_first: bool, graphics: bool
    ) -> NDArray[np.float64]:
        """Each frame's cost in this state, given that fields further apart in time comb more."""
        columns = [0, 2, 1, 4, 3] if state.bottom_first else ...
        own, near, far, first, second = self._log_metrics.T[columns]
        equal, repeat = np.abs(first - second), first - second
        straddles = np.maximum((far + near) / 2 - own, 0) + np.maximum(near - far, 0)
        adjacent = np.abs(own - near) + np.maximum(near - far, 0)
        lopsided = np.abs(near - far)
        if state.scan == "progressive" and graphics:
            # Graphics whose edges lie on even lines comb more in one match than the other as they
            # move up or down. Unlike interlaced video, they comb least with their own fields.
            best = own < np.maximum(
                np.minimum(near, far) - _BETTER, np.maximum(near, far) - _FAR_BETTER
            )
            lopsided[best & (equal < _EVEN)] = 0
        terms = {
            "P": (lopsided, equal),
            "I": (adjacent, equal),
            "S": (straddles, equal),
            "D": (straddles, repeat),
            "R": (adjacent, -repeat),
        }[_CADENCES[state.scan][state.phase]]
        excess = sum(np.maximum(term - _NOISE, 0) for term in terms)
        cost = excess / (1 + excess / 1.5)
        # Flags break ties. A progressive flag is more often right, so it weighs more.
        as_flagged = state.scan == "interlaced" and state.bottom_first == bottom_first
        unflagged = _PROGRESSIVE_PRIOR * (state.scan != "progressive")
        return cost + np.where(flagged, 0.002 * (not as_flagged), unflagged)

    def _pictures(
        self, n: int, state: _State, fields: int
    ) -> list[tuple[Reconstruction, Fraction, Fraction]]:
        """Frame `n`'s outputs, each with its start and duration as fractions of that frame's."""
        kind, order = _CADENCES[state.scan][state.phase], state.bottom_first
        if kind == "I":
            field = Fraction(1, fields)
            first, second = Reconstruction(n, "first", order), Reconstruction(n, "second", order)
            return [(first, Fraction(0), field), (second, field, 1 - field)]
        if kind == "D":
            return []
        film = len(_CADENCES[state.scan]) > 1
        method = "woven" if kind == "S" else "whole"
        no_previous = kind == "S" and not n
        if no_previous or (state.scan != "progressive" and self._orphan(n, kind, order)):
            method = "first"
        start = _FILM_SHIFTS[state.phase] if film else Fraction(-(kind == "S"), 2)
        return [(Reconstruction(n, method, order), start, Fraction(5, 4) if film else Fraction(1))]

    def _orphan(self, n: int, kind: str, bottom_first: bool) -> bool:
        """Whether an edit left a field unpaired. Its match then combs more than its neighbours."""
        nearby = self._log_metrics[max(n - 3, 1) : n + 4, :3].min(1)
        combing = self._log_metrics[n, 1 + bottom_first if kind == "S" else 0]
        return len(nearby) > 2 and bool(combing > np.sort(nearby)[-2] + 1)


class ScanWatch:
    """Notices when consecutive frames that are flagged as progressive stop looking so."""

    def __init__(self, rate: Fraction) -> None:
        self._rate, self._misfit = rate, 0.0
        self._recent = deque[Sequence[float]]([FieldMetrics()] * 50, 50)

    def is_progressive(self, metrics: Sequence[float]) -> bool:
        """Takes the next frame. The recent ones are classified once they could start a section."""
        self._recent.append(metrics)
        _, near, far, first, second = (log(max(x, 0) + _NOISE) for x in metrics)
        self._misfit += max(abs(near - far) + abs(first - second) - _PROGRESSIVE_PRIOR, 0)
        if self._misfit < _SWITCH_COST:
            return True
        self._misfit, count = 0, len(self._recent)
        recent = [x for frame in self._recent for x in frame]
        times = [n / self._rate for n in range(count + 1)]
        return not Scan(recent, [0] * count, [2] * count, times, False, None).notices


def is_broadcast_rate(rate: float | Fraction) -> bool:
    """At any other rate, video that is flagged as progressive is taken to be so."""
    return 24.9 < rate < 30.1


def _possible_scans(rate: float, flagged: bool) -> list[str]:
    if not (flagged or is_broadcast_rate(rate)):
        return ["progressive"]
    return list(_CADENCES)[: 5 if abs(rate - 30) < 0.1 else 3]


def _viterbi(
    states: list[_State], costs: NDArray[np.float64], fields: Sequence[int], gaps: Sequence[bool]
) -> list[_State]:
    """The cheapest state path. Within a section, a cadence advances by one phase for each frame."""
    if len(states) == 1:
        return states * len(costs)
    before = [s._replace(phase=(s.phase - 1) % len(_CADENCES[s.scan])) for s in states]
    # A frame that lasts three fields flips the field order of those that follow.
    swapped = [s._replace(bottom_first=s.bottom_first != (s.scan == "interlaced")) for s in before]
    links = [np.array([states.index(s) for s in each]) for each in (before, swapped)]
    interlaced = np.array([state.scan == "interlaced" for state in states])
    total, back = np.zeros(len(states)), np.zeros(costs.shape, np.int8)
    for n, cost in enumerate(costs):
        link, best = links[n and fields[n - 1] % 2], total.argmin()
        switched = total[best] + (_SWITCH_COST / 10 if n and gaps[n - 1] else _SWITCH_COST)
        stays = total[link] <= switched
        plain = np.where(stays, total[link], switched) + cost
        # Where only the field order changes, a frame's metrics span both orders and fit neither.
        flipped = np.where(interlaced, total[links[1]] + _SWITCH_COST, np.inf)
        back[n] = np.where(flipped < plain, links[1], np.where(stays, link, best))
        total = np.minimum(plain, flipped)
    path = [int(total.argmin())]
    for row in back[:0:-1]:
        path.append(int(row[path[-1]]))
    return [states[i] for i in reversed(path)]


def _notices(path: list[_State], flagged: Sequence[int], forced: str | None) -> list[str]:
    scans = [state.scan.replace("2:3:3:2", "telecine") for state in path]
    notices = []
    for scan, text in _NOTICES.items():
        if share := scans.count(scan) / len(scans):
            which = "it" if share == 1 else f"{max(share, 0.01):.0%} of it"
            hint = "" if forced else ". If it is not, give --scan progressive"
            notices.append(f"{which} is {text}{hint}")
    misflagged = (flag and scan == "progressive" for flag, scan in zip(flagged, scans, strict=True))
    if not forced and any(misflagged):
        notices.append(
            "frames that are flagged as interlaced but are whole pictures are kept whole"
        )
    return notices


def _without_flagged_pulldown(times: Sequence[Fraction]) -> list[Fraction]:
    """Even out soft telecine: progressive frames timed to last two and three fields in turn."""
    field = float(_FIELD)
    lengths = ((b - a) / field for a, b in pairwise(map(float, times)))
    fields = [round(n) if abs(n - round(n)) < 0.1 else 0 for n in lengths]
    even, start = list(times), 0
    for stop in range(1, len(times)):
        if stop == len(fields) or {fields[stop - 1], fields[stop]} != {2, 3}:
            if stop - start > 8:
                # Containers often misstate the very last frame's length.
                last = len(fields) if stop >= len(fields) - 1 else stop - 1
                for n in range(start, last + 1):
                    even[n] = times[start] + (n - start) * _FIELD * 5 / 2
            start = stop
    return even
