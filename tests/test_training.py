from dataclasses import replace
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import terrain

from vs_diffuseslide.errors import Refusal
from vs_diffuseslide.models.mivid.denoiser import SIGMA_MAX, compose
from vs_diffuseslide.models.mivid.weights import load_weights
from vs_diffuseslide.motion.warp import warp
from vs_diffuseslide.training import adaptation, examples
from vs_diffuseslide.training.examples import draft_segment, even_segment
from vs_diffuseslide.training.footage import to_picture
from vs_diffuseslide.training.loop import Trainer
from vs_diffuseslide.training.pool import Pool
from vs_diffuseslide.training.recipe import ADAPTING, RECIPES
from vs_diffuseslide.training.runs import Run, untrained
from vs_diffuseslide.training.staging import Stage
from vs_diffuseslide.training.tracking import Track


@pytest.fixture(scope="module")
def clips():
    """One pan of 4 px a frame."""
    y, x = np.mgrid[:272, :480].astype(np.float32)
    wide = np.stack([terrain(x, y), 96 + terrain(x, y, 1) / 4, 96 + terrain(x, y, 2) / 4])
    frames = [wide[..., 4 * n : 4 * n + 448] for n in range(5)]
    return [torch.from_numpy(np.stack(frames)).to(torch.uint8)]


def test_scenes_are_seeded(clips):
    def picture(seed):
        return Stage(Random(seed), clips, (96, 128)).scene().render(0.3)

    assert torch.equal(picture(1), picture(1)) and not torch.equal(picture(1), picture(2))


def test_a_scenes_motion_carries_one_moment_onto_another(clips):
    stage, followed, ignored = Stage(Random(0), clips, (96, 128)), 0, 0
    for _ in range(12):
        scene = stage.scene()
        flow, visible = scene.motion(0.2, 0.7, cell=1)
        first, second = scene.render(0.2), scene.render(0.7)
        followed += ((warp(second, flow) - first).abs() * visible).mean()
        ignored += ((second - first).abs() * visible).mean()
    assert followed < ignored / 4


def test_tracking_adds_up_short_flows(clips):
    jump = Track(load_weights().motion, to_picture(clips[0][:3])).jump(Random(0), (96, 128))
    assert jump.flows[:, 0].flatten(1).median(1).values.tolist() == pytest.approx([-2, 2], abs=0.05)
    assert jump.known.mean() > 0.8


def test_a_crop_is_denoised_as_it_would_be_in_its_frame(clips):
    networks = load_weights()
    guide, true = draft_segment(networks.motion, even_segment(Random(0), clips))[0][0]

    def made(guide, noisy):
        with torch.no_grad():
            return compose(
                networks.denoiser(noisy, torch.tensor(SIGMA_MAX), guide)[0], guide, noisy
            )

    box = np.s_[..., 64:192, 128:256]
    whole, part = made(guide, true[:, :1])[0], made(guide.crop(16, 32, 32), true[:, :1][box])[0]
    assert (whole[box] - part)[..., 32:-32, 32:-32].abs().mean() < 0.002


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(examples, "SIZE", (128, 144))
    monkeypatch.setattr(adaptation, "SIZE", (128, 144))


@pytest.mark.parametrize("config", RECIPES)
def test_training_lowers_the_loss(clips, small, config):
    rate, steps = (1e-3, 30) if config == "paper" else (0.01, 10)
    recipe = replace(RECIPES[config], steps=12, rate=rate, batch=2, perceptual=0)
    task = Run(untrained(recipe), clips, recipe)._task(clips, "")

    def one_batch(*_):
        torch.manual_seed(0)
        return task.losses(Random(0), 0)

    trainer = Trainer(SimpleNamespace(network=task.network, losses=one_batch), recipe, "")
    losses = [sum(trainer.step(0).values()) for _ in range(steps)]
    assert losses[-1] < 0.98 * losses[0]


@pytest.mark.parametrize("config", ["denoiser", "motion"])
def test_a_checkpoint_holds_the_whole_run(clips, small, tmp_path, config):
    recipe = replace(RECIPES[config], steps=3, batch=2, perceptual=0)
    whole, resumed = (Run(load_weights(), [clips[0][:3]], recipe) for _ in range(2))
    whole.step()
    whole.save(tmp_path / "checkpoint", {"footage": "a"})
    with pytest.raises(Refusal, match="differs in its footage"):
        resumed.resume(tmp_path / "checkpoint", {"footage": "b"})
    resumed.resume(tmp_path / "checkpoint", {"footage": "a"})
    assert [whole.step(), whole.step()] == [resumed.step(), resumed.step()]
    ended = whole.result().state_dict()
    torch.testing.assert_close(resumed.result().state_dict(), ended, rtol=0, atol=0)
    changed = {
        k.split(".")[0] for k, x in load_weights().state_dict().items() if not x.equal(ended[k])
    }
    assert changed == {config} and whole.losses == resumed.losses


def test_a_pool_holds_a_bounded_window_that_a_fresh_one_finds_again():
    def pool():
        return Pool(lambda rng, _: rng.random(), "seed", size=5, steps_each=3)

    used, fresh = pool(), pool()
    drawn = [used.draw(Random(step), step) for step in range(300)]
    assert len(set(drawn)) > 80 and len(used._items._values) <= 7
    assert [fresh.draw(Random(step), step) for step in range(200, 300)] == drawn[200:]


def test_adapting_never_sees_the_frames_that_judge_it(clips, small, monkeypatch):
    wide = torch.cat([clips[0][0], clips[0][0].flip(2)], 2)[:, :128]
    clip = torch.stack([wide[..., 5 * n : 5 * n + 144] for n in range(11)])
    seen, alternate, clock = [], adaptation._alternate, iter(range(99))
    monkeypatch.setattr(adaptation, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(adaptation, "_alternate", lambda *a: (seen.append(a[1]), alternate(*a))[1])
    recipe = replace(ADAPTING, perceptual=0)
    done = adaptation.adapt(load_weights(), [clip], recipe, 5, lambda _: None)
    assert (done.frames, done.steps) == (2, 2) and done.before.psnr != done.after.psnr > 30
    assert seen and all(each.equal(clip[[0, 1, 2, 4, 5, 6, 7, 8, 10]]) for each in seen)
    with pytest.raises(Refusal, match="at least 11"):
        adaptation.adapt(load_weights(), [clip[:10]], recipe, 5, print)
