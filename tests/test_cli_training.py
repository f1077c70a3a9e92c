"""The train and adapt commands, on files as users have them."""

import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from helpers import TEXTURE, drawn, ffmpeg, terrain
from PIL import Image
from safetensors.torch import load_file

from vs_diffuseslide.cli import main
from vs_diffuseslide.jobs.learning import adapt as adapt_command
from vs_diffuseslide.jobs.learning.catalogue import divide
from vs_diffuseslide.jobs.learning.dataset import Excerpt, find_excerpts
from vs_diffuseslide.jobs.learning.train import Training, _identity
from vs_diffuseslide.media.read.listing import footage_in
from vs_diffuseslide.models.mivid.weights import BUNDLED, load_weights
from vs_diffuseslide.training.adaptation import Adapted, Check
from vs_diffuseslide.training.recipe import RECIPES

PAPER = ["--config", "paper", "--perceptual", "0", "--batch", "1", "--device", "cpu"]
EAGER = (
    "from vs_diffuseslide.engine import loading; loading.fastest_runtime = lambda _: loading.Eager;"
    "import sys; from vs_diffuseslide.jobs.learning import train;"
    "from vs_diffuseslide.cli import main; train.CHECKPOINT_SECONDS = 0; sys.exit(main())"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """As UCF101 and DAVIS unpack, with a broken file among them."""
    root = tmp_path_factory.mktemp("footage")
    ucf, davis = root / "UCF-101/Diving", root / "DAVIS/JPEGImages/480p/bear"
    masks = root / "DAVIS/Annotations/480p/bear"
    for path in (ucf, davis, masks):
        path.mkdir(parents=True)
    pan = f'-f lavfi -i "color=s=192x64:r=25:d=0.48,{TEXTURE},crop=80:64:4*n:0"'
    ffmpeg(f"{pan} -c:v mpeg4 -bf 2 -vtag XVID", ucf / "v_Diving_g01_c01.avi")
    ffmpeg(f"{pan} -start_number 0", davis / "%05d.jpg")
    ffmpeg(f"{pan} -start_number 0", masks / "%05d.png")
    (ucf / "broken.avi").write_bytes(b"RIFF" + bytes(100))
    return root


def train(folder, out, *flags):
    return ["train", str(folder), "--out", str(out), *PAPER, *map(str, flags)]


def test_footage_is_found_as_data_sets_unpack(folder):
    assert [path.relative_to(folder).as_posix() for path in footage_in(folder)] == [
        "DAVIS/JPEGImages/480p/bear/%05d.jpg",
        "UCF-101/Diving/broken.avi",
        "UCF-101/Diving/v_Diving_g01_c01.avi",
    ]


def test_shots_are_split_at_cuts_and_lose_their_repeats():
    clip = drawn(lambda x, y, n: terrain(x + 3 * (n // 2), y, seed=n // 10), 20, (192, 128))
    assert find_excerpts(clip) == [[0, 2, 4, 6, 8], [10, 12, 14, 16, 18]]


def test_validation_shares_no_recording_with_training(tmp_path):
    paths = [tmp_path / f"v_Dive_g{g:02}_c{c:02}.avi" for g in range(25) for c in range(3)]
    for path in paths:
        path.touch()
    excerpts = [Excerpt(path, range(9)) for path in paths]
    learnt, checked = (
        {t.source.name[:10] for t in part} for part in divide(excerpts, tmp_path, ())
    )
    assert (len(learnt), len(checked)) == (23, 2) and not learnt & checked
    assert divide(excerpts, tmp_path, ["*g07_c01*"])[1] == [excerpts[22]]


@pytest.mark.parametrize(
    "counts",
    [{"b.mp4": 1, "z.mp4": 500}, {"b.mp4": 500, "z.mp4": 1}, {"only.mp4": 9},
     {"b.mp4": 1} | {f"shot{n}/frames/%04d.png": 1 for n in range(30)}],
)  # fmt: skip
def test_validation_leaves_most_of_the_footage_to_train_on(tmp_path, counts):
    excerpts = [
        Excerpt(tmp_path / name, [n]) for name, count in counts.items() for n in range(count)
    ]
    for path in {each.source for each in excerpts if each.source.suffix == ".mp4"}:
        path.touch()
    learnt, checked = divide(excerpts, tmp_path, ())
    assert len(learnt) >= 0.8 * len(excerpts) and checked and not any(t in learnt for t in checked)


def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(folder, tmp_path, capsys):
    whole, broken = tmp_path / "whole.safetensors", tmp_path / "broken.safetensors"
    assert main(train(folder, whole, "--steps", 12)) == 0
    said = capsys.readouterr().err
    assert "Skipped" in said and "broken.avi" in said and "Validation went from" in said
    kept = tmp_path / "whole.safetensors.training"
    assert "noise" in "".join(ElementTree.parse(kept / "curves.svg").getroot().itertext())
    assert np.array(Image.open(kept / "samples.png")).std() > 10

    checkpoint = tmp_path / "broken.safetensors.training/checkpoint.safetensors"
    command = [sys.executable, "-c", EAGER, *train(folder, broken, "--steps", 12)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
        while not (checkpoint.exists() and load_file(checkpoint)["steps"] >= 3):
            assert run.poll() is None
            time.sleep(0.02)
        run.kill()
    assert not broken.exists()
    assert main(train(folder, broken, "--steps", 13)) == 1
    assert "differs in its steps" in capsys.readouterr().err
    assert main(train(folder, broken, "--steps", 12)) == 0
    assert "Step 0:" not in capsys.readouterr().err
    torch.testing.assert_close(load_file(broken), load_file(whole), rtol=0, atol=0)


def test_a_run_from_earlier_bundled_weights_resumes(tmp_path):
    """Checkpoints name them by the digest of the first that were released."""
    job = Training(tmp_path, tmp_path / "w.safetensors", RECIPES["denoiser"])
    assert _identity(job, load_weights()).startswith("3a4ef2d215680a62")
    assert _identity(replace(job, start=BUNDLED), load_weights()) != _identity(job, load_weights())
    assert _identity(replace(job, from_scratch=True), load_weights()) is None


def test_two_processes_learn_together(folder, tmp_path):
    """Each prints its own weights' sum at the end. They agree only if gradients were shared."""
    script = tmp_path / "both.py"
    script.write_text(
        "import sys; from vs_diffuseslide.cli import main\n"
        "from vs_diffuseslide.engine import loading\n"
        "loading.fastest_runtime = lambda _: loading.Eager\n"
        "from vs_diffuseslide.training import run as runs\n"
        "step = runs.Run.step\n"
        "def told(run):\n"
        "    loss = step(run)\n"
        "    total = sum(p.double().sum().item() for p in run.result().parameters())\n"
        "    sys.stdout.write(f'[{run.steps}, {loss}, {total}]\\n'); sys.stdout.flush()\n"
        "    return loss\n"
        "runs.Run.step = told; sys.exit(main())"
    )
    out = tmp_path / "w.safetensors"
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    command = [*launch, "--nproc-per-node=2", script, *train(folder, out, "--steps", 3)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    first, second = (
        json.loads(line) for line in done.stdout.splitlines() if line.startswith("[3,")
    )
    assert first[1] != second[1] and first[2] == second[2]
    assert sum(p.double().sum().item() for p in load_weights(out).parameters()) == first[2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train . --out there.safetensors", "exists: give --overwrite"),
        ("train . --out w.pt", ".safetensors"),
        ("train . --out w.safetensors --steps 0", "--steps must be above 0"),
        ("train . --out w.safetensors", "no videos or numbered pictures"),
        ("train . --out w.safetensors --start there.safetensors", "there.safetensors is damaged"),
        (f"train . --out w.safetensors --config paper --start {BUNDLED.name}", "not for --config"),
        ("train absent --out w.safetensors", "absent is not a folder"),
        ("adapt absent.mp4 --out w.safetensors", "absent.mp4"),
        ("adapt absent.mp4 --out w.safetensors --minutes nan", "--minutes"),
        ("evaluate . --factor 1", "--factor must be 2 or more"),
        ("evaluate . --json there.safetensors", "exists: give --overwrite"),
        ("evaluate . --preset paper", "--config paper"),
    ],
)
def test_refusals(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    Path("there.safetensors").write_text("mine")
    Path(BUNDLED.name).write_bytes(BUNDLED.read_bytes())
    assert main(arguments.split()) == 1
    assert cause in capsys.readouterr().err.splitlines()[-1]
    assert Path("there.safetensors").read_text() == "mine" and not Path("w.safetensors").exists()


@pytest.mark.parametrize(
    ("after", "kept"),
    [
        (Check([30.3, 30.5], 0.1), True),
        (Check([29.9, 30.9], 0.1), False),
        (Check([29.9] * 2, 0.09), False),
        (Check([30.02] * 2, 0.09), False),
        (Check([31] * 2, 0.12), False),
    ],
)
def test_adapted_weights_are_kept_only_if_they_gain_and_do_not_blur(
    folder, tmp_path, monkeypatch, capsys, after, kept
):
    result = Adapted(load_weights(), 2, Check([30] * 2, 0.1), after, 9)
    monkeypatch.setattr(adapt_command, "adapt", lambda *_: result)
    out = tmp_path / "w.safetensors"
    assert main(["adapt", str(next(folder.rglob("v_*.avi"))), "--out", str(out)]) == 0
    assert out.exists() == kept and f"({after.psnr - 30:+.2f})" in capsys.readouterr().err
