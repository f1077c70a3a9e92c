from fractions import Fraction
from itertools import accumulate
from math import ceil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vs_diffuseslide.errors import Refusal
from vs_diffuseslide.timeline import Timeline, undo_rounding
from vs_diffuseslide.timeline.rates import parse_fps

ratios = st.fractions(Fraction(1, 4), 12, max_denominator=40)
durations = st.lists(st.fractions(Fraction(1, 60), 1, max_denominator=60), min_size=1, max_size=12)


@given(st.integers(1, 30), ratios)
def test_a_factor_gives_every_frame_its_exact_place(keys, factor):
    timeline = Timeline.plan(keys, Fraction(24), factor=factor)
    assert (timeline.length, timeline.rate) == (ceil(keys * factor), 24 * factor)
    for n in range(timeline.length):
        assert sum(timeline.moment(n)) == min(n / factor, keys - 1)


@given(durations, st.integers(1, 90))
def test_a_target_rate_follows_real_times(spans, fps):
    starts = list(accumulate(spans, initial=Fraction(7, 3)))
    timeline = Timeline.plan(len(spans), None, fps=fps, timestamps=starts)
    assert timeline.length == ceil(sum(spans) * fps)
    for n in range(timeline.length):
        key, t = timeline.moment(n)
        assert 0 <= t < 1
        assert starts[key] + t * spans[key] == min(starts[0] + Fraction(n, fps), starts[-2])


@given(durations, st.integers(1, 5))
def test_a_factor_divides_each_frames_own_duration(spans, factor):
    starts = list(accumulate(spans, initial=Fraction(0)))
    timeline = Timeline.plan(len(spans), None, factor=factor, timestamps=starts)
    made = [timeline.time(n + 1) - timeline.time(n) for n in range(timeline.length)]
    assert made == [span / factor for span in spans for _ in range(factor)]


@given(st.integers(2, 12), ratios)
def test_outputs_during_a_keyframe(keys, factor):
    timeline = Timeline.plan(keys, None, factor=factor)
    for key in range(keys):
        inside = [n for n in range(timeline.length) if key <= sum(timeline.moment(n)) < key + 1]
        assert list(timeline.outputs_during(key)) == inside


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("59.94", Fraction(60000, 1001)),
        (23.976, Fraction(24000, 1001)),
        (60000 / 1001, Fraction(60000, 1001)),
        ("60000/1001", Fraction(60000, 1001)),
        (12.5, Fraction(25, 2)),
    ],
)
def test_rates_as_people_write_them(typed, meant):
    assert parse_fps(typed) == meant


@pytest.mark.parametrize(
    "factor", [0, -2, "1/0", "fast", float("nan"), float("inf"), True, "1e999999999", 1001, [2]]
)
def test_impossible_factors(factor):
    with pytest.raises(Refusal, match="factor"):
        Timeline.plan(10, Fraction(24), factor=factor)


@pytest.mark.parametrize("rate", [Fraction(24000, 1001), Fraction(24), Fraction(60000, 1001)])
@pytest.mark.parametrize("first", [0, 7])
def test_millisecond_rounding_is_undone_and_dropped_frames_stay_dropped(rate, first):
    slots = [n for n in range(first, 300) if n != 40]
    ticks = [round(n * 1000 / rate) for n in slots]
    times = undo_rounding(ticks, Fraction(1, 1000), declared=Fraction(1000))
    assert times == [(n - first) / rate for n in slots]


def test_uneven_times_are_left_alone():
    ticks = [0, 33, 90, 101, 400, 433]
    assert undo_rounding(ticks, Fraction(1, 1000), Fraction(30)) == [
        Fraction(n, 1000) for n in ticks
    ]
