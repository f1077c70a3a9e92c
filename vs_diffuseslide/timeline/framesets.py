"""Sets of frame numbers, as scripts list them and as people type them."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import index

from ..errors import Refusal

type Frames = Iterable[int | Sequence[int]]
"""Frame numbers from 0, and (first, last) ranges that include both ends."""

_DASH = r"\s*(?:-|\u2013|\u2014|\.\.|\bto\b)\s*"
_SEPARATOR = re.compile("(?<=[0-9])[\u00a0\u202f\u2009'\u2019](?=[0-9]{3}(?![0-9]))")
"""No-break and thin spaces, and apostrophes, which only ever group digits."""
_GROUPED = re.compile(r"(?<![0-9])[1-9][0-9]{0,2}[, ]0[0-9]{2}(?![0-9])")
"""Such as 120,005."""
_MAYBE_GROUPED = re.compile(
    r"(?<![0-9,])[1-9][0-9]?,[0-9]{3}(?![0-9]|,[0-9])"
    r"|^[0-9]{3},[0-9]{3}(?=(-[0-9]{3},[0-9]{3})?$)"
)
"""Such as 1,200 anywhere, or 120,500 with a line to itself."""
_ENTRY = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")


class FrameSet:
    def __init__(self, name: str, frames: Frames, length: int) -> None:
        """`name` is the argument's name, for messages, and `length` the clip's frame count."""
        if isinstance(frames, str) or not isinstance(frames, Iterable):
            raise Refusal(f"{name} must be a list such as [120, (300, 303)], not {frames!r}")
        self._starts: list[int] = []
        self._stops: list[int] = []
        for first, last in sorted(_bounds(name, entry, length) for entry in frames):
            if self._stops and first <= self._stops[-1]:
                self._stops[-1] = max(self._stops[-1], last + 1)
            else:
                self._starts.append(first)
                self._stops.append(last + 1)
        sizes = (stop - start for start, stop in zip(self._starts, self._stops, strict=True))
        self._before = list(accumulate(sizes, initial=0))

    def __len__(self) -> int:
        return self._before[-1]

    def __contains__(self, frame: int) -> bool:
        return self.below(frame + 1) > self.below(frame)

    def runs(self) -> list[range]:
        return list(map(range, self._starts, self._stops))

    def below(self, frame: int) -> int:
        """How many of the set come before this frame."""
        run = bisect_right(self._starts, frame) - 1
        if run < 0:
            return 0
        return self._before[run] + min(frame, self._stops[run]) - self._starts[run]


def _bounds(name: str, entry: int | Sequence[int], length: int) -> tuple[int, int]:
    try:
        if isinstance(entry, range) and entry.step == 1:
            entry = entry.start, entry.stop - 1
        first, last = map(index, entry if isinstance(entry, Sequence) else (entry, entry))
    except (TypeError, ValueError):
        raise Refusal(f"{name}: {entry!r} is neither a frame number nor (first, last)") from None
    if last < first:
        raise Refusal(f"{name}: the range {first}-{last} runs backwards")
    if first < 0 or last >= length:
        outside = first if first < 0 else last
        raise Refusal(f"{name}: frame {outside} is outside the clip, which has 0 to {length - 1}")
    return first, last


def parse_frames(text: str, grouping: bool = True) -> list[tuple[int, int]]:
    """Numbers and ranges between commas, semicolons or white space. `#` and `//` begin comments.

    With `grouping`, a comma that may be a spreadsheet's thousands separator is refused.
    """
    entries = []
    for number, line in enumerate(text.splitlines(), 1):
        listed = re.sub(_DASH, "-", re.split("#|//", line)[0]).strip()
        listed = _SEPARATOR.sub("", listed)
        if grouped := _GROUPED.search(listed) or (grouping and _MAYBE_GROUPED.search(listed)):
            raise Refusal(
                f"line {number}: {grouped[0]} could be one frame or two: "
                "take out the comma or space, or put a comma and a space"
            )
        for word in re.findall(r"[^\s,;]+", listed):
            if not (entry := _ENTRY.fullmatch(word)):
                raise Refusal(f"line {number}: {word!r} is not a frame number or a range like 5-9")
            entries.append((int(entry[1]), int(entry[2] or entry[1])))
    return entries
