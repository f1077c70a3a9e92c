"""The sampler against denoisers whose right answers are known in closed form."""

from math import prod, sqrt

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vs_diffuseslide.sampling import Pull, diffuse_slide, keyed_noise, plan_sweeps, plan_windows

SIGMAS = [1.2732, 0.6781, 0.3394, 0.1574, 0.0664, 0.0248, 0.0079, 0.002, 0.0]


def gaussian(spread):
    """The ideal denoiser for data that is normal about its condition."""
    return lambda x, sigma, mean: mean + (x - mean) * spread**2 / (spread**2 + sigma**2)


def run(draft, denoise, windows, sweeps, **options):
    options = {"seed": 0, "names": range(len(draft)), **options}
    return diffuse_slide(draft, denoise, windows, sweeps, **options)


def test_the_papers_settings_give_23_sweeps():
    sweeps = plan_sweeps(SIGMAS, reinjection_steps=3, reinjections=5)
    assert [s.sigma for s in sweeps] == [s for s in SIGMAS[:3] for _ in range(6)] + SIGMAS[3:-1]
    assert sweeps[0].noise == 1.2732
    assert sweeps[1].noise == pytest.approx(sqrt(1.2732**2 - 0.6781**2))
    assert sweeps[6].noise == 0


def test_the_papers_windows_at_2x():
    assert plan_windows(28, 14, 2) == [range(n, n + 14) for n in range(0, 15, 2)]


@given(st.integers(1, 60), st.integers(1, 16), st.integers(1, 16), st.integers(0, 50))
def test_windows_cover_the_run_and_keep_to_the_clips_grid(frames, window, stride, offset):
    stride = min(stride, window)
    windows = plan_windows(frames, window, stride, offset)
    assert {n for w in windows for n in w} == set(range(frames))
    assert all(len(w) <= window for w in windows)
    assert all((w.start + offset) % stride == 0 for w in windows[1:])


def test_the_denoiser_always_gets_the_noise_it_is_told_of():
    seen = []

    def perfect(x, sigma, _):
        seen.append(x.std().item() / sigma)
        return torch.zeros_like(x)

    out = run(torch.zeros(4, 10_000), perfect, [(range(4), None)], plan_sweeps(SIGMAS, 3, 5))
    assert seen == pytest.approx([1.0] * 23, abs=0.02)
    assert not out.any()


def test_euler_steps_match_the_closed_form():
    draft, sweeps = torch.full((2, 50), 3.0), plan_sweeps(SIGMAS, 0, 0)
    out = run(draft, gaussian(0.5), [(range(2), 1.0)], sweeps)
    start = draft + SIGMAS[0] * torch.stack([keyed_noise([50], 0, "sweep", 0, n) for n in (0, 1)])
    shrink = prod((0.25 + s.sigma * s.after) / (0.25 + s.sigma**2) for s in sweeps)
    torch.testing.assert_close(out, 1 + (start - 1) * shrink)


def test_many_steps_sample_the_data_distribution():
    sigmas = [*torch.logspace(1.7, -2.5, 200).tolist(), 0.0]
    out = run(torch.zeros(1, 20_000), gaussian(0.5), [(range(1), 2.0)], plan_sweeps(sigmas, 0, 0))
    assert (out.mean().item(), out.std().item()) == pytest.approx((2.0, 0.5), abs=0.03)


def test_reinjection_removes_more_of_a_drafts_fault():
    def fault(reinjections):
        sweeps = plan_sweeps(SIGMAS, 3, reinjections)
        return run(torch.ones(1, 20_000), gaussian(0.5), [(range(1), 0.0)], sweeps).mean().abs()

    assert fault(5) < fault(1) / 4 < fault(0) / 8


def test_each_window_gets_its_own_condition_and_overlaps_are_averaged():
    windows = list(zip(plan_windows(8, 4, 2), [0.0, 2.0, 6.0], strict=True))
    out = run(torch.zeros(8, 3), gaussian(0.0), windows, plan_sweeps(SIGMAS, 1, 1))
    assert out[:, 0].tolist() == [0, 0, 1, 1, 4, 4, 6, 6]


def test_visible_frames_are_never_noised_or_changed():
    draft = torch.arange(12.0).view(3, 4)

    def denoise(x, sigma, _):
        assert torch.equal(x[::2], draft[::2])
        return x * 0 - 1

    out = run(draft, denoise, [(range(3), None)], plan_sweeps(SIGMAS, 2, 2), visible=(0, 2))
    assert torch.equal(out[::2], draft[::2])
    assert out[1].tolist() == [-1] * 4


def test_the_keyframe_pull():
    sweeps = plan_sweeps(SIGMAS, 0, 0)
    out = run(torch.ones(3, 1), gaussian(0.0), [(range(3), 0.0)], sweeps, pull=Pull([0, 2], 0.25))
    assert out[:, 0].tolist() == [0.25, 0, 0.25]


def test_noise_belongs_to_the_frame_and_the_seed_and_not_to_the_run():
    def frames(names, seed=0):
        windows, sweeps = [(range(len(names)), 0.0)], plan_sweeps(SIGMAS, 2, 2)
        return run(torch.zeros(len(names), 9), gaussian(1), windows, sweeps, names=names, seed=seed)

    assert torch.equal(frames([4, 5, 6])[1], frames([5])[0])
    assert not torch.equal(frames([5]), frames([6]))
    assert not torch.equal(frames([5]), frames([5], seed=1))
