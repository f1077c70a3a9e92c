"""What users have stored opens in this release.

`format1` holds what version 0.3.0 wrote, `format2` what 0.4.0 did, and the others what 0.5.0 did.
If one of these tests fails, users' files no longer open: add a format version and a migration.
"""

import gzip
import json
import shutil
import zlib

import numpy as np
import pytest
import torch
from headers import rebuilt
from helpers import ROOT, decoded, drawn, ffmpeg, luma, pictures, psnr, renders, same, terrain
from PIL import Image
from safetensors.torch import load_file, save_file

from vs_diffuseslide import Settings, interpolate
from vs_diffuseslide.cli import main
from vs_diffuseslide.errors import Refusal
from vs_diffuseslide.models.mivid import weights
from vs_diffuseslide.models.mivid.paper import Published
from vs_diffuseslide.training.loop import Trainer

FORMAT_1, FORMAT_2, FORMAT_3, FORMAT_4 = (ROOT / f"tests/format{n}" for n in (1, 2, 3, 4))


def ball_over_a_pan():
    def picture(x, y, n):
        u = x - 9 * n - n * n
        return np.where(np.hypot(u - 50, y - 64) < 20, terrain(u, y, 1), terrain(x + 3 * n, y))

    return drawn(picture, 4, (192, 128))


def assert_makes(recorded, path, **keywords):
    unfinished = Settings(finish=False)
    out = interpolate(
        ball_over_a_pan(), 3, weights=path, cuts="off", settings=unfinished, **keywords
    )
    assert psnr(luma(out, 4), np.array(Image.open(recorded))) > 60


def test_weights_of_format_1_make_the_frame_that_they_did():
    assert_makes(FORMAT_1 / "frame.png", weights.BUNDLED_V1)


def test_weights_of_format_2_make_the_frame_that_they_did(tmp_path):
    assert_makes(FORMAT_2 / "frame.png", rebuilt(FORMAT_2 / "weights.header.gz", tmp_path / "w"))


def test_weights_keep_their_own_allowance_for_chance_matches(tmp_path):
    old = rebuilt(FORMAT_2 / "weights.header.gz", tmp_path / "old")
    assert weights.load_weights(old).chance_matches == 0.01
    network = weights.load_weights()
    network.chance_matches = 0  # No flow tracks less, so nothing is a cut.
    weights.save_weights(network, own := tmp_path / "own")
    clip, plain = drawn(lambda x, y, n: terrain(x, y, n), 2), Settings(plain_torch=True)
    outs = [interpolate(clip, 1, weights=path, settings=plain) for path in (None, own)]
    assert [out.get_frame(1).props["_SceneChangePrev"] for out in outs] == [1, 0]


@pytest.mark.parametrize("folder", [FORMAT_1, FORMAT_2], ids=["format 1", "format 2"])
def test_published_weights_make_the_frame_that_they_did(folder):
    assert_makes(folder / "paper.png", folder / "paper.safetensors", preset="fast")


def test_weights_of_format_2_keep_their_shapes():
    shapes = [
        sorted((name, list(x.shape)) for name, x in network().state_dict().items())
        for network in weights.NETWORKS.values()
    ]
    assert zlib.crc32(repr(shapes).encode()) == 3684433974


def checkpoint_of_format_1(config, path):
    """The large ones are kept as their headers alone, and get seeded values here."""
    if config == "paper":
        return shutil.copy(FORMAT_1 / "paper-checkpoint.safetensors", path)
    packed = gzip.decompress((FORMAT_1 / f"{config}-checkpoint.header.gz").read_bytes())
    header, seeded = json.loads(packed[packed.index(b'{"') :]), torch.Generator().manual_seed(0)
    metadata, start = header.pop("__metadata__"), load_file(weights.BUNDLED_V1)
    tensors = {k: torch.rand(x["shape"], generator=seeded) * 1e-4 for k, x in header.items()}
    for name, x in tensors.items():
        if name.startswith(("network.", "averaged.")):
            x += start[f"{config}.{name.partition('.')[2]}"].view_as(x)
        elif name.endswith(".step"):
            x.fill_(2)
    return save_file(tensors | {"steps": torch.tensor(2)}, path, metadata)


def checkpoint_of_format_2(config, path):
    if config == "paper":
        return shutil.copy(FORMAT_2 / "paper-checkpoint.safetensors", path)
    return rebuilt(FORMAT_2 / f"{config}-checkpoint.header.gz", path)


@pytest.mark.parametrize(
    ("version", "config"),
    [(n, config) for n in (1, 2) for config in ("denoiser", "motion", "paper")] + [(2, "whole")],
)
def test_a_checkpoint_resumes_whole(tmp_path, monkeypatch, version, config, coarse):
    def watched(trainer, progress):
        states.append({name: x.clone() for name, x in trainer.state().items()})
        return step(trainer, progress)

    fixtures, write, steps, network = {
        1: (FORMAT_1, checkpoint_of_format_1, 4, "bundled"),
        2: (FORMAT_2, checkpoint_of_format_2, 3, "mivid-2"),
    }[version]
    out, footage = tmp_path / "w.safetensors", tmp_path / "footage"
    checkpoint = tmp_path / "w.safetensors.training/checkpoint.safetensors"
    for folder in (footage, checkpoint.parent):
        folder.mkdir()
    shutil.copy(ROOT / "examples/sample.mp4", footage)
    write(config, checkpoint)
    stored = {name: x.clone() for name, x in load_file(checkpoint).items()}
    states, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", watched)
    flags = f"--config {config} --steps {steps} --batch 2 --perceptual 0 --device cpu".split()
    start = ["--start", str(fixtures / "paper.safetensors")] * (config == "paper")
    assert main(["train", str(footage), "--out", str(out), *flags, *start]) == 0
    assert len(states) == steps - 2 and states[0].keys() == stored.keys()
    assert all(states[0][name].flatten().equal(x.flatten()) for name, x in stored.items())
    assert weights.name_of(weights.load_weights(out)) == ("paper" if start else network)


def test_a_paper_run_that_began_without_cues_ends_without_them(tmp_path, monkeypatch):
    def interrupted(trainer, progress):
        if trainer.steps == 2:
            raise KeyboardInterrupt
        return step(trainer, progress)

    out, step = tmp_path / "w.safetensors", Trainer.step
    flags = "--config=paper", "--steps=4", "--batch=2", "--perceptual=0", "--device=cpu"
    (footage := tmp_path / "footage").mkdir()
    ffmpeg(f"-i {ROOT}/examples/sample.mp4 -vf scale=112:64", footage / "small.mp4")
    command = ["train", str(footage), "--out", str(out), *flags]
    with monkeypatch.context() as earlier:
        earlier.setattr("vs_diffuseslide.jobs.learning.train.untrained", lambda _: Published())
        earlier.setattr(Trainer, "step", interrupted)
        assert main(command) == 130
    assert main(command) == 0 and weights.load_weights(out).cues is None


@pytest.mark.parametrize("fixtures", [FORMAT_1, FORMAT_2, FORMAT_4], ids=lambda path: path.name)
def test_a_render_keeps_its_segments(tmp_path, capfd, fixtures, coarse):
    source = shutil.copy(ROOT / "examples/sample.mp4", tmp_path / "in.mp4")
    folder = shutil.copytree(fixtures / "render", tmp_path / "out.mp4.parts")
    kept = sorted((fixtures / "render").glob("*.nut"))
    with renders() as asked:
        assert main(["interpolate", str(source), str(tmp_path / "out.mp4"), "--factor=2"]) == 0
    said = capfd.readouterr().err
    if fixtures == FORMAT_1:
        assert "version 0.3.0 made: the rest come from the new model, mivid-2" in said
    assert sorted(asked) == list(range(8, 96)) and "damaged" not in said and not folder.exists()
    made, old = decoded(tmp_path / "out.mp4"), decoded(kept[0]) + decoded(kept[1])
    assert len(made) == 96 and min(psnr(luma(made, n), luma(old, n)) for n in range(8)) > 45


@pytest.mark.parametrize("fixtures", [FORMAT_3, FORMAT_4], ids=lambda path: path.name)
def test_a_render_ends_as_it_would_have(tmp_path, capfd, fixtures):
    """It has a ramp that was moved onto source frames, and fixes that need no network."""
    folder = shutil.copytree(fixtures / "ramp", tmp_path / "out.mkv.parts")
    (fixes := tmp_path / "fixes.toml").write_bytes(b'[[range]]\nframes = "0-9"\nmode = "blend"\n')
    files = str(FORMAT_2 / "ramp-source.mkv"), str(tmp_path / "out.mkv")
    flags = "--speed=0.1:1,0.2:0.2,0.3:1", "--cuts=off", "--codec=ffv1", f"--fixes={fixes}"
    with renders() as asked:
        assert main(["retime", *files, *flags]) == 0
    assert min(asked) == 8 and "damaged" not in capfd.readouterr().err and not folder.exists()
    made, whole = decoded(files[1]), decoded(fixtures / "ramp.mkv")
    assert len(made) == len(whole) and all(same(made, n, whole, n) for n in range(len(whole)))


def test_an_odd_size_does_not_jump_where_the_frames_of_format_1_end(tmp_path):
    """The source is a still picture of 65x49. Format 1 kept that size, and .mp4 now pads it."""
    shutil.copytree(FORMAT_1 / "odd", tmp_path / "out.mp4.parts")
    source, out = FORMAT_1 / "odd-source.mkv", tmp_path / "out.mp4"
    with renders() as asked:
        assert main(["interpolate", str(source), str(out), "--factor=1"]) == 0
    made = pictures(out)[1].astype(float)
    assert sorted(asked) == [2, 3] and made.shape == (4, 50, 66)
    assert np.abs(made[2] - made[1]).mean() < 3


def test_the_bundled_weights_are_small_and_survive_a_round_trip(tmp_path):
    assert weights.BUNDLED.stat().st_size <= 8_000_000
    weights.save_weights(weights.load_weights(), tmp_path / "w.safetensors")
    before, after = load_file(weights.BUNDLED), load_file(tmp_path / "w.safetensors")
    assert before.keys() == after.keys()
    assert all(torch.equal(before[name].float(), after[name]) for name in before)


def test_wrong_weights_are_refused_by_name(tmp_path):
    ours = {"format": "vs-diffuseslide weights", "version": "1", "config": '{"network": "paper"}'}
    spoilt = weights.load_weights()
    next(spoilt.parameters()).data[0] = torch.nan
    weights.save_weights(spoilt, tmp_path / "spoilt")
    save_file({"w": torch.zeros(1)}, tmp_path / "unknown", ours | {"config": "[]"})
    save_file({"w": torch.zeros(1)}, tmp_path / "foreign")
    save_file({"w": torch.zeros(1)}, tmp_path / "misfit", ours)
    save_file({"w": torch.zeros(1)}, tmp_path / "future", ours | {"version": "99"})
    (tmp_path / "short").write_bytes(weights.BUNDLED.read_bytes()[:100_000])
    flipped = bytearray(weights.BUNDLED.read_bytes())
    flipped[-1000] ^= 1
    (tmp_path / "flipped").write_bytes(flipped)
    torch.save({"w": torch.zeros(1)}, tmp_path / "pickle")
    causes = {
        "foreign": "another kind of file",
        "spoilt": "not numbers",
        "unknown": "do not fit",
        "misfit": "do not fit",
        "future": "upgrade",
        "short": "damaged",
        "flipped": "checksum",
        "pickle": "not a safetensors",
        "absent": "does not exist",
    }
    for name, cause in causes.items():
        with pytest.raises(Refusal, match=f"{name} .*{cause}"):
            weights.load_weights(tmp_path / name)
