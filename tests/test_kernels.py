"""Each compiled kernel against the torch code that defines it."""

import numpy as np
import pytest
import torch
import vapoursynth as vs
from helpers import drawn, planes, terrain

from vs_diffuseslide import Settings, interpolate, kernels
from vs_diffuseslide.engine.masks import differ, grow, mean_at
from vs_diffuseslide.ops.layout import Layout
from vs_diffuseslide.motion import choice, matcher, patches, polish, warp
from vs_diffuseslide.motion.canvas import Canvas


def noise(*shape, scale=1.0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))) * scale


def mixed(size, flows):
    canvas = Canvas(Layout("grey", 8), size, small=0)
    cells = [n // 4 for n in canvas.size]
    share = noise(1, 1, *cells).sigmoid()
    return canvas.mix([noise(2, 1, *size)], noise(2, 2, *cells, scale=flows), share)[0]


def laid(size, flows, pixels=10**6):
    canvas = Canvas(Layout("grey", 8), size, pixels, small=0)
    grid = patches._at_grid(torch.empty([n // 4 for n in canvas.size])).shape
    amount = noise(1, 1, *grid).clamp(0, 1)
    fields = noise(2, 2, *grid, scale=flows), noise(2, 1, *grid).exp() * amount, noise(2, 3, *grid)
    made, keys = [noise(1, 1, *size)], [noise(2, 1, *size)]
    return patches.lay_patches(patches.Patches(*fields, amount), made, keys, canvas)[0]


CASES = {
    "enlarge": lambda: warp.resize(noise(2, 3, 9, 13), (20, 41)),
    "shrink": lambda: warp.resize(noise(2, 3, 31, 50), (7, 33)),
    "from one pixel": lambda: warp.resize(noise(1, 1, 1, 1), (3, 4)),
    "halve": lambda: warp.halve(noise(1, 2, 3, 6, 10)),
    "blur wider than the picture": lambda: warp.box_blur(noise(2, 2, 3, 17), 4),
    "warp": lambda: warp.warp(noise(2, 3, 11, 14), noise(2, 2, 11, 14, scale=6)),
    "warp by half a flow": lambda: warp.warp(noise(2, 1, 12, 14), noise(2, 2, 6, 7, scale=2)),
    "mix": lambda: mixed((37, 50), 1),
    "mix from far outside": lambda: mixed((32, 33), 30),
    "lay patches": lambda: laid((37, 50), 1),
    "lay large patches from far outside": lambda: laid((83, 121), 9, pixels=2000),
    "compare patches": lambda: patches._moments(
        noise(1, 3, 8, 11),
        noise(2, 3, 8, 11),
        noise(2, 3, 2, 4, 5, scale=4),
        noise(1, 1, 4, 5).clamp(0, 1),
    ),
    "neighbours": lambda: warp.neighbours(noise(2, 2, 5, 6), (1, 8), noise(2, 3, 2, 5, 6)),
    "grow": lambda: grow(noise(2, 2, 7, 40) > 2, 3).float(),
    "mean at": lambda: mean_at(noise(1, 1, 6, 9) > 0, noise(1, 1, 6, 9, scale=2), 3),
    "differ": lambda: differ(noise(1, 1, 5, 9), noise(1, 1, 5, 10)[..., 1:], 0.7).float(),
    "compress": lambda: warp.compress(noise(2, 3, 5, 7, scale=50), 4),
    "distances": lambda: warp.distances(noise(2, 5, 2, 4, 6), noise(2, 2, 4, 6), 2),
    "splat": lambda: warp.splat(noise(2, 3, 9, 8), noise(2, 2, 9, 8, scale=5)),
    "look up": lambda: matcher.look_up(noise(2, 30, 30), noise(2, 7, 2, 5, 6, scale=3)),
    "mismatch": lambda: polish.mismatch_of(noise(2, 3, 6, 9), noise(2, 4, 2, 6, 9, scale=3)),
    "refit": lambda: polish._lucas_kanade(noise(2, 1, 12, 18, scale=0.1), noise(2, 2, 6, 9)),
    "weigh": lambda: choice.weigh(
        noise(2, 2, 5, 2, 4, 6), noise(2, 8, 4, 6, scale=40), noise(2, 5, 4, 6)
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_kernel_gives_what_torch_does(case):
    expected = CASES[case]()
    with torch.no_grad():
        assert kernels.suit(expected)
        torch.testing.assert_close(CASES[case](), expected, atol=2e-4, rtol=1e-4)


def test_a_flow_that_is_not_a_number_reads_nothing_outside_the_picture():
    flow = torch.tensor([torch.nan, torch.inf, -torch.inf, 1e30]).repeat(64).view(2, 2, 8, 8)
    with torch.no_grad():
        for read in (
            warp.warp(torch.ones(2, 1, 8, 8), flow),
            *kernels.warping.mix(
                [torch.ones(2, 1, 32, 32)], flow, torch.zeros(1, 1, 8, 8), (32, 32)
            ),
        ):
            assert ((read - 1).abs() < 1e-4).logical_or(read.isnan()).all()


@pytest.mark.parametrize("settings", [Settings(), Settings(steps=2)])
def test_whole_frames_are_the_same_without_kernels(monkeypatch, settings):
    def picture(x, y, n):
        disc = np.hypot(x - 40 - 22 * n, y - 50) < 18
        return np.where(disc, terrain(x - 22 * n, y, 1), terrain(x + 3 * n * (y > 40), y))

    clip = drawn(picture, 3, (202, 118)).resize.Bicubic(format=vs.YUV420P10)
    compiled = planes(interpolate(clip, 2, settings=settings), 1)
    monkeypatch.setattr(kernels, "suit", lambda *_: False)
    for ours, plain in zip(
        compiled, planes(interpolate(clip, 2, settings=settings), 1), strict=True
    ):
        assert np.abs(ours.astype(int) - plain).mean() < 0.05
