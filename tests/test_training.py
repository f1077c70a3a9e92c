from itertools import islice
from random import Random

import numpy as np
import pytest
import torch
from helpers import terrain

from vs_diffuseslide.models.mivid.denoiser import SIGMA_MAX, compose
from vs_diffuseslide.models.mivid.weights import Networks, load_weights
from vs_diffuseslide.motion.warp import warp
from vs_diffuseslide.training.denoiser_task import DenoiserTask
from vs_diffuseslide.training.examples import draft_segment, real_segment
from vs_diffuseslide.training.footage import to_picture
from vs_diffuseslide.training.loop import train
from vs_diffuseslide.training.motion_task import MotionTask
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
    guide, true = draft_segment(networks.motion, real_segment(Random(0), clips))[0][0]

    def made(guide, noisy):
        with torch.no_grad():
            return compose(
                networks.denoiser(noisy, torch.tensor(SIGMA_MAX), guide)[0], guide, noisy
            )

    box = np.s_[..., 64:192, 128:256]
    whole, part = made(guide, true[:, :1])[0], made(guide.crop(16, 32, 32), true[:, :1][box])[0]
    assert (whole[box] - part)[..., 32:-32, 32:-32].abs().mean() < 0.002


class _OneBatch:
    """A task that draws the same batch every time, so that its loss must fall."""

    def __init__(self, task):
        self.task, self.network = task, task.network
        task.losses()
        self.state = task._rng.getstate()

    def losses(self):
        self.task._rng.setstate(self.state)
        self.task._steps = 33
        return self.task.losses()


@pytest.mark.parametrize("network", ["motion", "denoiser"])
def test_training_lowers_the_loss(clips, network):
    torch.manual_seed(0)
    networks = Networks()
    if network == "motion":
        task = MotionTask(networks.motion, clips, 0, tracking=True)
        pair = task._synthetic()
        task._synthetic = lambda: pair
    else:
        task = DenoiserTask(networks.denoiser, networks.motion, clips, 0, batch=2)
    steps = islice(train(_OneBatch(task), seconds=1e9, rate=0.01), 12)
    losses = [sum(step.losses.values()) for step in steps]
    assert losses[-1] < 0.97 * losses[0]
