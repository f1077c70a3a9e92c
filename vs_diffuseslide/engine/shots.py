"""What the footage does to the timeline: cuts, repeats, long gaps, and ranges left alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from ..analysis.duplicates import is_repeat
from ..fixes.timelines import Steered
from ..timeline import FrameSet, Moment, Repaired, Timeline
from .cuts import is_cut
from .settings import Options
from .sources import Pair
from .stage_cache import BatchContext, Neighbour

type Origin = Literal["source", "new", "held", "blended", "extended"]

_FLASH = 2
"""The most frames that a flash lasts."""
_LONG_GAP = Fraction(1, 4)


@dataclass(frozen=True)
class Position:
    """How to show a moment: as a share `t` of the way through a pair."""

    pair: Pair
    t: Fraction
    origin: Origin


def reach(options: Options) -> int:
    """How many source frames either side of a pair its frames may depend on."""
    runs = 4 * (options.plan.most_repeats + 1) if options.duplicates != "keep" else 0
    return 1 + _FLASH + runs


class ShotRules:
    """What the options say of cuts and holds, worked out once for a renderer."""

    def __init__(self, timeline: Timeline, options: Options) -> None:
        self.timeline, self.options, self.preset = timeline, options, options.plan
        self.listed_cuts = FrameSet("cut_list", options.cut_list or (), timeline.frames)
        self.left_alone = FrameSet("leave", options.leave or (), timeline.frames)
        # A clip that is slow throughout has no gaps.
        usual, given = max(_LONG_GAP, 2 * timeline.shortest_span()), self.preset.longest_gap
        self.longest_gap = usual if given is None else given


class Shots:
    """The rules applied to one batch's source frames."""

    def __init__(self, rules: ShotRules, batch: BatchContext) -> None:
        self.timeline, self.batch, self._rules = rules.timeline, batch, rules
        self._options, self._preset = rules.options, rules.preset

    def resolve(self, moment: Moment) -> Position:
        index, t = moment
        pair = self.pair_at(index)
        still = Position(Pair(index, index), Fraction(0), "held" if t else "source")
        if not self.exists(pair.second) or (index == pair.first and not t):
            return still
        if pair != (index, index + 1):
            t = (self._length(Pair(pair.first, index)) + t * self._span(index)) / self._length(pair)
        if self.moves(pair):
            return Position(pair, t, "new")
        if not self._held(pair) and self._is_cut(pair):
            if self._options.cuts == "blend":
                return Position(pair, t, "blended")
            if self._options.cuts == "extend" and self.moves(self.pair_at(pair.first - 1)):
                return Position(pair, t, "extended")
        return still

    def moment(self, n: int) -> Moment:
        """The timeline's moment, but a repaired frame after a listed cut shows the new shot."""
        moment = self.timeline.moment(n)
        if isinstance(self.timeline, Repaired) and moment.t:
            good = self.timeline.frame(moment.source_index) or 0
            if self._rules.listed_cuts.below(n + 1) > self._rules.listed_cuts.below(good + 1):
                return Moment(moment.source_index + 1, Fraction(0))
        return moment

    def exists(self, index: int) -> bool:
        return self.timeline.frame(index) is not None

    def pair_at(self, index: int) -> Pair:
        """The pair that a source frame's duration belongs to."""
        if self._options.duplicates == "keep":
            return Pair(index, index + 1)
        first, second, most = index, index + 1, self._preset.most_repeats
        while index - first <= most and self._repeats(first):
            first -= 1
        while second - first <= most + 1 and self._repeats(second):
            second += 1
        # A longer run of repeats is a deliberate hold.
        return Pair(first, second) if second - first <= most + 1 else Pair(index, index + 1)

    def cut_after(self, index: int) -> bool:
        if not (self.exists(index) and self.exists(index + 1)):
            return False
        pair = self.pair_at(index)
        return self._marked(index) or (pair.second == index + 1 and self._is_cut(pair))

    def moves(self, pair: Pair) -> bool:
        """Whether there is anything to interpolate."""
        return self._may_move(pair) and not self._is_cut(pair)

    def neighbours(self, pair: Pair) -> tuple[Neighbour | None, Neighbour | None]:
        """The pairs before and after, which curve the paths. The device drops one at a cut."""
        before, after = (
            Neighbour(other, self.ratio(other, pair), self._detects(other))
            if self._preset.curves and self._may_move(other)
            else None
            for other in (self.pair_at(pair.first - 1), self.pair_at(pair.second))
        )
        return before, after

    def ratio(self, pair: Pair, other: Pair) -> float:
        """One pair's duration over another's."""
        return float(self._length(pair) / self._length(other))

    def _may_move(self, pair: Pair) -> bool:
        if not all(map(self.exists, pair)) or self._held(pair):
            return False
        return not (any(map(self._marked, range(*pair))) or self._is_identical(pair))

    def _is_identical(self, pair: Pair) -> bool:
        first, second = pair
        return self.batch.cache.identical.get(
            pair, lambda: self.batch[first].equals(self.batch[second])
        )

    def _is_cut(self, pair: Pair) -> bool:
        if any(map(self._marked, range(*pair))):
            return True
        doubtful = self._detects(pair) and not self._is_identical(pair)
        return doubtful and is_cut(self.batch, pair, self._onward)

    def _span(self, index: int) -> Fraction:
        if self.timeline.untimed and (duration := self.batch[index].duration):
            return duration
        return self.timeline.span(index)

    def _length(self, pair: Pair) -> Fraction:
        return sum(map(self._span, range(*pair)), Fraction(0))

    def _held(self, pair: Pair) -> bool:
        def seconds(index: int) -> Fraction | None:
            if self.timeline.untimed:
                return self.batch[index].duration
            return self.timeline.span(index) if self.timeline.starts else None

        return any(
            self._is_left(index) or (seconds(index) or 0) > self._rules.longest_gap
            for index in range(*pair)
        )

    def _is_left(self, index: int) -> bool:
        return (frame := self.timeline.frame(index)) is not None and frame in self._rules.left_alone

    def _detects(self, pair: Pair) -> bool:
        """A list of the source's cuts replaces the detector, but says nothing of a loop's seam."""
        if isinstance(self.timeline, Steered) and self.timeline.steers(*pair):
            return False  # The editor has said that the picture goes on.
        seam = pair.first // self.timeline.source_count != pair.second // self.timeline.source_count
        return self._options.cuts != "off" and (self._options.cut_list is None or seam)

    def _marked(self, index: int) -> bool:
        """Whether the user says that a cut follows a source frame."""
        here, there = self.timeline.frame(index) or 0, self.timeline.frame(index + 1) or 0
        listed = self._rules.listed_cuts.below(there + 1) > self._rules.listed_cuts.below(here + 1)
        return listed or self.batch[index].ends_shot or self.batch[index + 1].starts_shot

    def _repeats(self, index: int) -> bool:
        def has_change(index: int) -> bool:
            return self.exists(index - 1) and self.exists(index)

        if not has_change(index) or self._is_left(index) or self._marked(index - 1):
            return False
        near = range(index - self._preset.most_repeats - 1, index + self._preset.most_repeats + 2)
        changes = {k: self.batch.change(k) for k in near if has_change(k)}
        return is_repeat(changes[index], list(changes.values()))

    def _onward(self, index: int, step: int) -> Iterator[int]:
        """The next few source frames one way, as far as a marked cut."""
        for later in range(index + step, index + step * (_FLASH + 1), step):
            if not self.exists(later) or self._marked(min(later, later - step)):
                return
            yield later
