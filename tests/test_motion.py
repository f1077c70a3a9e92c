"""Hard motion with a known right picture."""

from functools import partial
from random import Random

import numpy as np
import pytest
import torch
import vapoursynth as vs
from helpers import decoded, drawn, luma, planes, psnr, terrain, texture
from PIL import Image, ImageDraw, ImageFont

from vs_diffuseslide import interpolate
from vs_diffuseslide.evaluation.playback import play
from vs_diffuseslide.models.restorer import Restorer, detail_of
from vs_diffuseslide.ops.layout import Layout
from vs_diffuseslide.ops.synthesis import Synthesis, compose
from vs_diffuseslide.ops.warp import fixed_point, splat


@pytest.mark.parametrize("size", [(640, 360), (1920, 1080)])
def test_a_pan_of_a_fifth_of_the_width(size):
    step, finest = size[0] / 5 + 0.6, size[0] / 100
    true = drawn(lambda x, y, n: terrain(x + step * n / 2, y, finest=finest), 3, size)
    middle = np.s_[8:-8, int(step / 2) + 8 : -int(step / 2) - 8]
    assert psnr(luma(interpolate(true[::2], 2), 1)[middle], luma(true, 1)[middle]) > 35


@pytest.mark.parametrize("frames", [range(15, 46, 2), range(1, 15, 2)])
def test_a_fence_moves_with_its_background(frames):
    def picture(x, y, n):
        x = x + 3 * n
        bars = np.where(x % 8 < 2, 220, 40)
        return np.where((y >= 32) & (y < 64), bars, 128 + 60 * np.sin(x * x / 3000 + y / 11))

    true = drawn(picture, 47)
    out = interpolate(true[::2], 2)
    band = np.s_[32:64, 8:-8]
    assert min(psnr(luma(out, n)[band], luma(true, n)[band]) for n in frames) > 35


def test_an_object_that_outruns_its_own_width_arrives_and_leaves_no_ghost():
    def picture(x, y, n):
        u, v = x - 40 - 40 * n, y - 90
        return np.where(
            np.hypot(u, v) < 16, 200 + terrain(u, v, 1) / 8, terrain(x + 8 * n, y) * 0.6
        )

    out, (y, x) = interpolate(drawn(picture, 6, (320, 180)), 2), np.mgrid[:180, :320]
    for k in range(5):
        made, distance = luma(out, 2 * k + 1), np.hypot(x - 60 - 40 * k, y - 90)
        assert made[distance < 12].min() > 180 and made[distance > 20].max() < 160


def test_a_small_fast_ball_over_a_still_picture_is_kept():
    def picture(x, y, n):
        return np.where(np.hypot(x - 60 - 24 * n, y - 150) < 6, 235, terrain(x, y) * 0.7)

    made = luma(interpolate(drawn(picture, 6, (854, 480)), 2), 5)
    assert (made[144:157, 114:127] > 200).sum() > 0.7 * np.pi * 6**2


@pytest.mark.parametrize("followed", [True, False])
def test_confidence_tells_whether_a_small_thing_is_kept(followed):
    def picture(x, y, n):
        ball = np.hypot(x - 60 - (24 if followed else 330) * n, y - 150) < 6
        return np.where(ball, 235, terrain(x + 4 * n, y) * 0.5)

    out = interpolate(drawn(picture, 3, (854, 480)), 2)
    assert ((luma(out, 1) > 200).sum() > 50) == followed
    confidence = out.get_frame(1).props["DiffuseSlideConfidence"]
    assert confidence > 0.8 if followed else confidence < 0.4


def test_a_plain_square_against_a_pan_is_one_solid_square():
    def picture(x, y, n):
        square = (abs(x - 20 * n - 7.5) < 8) & (abs(y - 47.5) < 8)
        return np.where(square, 235, texture(x + 4 * n, y))

    out, (y, x) = interpolate(drawn(picture, 6), 2), np.mgrid[:96, :128]
    for k in range(5):
        made, distance = luma(out, 2 * k + 1), np.maximum(abs(x - 20 * k - 17.5), abs(y - 47.5))
        assert (made[distance < 7] > 220).mean() > 0.97
        assert (np.abs(made - picture(x, y, k + 0.5))[distance > 9] > 40).sum() < 32, (
            "an eighth of a ghost"
        )


def test_a_fade_between_blank_frames_is_even():
    out = interpolate(drawn(lambda x, y, n: 0 * x + 16 + 24 * n, 4, (384, 216)), 4)
    assert [np.unique(luma(out, n)).tolist() for n in (5, 6, 7)] == [[46], [52], [58]]


@pytest.mark.parametrize(
    ("level", "framed", "noise"), [(16, False, 0), (16, True, 0), (235, True, 0), (235, True, 1)]
)
def test_a_fade_from_a_blank_frame_has_no_blotches(level, framed, noise):
    def picture(x, y, n):
        faded = level + (terrain(x + 3 * n, y) - level) * max(n - 1, 0) / 8
        logo, bars = (abs(x - 340) < 20) & (abs(y - 50) < 8), abs(y - 107.5) > 85
        return np.where(framed & logo, 200, np.where(framed & bars, 16 + noise * (n % 2), faded))

    source = drawn(picture, 5, (384, 216))
    halfway = (luma(source, 1) + luma(source, 2)) / 2
    assert np.abs(luma(interpolate(source, 2), 3) - halfway).max() <= 1


def test_a_title_fades_in_whole_from_black():
    ImageDraw.Draw(card := Image.new("L", (384, 216))).text((40, 80), "The Road", 255, font_size=48)
    source = drawn(lambda x, y, n: 16 + np.asarray(card) * (max(n - 1, 0) / 5), 4, card.size)
    halfway = (luma(source, 1) + luma(source, 2)) / 2
    assert np.abs(luma(interpolate(source, 2), 3) - halfway).max() <= 1


def test_sharpness_does_not_pulse_between_source_frames():
    true = drawn(lambda x, y, n: terrain(x + 1.3 * n, y + 0.7 * n, finest=4), 25, (192, 128))
    out = interpolate(true[::8], 8)

    def sharpness(clip, n):
        return np.abs(np.diff(luma(clip, n)[16:-16, 16:-16], 2)).mean()

    ratios = [sharpness(out, n) / sharpness(true, n) for n in range(8, 17)]
    assert ratios == pytest.approx([1] * 9, abs=0.08)


@pytest.mark.parametrize(("form", "pan"), [(vs.YUV420P8, 2.5), (vs.RGB24, 2.5), (vs.YUV420P8, 0)])
def test_grain_is_as_strong_at_every_t(form, pan):
    def picture(x, y, n):
        return terrain(x + pan * n, y) + np.random.default_rng(n).normal(0, 5, x.shape)

    clip = drawn(picture, 3, (192, 128)).resize.Point(format=form, matrix_in=1)
    assert play(clip, interpolate).detail == pytest.approx([1] * 7, abs=0.08)


def finest_grain(frame):
    return np.diff(np.diff(frame[16:-16, 16:-16].astype(float), axis=0), axis=1).std()


@pytest.mark.parametrize(("pan", "strength"), [((0, 0), 5), ((1, 1), 2), ((2.5, 0.7), 8)])
def test_the_finest_grain_is_kept_even_on_half_a_pixel(pan, strength):
    def picture(x, y, n):
        grain = np.random.default_rng(n).normal(0, strength, x.shape)
        return terrain(x + pan[0] * n, y + pan[1] * n, finest=24) * 0.8 + 20 + grain

    out = interpolate(drawn(picture, 4, (256, 160)), 4)
    source, *made = (finest_grain(luma(out, n)) for n in range(4, 8))
    assert np.divide(made, source) == pytest.approx([1] * 3, abs=0.08)


def test_a_ghost_is_given_no_outline():
    """Two frames whose bars lie far apart, blended without any motion."""
    x = torch.arange(128.0).expand(1, 1, 96, 128)
    pair = torch.cat([0.2 + 0.6 * ((x - place).abs() < 12) for place in (40, 80)])
    half, restorer = torch.full((1, 1, 1, 1), 0.5), Restorer.load()
    synthesis = Synthesis(torch.zeros(2, 2, 12, 16), half.expand(1, 1, 12, 16), pair[:1] * 0)
    restore = partial(restorer, detail_of(pair), synthesis, half)
    [blend], [made] = (
        compose(synthesis, [pair], half, Layout("grey", None), restore=each)
        for each in (None, restore)
    )
    assert (made - blend).abs().max() < 4 / 255


PROSE = "seven editors wait for their render to end and drink cold tea"


@pytest.mark.parametrize(
    ("pitch", "step", "paper"), [(14, 20, 255), (20, 16, 16), (28, 32, 255), (40, 22, 16)]
)
def test_a_scrolling_page_keeps_its_ink(pitch, step, paper):
    words, rng = PROSE.split(), Random(0)
    page, font = Image.new("L", (448, 400)), ImageFont.load_default(min(pitch * 0.7, 24))
    for top in range(0, 400, pitch):
        ImageDraw.Draw(page).text((10, top), " ".join(rng.choices(words, k=14)), 255, font)

    def ink(n):
        return np.asarray(page)[round(n * step) :][:256] / 255

    source = drawn(lambda x, y, n: paper + ink(n) * (255 - 2 * paper), 4, (448, 256))
    made = (luma(interpolate(source, 2), 3) - paper) / (255 - 2 * paper)
    assert (made[ink(1.5) > 0.65] > 0.4).mean() > 0.9


def test_a_small_thing_on_an_arc_over_a_pan_is_kept():
    def ball(x, y, n):
        return np.hypot(x - 80 - 22 * n, y - 260 + 26 * n - 3 * n * n) < 7

    clip = drawn(
        lambda x, y, n: np.where(ball(x, y, n), 235, terrain(x + 6 * n, y) * 0.7), 6, (854, 480)
    )
    out, (y, x) = interpolate(clip, 2), np.mgrid[:480, :854]
    kept = [(luma(out, n)[ball(x, y, n / 2)] > 200).mean() for n in (3, 5, 7)]
    assert min(kept) > 0.7


def test_splatting_keeps_mass_and_drops_what_leaves():
    rng = Random(0)
    flow = torch.tensor([rng.uniform(-1, 1) for _ in range(2 * 36)]).view(1, 2, 6, 6)
    values = torch.zeros(1, 1, 6, 6)
    values[..., 1:-1, 1:-1] = 1
    assert splat(values, flow).sum().item() == pytest.approx(16, abs=1e-4)
    assert not splat(values, flow + 100).any()


@pytest.mark.parametrize("largest", [1e-3, 1, 1000])
def test_fixed_point_terms_have_one_sum_in_any_order(largest):
    def sums(parts):
        return {sum(np.add.accumulate(x.numpy()[order])[-1] for x in parts) for order in orders}

    rng = np.random.default_rng(0)
    terms = torch.from_numpy(rng.uniform(0, largest, 512)).float()
    orders = [rng.permutation(512) for _ in range(20)]
    assert len(sums([terms])) > 1
    [total] = sums(fixed_point(terms))
    assert total == pytest.approx(terms.double().sum().item(), rel=1e-6, abs=1e-4)


def rushing(x, y, n):
    """A bright ring and hub that grow and turn, while the scene whips past behind them."""
    place = (x - 200 + 30 * n + 1j * (y - 100)) / (40 * 1.7**n) * np.exp(-0.5j * n)
    body = (abs(abs(place) - 1) < 0.2) | (abs(place) < 0.5)
    paint = 130 + terrain(place.real * 60, place.imag * 60, 1) / 2
    return np.where(body, paint, terrain(x - 150 * n, y, finest=12) / 2)


@pytest.mark.parametrize("n", [1, 2, 3])
def test_a_thing_that_rushes_at_the_camera_stays_whole(n):
    source, (y, x) = drawn(rushing, 2, (384, 216)), np.mgrid[:216, :384]
    made, true = luma(interpolate(source, 4, cuts="off"), n) > 140, rushing(x, y, n / 4) > 140
    assert (made & true).sum() > 0.7 * (made | true).sum()


def test_a_thing_that_was_followed_well_is_not_dragged_by_lost_ground(footage):
    true = decoded(footage / "train" / "live_skateboarder_a.mp4")
    assert psnr(luma(interpolate(true[::4], 4), 10), luma(true, 10)) > 27.5


def test_a_jumping_rider_keeps_his_colours(footage):
    def vivid(clip):
        _, u, v = planes(clip, 10)
        return (np.hypot(u - 128.0, v - 128.0) > 35).sum()

    true = decoded(footage / "eval" / "davis_motocross_jump.mp4")
    assert vivid(interpolate(true[::4], 4)) > 0.6 * vivid(true)
