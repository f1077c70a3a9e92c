"""Sources on stdin, and the command's small conveniences."""

import io
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from filelock import FileLock
from helpers import PLAIN, decoded, ffmpeg, ffprobe, pictures, same

from vs_diffuseslide.cli import main

pytestmark = pytest.mark.usefixtures("coarse")
MOVING = "-f lavfi -i testsrc2=s=128x96:r=24:d=0.5"


@pytest.fixture
def piped(monkeypatch):
    def run(given, *arguments):
        out = io.BytesIO()
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(given)))
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", SimpleNamespace(buffer=out, flush=out.flush))
            return main([*map(str, arguments)]), out.getvalue()

    return run


def test_between_two_ffmpegs(tmp_path, tools_env):
    line = (
        f"ffmpeg -v error {MOVING} -f lavfi -i sine=d=0.5 -c:v rawvideo -c:a pcm_s16le -f nut - | "
        f"vs-diffuseslide interpolate - - --fps 60 --quiet {PLAIN} | ffmpeg -v error -i - out.mkv"
    )
    command = ["bash", "-o", "pipefail", "-c", line]
    done = subprocess.run(command, env=tools_env, cwd=tmp_path, capture_output=True, check=True)
    video, audio = ffprobe(tmp_path / "out.mkv")["streams"]
    assert (video["nb_read_packets"], audio["codec_type"], done.stderr) == ("30", "audio", b"")


@pytest.mark.parametrize("how", ["yuv420p in.y4m", "yuv422p10le in.y4m", "rgb24 in.nut"])
def test_a_pipe_gives_the_frames_that_a_file_does(tmp_path, piped, how):
    pixels, name = how.split()
    raw = "-c:v rawvideo" * ("nut" in name)
    path = ffmpeg(f"{MOVING} -strict -1 {raw} -pix_fmt {pixels}", tmp_path / name)
    status, made = piped(path.read_bytes(), "interpolate", "-", "-", "--fps", 60)
    (out := tmp_path / f"out{path.suffix}").write_bytes(made)
    whole = tmp_path / "whole.mkv"
    assert (
        piped(path.read_bytes(), "interpolate", "-", whole, "--fps", 60, "--codec", "ffv1")[0]
        == status
        == 0
    )
    assert len(decoded(out)) == 30 and all(
        same(decoded(out), n, decoded(whole), n) for n in (0, 7, 29)
    )
    assert np.allclose(pictures(out)[0], np.arange(30) / 60)


@pytest.mark.parametrize("name", ["in.y4m", "in.nut"])
@pytest.mark.parametrize("out", ["-", "out.mkv"])
def test_an_input_that_ends_mid_frame_is_an_error(tmp_path, monkeypatch, piped, capfd, name, out):
    monkeypatch.chdir(tmp_path)
    given = ffmpeg(MOVING + " -c:v rawvideo" * ("nut" in name), tmp_path / name).read_bytes()
    assert piped(given[:-5000], "interpolate", "-", out, "--factor", 1)[0] == 1
    said = capfd.readouterr().err
    assert ("middle of frame 11" if out == "-" else ": standard input is truncated") in said
    assert "stdin-" not in said


def test_frames_come_out_while_the_input_goes_on(tmp_path, monkeypatch):
    given, reached = (
        io.BytesIO(ffmpeg("-f lavfi -i color=s=320x240:d=8", tmp_path / "in.y4m").read_bytes()),
        [],
    )
    out = SimpleNamespace(write=lambda data: (reached.append(given.tell()), len(data))[1])
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=given))
    monkeypatch.setattr(sys, "stdout", SimpleNamespace(buffer=out, flush=lambda: None))
    assert main(["interpolate", "-", "-", "--factor=1", "--cuts=off"]) == 0
    assert reached[len(reached) // 4] < given.tell() / 2


def test_cuts_on_stdout(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    assert main(["cuts", str(ffmpeg(MOVING, tmp_path / "in.mp4")), "-"]) == 0
    assert capfd.readouterr().out.startswith("# The first frame") and not (tmp_path / "-").exists()


@pytest.mark.parametrize(
    ("flags", "said"),
    [(["--version"], "vs-diffuseslide 0."), (["--completion", "bash"], "--shutter")],
)
def test_version_and_completion(capfd, flags, said):
    with pytest.raises(SystemExit) as ended:
        main(flags)
    assert not ended.value.code and said in capfd.readouterr().out


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_copy_of_stdin_is_closed_before_it_is_deleted(tmp_path, monkeypatch, piped):
    """Windows cannot delete an open file."""

    def rmtree(*arguments, **options):
        opened.append([x for x in Path("/proc/self/fd").iterdir() if x.resolve().name == "stdin"])
        remove(*arguments, **options)

    given, opened, remove = ffmpeg(MOVING, tmp_path / "in.y4m").read_bytes(), [], shutil.rmtree
    monkeypatch.setattr(shutil, "rmtree", rmtree)
    assert (
        piped(given, "interpolate", "-", tmp_path / "out.mp4", "--factor=1", "--cuts=off")[0] == 0
    )
    assert opened == [[]]


@pytest.mark.skipif(sys.version_info < (3, 15), reason="earlier Pythons have no lazy imports")
def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "vs_diffuseslide", "interpolate", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in loaded and not loaded & {"av", "numpy", "torch", "tqdm", "vapoursynth"}


@pytest.mark.parametrize("out", ["-", "out.mkv"])
def test_nut_that_ends_inside_its_sound_is_an_error(tmp_path, monkeypatch, piped, out):
    monkeypatch.chdir(tmp_path)
    sound = "-f lavfi -i sine=d=0.5 -c:v rawvideo -c:a pcm_s24le"
    path = ffmpeg(f"{MOVING} {sound}", tmp_path / "in.nut")
    packets = ffprobe(path, "-select_streams", "a", "-show_packets")["packets"]
    cut = path.read_bytes()[: int(packets[9]["pos"]) + 999]
    assert piped(cut, "interpolate", "-", out, "--factor=1", "--cuts=off")[0] == 1


def test_a_pipe_converts_the_track_that_is_asked_for(tmp_path, piped):
    second = "-f lavfi -i testsrc2=s=64x48:d=0.2 -map 0 -map 1 -c:v rawvideo"
    given = ffmpeg(f"{MOVING} {second}", tmp_path / "in.nut").read_bytes()
    status, made = piped(given, "interpolate", "-", "-", "--factor=1", "--cuts=off", "--track=1")
    assert status == 0 and made.startswith(b"YUV4MPEG2 W64 H48")


@pytest.mark.parametrize(
    ("command", "said"), [(["cuts", "-", "-"], "# The first frame"), (["inspect", "-"], "128x96")]
)
def test_commands_that_only_read_take_stdin(tmp_path, monkeypatch, capfd, command, said):
    given = ffmpeg(MOVING, tmp_path / "in.mp4").read_bytes()
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(given)))
    assert main(command) == 0 and capfd.readouterr().out.startswith(said)


def test_a_rerun_removes_a_killed_jobs_copy_of_stdin_but_not_a_running_ones(tmp_path, piped):
    given = ffmpeg(MOVING, tmp_path / "in.y4m").read_bytes()
    killed, running = (tmp_path / f".vs-diffuseslide-stdin-{name}" for name in "ab")
    for folder in (killed, running):
        folder.mkdir()
        (folder / "stdin").touch()
    with FileLock(running / "lock"):
        flags = tmp_path / "out.mp4", "--factor=1", "--cuts=off"
        assert piped(given, "interpolate", "-", *flags)[0] == 0
    assert list(tmp_path.glob(".vs*")) == [running] and (running / "stdin").exists()
