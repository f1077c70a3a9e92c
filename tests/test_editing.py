"""Repeats, repairs, changes of speed, loops, gaps, and drafts from elsewhere."""

from fractions import Fraction

import numpy as np
import pytest
import vapoursynth as vs
from helpers import (
    TEXTURE,
    decoded,
    drawn,
    ffmpeg,
    luma,
    offset_of,
    pan,
    psnr,
    same,
    terrain,
    texture,
)
from standin import StandIn

from vs_diffuseslide import Settings, interpolate, repair, retime
from vs_diffuseslide.engine import loading
from vs_diffuseslide.runtime.eager import Eager

pytestmark = pytest.mark.usefixtures("undoubled")


@pytest.fixture(params=["mivid", "svd"])
def model(request, monkeypatch):
    StandIn(monkeypatch)
    return {"model": request.param}


def showing(offsets):
    return drawn(lambda x, y, n: texture(x + offsets[n], y), len(offsets))


def assert_travel(clip, offsets, within=0.5):
    found = [offset_of(luma(clip, n), near) for n, near in enumerate(offsets)]
    assert found == pytest.approx(offsets, abs=within)


def origins(clip):
    return [frame.props["DiffuseSlideOrigin"] for frame in clip.frames()]


def test_dropped_frames_are_replaced_in_place(model):
    out = interpolate(
        showing([4 * (n - (n % 6 == 3)) for n in range(24)]), 2, duplicates="retime", **model
    )
    assert (out.num_frames, out.fps) == (48, 48)
    assert_travel(out, [2 * k for k in range(47)])


def test_animation_on_twos():
    source = showing([8 * (n // 2) for n in range(24)])
    out = interpolate(source, 2, duplicates="retime")
    assert out.num_frames == 48 and all(same(out, 4 * j, source, 2 * j) for j in range(12))
    assert_travel(out, [2 * k for k in range(45)])
    assert same(interpolate(source, 2), 2, source, 1), "they are kept by default"


def test_repeats_are_found_through_compression(tmp_path):
    threes = f"color=s=320x96:r=8:d=0.75,{TEXTURE},crop=128:96:12*n:0,fps=24,noise=c0s=5:c0f=t"
    source = decoded(
        ffmpeg(f'-f lavfi -i "{threes}" -c:v libx264 -crf 28 -g 4', tmp_path / "in.mp4")
    )
    assert not same(source, 4, source, 3)
    assert_travel(interpolate(source, 1, duplicates="retime"), [4 * n for n in range(16)])


def test_holds_and_slow_changes_stay_as_they_are():
    held = showing([0, 4] + [8] * 6 + [12, 16])
    assert set(origins(interpolate(held, 1, duplicates="retime"))) == {"source"}
    longer = interpolate(held, 1, duplicates="retime", settings=Settings(most_repeats=5))
    assert origins(longer)[2:9] == ["source", *["new"] * 5, "source"]
    for slow in (lambda x, y, n: terrain(x, y) + n // 3, lambda x, y, n: terrain(x + n / 10, y)):
        assert set(origins(interpolate(drawn(slow, 9), 1, duplicates="retime"))) == {"source"}


def test_a_small_part_that_moves_is_no_repeat():
    def picture(x, y, n):
        mouth = (abs(x - 60) < 4) & (abs(y - 50) < 3) & (n % 2 == 1)
        return np.where(mouth, 20, terrain(x + 6 * (n // 2), y))

    assert set(origins(interpolate(drawn(picture, 6), 1, duplicates="retime"))) == {"source"}


def test_repair(model):
    source = drawn(lambda x, y, n: texture(x + 4 * n, y) * (not 10 <= n <= 12), 24)
    out = repair(source, [(10, 12)], **model)
    assert (out.num_frames, out.fps) == (24, 24)
    assert all(same(out, n, source, n) for n in range(24) if not 10 <= n <= 12)
    assert_travel(out[10:13], [40, 44, 48])
    assert origins(out[9:14]) == ["source", "new", "new", "new", "source"]


def test_a_thousand_repairs_load_the_model_once(monkeypatch):
    loads, load = [], loading._tuned
    monkeypatch.setattr(loading, "_tuned", lambda *given: (loads.append(1), load(*given))[1])
    source = drawn(lambda x, y, n: texture(x + 4 * (n % 50), y) * (n % 100 != 7), 100_000)
    out = repair(source, range(7, 100_000, 100))
    assert_travel(out[7] + out[99_907], [28, 28])
    assert len(loads) == 1


def test_repair_at_the_ends_holds_the_nearest_good_frame():
    source = pan(4, 4)
    out = repair(source, [0, 3])
    assert same(out, 0, source, 1) and same(out, 3, source, 2)
    assert origins(out) == ["held", "source", "source", "held"]


def test_slow_motion(model):
    source = pan(8, 4)
    out = retime(source, 0.25, **model)
    assert (out.num_frames, out.fps) == (16, 24) and same(out, 8, source, 2)
    assert_travel(out, [2 * n for n in range(13)])
    assert retime(source, 0.25, fps=60, **model).num_frames == 40


def test_a_speed_ramp_slows_smoothly(model):
    out = retime(pan(8, 9), [("1/12", 1), ("7/24", 0.25)], **model)
    # Two frames at speed 1, eight that ease down, then a quarter.
    ease = [16 + 8 * n - 48 * ((n / 8) ** 3 - (n / 8) ** 4 / 2) for n in range(9)]
    assert (out.num_frames, out.fps) == (18, 24)
    assert_travel(out, [0, 8, *ease, 58, 60, 62, 64])


@pytest.mark.parametrize("frames", [8, 9])
def test_a_loop_neither_freezes_nor_jumps(model, frames, coarse):
    def circling(x, y, n):
        return terrain(x + 8 * np.cos(n * np.pi / 4), y + 8 * np.sin(n * np.pi / 4))

    out, true = (
        interpolate(drawn(circling, frames), 2, loop=True, **model),
        drawn(lambda x, y, n: circling(x, y, n / 2), 16),
    )
    assert out.num_frames == 16
    inner = np.s_[12:-12, 12:-12]
    scores = [psnr(luma(out, n)[inner], luma(true, n)[inner]) for n in (1, 7, 15)]
    assert min(scores) > 34


def test_a_long_gap_is_held():
    source, times = pan(4, 4), [0, Fraction(1, 10), Fraction(11, 10), Fraction(12, 10)]
    out = interpolate(source, fps=20, timestamps=times)
    assert origins(out)[:24] == ["source", "new", "source", *["held"] * 19, "source", "new"]
    assert same(out, 21, source, 1)
    patient = interpolate(source, fps=20, timestamps=times, settings=Settings(longest_gap=1))
    assert origins(patient[12]) == ["new"]
    slow = interpolate(source, 2, timestamps=[0, 1, 2, 3, Fraction(31, 10)])
    assert origins(slow)[:6] == ["source", "new"] * 3, "a clip that is slow throughout has no gaps"


def test_a_clip_with_no_rate_curves_by_its_durations():
    frames = showing([0, 3, 12, 15])
    parts = [frames[n].std.AssumeFPS(fpsnum=rate) for n, rate in enumerate([30, 10, 30, 30])]
    out = interpolate(vs.core.std.Splice(parts, mismatch=True), 2)
    assert_travel(out, [0, 1.5, 3, 7.5, 12, 13.5])


def test_a_range_is_left_alone(model):
    source = pan(4, 5)
    out = interpolate(source, 2, leave=[(1, 2)], **model)
    assert origins(out)[1:8:2] == ["new", "held", "held", "new"] and same(out, 5, source, 2)


def lurching():
    """Between source frames it runs 3 px ahead, which only a draft from elsewhere can know."""
    return drawn(lambda x, y, n: terrain(x + 2 * n + 3 * (n % 2), y), 5)


def test_a_draft_clip_keeps_its_motion_and_gains_detail():
    true, inner = lurching(), np.s_[8:-8, 8:-8]
    soft = true.std.Convolution([1, 2, 1, 2, 4, 2, 1, 2, 1])
    out = interpolate(true[::2], 2, draft=soft)
    made, given = (psnr(luma(clip, 1)[inner], luma(true, 1)[inner]) for clip in (out, soft))
    assert made > given + 1 and same(out, 2, true, 2)


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_a_draft_clip_keeps_what_neither_keyframe_has(monkeypatch, model, as_on_a_gpu):
    monkeypatch.setattr(Eager, "overlaps", as_on_a_gpu)
    true = lurching()
    marked = drawn(lambda x, y, n: np.where(np.hypot(x - 60, y - 50) < 12, 30, luma(true, n)), 5)
    out = interpolate(true[::2], 2, draft=marked, **model)
    assert abs(luma(out, 3)[46:54, 56:64].mean() - luma(marked, 3)[50, 60]) < 8


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda c: repair(c, [4]), "frame 4 is outside the clip, which has 0 to 3"),
        (lambda c: repair(c, [(2, 1)]), "runs backwards"),
        (lambda c: repair(c, [(0, 3)]), "every frame"),
        (lambda c: repair(c, "1-2"), "must be a list"),
        (lambda c: repair(c, [1.5]), "neither a frame number"),
        (lambda c: retime(c, 0), "needs a time"),
        (lambda c: retime(c, "1/5000"), "1000 times"),
        (lambda c: retime(c, [(1, 1), (0, 2)]), "must rise"),
        (lambda c: retime(c, [1, 2]), "pairs"),
        (lambda c: interpolate(c, 2, duplicates="drop"), "duplicates must be"),
        (lambda c: interpolate(c, 2, cut_list=[9]), "cut_list: frame 9"),
        (lambda c: interpolate(c, 2, multi=2), "'multi'"),
        (lambda c: interpolate(c, 2, draft=c), "draft has 4 frames, and the output 8"),
        (lambda c: interpolate(c, 2, protect=c.std.Crop(2)), "protect is 126x96"),
        (lambda c: interpolate(c, "3/2", draft=c + c[:2], model="svd"), "whole factor"),
    ],
)
def test_refusals_come_before_weights_load(monkeypatch, call, cause):
    monkeypatch.setattr(loading, "_bundled", lambda *_: pytest.fail("weights were loaded"))
    with pytest.raises(vs.Error, match=cause):
        call(pan(4, 4))


def test_a_repaired_frame_stays_on_its_own_side_of_a_listed_cut():
    source = pan(4, 8)
    out = repair(source, [(3, 5)], cut_list=[4])
    assert same(out, 3, source, 2) and same(out, 4, source, 6) and same(out, 5, source, 6)
