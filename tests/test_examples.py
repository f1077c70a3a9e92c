"""The examples, through real vspipe and ffmpeg."""

import runpy
import subprocess
import sys

import numpy as np
import pytest
import vapoursynth as vs
from helpers import ROOT, decoded, ffprobe, luma, need_ffmpeg, psnr, same

EXAMPLES = ROOT / "examples"
SAMPLE = EXAMPLES / "sample.mp4"


@pytest.fixture(autouse=True)
def in_the_examples_folder(monkeypatch):
    """Where vspipe runs them."""
    monkeypatch.chdir(EXAMPLES)


def test_real_footage_by_a_relative_name_on_the_tuned_runtime(footage, tmp_path, tools_env):
    true = decoded(footage / "train" / "live_skateboarder_a.mp4")[:9]
    with (tmp_path / "in.y4m").open("wb") as file:
        true[::2].std.AssumeFPS(fpsnum=30).output(file, y4m=True)
    (tmp_path / "examples").symlink_to(EXAMPLES)
    line = "vspipe -c y4m --arg source=in.y4m examples/to_60fps.vpy out.y4m"
    env = tools_env | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    run = subprocess.run(line, shell=True, cwd=tmp_path, env=env, capture_output=True, check=True)
    assert len(run.stderr) < 1000 and b"plain torch" not in run.stderr
    made, blend = decoded(tmp_path / "out.y4m"), (luma(true, 2) + luma(true, 4)) / 2
    assert psnr(luma(made, 3), luma(true, 3)) > psnr(blend, luma(true, 3)) + 3


def test_the_pipe_to_ffmpeg(tmp_path, tools_env):
    need_ffmpeg()
    out = tmp_path / "out.mkv"
    subprocess.run(["bash", EXAMPLES / "pipe_to_ffmpeg.sh", SAMPLE, out], env=tools_env, check=True)
    video, audio = ffprobe(out)["streams"]
    assert (video["nb_read_packets"], video["r_frame_rate"]) == ("120", "60/1")
    assert (video["color_space"], audio["codec_name"]) == ("bt709", "aac")
    assert psnr(luma(decoded(out), 5), luma(decoded(SAMPLE), 2)) > 38


def test_slow_motion(tmp_path, tools_env):
    command = ["vspipe", "-c", "y4m", "--end", "8", EXAMPLES / "slow_motion.vpy", "-"]
    piped = subprocess.run(command, env=tools_env, stdout=subprocess.PIPE, check=True).stdout
    (tmp_path / "out.y4m").write_bytes(piped)
    out, source = decoded(tmp_path / "out.y4m"), decoded(SAMPLE)
    assert (out.num_frames, out.fps) == (9, 24)
    assert same(out, 4, source, 1) and not np.array_equal(luma(out, 5), luma(source, 1))


def test_the_sample_is_what_its_script_renders(tmp_path):
    subprocess.run(
        [sys.executable, ROOT / "scripts/make_sample.py", tmp_path / "s.mp4"], check=True
    )
    made, kept = decoded(tmp_path / "s.mp4"), decoded(SAMPLE)
    assert made.num_frames == kept.num_frames == 48
    assert min(psnr(luma(made, n), luma(kept, n)) for n in (0, 20, 47)) > 36


@pytest.mark.parametrize(
    ("show", "frames", "origin"),
    [
        ("timestamps", 12, "new"),
        ("duplicates", 120, "new"),
        ("repair", 48, "new"),
        ("ramp", 64, "source"),
        ("loop", 28, "new"),
        ("extend", 192, "new"),
        ("cut_list", 16, "new"),
        ("protect", 96, "new"),
        ("draft", 96, "new"),
    ],
)
def test_the_editing_examples(show, frames, origin):
    runpy.run_path(EXAMPLES / "editing.vpy", {"show": show})
    out = vs.get_output().clip
    assert (out.num_frames, out.get_frame(1).props["DiffuseSlideOrigin"]) == (frames, origin)
    vs.clear_outputs()


def test_the_review_overlay():
    script = runpy.run_path(EXAMPLES / "review.vpy")
    difference = np.abs(luma(vs.get_output().clip, 1) - luma(script["clip"], 1))
    assert difference[:64].max() > 50 and not difference[100:].any()
    vs.clear_outputs()


def test_the_mpv_script_on_a_clip_as_mpv_gives_it():
    """It has no rate and all but no end, and only frames near the newest one can be had."""
    source, asked = decoded(SAMPLE), []
    endless = source.std.BlankClip(length=2**31 // 16, fpsnum=0, fpsden=1)
    video_in = endless.std.FrameEval(lambda n: (asked.append(n), source[n])[1])
    runpy.run_path(EXAMPLES / "mpv.vpy", {"video_in": video_in})
    out = vs.get_output().clip
    frames = [out.get_frame(n) for n in range(30)]
    assert [f.props["DiffuseSlideOrigin"] for f in frames] == ["source", "new"] * 15
    assert {(f.props["_DurationNum"], f.props["_DurationDen"]) for f in frames} == {(1, 48)}
    assert all(max(asked[: i + 1]) - n < 16 for i, n in enumerate(asked))
    vs.clear_outputs()
