"""Hard motion with a known right picture."""

from random import Random

import numpy as np
import pytest
import torch
from helpers import drawn, luma, psnr, terrain

from vs_diffuseslide import interpolate
from vs_diffuseslide.motion.paths import splat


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
