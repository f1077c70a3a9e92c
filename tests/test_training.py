from dataclasses import replace
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import terrain
from torch.nn import functional as F
from torch.nn.utils import parameters_to_vector

from vs_diffuseslide.errors import Refusal
from vs_diffuseslide.models.mivid.paths import Paths
from vs_diffuseslide.models.mivid.weights import BUNDLED_V1, load_weights
from vs_diffuseslide.models.protocol import Flow
from vs_diffuseslide.models.restorer import Restorer
from vs_diffuseslide.models.switches import SwitchNet
from vs_diffuseslide.ops.filters import halve
from vs_diffuseslide.ops.pairs import leaves, swapped, twice
from vs_diffuseslide.ops.synthesis import compose
from vs_diffuseslide.ops.warp import warp
from vs_diffuseslide.training import adaptation
from vs_diffuseslide.training.data import overlays, pool, titles
from vs_diffuseslide.training.data.clips import HD_TILE, PLANES, busiest_tile
from vs_diffuseslide.training.data.labels import fit_acceleration, labels_of
from vs_diffuseslide.training.data.scenes import Mix, Scenes
from vs_diffuseslide.training.loop import Trainer
from vs_diffuseslide.training.losses.critic import Critic
from vs_diffuseslide.training.losses.patches import worst_patches
from vs_diffuseslide.training.recipe import ADAPTING, RECIPES
from vs_diffuseslide.training.run import Run, untrained
from vs_diffuseslide.training.tasks import switches
from vs_diffuseslide.training.tasks.restorer import RestorerTask

CPU, SIZE = torch.device("cpu"), (96, 128)


@pytest.fixture(scope="module")
def clips():
    """One pan of 4 px a frame."""
    y, x = np.mgrid[:272, :480].astype(np.float32)
    wide = np.stack([terrain(x, y), 96 + terrain(x, y, 1) / 4, 96 + terrain(x, y, 2) / 4])
    frames = [wide[..., 4 * n : 4 * n + 448] for n in range(5)]
    return [torch.from_numpy(np.stack(frames)).to(torch.uint8)]


def batches(clips, seed, count):
    held = pool.Pool(clips, "", CPU)
    held.advance(0)
    scenes, rng = Scenes(held, Mix.usual(3), SIZE, SIZE, lambda f: f), Random(seed)
    torch.manual_seed(seed)
    return [scenes.make(scenes.draw(rng, "hybrid", 0)) for _ in range(count)]


def test_scenes_are_seeded(clips):
    first, again, other = ([*leaves(batches(clips, seed, 1))] for seed in (1, 1, 2))
    assert all(map(torch.equal, first, again)) and not torch.equal(first[0], other[0])


def test_a_scenes_flows_carry_its_source_frames_onto_its_target(clips):
    followed, ignored = 0, 0
    for batch in batches(clips, 0, 16):
        sources, target = halve(batch.sources[0][:2]), twice(halve(batch.target[0][:1]))
        followed += (warp(sources, batch.frame_flows) - target).abs().median()
        ignored += (warp(sources, swapped(batch.frame_flows)) - target).abs().median()
    assert followed < ignored / 2


def test_a_switch_comes_with_the_second_source_frame_and_no_sooner():
    ink, times = torch.tensor([1, 0.0]), torch.tensor([[0, 1, -1, 2, 0.9]])
    goes, comes = torch.tensor([[0, 1, 0, 1], [0, 0, 1, 1]]).bool()[..., None]
    shown = overlays.switched(ink.expand(4, 5, 2, 1, 2), times >= 1, goes, comes)[:, :, 1, 0]
    early, late = [[1, 0], [1, 0], [0, 0], [1, 0]], [[1, 0], [0, 0], [1, 0], [0, 1]]
    assert shown.transpose(0, 1).tolist() == [early, late, early, late, early]


def test_some_examples_have_neighbours_that_repeat_their_source_frames(clips):
    (held := pool.Pool(clips, "", CPU)).advance(0)
    draw = Scenes(held, Mix(0, 0, 0, 300), SIZE, SIZE, lambda f: f).draw(Random(0), "hybrid", 0)
    repeated = (draw.times[:, :2] == draw.times[:, 2:4]).all(1)
    assert 3 < repeated.sum() < 30
    assert torch.equal(draw.frames[repeated, :2], draw.frames[repeated, 2:4])


def test_a_moving_overlay_wraps_round_and_its_label_leads_back_to_it():
    drawn, step = overlays.drawn(10, SIZE), torch.tensor([12.0, -8.0])
    offsets = torch.stack([step * 0, step]).expand(10, 2, 2)
    placed = overlays.placed(drawn, offsets)
    assert placed[:, 1] == pytest.approx(drawn.roll((-8, 12), (2, 3)) / 255, abs=1e-4)
    moves = torch.stack([step, -step]).expand(10, 2, 2)
    flows = overlays.label(torch.zeros(10, 2, 2, 48, 64), placed[:, :, 1], moves)
    solid = placed[:, 0, 1, 8:, :-12] > 0.5
    followed = warp(placed[:, 1], flows[:, 0])[:, 1, 8:, :-12] > 0.5
    assert (solid & followed).sum() > 0.9 * solid.sum() and (flows == 0).float().mean() > 0.5


@pytest.mark.parametrize("config", RECIPES)
def test_training_lowers_the_loss(clips, config):
    rate, steps, size = (1e-3, 30, (32, 32)) if config == "paper" else (0.01, 10, (64, 96))
    recipe = replace(RECIPES[config], steps=12, rate=rate, batch=2, perceptual=0, size=size)
    task = Run(untrained(recipe), clips, recipe).task
    draw = task.draw(Random(0), 0)

    def one_batch(*_):
        torch.manual_seed(0)
        return task.losses(draw)

    fixed = SimpleNamespace(network=task.network, critic=None, draw=task.draw, losses=one_batch)
    trainer = Trainer(fixed, recipe, "")
    losses = [sum(trainer.step(0).values()) for _ in range(steps)]
    assert losses[-1] < 0.98 * losses[0]


@pytest.mark.parametrize("config", ["denoiser", "motion"])
def test_a_checkpoint_holds_the_whole_run(clips, tmp_path, config):
    recipe = replace(RECIPES[config], steps=3, batch=2, perceptual=0, size=SIZE)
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


@pytest.mark.parametrize("batch", [2, 3])
def test_replayed_examples_stay_whole_and_a_fresh_replay_finds_them_again(clips, batch):
    recipe = replace(RECIPES["denoiser"], batch=batch, perceptual=0, size=(64, 96))
    used, fresh = (Run(load_weights(), clips, recipe).task for _ in range(2))
    drawn = [used.draw(Random(step), step)[0] for step in range(14)]
    assert all(map(torch.equal, leaves(drawn[-1]), leaves(fresh.draw(Random(13), 13)[0])))
    # A synthetic example is known by its picture, and brings its own flows each time.
    found = {}
    for each in drawn:
        found.setdefault(float(each.target[0].sum()), set()).add(
            float(each.batch.frame_flows.sum())
        )
    assert 1 < len(found) <= 3 and all(len(flows) == 1 for flows in found.values())


@pytest.mark.parametrize("t", [0.25, 0.5])
@pytest.mark.parametrize("jolt", [1, -0.2])
def test_paths_are_bent_to_pass_through_the_target(t, jolt):
    """A pan of 4 cells, whose target is `jolt` cells ahead of the straight line."""
    y, x = np.mgrid[:64, :256].astype(np.float32)
    place = 4 * t + jolt
    lumas = torch.tensor(np.stack([terrain(x - 8 * n, y) for n in (0, 4, place)]))[:, None] / 255

    def across(*moves):
        return torch.tensor([[move, 0.0] for move in moves])[..., None, None].expand(-1, -1, 8, 32)

    inward, time = across(-place, 4 - place), torch.full((1, 1, 1, 1), t)
    found = Flow(inward, torch.full((2, 1, 8, 32), 9.0), inward)
    labels = labels_of(found, torch.zeros(0, 2, 32, 128), lumas[:2], lumas[2:], time)
    paths = fit_acceleration(Paths(across(4, -4), across(0, 0), inward, inward), labels)
    middle = np.s_[..., 8:-8]
    torch.testing.assert_close(labels.flow[middle], paths.flow[middle], rtol=0, atol=1e-3)
    offsets = paths.acceleration[:, 0][middle] * t * (t - 1)
    assert offsets.numpy() == pytest.approx(jolt, abs=0.01)


def test_a_pool_holds_a_bounded_window_that_a_fresh_one_finds_again():
    def drawn(held, steps):
        for step in steps:
            held.advance(step)
            yield held.frames[held.window(Random(step)).frames[0], 0, 0, 0].item()

    ramp = torch.arange(64).expand(3, 3, 64, 64)
    clips = [(ramp * torch.arange(1, 4).view(3, 1, 1, 1) + n).byte() for n in range(40)]
    used, fresh = (pool.Pool(clips, "seed", CPU) for _ in range(2))
    seen = list(drawn(used, range(300)))
    assert len(set(seen)) > 30 and used.frames.nbytes <= 5e8
    assert list(drawn(fresh, range(200, 300))) == seen[200:]


def test_adapting_never_sees_the_frames_that_judge_it(clips, monkeypatch):
    wide = torch.cat([clips[0][0], clips[0][0].flip(2)], 2)[:, :128]
    clip = torch.stack([wide[..., 5 * n : 5 * n + 144] for n in range(11)])
    seen, clock = [], iter(range(99))
    monkeypatch.setattr(adaptation, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(adaptation, "Run", lambda *a: (seen.extend(a[1]), Run(*a))[1])
    recipe = replace(ADAPTING, perceptual=0, size=SIZE)
    done = adaptation.adapt(load_weights(), [clip], recipe, 5, lambda _: None)
    assert (done.frames, done.steps) == (2, 3) and done.before.psnr != done.after.psnr > 30
    assert seen and all(each.equal(clip[[0, 1, 2, 4, 5, 6, 7, 8, 10]]) for each in seen)
    with pytest.raises(Refusal, match="at least 11"):
        adaptation.adapt(load_weights(), [clip[:10]], recipe, 5, print)


@pytest.mark.parametrize("turned", [False, True])
def test_an_hd_tile_is_where_the_clip_moves(turned):
    clip = torch.zeros(3, 3, 1080, 1920, dtype=torch.uint8)
    clip[1, :, 900:1000, 1700:1800] = 200
    tile = busiest_tile(clip.mT if turned else clip)
    assert tile.shape == (3, 3, *HD_TILE) and (tile[1, 0] == 200).sum() > 0.9 * 100**2


def test_lpips_is_shown_the_place_that_is_wrong():
    true = [torch.zeros(3, 1, 256 // n, 384 // n) for n in (1, 2, 2)]
    made = [x.clone() for x in true]
    made[0][1:, :, 200:216, 320:336] = 0.9
    torch.manual_seed(0)
    own, theirs = worst_patches(made, true, (256, 384))
    assert ((own - theirs)[:, 1] > 1).sum((1, 2)).tolist() == [256, 256]


def test_the_critic_learns_to_tell_and_pushes_only_what_is_wrong():
    torch.manual_seed(0)
    critic, widths = Critic(torch.float32), (128, 256, 512)
    true = [F.normalize(torch.rand(2, n, 4, 4)) for n in widths]
    made = [torch.cat([x[:1], x[1:].mean((2, 3), True).expand(-1, -1, 4, 4)]) for x in true]
    optimiser = torch.optim.Adam(critic.parameters(), 1e-3)
    for _ in range(30):
        optimiser.zero_grad()
        (loss := critic.own_loss([x[1:] for x in made], [x[1:] for x in true])).backward()
        optimiser.step()
    assert loss < 0.5
    optimiser.zero_grad()
    made, weights = [x.requires_grad_() for x in made], [torch.ones(n, 1, 1) for n in widths]
    critic.adversarial_loss(made, true, weights).backward()
    assert all(p.grad is None for p in critic.parameters())
    for own, theirs in zip(made, true, strict=True):
        [pull] = torch.autograd.grad((own - theirs).square().sum(1).mean(), own)
        assert not own.grad[0].any()
        assert float(own.grad[1].norm()) == pytest.approx(float(pull[1].norm()), rel=1e-3)
    assert critic([x - 3 * x.grad for x in made], True) < critic(made, True)


def test_a_run_with_a_critic_and_hd_examples_resumes_exactly(clips, tmp_path):
    recipe = replace(RECIPES["whole"], steps=3, batch=2, size=(64, 96), critic=0.6, hd=1)
    with pytest.raises(Refusal, match="720 lines"):
        Run(load_weights(), clips, replace(recipe, critic=0, perceptual=0))
    whole, resumed = (Run(load_weights(), clips, recipe, hd_clips=clips) for _ in range(2))
    untaught = parameters_to_vector(whole.task.critic.parameters()).clone()
    whole.step()
    assert not parameters_to_vector(whole.task.critic.parameters()).equal(untaught)
    whole.save(tmp_path / "checkpoint", {})
    resumed.resume(tmp_path / "checkpoint", {})
    assert [whole.step(), whole.step()] == [resumed.step(), resumed.step()]


def test_the_restorer_learns_to_bring_grain_back(clips):
    recipe = replace(RECIPES["denoiser"], batch=2, hd=1, perceptual=0, size=(64, 96), rate=0.01)
    source = Run(load_weights(), clips, recipe, hd_clips=clips).task
    torch.manual_seed(0)
    batch, synthesis = source.syntheses(source.draw(Random(0), 0))[1]
    sources, target = ([0.03 * torch.randn_like(x) for x in own] for own in batch[:3:2])
    made = batch._replace(sources=sources, target=target, t=batch.t * 0 + 0.5), synthesis
    task = RestorerTask(Restorer(), [made], lambda own, _: (0, own.sum() * 0))
    trainer = Trainer(task, recipe, "")

    def loss():
        torch.manual_seed(0)
        return float(task.losses(made)["detail"].detach())

    before = loss()
    for _ in range(30):
        trainer.step(0)
    assert loss() < 0.5 * before


def test_ink_that_switches_is_labelled_and_can_be_learnt(clips, monkeypatch):
    monkeypatch.setattr(titles, "_OVERLAYS", 10)
    monkeypatch.setattr(titles, "_PAGES", 1)
    monkeypatch.setattr(switches, "_BATCHES", [(2, (64, 128))])
    footage, network = clips[0][:, 0].repeat(2, 1, 1), load_weights()
    made = [switches.example(Random(seed), footage, network) for seed in range(8)]
    ink, change = (torch.cat(x) for x in zip(*((e.ink > 0, e.change) for e in made), strict=True))
    assert 0 < sum(bool(e.ink.any()) for e in made) < len(made)
    assert change[ink].float().mean() < change[~ink].float().mean() / 2

    torch.manual_seed(0)
    task = switches.SwitchTask(SwitchNet(), made)
    trainer = Trainer(task, replace(RECIPES["motion"], rate=0.01), "")

    @torch.no_grad()
    def loss():
        return sum(task.losses(task.draw(Random(n), 0))["ink"] for n in range(6))

    before = loss()
    for _ in range(40):
        trainer.step(0)
    assert loss() < 0.8 * before


def test_an_anchored_run_learns_synthetic_scenes_and_is_held_only_by_its_drift(clips):
    recipe = replace(RECIPES["motion"], steps=1, batch=4, size=(64, 96))
    networks = load_weights(), untrained(recipe)
    same, other = (Run(networks[0], clips, recipe, anchor=anchor).task for anchor in networks)
    same, other = (task.losses(task.draw(Random(0), 0)) for task in (same, other))
    assert same["synthetic"].requires_grad and same["anchor"] < 0.02 < 1 < other["anchor"]


def test_an_anchored_denoiser_is_taught_the_truth_only_where_its_anchor_is_wrong(clips):
    recipe = replace(RECIPES["denoiser"], steps=1, batch=8, size=SIZE, perceptual=0)
    network = load_weights()
    task = Run(network, clips, recipe, anchor=network).task._task
    draws = task.draw(Random(0), 0)

    def seeded(make):
        torch.manual_seed(0)
        return make(draws)

    taught = seeded(task.examples)[0].batch.target[0]
    true = seeded(lambda draws: task._scenes.make(draws.usual)).target[0]
    [(batch, synthesis)] = seeded(task.syntheses)
    own = compose(synthesis, batch.sources, batch.t, PLANES)[0]
    error, kept = F.avg_pool2d((own - true).square(), 16).sqrt(), (taught - own).abs() < 1e-5
    kept, mended = (F.avg_pool2d(x.float(), 16) for x in (kept, (taught - true).abs() < 1e-5))
    assert (kept[6:] == 1).all(), "the last two are footage"
    assert kept[error < 0.01].mean() > 0.95 and mended[:6][error[:6] > 0.06].mean() > 0.9


def test_an_anchored_denoiser_is_held_to_its_anchors_arcs(clips):
    recipe = replace(RECIPES["denoiser"], steps=1, batch=4, size=(64, 96), perceptual=0)
    task = Run(load_weights(), clips, recipe, anchor=load_weights()).task
    draw = task.draw(Random(0), 0)
    same = task.losses(draw)["acceleration"]
    task.network["paths"].head.bias.data[:3] -= 9  # These gate the acceleration.
    flattened = task.losses(draw)["acceleration"]
    assert flattened.requires_grad and flattened > 10 * same
    with pytest.raises(Refusal, match="--anchor"):
        Run(load_weights(), clips, recipe, anchor=load_weights(BUNDLED_V1))
