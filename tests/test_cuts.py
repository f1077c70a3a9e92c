import numpy as np
import pytest
import vapoursynth as vs
from helpers import (
    TEXTURE,
    cuts_in,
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

from vs_diffuseslide import find_cuts, interpolate


def shot(seed, frames, gain=1.0):
    return drawn(lambda x, y, n: 16 + gain * (terrain(x + 3 * n, y, seed) - 16), frames, (192, 128))


def test_a_cut_is_held_and_reported_once(tmp_path, undoubled):
    two_shots = (
        f'-f lavfi -i "color=s=320x96:r=24:d=0.5,{TEXTURE},crop=128:96:4*n:0" '
        "-f lavfi -i smptebars=s=128x96:r=24:d=0.5 -filter_complex concat=n=2 -c:v ffv1"
    )
    source = decoded(ffmpeg(two_shots, tmp_path / "in.mkv"))
    out = interpolate(source, 2)
    assert out.num_frames == 48
    assert same(out, 23, source, 11) and same(out, 24, source, 12)
    assert cuts_in(out) == [23]
    assert [n for n, frame in enumerate(out.frames()) if frame.props["_SceneChangePrev"]] == [24]


@pytest.mark.parametrize("length", [1, 3])
def test_a_short_shot_is_rendered_as_if_it_stood_alone(length):
    shots = [shot(0, 4), shot(1, length), shot(2, 4)]
    out = interpolate(vs.core.std.Splice(shots), 2, preset="fast")
    alone = vs.core.std.Splice([interpolate(s, 2, preset="fast") for s in shots])
    assert cuts_in(out) == [7, 7 + 2 * length]
    assert all(same(out, n, alone, n) for n in range(out.num_frames))


def test_a_cut_is_found_in_the_dark_and_behind_bars():
    assert cuts_in(interpolate(shot(0, 2, 0.2) + shot(1, 2, 0.2), 2)) == [3]
    barred = (shot(0, 2) + shot(1, 2)).std.AddBorders(0, 0, 32, 32, color=[16, 128, 128])
    assert cuts_in(interpolate(barred, 2)) == [3]


def test_flashes_fades_grain_and_captions_are_not_cuts():
    noise = np.random.default_rng(0).normal(0, 4, (4, 96, 128))
    for picture in (
        lambda x, y, n: terrain(x + 3 * n, y) * 0.6 + 90 * (n == 2),
        lambda x, y, n: terrain(x + 3 * n, y) * (1 - n / 4),
        lambda x, y, n: 60 + noise[n],
        lambda x, y, n: np.where((n > 1) & (y > 76) & (y < 88) & (x % 6 < 3), 235, terrain(x, y)),
    ):
        assert cuts_in(interpolate(drawn(picture, 4), 2)) == []


@pytest.mark.parametrize("cuts", ["hold", "off"])
def test_a_marked_cut_is_held_and_the_mark_moves_to_its_last_repeat(cuts):
    source = pan(4, 4)
    marked = source[0] + source[1].std.SetFrameProps(_SceneChangeNext=1) + source[2:]
    out = interpolate(marked, "5/2", cuts=cuts)
    assert same(out, 3, source, 1) and same(out, 4, source, 1)
    assert cuts_in(out) == [4]


def test_the_detector_can_be_turned_off():
    source = shot(0, 2) + shot(1, 2)
    out = interpolate(source, 2, cuts="off")
    assert cuts_in(out) == []
    assert np.abs(luma(out, 3) - luma(source, 1)).mean() > 5


def test_the_five_cuts_in_real_footage(footage):
    out = interpolate(decoded(footage / "wild/hard_cuts.mp4"), 1)
    cuts = [30, 76, 137, 187, 242]
    some = sorted({*cuts, *(n + 1 for n in cuts), *range(1, 250, 8)})
    assert [n for n in some if out.get_frame(n).props["_SceneChangePrev"]] == cuts


def test_no_cuts_in_the_fastest_real_motion(footage):
    assert find_cuts(decoded(footage / "eval/davis_motocross_jump.mp4")[8:25]) == []


def test_a_few_matches_still_rule_out_a_cut_in_a_tiny_picture(footage):
    jump = decoded(footage / "eval/davis_motocross_jump.mp4")[8:17]
    assert find_cuts(jump.resize.Bicubic(96, 64)) == []


def two_shots():
    bars = drawn(lambda x, y, n: 40 + 25 * (x // 18), 3)
    return pan(4, 4) + bars


def test_a_shot_is_extended_up_to_its_cut():
    source = two_shots()
    out = interpolate(source, 2, cuts="extend")
    y, x = np.mgrid[:96, :120]
    assert offset_of(luma(out, 7), 14) == pytest.approx(14, abs=0.3)
    assert psnr(luma(out, 7)[:, :120], texture(x + 14, y)) > 36
    assert cuts_in(out) == [7] and same(out, 8, source, 4)
    assert same(interpolate(source[3:], 2, cuts="extend"), 1, source, 3), "one frame has no motion"


def test_a_cut_is_blended_on_request():
    source = two_shots()
    mean = (luma(source, 3) + luma(source, 4)) / 2
    assert np.abs(luma(interpolate(source, 2, cuts="blend"), 7) - mean).max() <= 1


def test_a_cut_list_replaces_the_detector():
    source = two_shots()
    assert find_cuts(source) == [4] and find_cuts(source, sensitivity=0) == []
    assert cuts_in(interpolate(source, 2, cut_list=[2])) == [3]


def whipped(x, y, n):
    """A pan over blotches that speeds up until frames share nothing, with its motion blur."""
    start, shutter = [(0, 1), (3, 1), (30, 25), (300, 90), (700, 90), (950, 25), (970, 1)][n]
    wide = np.random.default_rng(0).uniform(16, 235, (32, 320)).repeat(4, 0).repeat(4, 1)
    return np.mean([wide[:, start + s :][:, :192] for s in range(shutter)], 0)


@pytest.mark.parametrize(
    "picture",
    [
        lambda x, y, n: terrain(x + 3 * n, y) * (n != 3) + 235 * (n == 3),
        lambda x, y, n: np.minimum(terrain(x + 3 * n, y) + 200 * (n in (2, 3)), 235),
        lambda x, y, n: 16 + (terrain(x + 3 * n, y) - 16) * min(abs(n - 3) / 3, 1),
        lambda x, y, n: (
            np.interp(n, [1, 4], [1, 0]) * (terrain(x + n, y) - terrain(x, y, 1)) + terrain(x, y, 1)
        ),
        whipped,
    ],
    ids=["white flash", "long flash", "dip to black", "dissolve", "whip pan"],
)
def test_effects_are_not_cuts(picture):
    assert find_cuts(drawn(picture, 7, (192, 128))) == []


def test_a_cut_to_black_and_a_one_frame_insert_are_cuts():
    black = drawn(lambda x, y, n: 16, 2, (192, 128))
    assert find_cuts(shot(0, 3) + black) == [3]
    assert find_cuts(shot(0, 2) + shot(1, 1) + shot(0, 5)[3:]) == [2, 3]
