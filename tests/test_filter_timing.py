"""Lengths, rates, frame properties and where frames fall in time."""

from fractions import Fraction

import numpy as np
import pytest
import vapoursynth as vs
from helpers import decoded, drawn, ffmpeg, luma, offset_of, pan, same, texture

from vs_diffuseslide import Settings, interpolate, retime

pytestmark = pytest.mark.usefixtures("undoubled")
core = vs.core


def blank(length, fpsnum=24, fpsden=1):
    return core.std.BlankClip(width=64, height=64, length=length, fpsnum=fpsnum, fpsden=fpsden)


def duration(frame):
    return Fraction(frame.props["_DurationNum"], frame.props["_DurationDen"])


def test_film_stays_in_sync_at_60():
    film = blank(24000, 24000, 1001)
    by_rate, by_factor = interpolate(film, fps=60), interpolate(film, factor=Fraction(5, 2))
    assert (by_rate.num_frames, by_rate.fps) == (60060, 60)
    assert (by_factor.num_frames, by_factor.fps) == (60000, Fraction(60000, 1001))
    assert duration(by_rate.get_frame(60059)) == Fraction(1, 60)


def test_every_frame_has_the_new_duration():
    out = interpolate(blank(10), factor="5/2")
    assert out.fps == 60
    assert [duration(frame) for frame in out.frames()] == [Fraction(1, 60)] * 25


def test_a_huge_clip_is_lazy():
    fetched = set()
    source = blank(100_000_000)
    watched = source.std.ModifyFrame(source, lambda n, f: (fetched.add(n), f)[1])
    out = interpolate(watched, factor=Fraction(5, 2))
    assert (out.num_frames, fetched) == (250_000_000, set())
    assert duration(out.get_frame(1)) == Fraction(1, 60)
    assert fetched == set(range(5))


def test_the_last_frame_is_held():
    source = pan(0.25, 840, size=(64, 64), fps=60)
    out = interpolate(source, 2)
    assert out.num_frames == 1680
    assert same(out, 1678, source, 839) and same(out, 1679, source, 839)


@pytest.mark.parametrize("frames", [1, 2])
def test_the_shortest_clips(frames):
    source = pan(4, frames)
    out = interpolate(source, 3)
    assert len(list(out.frames())) == 3 * frames
    assert same(out, 3 * frames - 1, source, frames - 1)


def test_60_to_90_moves_evenly_and_keeps_every_other_source_frame():
    source = pan(6, 30, fps=60)
    out = interpolate(source, fps=90)
    assert out.num_frames == 45
    assert all(same(out, 3 * k, source, 2 * k) for k in range(15))
    travel = [offset_of(luma(out, n), 4 * n) for n in range(44)]
    assert travel == pytest.approx([4 * n for n in range(44)], abs=0.3)


def test_a_lower_rate():
    source = pan(3, 10, fps=60)
    out = interpolate(source, fps=24)
    assert out.num_frames == 4 and same(out, 2, source, 5)
    assert offset_of(luma(out, 1), 7.5) == pytest.approx(7.5, abs=0.3)


def test_paths_curve_with_acceleration():
    source = drawn(lambda x, y, n: texture(x + 3 * n * n, y), 4)
    curved = interpolate(source, 2, settings=Settings(steps=0))
    straight = interpolate(source, 2, settings=Settings(steps=0, curves=False))
    assert offset_of(luma(curved, 3), 7) == pytest.approx(6.75, abs=0.25)
    assert offset_of(luma(interpolate(source, 2), 3), 7) == pytest.approx(6.75, abs=0.35)
    assert offset_of(luma(straight, 3), 7) == pytest.approx(7.5, abs=0.25)


def test_steady_motion_stays_steady_through_uneven_timestamps():
    slots = [0, 1, 4, 5, 7]
    source = drawn(lambda x, y, n: texture(x + 3 * slots[n], y), 5)
    out = interpolate(source, fps=30, timestamps=[Fraction(n, 30) for n in slots])
    assert out.num_frames == 9
    travel = [offset_of(luma(out, n), 3 * n) for n in range(8)]
    assert travel == pytest.approx([3 * n for n in range(8)], abs=0.4)


def test_a_clip_with_no_rate_goes_by_its_durations():
    mixed = core.std.Splice([blank(12, 12), blank(24, 24)], mismatch=True)
    assert interpolate(mixed, fps=48).num_frames == 96
    doubled = interpolate(mixed, 2)
    assert doubled.fps_num == 0
    assert [duration(f) for f in doubled.frames()] == [Fraction(1, 24)] * 24 + [
        Fraction(1, 48)
    ] * 48
    assert sum(duration(f) for f in interpolate(mixed, Fraction(7, 5)).frames()) == 2


def test_properties_of_one_frame_do_not_spread_to_new_ones():
    source = pan(4, 2).std.SetFrameProps(_AbsoluteTime=1.0, _PictType="I", _Matrix=1, _SARNum=4)
    props = [dict(frame.props) for frame in interpolate(source, 2).frames()]
    assert ["_AbsoluteTime" in p for p in props] == [True, False, True, False]
    assert ["_PictType" in p for p in props] == [True, False, True, False]
    assert {(p["_Matrix"], p["_SARNum"]) for p in props} == {(1, 4)}


def test_the_linear_draft_alone_is_a_blend():
    source = pan(4, 2)
    out = interpolate(source, 4, draft="linear", settings=Settings(steps=0, finish=False))
    assert np.abs(luma(out, 1) - (0.75 * luma(source, 0) + 0.25 * luma(source, 1))).max() < 0.6


def test_a_declared_rate_that_the_durations_contradict(tmp_path):
    uneven = "testsrc2=s=64x64:r=30:d=2,select='gte(n,30)+not(mod(n,2))'"
    clip = decoded(ffmpeg(f'-f lavfi -i "{uneven}" -fps_mode vfr', tmp_path / "in.mkv"))
    clip = clip.std.AssumeFPS(fpsnum=45, fpsden=2).std.CopyFrameProps(clip)
    with pytest.raises(vs.Error, match='timestamps="durations"'):
        interpolate(clip, fps=60).get_frame(1)
    made = interpolate(clip, fps=60, timestamps="durations")
    assert len(made) == 120 and same(made, 60, clip, 15)


def test_numpys_numbers_are_numbers():
    clip = pan(2, 4)
    made = interpolate(clip, np.int64(2), seed=np.int32(1), settings=Settings(steps=np.uint8(1)))
    assert same(made, 3, interpolate(clip, 2), 3)
    assert interpolate(clip, fps=np.float32(59.94)).fps == Fraction(60000, 1001)
    ramp = [(0, 1), (0.1, 0.5)]
    assert same(retime(clip, np.array(ramp)), 3, retime(clip, ramp), 3)
