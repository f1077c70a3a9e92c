"""What is fixed to the frame stays fixed, and what cannot be followed is flagged."""

import numpy as np
import pytest
import torch
import vapoursynth as vs
from helpers import decoded, drawn, luma, psnr, terrain, texture
from PIL import Image, ImageDraw

from vs_diffuseslide import Settings, interpolate
from vs_diffuseslide.analysis.overlays import find_overlays
from vs_diffuseslide.analysis.windows import find_static
from vs_diffuseslide.models.mivid.weights import BUNDLED
from vs_diffuseslide.models.switches import SwitchNet

SIZE = (192, 128)
_y, _x = np.mgrid[: SIZE[1], : SIZE[0]]
LETTERS = (
    (_y >= 96) & (_y < 110) & (_x >= 48) & (_x < 144) & (_x % 11 < 8)
    & ((_x % 11 < 2) | ((_y + _x // 11 * 3) % 7 < 2))
)  # fmt: skip
"""Strokes two pixels wide."""
BAND = np.s_[88:118, 32:160]


def scenery(x, y, t):
    return terrain(x + 7 * t, y + 2 * t, finest=12) * 0.6 + 10


def subtitled(shown):
    return drawn(lambda x, y, n: np.where(LETTERS & shown(n), 235, scenery(x, y, n)), 8, SIZE)


def assert_clean(out, n, lettered):
    made, right = luma(out, n), scenery(_x, _y, n / 2)
    if lettered:
        assert (made[LETTERS] == 235).all()
    picture = ~LETTERS if lettered else np.ones_like(LETTERS)
    assert made[picture].max() < 160, "no stroke has bled into the picture"
    assert psnr(made[BAND][picture[BAND]], right[BAND][picture[BAND]]) > 26


@pytest.mark.parametrize("preset", ["fast", "standard"])
def test_thin_text_over_a_pan_is_exact_and_does_not_bleed(preset):
    out = interpolate(subtitled(lambda n: True), 2, preset=preset)
    for n in (1, 7, 13):
        assert_clean(out, n, lettered=True)


def test_a_network_that_never_learnt_overlays_does_not_double_them():
    weights = BUNDLED.parent / "v1" / "weights.safetensors"
    made = luma(interpolate(subtitled(lambda n: True), 2, weights=weights), 7)
    assert (made[LETTERS] == 235).all() and made[~LETTERS].max() < 160


def test_a_subtitle_switches_on_and_off_cleanly():
    out = interpolate(subtitled(lambda n: 2 <= n < 6), 2)
    for n in (3, 5, 11, 13):
        assert_clean(out, n, lettered=4 <= n < 12)


def test_a_crosshair_stays_whole():
    across, down = abs(_x - 95.5), abs(_y - 63.5)
    bars = (np.minimum(across, down) < 1) & (abs(np.maximum(across, down) - 8) < 4)
    source = drawn(lambda x, y, n: np.where(bars, 215, scenery(x, y, n)), 6, SIZE)
    made = luma(interpolate(source, 2), 5)
    assert (made[bars] == 215).all() and made[~bars].max() < 175


@pytest.mark.parametrize("kind", ["ticker", "translucent", "fading"])
def test_the_finish_tears_no_overlay_that_changes(kind):
    words = Image.new("L", SIZE)
    ImageDraw.Draw(words).text((0, 92), "Markets rally as quickly", 255, font_size=18)
    words = np.asarray(words, float)

    def picture(x, y, n):
        ground = scenery(x, y, n / 2)
        if kind == "ticker":
            return np.where(y >= 84, 40 + 190 * np.roll(words, -2 * n, 1) / 255, ground)
        return ground + LETTERS * (235 - ground) * (0.5 if kind == "translucent" else n / 10)

    true = drawn(picture, 11, SIZE)
    finished, raw = (
        luma(interpolate(true[::2], 2, settings=Settings(finish=f)), 5)[BAND] for f in (True, False)
    )
    assert psnr(finished, luma(true, 5)[BAND]) > max(psnr(raw, luma(true, 5)[BAND]) - 1, 26)


def ticker(pen):
    pen.rectangle((0, 84, 320, 112), (40, 255))
    pen.text(
        (0, 88),
        "Markets rally as quickly as they fell, and ferries stay in harbour",
        (235, 255),
        font_size=16,
    )


def lower_third(pen):
    pen.rectangle((40, 70, 250, 130), (70, 230))
    pen.text((50, 74), "Storm warning", (235, 255), font_size=26)
    pen.text((50, 106), "Ferries stay in harbour", (235, 255), font_size=15)


@pytest.mark.parametrize(
    ("draw", "step"), [(ticker, (0, -3)), (lower_third, (2, 6)), (lower_third, (0, 14))]
)
def test_a_title_that_moves_over_a_still_picture_stays_sharp(draw, step):
    draw(ImageDraw.Draw(title := Image.new("LA", (320, 192))))
    layer = np.asarray(title, float)

    def picture(x, y, n):
        level, alpha = np.roll(layer, np.multiply(step, n - 3), (0, 1)).transpose(2, 0, 1)
        return (ground := scenery(x, y, 0)) + (level - ground) * alpha / 255

    true, inside = drawn(picture, 7, title.size), np.s_[:, 16:-16]
    made, covered = luma(interpolate(true[::2], 2), 3)[inside], layer[inside][..., 1] > 0
    assert psnr(made[covered], luma(true, 3)[inside][covered]) > 28


def test_a_logo_stays_put_when_a_shot_is_extended():
    out = interpolate(subtitled(lambda n: True), 2, cuts="extend", cut_list=[4])
    assert_clean(out, 7, lettered=True)


@pytest.mark.parametrize("form", [vs.GRAY8, vs.YUV420P8, vs.RGB24])
def test_a_protected_region_changes_only_with_the_source(form):
    source = drawn(lambda x, y, n: texture(x + 6 * n, y), 3)
    white = vs.core.std.BlankClip(None, 32, 32, vs.RGB24, 1, color=[255] * 3)
    mask = white.std.AddBorders(16, 80, 16, 48)
    if form != vs.RGB24:
        mask = mask.resize.Point(format=form, matrix=1, range=form == vs.GRAY8)
    made = luma(interpolate(source, 2, protect=mask), 3)
    assert np.array_equal(made[16:48, 16:48], luma(source, 1)[16:48, 16:48])
    assert (
        psnr(made[56:, 8:-8], texture(*np.mgrid[8:120, 56:96] + np.array([9, 0])[:, None, None]).T)
        > 36
    )


def test_where_motion_is_lost_the_rest_is_unharmed_and_the_frame_says_so():
    blotches = np.random.default_rng(0).uniform(16, 235, (2, 40, 96)).repeat(4, 1).repeat(4, 2)

    def picture(x, y, n):
        return np.where(x < 160, terrain(x + 4 * n, y), blotches[n])

    source = drawn(picture, 2, (384, 160))
    out = interpolate(source, 2)
    made = luma(out, 1)
    assert psnr(made[:, 8:120], terrain(*np.mgrid[10:122, :160]).T) > 36
    clean = interpolate(source.std.Crop(right=240), 2)
    doubtful, sure = (clip.get_frame(1).props["DiffuseSlideConfidence"] for clip in (out, clean))
    assert doubtful < 0.5 < 0.8 < sure


@pytest.mark.parametrize("pans", [False, True])
def test_a_still_background_under_a_subjects_flow_is_no_overlay(pans):
    """Flicker keeps half of the frame from being steady."""
    noise = torch.arange(6.0).view(6, 1, 1, 1, 1) % 2
    lumas = torch.tensor(LETTERS) * 0.6 + noise * torch.tensor(_y < 64) * 0.1
    flows = torch.zeros(2, 2, 16, 24)
    flows[:, 1, 0 if pans else 11 :] = -3
    windows = [find_static(lumas[n : n + 3]) for n in range(4)]
    found = find_overlays(lumas[2:4, 0], windows, torch.zeros(1, 4), flows, SwitchNet.load())
    assert found.steady.any() == pans


def test_a_silhouette_that_the_camera_tracks_is_no_overlay():
    def picture(x, y, n):
        u, v = x - 96 - n, y - 60
        figure = (np.hypot(u, v) < 30) & (np.sin(u / 6) + np.sin(v / 1.5) > -0.6)
        return np.where(figure, 20, terrain(x, y - 6 * n) / 8 + 170)

    true = drawn(picture, 9, SIZE)
    finished, raw = (interpolate(true[::2], 2, settings=Settings(finish=f)) for f in (True, False))
    assert psnr(luma(finished, 3), luma(true, 3)) > psnr(luma(raw, 3), luma(true, 3)) - 0.3


@pytest.mark.parametrize("name", ["live_biker_b", "live_snowboarder_a"])
def test_the_finish_tears_nothing_in_a_tracking_shot(footage, name):
    source = decoded(footage / "train" / f"{name}.mp4")[::2]
    finished, raw = (interpolate(source, 2, settings=Settings(finish=f)) for f in (True, False))
    assert np.abs(luma(finished, 5) - luma(raw, 5)).max() < 30


def test_black_bars_do_not_switch_the_model_off_in_the_picture():
    picture = drawn(lambda x, y, n: terrain(x + 50 * n, y) * 0.5 + 110, 4, (256, 96))
    source = picture.std.AddBorders(0, 0, 16, 16, color=[16, 128, 128])
    settings = (Settings(finish=f, steady_detail=False) for f in (True, False))
    finished, raw = (interpolate(source, 2, settings=each) for each in settings)
    middle = np.s_[40:88, 40:-40]
    assert np.array_equal(luma(finished, 3)[middle], luma(raw, 3)[middle])


def finished_and_raw(source, n):
    """The luma of frame `n` at 2x, with the finish and without it."""
    both = (Settings(finish=finish, steady_detail=False) for finish in (True, False))
    return [luma(interpolate(source, 2, settings=each), n) for each in both]


def finish_harms(true, n):
    """The count of pixels in new frame `n` that the finish takes over 15 levels further wrong."""
    finished, raw = (abs(made - luma(true, n)) for made in finished_and_raw(true[::2], n))
    return (finished > raw + 15).sum()


def test_flat_things_that_pass_a_caption_are_not_held_with_it():
    """Their middles stay the same for three frames, as the caption does."""

    def picture(x, y, n):
        stripes = (y > 80) & (y < 124) & ((x + 3 * n) % 48 < 24)
        return np.where(LETTERS, 235, np.where(stripes, 170, scenery(x, y, 3 * n / 7)))

    assert finish_harms(drawn(picture, 11, SIZE), 5) < 10


@pytest.mark.parametrize(("covered", "switches"), [(12, False), (SIZE[0], True)])
def test_a_still_thing_that_a_subject_covers_in_part_is_no_overlay(covered, switches):
    """It stays put for three frames and then is gone, as a subtitle would be."""
    grid, under = np.where((_x % 9 < 3) | (_y % 9 < 3), 220, 40), abs(_x - 96) < covered / 2
    frames = [np.where(_y < 80, scenery(_x, _y, n), grid) for n in range(6)]
    frames[3:] = [np.where(under, scenery(_x, _y, n), frames[n]) for n in range(3, 6)]
    lumas = torch.tensor(np.stack(frames) / 255).float()[:, None, None]
    windows = [find_static(lumas[n : n + 3]) for n in range(4)]
    flows = torch.ones(2, 2, 16, 24) * torch.tensor([-1, 1]).view(2, 1, 1, 1)
    found = find_overlays(lumas[2:4, 0], windows, torch.zeros(1, 4), flows, SwitchNet.load())
    assert found.switching.any() == switches


@pytest.mark.parametrize("preset", ["fast", "standard"])
def test_one_subtitle_gives_way_to_the_next_despite_coding_noise(preset):
    lines = [Image.new("L", (320, 192)) for _ in range(2)]
    for line, words in zip(lines, ("Nobody told me of it", "Then why come at all"), strict=True):
        ImageDraw.Draw(line).text((20, 140), words, 255, font_size=28)
    old, new = (np.asarray(line) > 127 for line in lines)

    def picture(x, y, n):
        noise = np.random.default_rng(n).normal(0, 1.5, x.shape)
        return np.where(old if n < 3 else new, 225, scenery(x, y, n)) + noise

    made = luma(interpolate(drawn(picture, 6, lines[0].size), 2, preset=preset), 5)
    apart = new & ~(old | np.roll(old, 1, 1) | np.roll(old, -1, 1))
    assert (made[old] > 200).mean() > 0.95 and (made[apart] > 170).mean() < 0.01


@pytest.mark.parametrize(("name", "first"), [("two_men_talking", 3), ("live_blocks", 0)])
def test_the_finish_tears_nothing_in_front_of_a_still_camera(footage, name, first):
    assert finish_harms(decoded(footage / "train" / f"{name}.mp4")[first:][:11], 5) < 10


@pytest.mark.parametrize("grain", [2, 4])
def test_a_grainy_frame_that_is_repeated_is_no_overlay(grain):
    """Of the frames that are kept, the first three show one drawing, and the rest another."""

    def picture(x, y, n):
        step = min(max(n - 4, 0), 2)
        figure = (abs(x - 12 * step - 60) < 30) & (abs(y - 64) < 40)
        drawing = np.where(figure, 60, np.where(terrain(x + 4 * step, y) > 126, 220, 130))
        return drawing + np.random.default_rng(n).normal(0, grain, x.shape)

    assert finish_harms(drawn(picture, 11, SIZE), 5) < 10


@pytest.mark.parametrize("comes", [False, True])
def test_a_panel_switches_as_a_whole(comes):
    """Most of it is far from any letter or corner."""
    ImageDraw.Draw(title := Image.new("L", (320, 192), 225)).text(
        (40, 134), "Ann", 16, font_size=22
    )
    y, x = np.mgrid[:192, :320]
    panel = (abs(y - 148) < 20) & (abs(x - 160) < 130)

    def picture(x, y, n):
        return np.where(panel & ((n >= 3) == comes), np.asarray(title), scenery(x, y, n))

    made = luma(interpolate(drawn(picture, 6, title.size), 2), 5)
    assert (abs(made - picture(x, y, 2.5))[panel] > 40).mean() < 0.01


def test_a_cartoons_figure_on_threes_is_no_overlay():
    """It stays put over a pan and is then replaced, as a subtitle is."""

    def picture(x, y, n):
        pose, u, v = min(max(n - 4, 0), 2), x - 96, y - 10
        limbs = np.minimum(*(abs(u + side * v * (0.2 + 0.06 * pose)) for side in (-1, 1))) - 12
        edge = np.maximum(limbs, abs(v - 54) - 54)
        return np.where(edge < 0, np.where(edge < -2, 200, 20), scenery(x, y, n / 2))

    assert finish_harms(drawn(picture, 11, SIZE), 5) < 10


def lettering(words, shift=0):
    ImageDraw.Draw(line := Image.new("L", (320, 192))).text(
        (20 + shift, 150), words, 255, font_size=22
    )
    return np.asarray(line) / 255


@pytest.mark.parametrize("bars", [False, True])
@pytest.mark.parametrize(
    "words", [("Nobody told me of it", "Then why come at all"), ("Nobody", ""), ("", "Then why")]
)
def test_a_subtitle_switches_before_a_still_camera(words, bars):
    ink = [lettering(each) for each in words]

    def picture(x, y, n):
        walker = (abs(x - 60 - 9 * n) < 20) & (abs(y - 85) < 35)
        scene = np.where(walker, 215 + 20 * np.sin((x - 9 * n) / 3), scenery(x, y, 0))
        scene = np.where(bars & (abs(y - 95.5) > 50), 16, scene)
        return (
            scene + (235 - scene) * ink[n >= 3] + np.random.default_rng(n).normal(0, 0.5, x.shape)
        )

    source = drawn(picture, 6, (320, 192))
    made = luma(interpolate(source, 2), 5)
    assert np.abs(made - luma(source, 2))[146:].max() < 12
    assert made[60:110, 66:100].min() > 180, "the walker moves on"


def test_text_in_a_clip_of_two_frames_moves_and_does_not_switch():
    true = drawn(lambda x, y, n: 30 + 200 * lettering("Nobody told me of it", 3 * n), 3, (320, 192))
    assert psnr(luma(interpolate(true[::2], 2), 1), luma(true, 1)) > 35


def test_text_on_threes_moves_smoothly_once_its_repeats_are_retimed():
    def picture(x, y, n):
        return 30 + 200 * lettering("Nobody told me of it", 2 * n)

    source = drawn(lambda x, y, n: picture(x, y, n // 3 * 3), 15, (320, 192))
    made = luma(interpolate(source, 2, duplicates="retime"), 14)
    assert psnr(made, picture(None, None, 7)) > 35


@pytest.mark.parametrize("span", [(0, 6), (4, 10)], ids=["stops", "starts"])
def test_a_title_that_starts_or_stops_sliding_does_not_switch(span):
    def picture(x, y, n):
        ground = scenery(x, y, 0)
        return ground + (235 - ground) * lettering("Nobody told me", 13 * np.clip(n, *span))

    assert finish_harms(drawn(picture, 11, (320, 192)), 5) < 10


def test_a_car_that_runs_into_a_freeze_is_no_overlay(footage):
    cars = decoded(footage / "train" / "cars_overhead.mp4").resize.Bicubic(640, 360)[:10:3]
    finished, raw = finished_and_raw(cars + cars[-1] * 2, 5)
    assert (abs(finished - raw) > 20).sum() < 50


def test_a_switch_holds_nothing_far_from_its_title():
    """In the subtitle's rows, the pan sweeps a dark wall over a flat sky."""
    ink = lettering("Nobody")

    def picture(x, y, n):
        wall = np.where(x + 3.5 * n > 280, 30, 200)
        scene = np.where(x + 3.5 * n > 220, wall, scenery(x, y, n / 2))
        return scene + (235 - scene) * ink * (n < 6)

    true = drawn(picture, 11, (320, 192))
    made = luma(interpolate(true[::2], 2), 5)
    assert made[ink == 1].min() == 235 and made[:, 264:300].max() < 60


def assert_first_title_is_whole(ground, words, noise):
    old, new = map(lettering, words)

    def picture(x, y, n):
        scene, grain = ground(x, y, n), np.random.default_rng(n).normal(0, noise, x.shape)
        return scene + (235 - scene) * (old if n < 3 else new) + grain

    made = luma(interpolate(drawn(picture, 6, (320, 192)), 2), 5)
    assert (made[old > 0.95] > 220).mean() > 0.97
    assert (made[(new > 0.95) & (old == 0)] > 205).mean() < 0.03


SUBTITLES = "Nobody told me of it", "Then why come at all"


@pytest.mark.parametrize("words", [SUBTITLES, ("3 - 1", "4 - 2")], ids=["subtitle", "score"])
def test_a_plain_title_switches_over_a_bright_and_noisy_pan(words):
    assert_first_title_is_whole(lambda x, y, n: terrain(x + 5 * n, y) * 0.45 + 90, words, 3)


def test_a_subtitle_switches_in_front_of_a_moving_subject():
    def ground(x, y, n):
        subject = abs(x - 80 - 12 * n) < 50
        return np.where(subject, terrain(x - 12 * n, y, 1) * 0.8, scenery(x, y, 0))

    assert_first_title_is_whole(ground, SUBTITLES, 1)


def test_a_subtitle_switches_among_highlights():
    old, new = map(lettering, SUBTITLES)

    def picture(x, y, n):
        scene = scenery(x, y, n)
        return scene + (235 - scene) * (old if n < 3 else new)

    grey = drawn(picture, 6, (320, 192)).std.ShufflePlanes(0, vs.GRAY)
    made = luma(interpolate(grey.std.Expr("x 50 /", vs.GRAYS), 2), 5) * 50
    assert (made[old > 0.95] > 220).mean() > 0.97


@pytest.mark.parametrize("comes", [False, True])
def test_a_translucent_panel_switches_without_specks(comes):
    y, x = np.mgrid[:192, :320]
    panel, ink = (abs(y - 162) < 18) & (abs(x - 120) < 110), lettering(SUBTITLES[0])

    def picture(x, y, n):
        scene = terrain(x + 7 * n, y) * 0.4 + 110
        under = np.where(panel, 0.35 * scene + 10, scene)
        return under + (235 - under) * ink if (n >= 3) == comes else scene

    made = luma(interpolate(drawn(picture, 6, (320, 192)), 2), 5)
    assert (abs(made - picture(x, y, 2.5))[panel] > 40).mean() < 0.02
