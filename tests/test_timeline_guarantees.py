"""Every kind of timeline, held to the same guarantees: first as arithmetic, then through frames."""

from fractions import Fraction
from itertools import accumulate, pairwise, product
from math import ceil

import numpy as np
import pytest
import vapoursynth as vs
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from vs_diffuseslide import Settings, interpolate, repair, retime
from vs_diffuseslide.engine.modes.motion_blur import MotionBlur
from vs_diffuseslide.errors import Refusal
from vs_diffuseslide.filters.arrays import clip_of
from vs_diffuseslide.timeline import FrameSet, Looped, Ramp, Repaired, Retimed, Timeline
from vs_diffuseslide.timeline.framesets import parse_frames

pytestmark = pytest.mark.usefixtures("undoubled")
ratios = st.fractions(Fraction(1, 3), 4, max_denominator=5)
slots = st.lists(st.integers(1, 3), min_size=2, max_size=9)
ramps = st.lists(st.tuples(st.integers(1, 6), ratios), min_size=1, max_size=4).map(
    lambda steps: [
        (Fraction(at, 24), speed)
        for at, (_, speed) in zip(accumulate(gap for gap, _ in steps), steps, strict=True)
    ]
)


def starts_of(slots):
    return [Fraction(n, 24) for n in accumulate(slots, initial=0)]


def source_time(timeline, n, starts):
    key, t = timeline.position(n)
    return starts[key] + t * (starts[key + 1] - starts[key])


@given(slots, ramps, st.sampled_from([24, 60]))
def test_a_ramp_covers_the_source_in_order_and_within_its_speeds(slots, points, fps):
    starts, ramp = starts_of(slots), Ramp.parse(points)
    timeline = Retimed.of(Timeline.plan(len(slots), None, factor=1, timestamps=starts), ramp, fps)
    times = [source_time(timeline, n, starts) for n in range(timeline.length)]
    assert times[0] == 0 and times[-1] < starts[-1] <= ramp.source_time(timeline.time(len(times)))
    assert all(min(ramp.speeds) <= (b - a) * fps <= max(ramp.speeds) for a, b in pairwise(times))


@given(ramps)
def test_a_ramp_has_each_points_speed_at_its_time_and_no_jolt(points):
    ramp, instant = Ramp.parse(points), Fraction(1, 10**9)
    for output, (source, speed) in zip(ramp.outputs[-len(points) :], points, strict=True):
        assert ramp.source_time(output) == source
        for step in (instant, -instant):
            assert abs((ramp.source_time(output + step) - source) / step - speed) < 1e-9


@given(slots, ratios)
def test_a_steady_speed_divides_the_duration(slots, speed):
    source = Timeline.plan(len(slots), None, factor=1, timestamps=starts_of(slots))
    assert Retimed.of(source, Ramp.parse(speed), 24).length == ceil(sum(slots) / speed)


@given(slots, st.sampled_from([24, 25, 60]))
def test_a_loop_steps_evenly_across_its_seam(slots, fps):
    starts = starts_of(slots)
    loop = Looped.of(Timeline.plan(len(slots), None, fps=fps, timestamps=starts))
    times = [source_time(loop, n, starts) for n in range(loop.length)] + [starts[-1]]
    assert loop.length == ceil(starts[-1] * fps)
    assert len({b - a for a, b in pairwise(times)}) == 1


@given(slots, st.sets(st.integers(0, 8)))
def test_a_repair_puts_every_frame_at_its_own_time(slots, listed):
    count, starts = len(slots), starts_of(slots)
    damaged = {n for n in listed if n < count} - {count // 2}
    good = sorted(set(range(count)) - damaged)
    source = Timeline.plan(count, None, factor=1, timestamps=starts)
    timeline = Repaired.of(source, FrameSet("frames", damaged, count))
    assert [timeline.frame(key) for key in range(-1, len(good) + 1)] == [None, *good, None]
    assert [timeline.time(n) for n in range(timeline.length + 1)] == starts
    for n in range(count):
        shown = source_time(timeline, n, [*(starts[k] for k in good), starts[-1]])
        assert shown == starts[min(max(n, good[0]), good[-1])]


@st.composite
def windings(draw):
    """Points of a ramp that stops, freezes and turns, inside a source of 4 s."""
    points = [(Fraction(2), draw(st.sampled_from([-1, 0, 1])))]
    for _ in range(draw(st.integers(1, 4))):
        (at, before, *_), speed = points[-1], draw(st.fractions(-2, 2, max_denominator=2))
        frozen = (Fraction(1, 3),) * (not speed and draw(st.booleans()))
        if before + speed:
            points.append((at + (before + speed) * Fraction(1, 9), speed, *frozen))
    assume(any(point[1] for point in points))
    return points


@given(windings(), st.sampled_from([1, 4]))
def test_a_ramp_that_turns_stays_in_the_source_and_its_chunks_tile_the_output(points, size):
    ramp = Ramp.parse(points, Fraction(47, 12))
    timeline = Retimed.of(Timeline.plan(48, Fraction(12), factor=1), ramp, 24)
    places = [timeline.moment(n).place for n in range(timeline.length)]
    assert all(0 <= x <= 47 for x in places)
    assert all(abs(b - a) <= timeline.pace() for a, b in pairwise(places))
    assert all(at in map(ramp.source_time, ramp.outputs) for at, *_ in points)
    n = 0
    while n < timeline.length:
        run = timeline.outputs_around(n, size)
        assert run.start == n and len({places[m] // size for m in run}) == 1
        assert timeline.outputs_around(run[-1], size) == run
        n = run.stop


@given(slots, ratios, st.integers(1, 360))
def test_an_exposure_lies_within_its_reach(slots, ratio, shutter):
    timeline = Timeline.plan(
        len(slots), None, fps=24 * ratio, timestamps=starts_of([*slots[:-1], 3])
    )
    reach = MotionBlur(timeline, shutter).reach
    for n, side in product(range(timeline.length), (-1, 1)):
        edge = timeline.position(n + side * Fraction(shutter, 720))
        assert abs(edge.place - timeline.position(n).place) <= reach


JOBS = st.one_of(
    ratios.map(lambda factor: lambda clip, **k: interpolate(clip, factor, **k)),
    ratios.map(lambda factor: lambda clip, **k: interpolate(clip, fps=24 * factor, **k)),
    ratios.map(lambda factor: lambda clip, **k: interpolate(clip, factor, loop=True, **k)),
    ramps.map(lambda points: lambda clip, **k: retime(clip, points, **k)),
    st.sets(st.integers(1, 3)).map(lambda frames: lambda clip, **k: repair(clip, frames, **k)),
)


@settings(max_examples=40)
@given(
    JOBS,
    st.lists(st.integers(1, 3), min_size=5, max_size=7),
    st.integers(1, 4),
    st.sampled_from(["hold", "extend"]),
    st.sampled_from(["keep", "retime"]),
)
def test_frames_keep_their_order_and_never_mix_across_a_cut(job, slots, cut, cuts, duplicates):
    # Each frame is flat, so its level says which moment it shows.
    levels = [1000 * (n - (n == 2)) + 30_000 * (n >= cut) for n in range(len(slots))]
    blank = vs.core.std.BlankClip(None, 32, 32, vs.GRAY16, len(slots))
    out = job(
        clip_of(blank, lambda n: [levels[n]]),
        timestamps=starts_of(slots),
        cut_list=[cut],
        cuts=cuts,
        duplicates=duplicates,
        draft="linear",
        settings=Settings(steps=0),
    )
    frames = list(out.frames())
    shown = [int(frame[0][0, 0]) for frame in frames]
    assert all(level <= levels[cut - 1] or levels[cut] <= level <= levels[-1] for level in shown)
    assert shown[0] == levels[0] and (np.diff(shown) >= 0).all()
    for level, frame in zip(shown, frames, strict=True):
        assert frame.props["_DurationNum"] > 0 if out.fps_num else True
        assert frame.props["DiffuseSlideOrigin"] not in ("source", "held") or level in levels


@pytest.mark.parametrize(
    "text",
    [
        "12, 20-22\n30",
        "12,20-22,30,\r\n",
        "# flashes\r\n12  # the camera\r\n\r\n20 - 22 // dust, 40\r\n0030",
        "12;20..22;30",
        "12\t20\u201322 30",
        "12\n20 to 22\n30",
    ],
)
def test_lists_as_people_type_them(text):
    assert parse_frames(text) == [(12, 12), (20, 22), (30, 30)]


@pytest.mark.parametrize("text", ["1\n00:01:02", "1\n1.5", "1\n-5", "1\n5-", "1\n1,200", "1\nten"])
def test_a_doubtful_line_is_named(text):
    with pytest.raises(Refusal, match=r"^line 2: "):
        parse_frames(text)


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u2009", "'"])
def test_digits_that_are_plainly_grouped_are_one_number(space):
    assert parse_frames(f"1{space}005\r\n120{space}500") == [(1005, 1005), (120500, 120500)]


@pytest.mark.parametrize("text", ["120,005", "1 005", "7\n120,500\r\n", "120,105-120,110"])
def test_digits_that_may_be_grouped_are_refused(text):
    with pytest.raises(Refusal, match="could be one frame or two"):
        parse_frames(text)
