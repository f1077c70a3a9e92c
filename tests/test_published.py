"""MiVID as published: its masks, its sampler, and its weights in the filter."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch
import vapoursynth as vs
from helpers import ROOT, luma, pan, psnr, same, terrain

from vs_diffuseslide import Settings, interpolate, repair
from vs_diffuseslide.models.mivid.paper import Published, cross_fade
from vs_diffuseslide.models.mivid.weights import BUNDLED, load_weights, save_weights
from vs_diffuseslide.sampling import keyed_noise
from vs_diffuseslide.sampling.ancestral import sample_ancestrally
from vs_diffuseslide.training.data.clips import to_planes, to_rgb
from vs_diffuseslide.training.data.masks import chances, draw_mask
from vs_diffuseslide.training.recipe import MASKINGS, RECIPES
from vs_diffuseslide.training.run import Run, untrained

pytestmark = pytest.mark.usefixtures("undoubled")
CHANGES = [1, 1, 1, 9, 1, 1, 1, 1]


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    torch.manual_seed(0)
    network, path = (
        Published([4, 4, 4, 8], cues=True),
        tmp_path_factory.mktemp("w") / "paper.safetensors",
    )
    torch.nn.init.normal_(network.up[0].weight, std=0.1)
    save_weights(network, path)
    return path


def test_each_mask_follows_its_equation():
    assert chances(CHANGES, 0.5)["motion"] == pytest.approx([1 / 8] * 3 + [9 / 8] + [1 / 8] * 3)
    ramp = [chances(CHANGES, progress)["curriculum"][0] for progress in (0, 0.5, 1)]
    assert ramp == pytest.approx([0.1, 0.35, 0.6])
    rng = Random(0)
    drawn = np.mean([draw_mask(rng, CHANGES, "hybrid", 0.5) for _ in range(2000)], 0)
    union = 1 - (1 - 0.25) * (1 - 1 / 8) * (1 - 0.35)
    assert drawn == pytest.approx([0, *[union] * 3, 1, *[union] * 3, 0], abs=0.04)


@pytest.mark.parametrize("masking", MASKINGS)
def test_a_mask_hides_something_but_never_an_end(masking):
    masks = np.array([draw_mask(Random(n), [0] * 8, masking, 0) for n in range(100)])
    assert masks.any(1).all() and not masks[:, [0, -1]].any()


def test_the_rate_is_annealed_on_a_cosine():
    rates = [RECIPES["paper"].rate_at(0, progress) for progress in (0, 1 / 3, 1)]
    assert rates == pytest.approx([1e-4, 0.75e-4, 0])


def test_ancestral_sampling_draws_from_a_known_distribution_and_clamps_what_is_visible():
    frames, masked = torch.full((3, 4000), 0.9), torch.tensor([[False], [True], [False]])

    def predict(z, signal):  # The ideal prediction, if masked frames are N(0.3, 0.5^2).
        assert torch.equal(z[::2], frames[::2])
        return (1 - signal) ** 0.5 * (z - signal**0.5 * 0.3) / (signal * 0.25 + 1 - signal)

    made = sample_ancestrally(frames, masked, predict, 1000, lambda n: keyed_noise((3, 4000), n))
    assert (made[1].mean(), made[1].std()) == pytest.approx((0.3, 0.5), abs=0.03)


def test_the_cross_fade_runs_between_the_nearest_visible_frames():
    masked = torch.tensor([0, 1, 1, 0, 0, 1, 0]).bool().view(1, 1, 7, 1, 1)
    frames = torch.tensor([0, 99, 99, 3, 7, 99, 9.0]).view_as(masked)
    assert cross_fade(frames, masked).flatten().tolist() == pytest.approx([0, 1, 2, 3, 7, 8, 9])


def test_the_weights_carry_their_configuration(weights):
    assert load_weights(weights).widths == [4, 4, 4, 8] and load_weights(weights).cues


def test_it_can_overfit_one_clip():
    y, x = np.mgrid[:32, :32]
    lumas = torch.from_numpy(np.stack([terrain(x + 4 * n, y) for n in range(9)])).byte()
    clip = torch.stack([lumas, *[torch.full_like(lumas, 128)] * 2], 1)
    recipe = replace(RECIPES["paper"], size=(32, 32), batch=2, steps=200, rate=4e-3, perceptual=0)
    run = Run(untrained(recipe), [clip], recipe)
    for _ in range(recipe.steps):
        run.step()
    true, network = to_rgb(to_planes(clip)).transpose(0, 1)[None], run.result()
    masked = (torch.arange(9) % 2 > 0).view(1, 1, 9, 1, 1)
    with torch.no_grad():
        made = sample_ancestrally(
            true,
            masked,
            lambda z, signal: network(z, masked, torch.tensor(signal)),
            1,
            lambda level: keyed_noise(true.shape, level),
        )
    own, faded = (psnr(x.numpy(), true.numpy(), 2) for x in (made, cross_fade(true, masked)))
    print(f"{own:.1f} dB, and {faded:.1f} for the cross-fade")
    assert own > faded + 1


@pytest.mark.parametrize(("factor", "form"), [(2, vs.YUV420P10), ("5/2", vs.GRAY8)])
def test_the_weights_run_in_the_filter(weights, factor, form):
    clip = pan(2, 7, size=(70, 50)).resize.Bicubic(format=form)
    out, again = (interpolate(clip, factor, weights=weights) for _ in range(2))
    blend = interpolate(clip, factor, weights=weights, settings=Settings(steps=0))
    assert out.format == clip.format and same(out, 10, clip, 5 if factor == 2 else 4)
    assert all(same(out, n, again, n) for n in (11, 1, 3))
    assert 0 < np.abs(luma(out, 3) - luma(blend, 3)).mean() < 0.1 * 2**clip.format.bits_per_sample
    assert not same(out, 3, interpolate(clip, factor, weights=weights, seed=1), 3)


def test_a_segment_stops_at_a_cut(weights):
    def made(level):
        after = pan(2, 3).std.Expr([f"{level}", ""])
        return interpolate(pan(2, 3) + after, 2, weights=weights, cut_list=[3])

    assert same(made(20), 3, made(230), 3) and same(made(20), 5, pan(2, 3), 2)


def test_repair_works_with_them():
    true = pan(0.5, 6)
    out = repair(
        true[:2] + true[2].std.Invert() + true[3:],
        [2],
        weights=ROOT / "weights/published.safetensors",
    )
    made, repeated = (np.abs(x - luma(true, 2)).mean() for x in (luma(out, 2), luma(true, 1)))
    assert made < repeated / 2


def test_the_preset_and_the_weights_must_suit_each_other(weights):
    with pytest.raises(vs.Error, match="not trained with --config paper"):
        interpolate(pan(2, 3), 2, preset="paper", weights=BUNDLED)
    with pytest.raises(vs.Error, match="takes no draft"):
        interpolate(pan(2, 3), 2, weights=weights, draft="motion")
