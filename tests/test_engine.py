"""The engine without VapourSynth: its layering, its weights, and its devices."""

import ast
import subprocess
import sys
import zlib
from contextlib import nullcontext

import pytest
import torch
from helpers import ROOT
from safetensors.torch import load_file, save_file

from vs_diffuseslide.engine.borders import Borders
from vs_diffuseslide.engine.overlays import Overlays
from vs_diffuseslide.engine.stillness import Stillness
from vs_diffuseslide.errors import Refusal
from vs_diffuseslide.ops.layout import Layout
from vs_diffuseslide.models.mivid import weights
from vs_diffuseslide.models.mivid.guide import guides, join
from vs_diffuseslide.models.mivid.model import Condition, Mivid, encode
from vs_diffuseslide.motion import trust
from vs_diffuseslide.motion.canvas import Canvas
from vs_diffuseslide.motion.missing import find_missing
from vs_diffuseslide.motion.patches import choose_patches, lay_patches
from vs_diffuseslide.motion.paths import align, arrive, trace_paths
from vs_diffuseslide.motion.pooling import pool
from vs_diffuseslide.motion.sheet import fit_sheet
from vs_diffuseslide.motion.views import PLAIN, VIEWS
from vs_diffuseslide.motion.warp import halve
from vs_diffuseslide.sampling import diffuse_slide, plan_sweeps

LAYERS = (
    "errors memo durable stored plots layout timeline kernels motion sampling models engine "
    "training filters media jobs learning evaluation cli"
)


def test_each_package_imports_only_those_above_it():
    order, package = LAYERS.split(), ROOT / "vs_diffuseslide"
    for path in package.glob("*/**/*.py"):
        parts = path.relative_to(package).parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                assert order.index((node.module or node.names[0].name).split(".")[0]) < order.index(
                    parts[0]
                ), path


def test_the_engine_renders_with_only_torch():
    script = """
import sys
sys.modules.update(vapoursynth=None, av=None, diffusers=None, huggingface_hub=None)
import vs_diffuseslide.timeline
assert "torch" not in sys.modules
import numpy as np, torch
from vs_diffuseslide.motion.warp import halve
threads = torch.get_num_threads()
with torch.no_grad():
    halve(torch.ones(2, 2))
assert torch.get_num_threads() == threads
import vs_diffuseslide.training.runs, vs_diffuseslide.training.adaptation
from vs_diffuseslide.engine.renderer import Options, Renderer, Timeline
from vs_diffuseslide.engine.keyframes import Chunk, Keyframe, Layout
y, x = np.mgrid[:64, :96]
wave = lambda n: (128 + 60 * np.sin((x + n) ** 2 / 400 + y / 5) * np.cos(y / 7)).astype(np.uint8)
chunk = Chunk({n: Keyframe([wave(4 * n)], Layout("grey", 8)) for n in range(2)})
[made] = Renderer(Timeline.plan(2, None, factor=2), Options()).render(1, chunk).planes
assert np.abs(made - wave(2))[:, 8:-8].mean() < 2
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_no_tensor_is_made_on_the_wrong_device(monkeypatch):
    """The meta device computes nothing, but like a GPU it refuses to mix with the CPU.

    Nor can it hand over a value, so nothing on this path makes the host wait for the device.
    """
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # It has none.
    networks = weights.load_weights().to("meta")
    pair = [torch.empty(2, 1, 66 // n, 98 // n, device="meta") for n in (1, 2, 2)]
    canvas = Canvas(Layout("yuv", 8), (66, 98))
    with torch.inference_mode():
        pictures = canvas.picture(pair)
        flows = networks.motion(*map(networks.motion.features, pictures.split(1)))
        quarter = halve(halve(pictures))
        paths = trace_paths(quarter, *pool(pictures, [flows, flows]), (flows[1], 1.0))
        guide = join(guides(pictures, [(t, arrive(VIEWS[1].paths(paths), t)) for t in (0.3, 0.6)]))
        condition = Condition(canvas, pair, slice(0, 2), dict.fromkeys(VIEWS[:2], guide))
        clean = Mivid(networks.denoiser).denoise(encode(pair), 0.01, condition)
        alignment = align(arrive(paths, 0.3), 0.3)
        overlays = Overlays(pair[0] > 0, canvas)
        made = overlays.pin(Mivid(networks.denoiser).make(condition)[0], pair, alignment, 0.3)
        smooth, cover = fit_sheet(quarter, paths).at(0.3, paths)
        patches = choose_patches(quarter[:1], quarter, smooth.flows[None], 0.3)
        made = canvas.towards(made, lay_patches(patches, made, pair, canvas), cover)
        assert find_missing(lambda: quarter[:1], quarter, paths, 0.3)[1].is_meta
        Borders((2, 0, 9, 9), canvas.frame).restore(made, pair, 0.3)
        made = Stillness(pair, canvas).keep(made, alignment.flows)
        told = trust.doubt(quarter, paths, alignment), trust.confidence(pictures, alignment)
    assert all(x.is_meta for x in (*made, *told))
    assert (clean.device.type, clean.shape) == ("meta", encode(pair).shape)


def test_weights_of_format_1_keep_their_shapes():
    """If this fails, users' files no longer load: add a format version and a migration."""
    shapes = [
        sorted((name, list(x.shape)) for name, x in network.state_dict().items())
        for network in (weights.Networks(), weights.Published())
    ]
    assert zlib.crc32(repr(shapes).encode()) == 778672489


def test_one_sweep_is_the_same_with_and_without_the_sampler():
    networks, canvas = weights.load_weights(), Canvas(Layout("grey", 8), (64, 96), small=0)
    pair = [torch.rand(1, 1, 64, 99).unfold(3, 96, 3)[0, 0].transpose(0, 1)[:, None]]
    with torch.inference_mode():
        pictures = canvas.picture(pair)
        flows = networks.motion(*map(networks.motion.features, pictures.split(1)))
        paths = trace_paths(halve(halve(pictures)), *flows)
        [guide] = guides(pictures, [(0.5, arrive(paths, 0.5))])
        condition = Condition(canvas, pair, slice(1, 2), {PLAIN: guide})
        model, frames = Mivid(networks.denoiser), encode(pair)[[0, 0, 1]]
        sweeps, windows = plan_sweeps(model.sigmas(1), 0, 0), [(range(3), condition)]
        sampled = diffuse_slide(
            frames, model.denoise, windows, sweeps, seed=0, names="abc", visible=(0, 2)
        )
        torch.testing.assert_close(sampled[1:2], encode(*model.make(condition)))


def test_the_bundled_weights_are_small_and_survive_a_round_trip(tmp_path):
    assert weights.BUNDLED.stat().st_size <= 8_000_000
    weights.save_weights(weights.load_weights(), tmp_path / "w.safetensors")
    before, after = load_file(weights.BUNDLED), load_file(tmp_path / "w.safetensors")
    assert before.keys() == after.keys()
    assert all(torch.equal(before[name], after[name]) for name in before)


def test_wrong_weights_are_refused_by_name(tmp_path):
    ours = {"format": "vs-diffuseslide weights", "version": "1", "config": '{"network": "paper"}'}
    spoilt = weights.load_weights()
    spoilt.denoiser.finish.bias.data[0] = torch.nan
    weights.save_weights(spoilt, tmp_path / "spoilt")
    save_file({"w": torch.zeros(1)}, tmp_path / "unknown", ours | {"config": "[]"})
    save_file({"w": torch.zeros(1)}, tmp_path / "foreign")
    save_file({"w": torch.zeros(1)}, tmp_path / "misfit", ours)
    save_file({"w": torch.zeros(1)}, tmp_path / "future", ours | {"version": "99"})
    (tmp_path / "short").write_bytes(weights.BUNDLED.read_bytes()[:100_000])
    torch.save({"w": torch.zeros(1)}, tmp_path / "pickle")
    causes = {
        "foreign": "another kind of file",
        "spoilt": "not numbers",
        "unknown": "do not fit",
        "misfit": "do not fit",
        "future": "upgrade",
        "short": "damaged",
        "pickle": "not a safetensors",
        "absent": "does not exist",
    }
    for name, cause in causes.items():
        with pytest.raises(Refusal, match=f"{name} .*{cause}"):
            weights.load_weights(tmp_path / name)
