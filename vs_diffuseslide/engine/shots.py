"""What the footage does to the timeline: cuts, repeats, long gaps, and ranges left alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

import torch

from ..memo import Memo
from ..motion import cuts, repeats
from ..motion.estimator import Flow
from ..motion.paths import Paths, trace_paths
from ..motion.pooling import pool
from ..motion.views import PLAIN, POOLED, VIEWS, View
from ..timeline import FrameSet, Moment, Repaired, Timeline
from .keyframes import Keyframes, Pair
from .settings import Options

type Origin = Literal["source", "new", "held", "blended", "extended"]

_FLASH = 2
"""The most frames that a flash lasts."""
_LONG_GAP = Fraction(1, 4)


@dataclass(frozen=True)
class Spot:
    """How to show a moment: as a share `t` of the way through a pair."""

    pair: Pair
    t: Fraction
    origin: Origin


@dataclass(frozen=True)
class _Link:
    """What lies between a pair. Identical frames and cuts have no flows."""

    cut: bool
    flows: tuple[Flow, Flow] | None = None


def reach(options: Options) -> int:
    """How many keyframes either side of a pair its frames may depend on."""
    runs = 4 * (options.plan.most_repeats + 1) if options.duplicates == "retime" else 0
    return 1 + _FLASH + runs


class Shots:
    def __init__(
        self, timeline: Timeline, options: Options, keyframes: Keyframes, memory: int
    ) -> None:
        """Requests may come `memory` keyframes apart without any motion being measured twice."""
        self.timeline, self._keyframes = timeline, keyframes
        self._options, self._plan = options, options.plan
        self._listed = FrameSet("cut_list", options.cut_list or (), timeline.frames)
        self._left = FrameSet("leave", options.leave or (), timeline.frames)
        # A clip that is slow throughout has no gaps.
        usual = max(_LONG_GAP, 2 * timeline.shortest_span())
        self._gap = usual if self._plan.longest_gap is None else self._plan.longest_gap
        self._links = Memo[Pair, _Link](memory)
        self._changes = Memo[int, float](memory)
        self._paths = Memo[tuple[Pair, View], Paths](2 * self._plan.views)
        self._viewed = Memo[tuple[Pair, View], tuple[Flow, Flow]](memory * self._plan.views)

    def resolve(self, moment: Moment) -> Spot:
        key, t = moment
        pair = self.pair_at(key)
        still = Spot(Pair(key, key), Fraction(0), "held" if t else "source")
        if not self.exists(pair.second) or moment == Moment(pair.first, Fraction(0)):
            return still
        t = (self._length(Pair(pair.first, key)) + t * self._span(key)) / self._length(pair)
        if self.flows(pair):
            return Spot(pair, t, "new")
        if not self._held(pair) and self._link(pair).cut:
            if self._options.cuts == "blend":
                return Spot(pair, t, "blended")
            if self._options.cuts == "extend" and self.lead_in(pair):
                return Spot(pair, t, "extended")
        return still

    def moment(self, n: int) -> Moment:
        """The timeline's, except that a repaired frame after a listed cut shows the new shot."""
        moment = self.timeline.moment(n)
        if isinstance(self.timeline, Repaired) and moment.t:
            good = self.timeline.frame(moment.key) or 0
            if self._listed.below(n + 1) > self._listed.below(good + 1):
                return Moment(moment.key + 1, Fraction(0))
        return moment

    def exists(self, key: int) -> bool:
        return self.timeline.frame(key) is not None

    def pair_at(self, key: int) -> Pair:
        """The pair that a keyframe's duration belongs to."""
        if self._options.duplicates == "keep":
            return Pair(key, key + 1)
        first, second, most = key, key + 1, self._plan.most_repeats
        while key - first <= most and self._repeats(first):
            first -= 1
        while second - first <= most + 1 and self._repeats(second):
            second += 1
        # A longer run is a hold, and is meant.
        return Pair(first, second) if second - first <= most + 1 else Pair(key, key + 1)

    def cut_after(self, key: int) -> bool:
        if not (self.exists(key) and self.exists(key + 1)):
            return False
        pair = self.pair_at(key)
        return self._marked(key) or (
            pair.second == key + 1 and self._detects(pair) and self._link(pair).cut
        )

    def flows(self, pair: Pair, view: View = PLAIN) -> tuple[Flow, Flow] | None:
        """None if there is nothing to interpolate."""
        if not all(map(self.exists, pair)) or self._held(pair):
            return None
        if (flows := self._link(pair).flows) is None or view is PLAIN:
            return flows
        return self._seen(pair, POOLED if view.pooled else view)

    def _seen(self, pair: Pair, view: View) -> tuple[Flow, Flow]:
        def measure() -> tuple[Flow, Flow]:
            if not view.pooled:
                return self._keyframes.motion(pair, view)
            searched = (self.flows(pair, other) for other in VIEWS if not other.pooled)
            pictures = torch.cat([*map(self._keyframes.picture, pair)])
            return pool(pictures, [flows for flows in searched if flows])

        return self._viewed.get((pair, view), measure)

    def lead_in(self, pair: Pair, view: View = PLAIN) -> tuple[Flow, float] | None:
        """The flow from a pair's start to the keyframe before, and how many pairs away that is."""
        before = self.pair_at(pair.first - 1)
        flows = self.flows(before, view)
        return flows and (flows[1], float(self._length(before) / self._length(pair)))

    def paths(self, pair: Pair, view: View = PLAIN) -> Paths:
        """As they are measured in a view, but the right way round."""
        view = POOLED if view.pooled else view
        return self._paths.get((pair, view), lambda: self._trace(pair, view))

    def _lead_out(self, pair: Pair, view: View) -> tuple[Flow, float] | None:
        after = self.pair_at(pair.second)
        flows = self.flows(after, view)
        return flows and (flows[0], float(self._length(after) / self._length(pair)))

    def _trace(self, pair: Pair, view: View) -> Paths:
        keyframes, flows = self._keyframes, self.flows(pair, view)
        assert flows is not None
        forward, backward = (keyframes.confined(flow, pair) for flow in flows)
        leads = (self.lead_in(pair, view), self._lead_out(pair, view)) if self._plan.curves else ()
        outside = (lead and (keyframes.confined(lead[0], pair), lead[1]) for lead in leads)
        paths = trace_paths(keyframes.quarter(pair), forward, backward, *outside)
        return replace(paths, clear=keyframes.clear(pair))

    def _span(self, key: int) -> Fraction:
        if self.timeline.untimed and (duration := self._keyframes[key].duration):
            return duration
        return self.timeline.span(key)

    def _length(self, pair: Pair) -> Fraction:
        return sum(map(self._span, range(*pair)), Fraction(0))

    def _held(self, pair: Pair) -> bool:
        def seconds(key: int) -> Fraction | None:
            if self.timeline.untimed:
                return self._keyframes[key].duration
            return self.timeline.span(key) if self.timeline.starts else None

        return any(self._is_left(key) or (seconds(key) or 0) > self._gap for key in range(*pair))

    def _is_left(self, key: int) -> bool:
        return (frame := self.timeline.frame(key)) is not None and frame in self._left

    def _detects(self, pair: Pair) -> bool:
        """A list of the source's cuts replaces the detector, but says nothing of a loop's seam."""
        seam = pair.first // self.timeline.keys != pair.second // self.timeline.keys
        return self._options.cuts != "off" and (self._options.cut_list is None or seam)

    def _marked(self, key: int) -> bool:
        """Whether the user says that a cut follows a keyframe."""
        here, there = self.timeline.frame(key) or 0, self.timeline.frame(key + 1) or 0
        listed = self._listed.below(there + 1) > self._listed.below(here + 1)
        return listed or self._keyframes[key].ends_shot or self._keyframes[key + 1].starts_shot

    def _repeats(self, key: int) -> bool:
        def change(key: int) -> float:
            pictures = (self._keyframes.picture(k) for k in (key - 1, key))
            return self._changes.get(key, lambda: repeats.change(*pictures))

        def has_change(key: int) -> bool:
            return self.exists(key - 1) and self.exists(key)

        if not has_change(key) or self._is_left(key) or self._marked(key - 1):
            return False
        near = range(key - self._plan.most_repeats - 1, key + self._plan.most_repeats + 2)
        return repeats.is_repeat(change(key), [change(k) for k in near if has_change(k)])

    def _link(self, pair: Pair) -> _Link:
        def measure() -> _Link:
            if any(map(self._marked, range(*pair))):
                return _Link(cut=True)
            if self._keyframes.identical(pair):
                return _Link(cut=False)
            flows = self._keyframes.motion(pair)
            cut = self._detects(pair) and self._breaks(pair, flows) and not self._is_effect(pair)
            return _Link(cut, None if cut else flows)

        return self._links.get(pair, measure)

    def _breaks(self, pair: Pair, flows: tuple[Flow, Flow]) -> bool:
        first, second = map(self._keyframes.features, pair)
        return cuts.breaks(first, second, *flows, self._plan.cut_sensitivity)

    def _onward(self, key: int, step: int) -> Iterator[int]:
        """The next few keyframes one way, as far as a marked cut."""
        for later in range(key + step, key + step * (_FLASH + 1), step):
            if not self.exists(later) or self._marked(min(later, later - step)):
                return
            yield later

    def _is_effect(self, pair: Pair) -> bool:
        """Whether a break in the motion is only a whip pan, a fade, a dissolve or a flash."""
        picture = self._keyframes.picture
        if cuts.is_whip(*map(picture, pair)):
            return True
        for (near, far), step in ((pair, 1), (pair[::-1], -1)):
            beyond = list(self._onward(far, step))
            if beyond:
                three = picture(near), picture(far), picture(beyond[0])
                if cuts.is_gradual(*three) or cuts.starts_whip(*three):
                    return True
            for key in beyond:
                if all(cuts.is_lit(picture(dim), picture(far)) for dim in (near, key)):
                    across = Pair(near, key)
                    flows = self._keyframes.motion(across)
                    if not self._breaks(across, flows):
                        return True
        return False
