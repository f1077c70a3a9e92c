"""Hard motion with a known right picture."""

from random import Random

import numpy as np
import pytest
import torch
from helpers import drawn, luma, psnr, terrain, texture

from vs_diffuseslide import interpolate
from vs_diffuseslide.engine import masked
from vs_diffuseslide.models.mivid import model
from vs_diffuseslide.models.mivid.consensus import agree
from vs_diffuseslide.models.mivid.denoiser import Recipe
from vs_diffuseslide.models.mivid.guide import guides
from vs_diffuseslide.motion.depth import claims
from vs_diffuseslide.motion.estimator import Flow
from vs_diffuseslide.motion.paths import Paths, arrive, trace_paths
from vs_diffuseslide.motion.pooling import pool
from vs_diffuseslide.motion.views import POOLED, VIEWS
from vs_diffuseslide.motion.warp import splat


@pytest.mark.parametrize("size", [(640, 360), (1920, 1080)])
def test_a_pan_of_a_fifth_of_the_width(size):
    step, finest = size[0] / 5 + 0.6, size[0] / 100
    true = drawn(lambda x, y, n: terrain(x + step * n / 2, y, finest=finest), 3, size)
    middle = np.s_[8:-8, int(step / 2) + 8 : -int(step / 2) - 8]
    assert psnr(luma(interpolate(true[::2], 2), 1)[middle], luma(true, 1)[middle]) > 35


def test_a_fence_moves_with_its_background():
    def picture(x, y, n):
        x = x + 3 * n
        bars = np.where(x % 8 < 2, 220, 40)
        return np.where((y >= 32) & (y < 64), bars, 128 + 60 * np.sin(x * x / 3000 + y / 11))

    true = drawn(picture, 47)
    out = interpolate(true[::2], 2)
    band = np.s_[32:64, 8:-8]
    assert min(psnr(luma(out, n)[band], luma(true, n)[band]) for n in range(1, 46, 2)) > 35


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


def test_what_hides_the_background_is_in_front_though_it_fills_most_of_the_frame():
    """The camera follows a wide subject, and the background streams past behind it."""
    chords, visible = torch.zeros(2, 2, 32, 64), torch.ones(2, 1, 32, 64)
    for key, step in enumerate((6, -6)):
        chords[key, 0, :, :12] = chords[key, 0, :, 52:] = step
    visible[0, ..., 6:12] = visible[1, ..., 52:58] = 0
    claim = claims(torch.zeros(2, 3, 32, 64), chords, visible, torch.ones_like(visible))
    assert claim[0, 0, 16, 32] > 3 * claim[0, 0, 16, 2]


def test_cells_on_the_edge_of_a_motion_yield_to_those_on_either_side():
    chords, ones = torch.zeros(2, 2, 16, 32), torch.ones(2, 1, 16, 32)
    chords[:, 0, :, 20:], chords[:, 0, :, 19] = 8, 4
    claim = claims(ones, chords, ones, ones)[0, 0, 8]
    assert claim[19] < min(claim[10], claim[25]) / 5


def test_a_plain_sky_passes_behind_a_head_that_moves_as_much():
    quarter, ones = torch.full((2, 1, 16, 48), 0.7), torch.ones(2, 1, 16, 48)
    quarter[..., ::2, 36:] = 0.5
    chords = torch.zeros(2, 2, 16, 48)
    chords[:, 1, :, :12], chords[:, 1, :, 36:] = 3, -3
    claim = claims(quarter, chords, ones, ones)[0, 0, 8]
    assert claim[42] > 5 * claim[6]


def test_a_fade_between_blank_frames_is_even():
    out = interpolate(drawn(lambda x, y, n: 0 * x + 16 + 24 * n, 4, (384, 216)), 4)
    assert [np.unique(luma(out, n)).tolist() for n in (5, 6, 7)] == [[46], [52], [58]]


def test_at_the_end_of_a_shot_both_keyframes_put_a_thing_in_one_place():
    def flow(x):
        ones = torch.ones(1, 1, 16, 16)
        return Flow(torch.cat([ones * x, ones * 0], 1), ones, ones)

    paths = trace_paths(torch.zeros(2, 3, 16, 16), flow(2), flow(-2), after=(flow(5), 1.0))
    arrival = arrive(paths, 0.5)
    first, second = arrival.to_first[:, 0, 8, 8].tolist()
    assert first == pytest.approx(second, abs=1e-3) and -0.9 < first < -0.6


def test_pooled_motion_is_that_of_the_views_that_fit_the_pictures_though_they_are_fewer():
    y, x = np.mgrid[:64, :96].astype(np.float32)
    pictures = torch.tensor(np.stack([terrain(x - 8 * n, y) / 255 for n in (0, 1)])).float()

    def both_ways(across, down):
        ones = torch.ones(1, 1, 16, 24)
        return [Flow(torch.cat([ones * across, ones * down], 1) * s, ones, ones) for s in (1, -1)]

    measured = [both_ways(*v) for v in ((1.9, 0), (-3, 4), (2.1, 0), (-3, 4), (-3, 4))]
    forward, backward = pool(pictures[:, None].repeat(1, 3, 1, 1), measured)
    for flow, true in ((forward, 2), (backward, -2)):
        assert (flow.vectors[0, 0, 2:-2, 4:-4] - true).abs().max() < 0.1


@pytest.mark.parametrize("view", [*VIEWS[1:4], POOLED])
def test_each_view_alone_follows_a_curve_to_the_right_moment(view, monkeypatch):
    monkeypatch.setattr(masked, "VIEWS", (VIEWS[0], view))
    monkeypatch.setattr(model, "agree", lambda made, _: [(made[1], torch.ones(1, 1, 1, 1))])
    true = drawn(lambda x, y, n: terrain(x + n * n / 8, y - 1.5 * n), 13)
    made = luma(interpolate(true[::4], 4, preset="best"), 5)
    assert psnr(made[16:-16, 16:-16], luma(true, 5)[16:-16, 16:-16]) > 36


def test_views_that_agree_outvote_one_that_strays():
    picture = torch.rand(1, 3, 32, 32).expand(2, -1, -1, -1)
    [guide] = guides(picture, [(0.5, arrive(Paths.still((32, 32), picture.device), 0.5))])
    half = torch.full((1, 1, 32, 32), 0.5)
    recipes = [Recipe(torch.full((1, 2, 2, 16, 16), x), half, half, None) for x in (-0.2, 0.2, 6)]
    (first, one), (second, two), (_, stray) = agree(recipes, guide)
    assert (first.flows - second.flows).abs().max() < 0.05
    assert stray.max() < 0.05 and torch.allclose(one + two + stray, torch.ones(()))


def test_sharpness_does_not_pulse_between_source_frames():
    true = drawn(lambda x, y, n: terrain(x + 1.3 * n, y + 0.7 * n, finest=4), 25, (192, 128))
    out = interpolate(true[::8], 8)

    def sharpness(clip, n):
        return np.abs(np.diff(luma(clip, n)[16:-16, 16:-16], 2)).mean()

    ratios = [sharpness(out, n) / sharpness(true, n) for n in range(8, 17)]
    assert ratios == pytest.approx([1] * 9, abs=0.08)


def test_splatting_keeps_mass_and_drops_what_leaves():
    rng = Random(0)
    flow = torch.tensor([rng.uniform(-1, 1) for _ in range(2 * 36)]).view(1, 2, 6, 6)
    values = torch.zeros(1, 1, 6, 6)
    values[..., 1:-1, 1:-1] = 1
    assert splat(values, flow).sum().item() == pytest.approx(16, abs=1e-4)
    assert not splat(values, flow + 100).any()
