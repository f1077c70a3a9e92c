"""Black bars and dimmed edge lines stay with the frame while the picture moves."""

import numpy as np
import pytest
import torch
import vapoursynth as vs
from helpers import drawn, luma, planes, psnr, terrain

from vs_diffuseslide import interpolate
from vs_diffuseslide.analysis.letterbox import find_insets
from vs_diffuseslide.ops.layout import Layout

SIZE = (192, 128)
Y, X = np.mgrid[: SIZE[1], : SIZE[0]].astype(np.float32)


def scenery(x, y, n):
    return terrain(x + 6 * n, y + 4 * n, finest=16) * 0.4 + 120


def framed(x, y, n):
    """As a film comes out of a scaler: bars with a soft edge, and two dimmed columns."""
    rows = np.clip((45.5 - abs(y - 63.5)) * 0.6, 0, 1)
    columns = np.clip((96.5 - abs(x - 95.5)) * 0.4, 0, 1)
    return 16 + (scenery(x, y, n) - 16) * rows * columns


def insets(first, second, layout=Layout("grey", 8, limited=True)):  # noqa: B008
    pairs = torch.from_numpy(np.array([first, second]).astype(np.uint8)).view(2, -1, *Y.shape)
    return tuple(find_insets(layout.to_planes(pairs.unbind(1)), layout)[0].tolist())


def test_bars_and_dimmed_lines_are_found_through_noise_and_subtitles():
    noise = np.random.default_rng(0).normal(0, 0.8, (2, *Y.shape))
    text = 200 * ((abs(Y - 120) < 3) & (abs(X - 96) < 50) & (X % 5 < 2))
    assert insets(*(framed(X, Y, n) + noise[n] + text for n in (0, 1))) == (2, 2, 20, 20)


@pytest.mark.parametrize(
    "picture",
    [
        scenery,
        lambda x, y, n: np.where(y > 30 + 4 * n, 200, 16),
        lambda x, y, n: np.where((y > 30) | (np.hypot(x - 40 - 9 * n, y - 12) < 3), 200, 16),
        lambda x, y, n: np.where((y > 30) | ((y > 26) & (abs(x - 40 - 9 * n) < 9)), 200, 16),
        lambda x, y, n: 16 + np.clip(y - 20, 0, 60) * 3,
    ],
    ids=["no border", "a wipe", "a light in the night sky", "a car on the horizon", "a gradient"],
)
def test_what_belongs_to_the_scene_is_no_border(picture):
    assert insets(picture(X, Y, 0), picture(X, Y, 1)) == (0, 0, 0, 0)


@pytest.mark.parametrize("preset", ["fast", "standard"])
def test_a_pan_drags_no_border_into_the_picture(preset):
    true = drawn(framed, 7, SIZE)
    made, right = luma(interpolate(true[::2], 2, preset=preset), 3), luma(true, 3)
    assert (made[:18] == 16).all() and (made[-18:] == 16).all()
    assert psnr(made, right) > 40 and np.abs(made - right).max() < 30


def test_what_moves_in_red_alone_is_no_border():
    def frame(n):
        ground, ball = Y > 45, np.hypot(X - 40 - 9 * n, Y - 20) < 9
        return [(200 * x).astype(np.uint8) for x in (ground | ball, ground, ground)]

    assert insets(frame(0), frame(1), Layout("rgb", 8)) == (0, 0, 0, 0)


def test_a_logo_beside_a_bar_brings_no_black_into_the_picture():
    logo = (abs(Y - 28) < 4) & (abs(X - 96) < 40) & (X % 6 < 2)
    true = drawn(lambda x, y, n: np.where(logo, 20, framed(x, y, n)), 9, SIZE)
    assert np.abs(luma(interpolate(true[::2], 2), 3) - luma(true, 3))[:24].max() < 50


def test_the_picture_does_not_show_through_a_subtitles_rows():
    def picture(x, y, n):
        text = (abs(y - 120) < 3) & (abs(x - 96) < 50) & (x % 5 < 3)
        lit = 16 + (framed(x, y, n) - 16) * (1.1 - abs(x - 96) / 120)
        return np.where(text, 235, lit) + np.random.default_rng(n).normal(0, 0.5, x.shape)

    true = drawn(picture, 7, SIZE)
    assert np.abs(luma(interpolate(true[::2], 2), 3) - luma(true, 3))[113:].max() < 5


def test_an_extended_shot_leaves_its_bars_behind():
    true = drawn(framed, 9, SIZE)
    made = luma(interpolate(true[::2], 2, cuts="extend", cut_list=[3]), 5)
    assert psnr(made, luma(true, 5)) > 35


def test_bars_are_exact_in_every_plane_of_a_shrunk_picture():
    picture = drawn(scenery, 2, (800, 400)).resize.Bicubic(format=vs.YUV422P10)
    source = picture.std.AddBorders(60, 60, 0, 0, color=[64, 500, 520])
    made = planes(interpolate(source, 2, preset="fast"), 1)
    for plane, width, level in zip(made, (60, 30, 30), (64, 500, 520), strict=True):
        assert (plane[:, :width] == level).all() and (plane[:, -width:] == level).all()
    assert (made[1][:, 30:-30] == 512).all() and made[0][:, 60:-60].min() > 400
