"""What the network tears or loses is made whole, and the rest is left alone."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import decoded, drawn, luma, planes, psnr, terrain

from vs_diffuseslide import Settings, interpolate
from vs_diffuseslide.ops.layout import Layout
from vs_diffuseslide.motion.canvas import Canvas
from vs_diffuseslide.motion.missing import find_missing
from vs_diffuseslide.motion.patches import choose_patches, lay_patches
from vs_diffuseslide.motion.paths import Paths
from vs_diffuseslide.motion.smooth import smooth_flow
from vs_diffuseslide.motion.warp import halve, pixel_grid, warp


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def patched(made, keyframes, flows, t=0.5, family="grey"):
    canvas = Canvas(Layout(family, None), made.shape[2:], small=0)
    made, keyframes = made.split(1, 1), keyframes.split(1, 1)
    with torch.no_grad():
        quarters = (halve(halve(canvas.picture(x))) for x in (made, keyframes))
        patches = choose_patches(*quarters, flows[None], t)
        return torch.cat(lay_patches(patches, made, keyframes, canvas), 1)


def scenery(seed=0):
    y, x = np.mgrid[:96, :128].astype(np.float32)
    return torch.from_numpy(terrain(x, y, seed) / 255).float()[None, None]


def test_a_ghost_that_only_one_keyframe_holds_is_removed():
    keyframes = torch.full((2, 1, 96, 128), 0.8)
    keyframes[1, :, 40:56, 56:72] = 0.1
    made = keyframes[:1].lerp(keyframes[1:], 0.15)
    assert (patched(made, keyframes, torch.zeros(2, 2, 24, 32)) - 0.8).abs().max() < 0.03


def test_where_the_keyframes_agree_the_frame_is_untouched():
    made = scenery() + noise(1, 1, 96, 128) / 50
    assert torch.equal(patched(made, scenery().repeat(2, 1, 1, 1), torch.zeros(2, 2, 24, 32)), made)


def test_heavy_grain_changes_evenly_from_one_keyframe_to_the_next():
    keyframes = scenery() + noise(2, 3, 96, 128) / 12
    made = keyframes[:1].lerp(keyframes[1:], 0.25)
    out = patched(made, keyframes, torch.zeros(2, 2, 24, 32), 0.25, "yuv")
    assert (out - made).abs().mean() < 0.02 * (keyframes[:1] - made).abs().mean()


def test_fine_detail_that_moves_evenly_is_left_as_the_network_made_it():
    """Half of it shimmers, as leaves and railings do between two frames."""
    cells = noise(2, 1, 24, 32) / 8
    cells[1, ..., :20], cells[1, ..., 20:] = cells[0, ..., :20], cells[:, :, :, 20:].mean(0)
    keyframes = 0.5 + cells.repeat_interleave(4, 2).repeat_interleave(4, 3)
    made = keyframes.mean(0, keepdim=True)
    assert torch.equal(patched(made, keyframes, torch.zeros(2, 2, 24, 32)), made)


def test_a_soft_dissolve_under_a_plain_sky_is_left_alone():
    def picture(x, y, n):
        share = 0.375 + n / 48
        ground = terrain(x + 2 * n, y, 11, 30) * (1 - share) + terrain(x, y, 16, 30) * share
        return np.where(y < 120, 170 + y / 10, ground)

    true = drawn(picture, 13, (384, 216))
    mended, plain = (
        psnr(luma(interpolate(true[::4], 4, settings=Settings(repairs=on)), 5), luma(true, 5))
        for on in (True, False)
    )
    assert mended > plain - 1


@pytest.mark.parametrize("family", ["rgb", "yuv"])
def test_patches_keep_the_light_of_their_moment(family):
    """The second keyframe shows something else here, in a coloured flash."""
    flash = torch.tensor([0.4, 0.1, -0.2]).view(3, 1, 1)
    keyframes = torch.cat([scenery().repeat(1, 3, 1, 1), scenery() + flash])
    keyframes[1, :, 30:70, 40:90] = (scenery(1) + flash)[0, :, 30:70, 40:90]
    made = keyframes[:1] + flash / 4
    out = patched(made, keyframes, torch.zeros(2, 2, 24, 32), 0.25, family)
    assert (out - made)[..., 30:70, 40:90].abs().mean() < 0.01
    assert not torch.equal(out, made)


def test_a_smooth_flow_ignores_wrong_matches_and_reaches_where_there_are_none():
    points = pixel_grid(torch.empty(30, 52))
    x, y = points.split(1, 1)
    true = torch.cat([0.3 * (x - 26) - 0.2 * y, 0.3 * y + 0.2 * (x - 26) - 4], 1)
    wrong = noise(1, 1, 30, 52) > 0.3
    vectors = torch.where(wrong, true + noise(1, 2, 30, 52) * 6 + 3, true)
    flow, kept = smooth_flow(points, vectors, (x < 36) + 1e-9)
    assert (flow - true)[..., 2:-2, 2:-2].abs().max() < 0.5
    assert kept[wrong].mean() < 0.05 and kept[~wrong & (x < 36)].mean() > 0.9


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


def test_repairs_can_be_turned_off():
    source = drawn(rushing, 2, (384, 216))
    whole, torn = (
        (luma(interpolate(source, 2, cuts="off", settings=Settings(repairs=on)), 1) > 140).sum()
        for on in (True, False)
    )
    assert torn < 0.8 * whole


def test_a_thing_that_was_followed_well_is_not_dragged_by_lost_ground(footage):
    true = decoded(footage / "train" / "live_skateboarder_a.mp4")
    assert psnr(luma(interpolate(true[::4], 4), 10), luma(true, 10)) > 27.5


def test_a_jumping_rider_keeps_his_colours(footage):
    def vivid(clip):
        _, u, v = planes(clip, 10)
        return (np.hypot(u - 128.0, v - 128.0) > 35).sum()

    true = decoded(footage / "eval" / "davis_motocross_jump.mp4")
    assert vivid(interpolate(true[::4], 4)) > 0.6 * vivid(true)


@pytest.mark.parametrize(("t", "back"), [(0.25, 1), (0.5, 0), (0.75, 0)])
def test_a_lost_limb_comes_back_while_its_keyframe_is_the_nearer(t, back):
    scene = halve(halve(scenery())).repeat(1, 3, 1, 1) / 2
    keyframes, paths = scene.repeat(2, 1, 1, 1), Paths.still((96, 128), scene.device)
    limb, chord, sure = np.s_[0, :, 4:20, 12:19], paths.chord.clone(), paths.sure.clone()
    keyframes[limb], chord[limb], sure[limb] = 0.9, 2, 0
    paths = replace(paths, chord=chord, sure=sure)
    found = find_missing(lambda: scene, keyframes, paths, t)
    assert (found[1][0, 0, 12, 16] if found else 0) == back
    if back:
        there = warp(keyframes, found[0].flows)[:1].roll(2, 3)
        assert not find_missing(lambda: there, keyframes, paths, t), "it is there, a little aside"
