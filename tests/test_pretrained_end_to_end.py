"""Tiny SVD and I2VGen-XL pipelines through vspipe and the command line."""

import signal
import subprocess

import numpy as np
import pytest
import vapoursynth as vs
from helpers import ROOT, decoded, ffmpeg, ffprobe, in_a_terminal, luma, planes, same
from PIL import Image

from vs_diffuseslide import Settings, animate
from vs_diffuseslide.cli import main
from vs_diffuseslide.engine.settings import Options
from vs_diffuseslide.filters.animation import fit_picture
from vs_diffuseslide.models.diffusion.catalogue import BACKBONES
from vs_diffuseslide.models.diffusion.i2vgen import I2vgen
from vs_diffuseslide.models.diffusion.svd import Svd

KEYS = {"svd": 14, "i2vgen": 16}
both = pytest.mark.parametrize("model", BACKBONES)


@pytest.fixture
def video(tmp_path):
    pattern = "-f lavfi -i testsrc2=s=64x64:r=24:d=0.125 -f lavfi -i sine=d=0.125"
    return ffmpeg(f"{pattern} -c:v ffv1 -c:a flac", tmp_path / "in.mkv")


@pytest.fixture
def picture(tmp_path):
    return ffmpeg("-f lavfi -i testsrc2=s=68x66 -frames:v 1", tmp_path / "in.png")


@both
def test_a_video_on_the_command_line(checkpoints, video, capfd, monkeypatch, model):
    monkeypatch.setattr("vs_diffuseslide.engine.worker._QUIET_SECONDS", 0)
    out = video.with_name("out.mkv")
    flags = ["--factor", "2", "--model", model, "--weights", checkpoints / model]
    assert main(["interpolate", *map(str, [video, out, *flags])]) == 0
    made, source = decoded(out), decoded(video)
    assert [s["codec_name"] for s in ffprobe(out)["streams"]] == ["ffv1", "flac"]
    assert made.num_frames == 6 and same(made, 2, source, 1) and not same(made, 1, source, 0)
    printed = capfd.readouterr()
    assert (
        printed.out == "" and "sampling a chunk: 1/" in printed.err and "will take" in printed.err
    )


@both
def test_a_picture_on_the_command_line(checkpoints, picture, short_schedules, model):
    out = picture.with_name("out.mp4")
    flags = [
        "--factor",
        "2",
        "--model",
        model,
        "--weights",
        checkpoints / model,
        "--preset",
        "paper",
    ]
    flags += ["--settings", "steps=1, reinjections=0"] + ["--prompt", "a kite"] * (
        model == "i2vgen"
    )
    assert main(["animate", *map(str, [picture, out, *flags])]) == 0
    [stream] = ffprobe(out)["streams"]
    found = [stream[key] for key in ("width", "height", "pix_fmt", "nb_frames", "r_frame_rate")]
    assert found == [64, 64, "yuv420p", str(2 * KEYS[model]), f"{2 * BACKBONES[model].fps}/1"]


@pytest.mark.vspipe
@pytest.mark.parametrize(
    ("script", "model"), [("pretrained.vpy", "i2vgen"), ("animate.vpy", "svd")]
)
def test_the_examples_through_vspipe(checkpoints, video, picture, without_openvino, model, script):
    source = picture if script == "animate.vpy" else video
    arguments = [
        f"source={source}",
        f"model={model}",
        f"weights={checkpoints / model}",
        "preset=fast",
    ]
    command = ["vspipe", "-c", "y4m", "--end", "2", *(x for a in arguments for x in ("--arg", a))]
    piped = subprocess.run(
        [*command, ROOT / "examples" / script, "-"],
        env=without_openvino,
        stdout=subprocess.PIPE,
        check=True,
    )
    (out := video.with_name("out.y4m")).write_bytes(piped.stdout)
    made = decoded(out)
    assert (made.num_frames, made.width) == (3, 64)
    assert luma(made, 1).std() > 1 and not same(made, 1, made, 0)


def test_animate_keeps_a_clips_format_and_its_generated_keyframes(checkpoints, short_schedules):
    still = vs.core.std.BlankClip(None, 64, 64, vs.YUV422P10, 1, color=[400, 500, 600])

    def make(*factor, seed=0):
        settings = Settings(steps=1, reinjections=0)
        return animate(still, *factor, weights=checkpoints / "svd", seed=seed, settings=settings)

    keyframes, out = make(1), make()
    assert (out.num_frames, out.fps, out.format.id) == (56, 28, vs.YUV422P10)
    assert all(same(out, 4 * k, keyframes, k) for k in (0, 7, 13))
    assert not same(make(1, seed=1), 0, keyframes, 0)


def test_a_photo_is_turned_upright_and_shrunk_to_the_models_size(tmp_path):
    photo, exif = Image.new("RGB", (3840, 2160), "blue"), Image.Exif()
    photo.paste("red", (0, 0, 1920, 2160))
    exif[274] = 6  # Held upright, so the left of the sensor is the top.
    photo.save(tmp_path / "photo.jpg", exif=exif)
    red = planes(fit_picture(tmp_path / "photo.jpg", Options(model="svd")), 0)[0]
    assert red.shape == (1024, 576) and red[:500].min() > 240 and red[524:].max() < 15


def test_a_deep_grey_picture_is_not_clipped(tmp_path):
    Image.fromarray(np.full((64, 64), 32896, np.uint16)).save(tmp_path / "grey.png")
    assert (
        np.array(planes(fit_picture(tmp_path / "grey.png", Options(model="svd")), 0)) == 128
    ).all()


@both
def test_the_check_command(checkpoints, video, short_schedules, capfd, monkeypatch, model):
    flags = ["--model", model, "--weights", str(checkpoints / model), "--settings", "steps=1"]
    assert main(["check", str(video), *flags]) == 0
    lines = capfd.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["latents", "the", f"{model},"]
    kind = Svd if model == "svd" else I2vgen
    monkeypatch.setattr(
        kind, "_for_clip", lambda _, picture, side: picture.new_ones(1, 3, side, side)
    )
    assert main(["check", str(video), *flags]) == 1
    assert "does not match" in capfd.readouterr().err.splitlines()[-1]


def test_ctrl_c_stops_inside_a_chunk(checkpoints, video, tools_env):
    command = ["vs-diffuseslide", "interpolate", video, video.with_name("out.mkv"), "--factor", "2"]
    endless = ["--settings", "reinjection_steps=7,reinjections=1000,plain_torch=true"]
    command += ["--model", "svd", "--weights", checkpoints / "svd", *endless]
    with in_a_terminal(command, tools_env) as (process, lines):
        assert any("sampling a chunk: 3/7007" in line for line in lines)
        process.send_signal(signal.SIGINT)
        rest = "".join(lines)
    assert process.returncode == 130 and "Traceback" not in rest and "7000/7007" not in rest
    assert not list(video.parent.glob("out*"))
