"""The evaluate command, and its page in a browser."""

import json
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import vapoursynth as vs
from helpers import TEXTURE, decoded, ffmpeg, luma, pan, psnr

from vs_diffuseslide import interpolate
from vs_diffuseslide.cli import main
from vs_diffuseslide.engine import loading
from vs_diffuseslide.errors import Refusal
from vs_diffuseslide.evaluation.playback import play
from vs_diffuseslide.evaluation.scores import METRICS, Judge, central
from vs_diffuseslide.evaluation.withheld import Protocol, judged, mean
from vs_diffuseslide.training.losses.perceptual import Perceptual

NAME = (
    "a&b 'é' $x$.mkv" if os.name == "nt" else '<img src=x onerror="document.title=1"> $x$ &lt;é.mkv'
)


@pytest.fixture(scope="module")
def judge():
    try:
        return Judge()
    except Refusal as refusal:
        pytest.skip(str(refusal))


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory, judge):
    folder = tmp_path_factory.mktemp("evaluate")
    ffmpeg(
        f'-f lavfi -i "color=s=192x64:r=24:d=0.3,{TEXTURE},crop=96:64:3*n:0" -c:v ffv1',
        folder / NAME,
    )
    (folder / "broken.mp4").write_text("no video")
    outputs = ["--json", f"{folder}/scores.json", "--report", f"{folder}/report.html"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("vs_diffuseslide.evaluation.command.Judge", lambda: judge)
        patch.setattr(loading, "fastest_runtime", lambda _: loading.Eager)
        assert main(["evaluate", str(folder), "--preset", "fast", "standard", *outputs]) == 0
    return folder


def test_the_scores_are_those_of_the_filter(evaluated):
    fast, standard = json.loads((evaluated / "scores.json").read_text())
    assert (fast["method"], standard["method"], list(fast["clips"])) == ("fast", "standard", [NAME])
    true = decoded(evaluated / NAME)
    made = interpolate(true[::2], 2)
    expected = {n: psnr(luma(made, n), luma(true, n)) for n in (1, 3, 5)}
    frames = standard["clips"][NAME]["frames"]
    assert {each["frame"]: each["psnr"] for each in frames} == pytest.approx(expected, abs=0.01)
    assert standard["mean"]["ssim"] > 0.95 and standard["mean"]["lpips"] < 0.05


@pytest.mark.parametrize(
    ("protocol", "given", "scored"),
    [
        (Protocol(4, range(2, 13)), [[2, 6, 10]], [3, 4, 5, 7, 8, 9]),
        (Protocol(6, range(25), centre=True), [[0, 6], [6, 12]], [3, 9]),
    ],
)
def test_a_method_sees_only_the_kept_frames(protocol, given, scored):
    clip, seen = pan(0, 15), []
    clip = clip.std.FrameEval(lambda n, clip=clip: clip.std.SetFrameProps(n=n))

    def method(kept, k):
        seen.append([frame.props["n"] for frame in kept.frames()])
        return vs.core.std.Interleave([kept] * k)

    trials = list(protocol.trials(clip, method))
    assert seen == given and [(t.frame, t.target.props["n"]) for t in trials] == [
        (n, n) for n in scored
    ]


@pytest.mark.parametrize("k", [2, 3, 4, 5])
def test_the_slow_metrics_visit_every_place_in_a_gap(k):
    judge = SimpleNamespace(score=lambda made, true, closely: closely)
    seen = judged(judge, Protocol(k), pan(0, 25), lambda c, k: vs.core.std.Interleave([c] * k))
    assert {trial.frame % k for trial, closely in seen if closely} == set(range(1, k))


def test_a_hold_does_not_swamp_the_mean():
    scores = [dict.fromkeys(METRICS, 0.5) | {"psnr": psnr} for psnr in (30, 34, 80)]
    assert (mean(scores)["psnr"], mean(scores[2:])["psnr"]) == (32, 80)


@pytest.mark.parametrize("form", [vs.YUV420P10, vs.RGB24, vs.RGBS, vs.GRAY8])
def test_any_format_is_scored_alike(judge, form):
    def scores(clip):
        return judge.score(clip.get_frame(0), clip.get_frame(1), central)

    clip = pan(1, 2, size=(64, 48)).std.SetFrameProps(_Matrix=1)
    usual, other = scores(clip), scores(clip.resize.Bicubic(format=form))
    assert other["psnr"] == pytest.approx(usual["psnr"], abs=1.4)  # RGB spans a wider range.
    assert other["lpips"] == pytest.approx(usual["lpips"], rel=0.2)


@pytest.fixture
def browser(tmp_path):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium or chromedriver is absent")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = [
        "headless",
        "disable-gpu",
        "disable-quic",
        "no-first-run",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
        "disable-dev-shm-usage",
    ]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in (*flags, f"user-data-dir={tmp_path / 'profile'}"):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def test_the_page_stands_alone_keeps_names_as_text_and_wipes(evaluated, browser, tmp_path):
    browser.get(
        shutil.copy(evaluated / "report.html", tmp_path) and (tmp_path / "report.html").as_uri()
    )
    find = browser.find_elements
    assert browser.title.startswith("Withheld frames")
    assert NAME in [cell.text for cell in find("tag name", "td")]
    assert all(caption.text.startswith(NAME) for caption in find("tag name", "figcaption"))
    assert "2x, standard" in find("tag name", "svg")[0].text
    assert [image.get_property("naturalWidth") for image in find("tag name", "img")] == [96] * 12
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []

    shown = []
    for key in ("\ue011", "\ue010"):  # Home, and End.
        find("tag name", "input")[0].send_keys(key)
        shown.append(np.frombuffer(find("class name", "wipe")[0].screenshot_as_png, np.uint8))
    assert not np.array_equal(*shown)
    assert "0%" in find("class name", "made")[0].value_of_css_property("clip-path")


def test_playback_and_another_tools_render(tmp_path, capfd):
    clip = ffmpeg(
        f'-f lavfi -i "color=s=200x96:d=0.2,{TEXTURE},crop=128:96:3*n:0" -c:v ffv1',
        tmp_path / "in.mkv",
    )
    held = ffmpeg(f"-i {clip} -vf tpad=stop=1,shuffleframes='0 0' -c:v png", tmp_path / "held.mov")
    flags = [
        "--render",
        held,
        "--playback",
        "--json",
        tmp_path / "s.json",
        "--report",
        tmp_path / "r.html",
    ]
    assert main(["evaluate", *map(str, [clip, *flags])]) == 0
    ours, theirs, played = json.loads((tmp_path / "s.json").read_text())
    assert ours["mean"]["psnr"] > ours["mean"]["worst"] > theirs["mean"]["psnr"]
    assert played["clips"]["in.mkv"]["detail"] == pytest.approx([1] * 7, abs=0.08)
    assert (
        "data:image/webp" in (tmp_path / "r.html").read_text()
        and "Roughest" in capfd.readouterr().out
    )


def test_playback_tells_a_snap_from_smooth_motion():
    def repeated(clip, k):
        return vs.core.std.Interleave([clip] * k)

    smooth, snapping = (play(pan(6, 3), method) for method in (interpolate, repeated))
    assert smooth.roughest > snapping.roughest + 10


def test_lpips_is_the_published_metric_and_runs_no_pickle(judge, monkeypatch):
    """The figure is what the `lpips` package gives with the same trunk."""
    monkeypatch.setattr(torch, "load", None)
    y, x = torch.meshgrid(torch.arange(64.0), torch.arange(96.0), indexing="ij")
    first, second = (
        torch.stack([((x + shift) / (3 + c)).sin() * (y / 5).cos() for c in range(3)])[None]
        for shift in (0, 2)
    )
    assert Perceptual()(first, second)[1].item() == pytest.approx(0.107057, abs=1e-5)
