"""The examples, through real vspipe and ffmpeg."""

import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
import vapoursynth as vs
from helpers import ROOT, decoded, ffmpeg, ffprobe, luma, psnr, same

from vs_diffuseslide.engine import loading
from vs_diffuseslide.runtime.eager import Tuning

EXAMPLES = ROOT / "examples"
SAMPLE = EXAMPLES / "sample.mp4"


@pytest.fixture(autouse=True)
def in_the_examples_folder(monkeypatch):
    """Where vspipe runs them."""
    monkeypatch.chdir(EXAMPLES)


@pytest.mark.vspipe
def test_real_footage_by_a_relative_name_on_the_tuned_runtime(footage, tmp_path, tools_env):
    true = decoded(footage / "train" / "live_skateboarder_a.mp4")[:9]
    with (tmp_path / "in.y4m").open("wb") as file:
        true[::2].std.AssumeFPS(fpsnum=30).output(file, y4m=True)
    (tmp_path / "examples").symlink_to(EXAMPLES)
    line = "vspipe -c y4m --arg source=in.y4m examples/to_60fps.vpy out.y4m"
    run = subprocess.run(
        line, shell=True, cwd=tmp_path, env=tools_env, capture_output=True, check=True
    )
    assert len(run.stderr) < 1000 and b"plain torch" not in run.stderr and b"OpenVINO" in run.stderr
    made, blend = decoded(tmp_path / "out.y4m"), (luma(true, 2) + luma(true, 4)) / 2
    assert psnr(luma(made, 3), luma(true, 3)) > psnr(blend, luma(true, 3)) + 3


@pytest.mark.vspipe
def test_the_pipe_to_ffmpeg_keeps_the_sources_own_tags(tmp_path, without_openvino):
    tags = "-color_primaries bt470bg -color_trc gamma28 -colorspace bt470bg -timecode 01:00:00:12"
    ffmpeg(
        f"-i {SAMPLE} -t 0.25 -vf setsar=64/45 -crf 8 -c:a pcm_s16le {tags}", tmp_path / "in.mov"
    )
    command = ["bash", EXAMPLES / "pipe_to_ffmpeg.sh", "in.mov", "out.mp4"]
    subprocess.run(command, env=without_openvino, cwd=tmp_path, check=True)
    video, audio, _ = ffprobe(tmp_path / "out.mp4")["streams"]
    keys = "nb_read_packets", "color_space", "color_transfer", "sample_aspect_ratio"
    assert [video[key] for key in keys] == ["15", "bt470bg", "bt470bg", "64:45"]
    assert (video["tags"]["timecode"], audio["codec_name"]) == ("01:00:00:30", "aac")
    assert psnr(luma(decoded(tmp_path / "out.mp4"), 5), luma(decoded(SAMPLE), 2)) > 37


def run_the_readmes(program, more, folder, env):
    """Its lines that start with a program, and then one more, with its script as script.vpy."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8").split("bin/activate`:")[1]
    commands, script = re.findall(r"```\w+\n(.*?)```", readme, re.S)[:2]
    (folder / "examples").symlink_to(EXAMPLES)
    (folder / "script.vpy").write_text(script)
    for name in ("in.mp4", "in.mov"):
        ffmpeg(f"-i {SAMPLE} -t 0.25 -colorspace bt709", folder / name)
    typed = "\n".join([*(x for x in commands.splitlines() if x.startswith(program)), more])
    subprocess.run(["bash", "-eo", "pipefail", "-c", typed], env=env, cwd=folder, check=True)


def test_the_readmes_commands_and_script_work_as_typed(tmp_path, tools_env):
    script = "vs-diffuseslide render script.vpy - > script.y4m"
    run_the_readmes("vs-diffuseslide", script, tmp_path, tools_env)
    names = "out.mp4", "slow.mov", "rendered.mp4", "script.y4m"
    assert [len(decoded(tmp_path / name)) for name in names] == [15, 24, 15, 15]
    assert ffprobe(tmp_path / "rendered.mp4")["streams"][1]["codec_type"] == "audio"


@pytest.mark.vspipe
def test_the_readmes_vspipe_line_and_script_work_as_typed(tmp_path, tools_env):
    run_the_readmes("vspipe", "vspipe -c y4m script.vpy script.y4m", tmp_path, tools_env)
    assert [len(decoded(tmp_path / name)) for name in ("piped.mp4", "script.y4m")] == [15, 15]


@pytest.mark.vspipe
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
        ("auto", 48, "new"),
        ("reverse", 48, "source"),
        ("freeze", 84, "source"),
        ("shutter", 12, "new"),
        ("cel", 120, "new"),
        ("loop", 28, "new"),
        ("extend", 192, "new"),
        ("cut_list", 16, "new"),
        ("protect", 96, "new"),
        ("draft", 96, "new"),
    ],
)
def test_the_editing_examples(show, frames, origin, coarse):
    runpy.run_path(EXAMPLES / "editing.vpy", {"show": show})
    out = vs.get_output().clip
    assert (out.num_frames, out.get_frame(1).props["DiffuseSlideOrigin"]) == (frames, origin)
    vs.clear_outputs()


def test_the_review_overlay():
    script = runpy.run_path(EXAMPLES / "review.vpy")
    difference = np.abs(luma(vs.get_output().clip, 1) - luma(script["clip"], 1))
    assert difference[:64].max() > 50 and not difference[100:].any()
    vs.clear_outputs()


@pytest.mark.parametrize("batch", [1, 4])
def test_the_mpv_script_on_a_clip_as_mpv_gives_it(monkeypatch, batch, coarse):
    """It has no rate and all but no end.

    Only frames near the newest can be had, and none past the last.
    """
    monkeypatch.setattr(loading, "Tuning", lambda *_: Tuning(batch))
    source, asked = decoded(SAMPLE).resize.Bilinear(128, 72), []
    endless = source.std.BlankClip(length=2**31 // 16, fpsnum=0, fpsden=1)
    video_in = endless.std.FrameEval(lambda n: (asked.append(n), source[:20][n])[1])
    runpy.run_path(EXAMPLES / "mpv.vpy", {"video_in": video_in})
    out = vs.get_output().clip
    frames = [out.get_frame(n) for n in range(40)]
    assert [f.props["DiffuseSlideOrigin"] for f in frames[:39]] == (["source", "new"] * 20)[:39]
    assert {(f.props["_DurationNum"], f.props["_DurationDen"]) for f in frames} == {(1, 48)}
    assert all(max(asked[: i + 1]) - n < 16 for i, n in enumerate(asked))
    with pytest.raises(vs.Error):
        out.get_frame(40)
    vs.clear_outputs()
