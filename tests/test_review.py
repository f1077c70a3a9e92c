"""Worth a look, the review page and the markers."""

import csv
import io
import json
import os
import re
import subprocess
import sys
import tomllib
from base64 import b64decode
from fractions import Fraction
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import convert, decoded, ffmpeg, ffprobe, luma, refusal, renders, same, terrain
from PIL import Image
from test_evaluate import browser  # noqa: F401

from vs_diffuseslide.cli import main
from vs_diffuseslide.fixes.file import read_fixes
from vs_diffuseslide.fixes.numbering import Numbering
from vs_diffuseslide.jobs.review.place import doubtful_place
from vs_diffuseslide.jobs.review.summary import MOST_KEPT, Summary
from vs_diffuseslide.jobs.segments import render
from vs_diffuseslide.media.write.encoding import Encoding
from vs_diffuseslide.timeline import Timeline

pytestmark = pytest.mark.usefixtures("coarse")

FAST = "--preset", "fast"
NAME = "=1+1;@a <img src=x onerror=alert(1)>|M:$b\n002" if os.name != "nt" else "=1+1;@a &amp;"


def scene(size=(96, 64), frames=6, turns="gte(N,3)"):
    """A still picture. At frame 3, a patch of it in the upper right turns from dark to light."""
    width, height = size
    patch = f"between(X,{0.6 * width},{0.9 * width})*between(Y,{0.1 * height},{0.45 * height})"
    luma = f"if({patch},20+210*({turns}),120+20*sin(X/5)*cos(Y/7)+N)"
    return (
        f"-f lavfi -i \"color=s={width}x{height}:r=24,geq=lum='{luma}':cb=100:cr=150\" "
        f"-frames:v {frames}"
    )


@pytest.fixture
def source(tmp_path):
    return ffmpeg(f"{scene()} -timecode 01:00:00:00 -crf 5", tmp_path / "in.mov")


def reviewed(source, name, *flags, command="interpolate"):
    """The page's text, and the rows of the table."""
    page, table = source.parent / "review.html", source.parent / "markers.csv"
    out = name if name == "-" else source.parent / name
    reports = "--review", page, "--markers", table, "--overwrite", "--cuts=off", *FAST
    assert main([command, *map(str, [source, out, *flags, *reports])]) == 0
    with table.open(encoding="utf-8-sig", newline="") as file:
        return page.read_text("utf-8"), list(csv.DictReader(file))


def pictures_in(page):
    found = re.findall(r'<img alt="([^"]+)" src="data:image/jpeg;base64,([^"]+)"', page)
    return {k: np.asarray(Image.open(io.BytesIO(b64decode(v))), float) for k, v in found}


def assert_plays(page, *matches):
    """Each of `matches` is an output frame, and the source frame that it must look like."""
    shown = pictures_in(page)
    for n, number in matches:
        made, own = shown[f"Output frame {n}"], shown[f"Source frame {number}"]
        assert np.abs(made - own).mean() < 6


def pair_of(row):
    return int(row["Source frame before"]), int(row["Source frame after"])


def test_the_worst_source_frames_are_named_with_what_to_try(source, capfd):
    convert(source, "out.mov", "--speed", "0.5", *FAST, command="retime")
    named, see, mend = capfd.readouterr().err.splitlines()[-3:]
    assert named.startswith("Worth a look: source frames 2 and 3 (01:00:00:02), confidence 0.")
    assert "--review review.html" in see and "frame IN 2.5 OUT.png" in see
    assert "--fixes fixes.toml" in mend and "[[track]]" in mend


def test_the_page_starts_at_a_tracks_default_radius(source):
    page, _ = reviewed(source, "out.mov", "--factor=2")
    entry = {"track": [{"points": {2: [9, 9], 3: [9, 9]}}]}
    numbering = Numbering(Timeline.plan(6, None, factor=2), int)
    [track] = read_fixes(entry, numbering, (64, 96)).tracks
    assert track.radius == 6 and re.search(r'class="radius"[^>]* value="6"', page)


def summary_of(tmp_path, scores, size):
    """As if it had been rendered in segments of this size."""
    files = []
    for start in range(0, len(scores), size):
        own, file = scores[start : start + size], tmp_path / f"{start}.json"
        file.write_text(json.dumps({"cuts": 0, "confidence": own}))
        files.append((range(start, start + len(own)), file))
    return Summary.of(Timeline.plan(len(scores) // 2, Fraction(24), factor=2), 0, files)


@pytest.mark.parametrize("size", [7, 200])
def test_a_moment_is_named_by_its_worst_frame_however_it_was_split(tmp_path, size):
    scores = [1.0] * 200
    scores[11], scores[13], scores[15], scores[91], scores[151] = 0.4, 0.2, 0.3, 0.1, 0.5
    summary = summary_of(tmp_path, scores, size)
    assert summary.worst(5) == [(0.1, 91), (0.2, 13)] and summary.moments == 2


def test_a_long_film_keeps_only_its_worst_moments(tmp_path):
    scores = np.random.default_rng(0).uniform(0, 1, 20_000).tolist()
    summary = summary_of(tmp_path, scores, 5000)
    assert summary.moments > 5 * MOST_KEPT and len(summary.worst(10**6)) <= MOST_KEPT + 1
    assert summary.worst(1) == [(min(scores), np.argmin(scores))]


@pytest.mark.parametrize(
    "text", ["", "[]", '{"cuts": 0, "confidence": [0.1]}', '{"cuts": 0, "doubtful": [[9, 9, 0]]}']
)
def test_a_damaged_summary_leaves_its_frames_unscored(tmp_path, text):
    (file := tmp_path / "summary.json").write_text(text)
    summary = Summary.of(Timeline.plan(2, Fraction(24), factor=2), 0, [(range(4), file)])
    assert np.isnan(summary.confidence).tolist() == [True] * 4 and not summary.moments


@pytest.mark.parametrize("fault", ["ghost", "lost"])
def test_the_place_is_the_fault_and_not_the_pan(fault):
    y, x = np.mgrid[:180, :320].astype(np.float32)
    before, made, after = (terrain(x + 9 * n, y, finest=12) for n in range(3))
    if fault == "ghost":
        made[110:140, 60:100] = (made[110:140, 60:100] + 230) / 2
    else:
        before[(x - 75) ** 2 + (y - 125) ** 2 < 50] = 255
        after[(x - 85) ** 2 + (y - 125) ** 2 < 50] = 255
    place = doubtful_place(*(Image.fromarray(p.astype(np.uint8)) for p in (before, made, after)))
    assert np.multiply(place, (320, 180)) == pytest.approx((80, 125), abs=20)


def test_clicks_give_a_track_in_stored_pixels(tmp_path, browser):  # noqa: F811
    """The source is anamorphic, is flagged as rotated, and is larger than the page's pictures."""
    from selenium.webdriver import ActionChains

    wide = ffmpeg(f"{scene((48, 16), 4)} -vf scale=900:300,setsar=2/3", tmp_path / "wide.mp4")
    path = ffmpeg(f"-i {wide} -c copy -metadata:s:v rotate=90", tmp_path / f"{NAME}.mp4")
    reviewed(path, "out.mp4", "--factor=2", "--start=0.08")
    browser.set_window_size(1100, 900)
    browser.get((tmp_path / "review.html").as_uri())
    find = browser.find_elements
    assert find("tag name", "h1")[0].text == f"Review of {NAME}.mp4".replace("\n", " ")
    assert [image.get_property("naturalWidth") for image in find("tag name", "img")] == [600] * 5
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []

    picture, ring = find("class name", "source")[0].rect, find("class name", "ring")[0]
    assert 0.55 < float(ring.value_of_css_property("left")[:-2]) / picture["width"] < 0.95
    assert 0.05 < float(ring.value_of_css_property("top")[:-2]) / picture["height"] < 0.5

    entry = find("tag name", "textarea")[0]
    for picture, (x, y) in zip(
        find("class name", "source"), [(0.25, 0.75), (0.9, 0.1)], strict=True
    ):
        assert not entry.get_property("value")
        offset = round((x - 0.5) * picture.rect["width"]), round((y - 0.5) * picture.rect["height"])
        ActionChains(browser).move_to_element_with_offset(picture, *offset).click().perform()
    find("class name", "radius")[0].send_keys("\ue014")  # The right arrow.
    points = {"2": pytest.approx([225, 225], abs=5), "3": pytest.approx([810, 30], abs=5)}
    assert tomllib.loads(entry.get_property("value")) == {
        "track": [{"points": points, "radius": 57}]
    }

    seen = browser.execute_async_script(
        """const seen = new Set(), images = [...document.querySelectorAll(".made img")];
        setInterval(() => {
          seen.add(images.filter((x) => x.style.visibility === "visible").map((x) => x.alt).join());
          if (seen.size === 3) arguments[0]([...seen]);
        }, 20);"""
    )
    assert sorted(seen) == [f"Output frame {n}" for n in range(3)]
    find("class name", "play")[0].click()
    assert find("class name", "showing")[0].text == "Output frame 1, the worst"
    assert not browser.get_log("browser")


@pytest.mark.parametrize(
    ("command", "flags", "pair", "matches"),
    [
        (
            "interpolate",
            "--factor 2 --start 01:00:00:01 --end 01:00:00:05",
            (2, 3),
            [(2, 2), (4, 3)],
        ),
        ("retime", "--speed 0.5", (2, 3), [(4, 2), (6, 3)]),
        ("retime", "--speed=-0.5", (2, 3), [(4, 3), (6, 2)]),
        ("repair", "--frames 2", (1, 3), [(1, 1), (3, 3)]),
    ],
)
def test_each_timeline_plays_between_its_source_frames(source, command, flags, pair, matches):
    with renders() as rendered:
        page, (row,) = reviewed(source, "out.mov", *flags.split(), command=command)
    assert pair_of(row) == pair and row["Source timecode"] == f"01:00:00:0{pair[0]}"
    assert int(row["Output frame"]) == matches[0][0] + 1
    assert len(rendered) == len(set(rendered))
    assert_plays(page, *matches)


@pytest.mark.parametrize(
    "output",
    [
        "out.mp4 --codec hevc",
        "out.mkv --codec av1",
        "out.webm",
        "out.gif",
        "out.mov --codec prores",
        "%d.exr",
        "%d.dpx",
    ],
)
def test_pictures_are_read_back_from_any_codec(source, output):
    page, _ = reviewed(source, *output.split(), "--factor=2", "--start=0.08", "--end=0.16")
    assert_plays(page, (0, 2), (2, 3))


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_pictures_are_read_back_from_a_later_keyframe(tmp_path, codec):
    path = ffmpeg(scene(frames=22, turns="gte(N,17)"), tmp_path / "in.mp4")
    flags = "--frames=16", f"--codec={codec}", "--encoder-options=g=6"
    page, _ = reviewed(path, "out.mp4", *flags, command="repair")
    assert_plays(page, (15, 15), (17, 17))


def test_numbered_pictures_go_by_their_own_numbers(tmp_path, capfd):
    ffmpeg(f"{scene((95, 63))} -start_number 1001", tmp_path / "in%d.png")
    page, (row,) = reviewed(tmp_path / "in%d.png", "out%d.png", "--factor=2", "--source-fps=24")
    assert "Worth a look: source frames 1003 and 1004, confidence" in capfd.readouterr().err
    assert row["Source position"] == "1003.5" and 'data-frame="1004"' in page
    assert_plays(page, (4, 1003), (6, 1004))


@pytest.mark.parametrize("turn", [90, 180, 270])
@pytest.mark.parametrize("output", ["%d.png", "out.mp4"])
def test_rotated_video_is_shown_as_stored(source, turn, output):
    turned = ffmpeg(
        f"-i {source} -c copy -metadata:s:v rotate={turn}", source.with_name("turned.mov")
    )
    page, _ = reviewed(turned, output, "--factor=2", "--start=0.08", "--end=0.16")
    assert_plays(page, (0, 2), (2, 3))


def test_frames_that_a_repair_puts_back_do_not_renumber_the_source(tmp_path):
    whole = ffmpeg(f"{scene(frames=24, turns='gte(N,21)')} -c:v ffv1", tmp_path / "whole.mkv")
    drops = "-vf select='not(eq(n\\,5)+eq(n\\,21))' -fps_mode passthrough -c:v ffv1"
    path = ffmpeg(f"-i {whole} {drops}", tmp_path / "in.mkv")
    page, (row,) = reviewed(path, "out.mkv", "--frames=auto", command="repair")
    assert (pair_of(row), row["Source position"], row["Output frame"]) == ((19, 20), "19.5", "21")
    assert_plays(page, (20, 19), (22, 20))


def test_repeats_that_were_passed_over_are_not_named(tmp_path):
    pan = ffmpeg(scene().replace("X/5", "X/5+N"), tmp_path / "pan.mov")
    twos = ffmpeg(f"-i {pan} -vf fps=48 -c:v ffv1", tmp_path / "twos.mkv")
    _, (row,) = reviewed(twos, "out.mkv", "--factor=1", "--duplicates=retime")
    assert pair_of(row) == (4, 6)


def test_stdin_to_stdout_gives_the_page_that_a_file_does(source, capfdbinary, monkeypatch):
    y4m = ffmpeg(f"-i {source}", source.with_name("in.y4m"))
    page, rows = reviewed(y4m, "out.mkv", "--factor=8", "--codec=ffv1")
    monkeypatch.chdir(source.parent)
    with y4m.open() as stdin, mock.patch("sys.stdin", stdin):
        piped, piped_rows = reviewed(Path("-"), "-", "--factor=8")
    assert capfdbinary.readouterr().out.count(b"FRAME\n") == 48
    assert piped_rows == [row | {"Source": "stdin"} for row in rows]
    np.testing.assert_equal(pictures_in(piped), pictures_in(page))


@pytest.mark.parametrize("release", ["this", "earlier"])
def test_a_resumed_render_is_reviewed_whole(source, monkeypatch, release):
    """The doubtful frame is rendered by a run that was asked for no review."""
    monkeypatch.setattr(render, "SEGMENT_SECONDS", 0)
    frames = [Encoding.frame] * 8
    with (
        mock.patch.object(Encoding, "frame", lambda *a: frames.pop()(*a)),
        pytest.raises(IndexError),
    ):
        convert(source, "out.mov", "--factor", 2, *FAST)
    if release == "earlier":
        for n, file in enumerate(sorted(source.parent.glob("out.mov.parts/0*.json"))):
            doubtful = [[n / 48, n / 48, 0.25]] * (n == 5)
            file.write_text(json.dumps({"cuts": 0, "repeats": 0, "doubtful": doubtful}))
    with renders() as rendered:
        page, (row,) = reviewed(source, "out.mov", "--factor", 2)
    assert min(rendered) == 7 and (pair_of(row), row["Output frame"]) == ((2, 3), "5")
    assert ("no score for 6 frames" in page) == (release == "earlier")
    assert_plays(page, (4, 2), (6, 3))


def test_a_cluster_render_has_its_fixes_and_is_reviewed(source, monkeypatch):
    monkeypatch.chdir(source.parent)
    Image.new("RGB", (96, 64), "white").save("white.png")
    Path("fixes.toml").write_text(
        '[[guide]]\nat = 0.5\npicture = "white.png"\n[[range]]\nframes = 4\nmode = "hold"'
    )
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        flags = "--fixes=fixes.toml", "--codec=ffv1", "--scheduler", cluster.scheduler_address
        page, _ = reviewed(source, "out.mkv", "--factor=2", *flags)
    assert_plays(page, (4, 2), (6, 3))
    made = decoded("out.mkv")
    assert (luma(made, 1) == 235).all() and same(made, 9, made, 8) and not same(made, 7, made, 6)


def test_no_doubtful_moment(source, capfd):
    page, rows = reviewed(source, "out.mov", "--factor=1")
    assert "no moment to show" in page and not pictures_in(page) and not rows
    convert(source, "again.mov", "--markers", edl := source.with_name("m.edl"))
    assert edl.read_bytes() == b"TITLE: again.mov\r\nFCM: NON-DROP FRAME\r\n\r\n"
    assert "Worth a look" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("rate", "start", "mode", "span"),
    [
        ("25", "10:00:59:22", "NON-DROP", "10:00:59:49 10:01:00:00"),
        ("30000/1001", "01:00:59;28", "DROP", "01:01:00;05 01:01:00;06"),
    ],
)
def test_an_edl_has_the_outputs_timecode(tmp_path, rate, start, mode, span):
    made = f"{scene().replace('r=24', f'r={rate}')} -timecode '{start}'"
    path, edl = ffmpeg(made, tmp_path / "in.mov"), tmp_path / "m.EDL"
    out = convert(
        path,
        f"{NAME}.mov",
        "--factor",
        2,
        "--start=0.02",
        "--markers",
        edl,
        "--scan=progressive",
        *FAST,
    )
    title, fcm, _, event, marker, _ = edl.read_text().splitlines()
    assert title.startswith("TITLE: =1+1;@a") and "|" not in title and fcm == f"FCM: {mode} FRAME"
    assert event == f"001  001      V     C        {span} {span}  "
    assert re.fullmatch(
        r"From source frames 2 and 3 [^|]+ \|C:ResolveColorRed \|M:[^|]+ \|D:1", marker
    )
    assert (";" in ffprobe(out)["streams"][0]["tags"]["timecode"]) == (mode == "DROP")


def test_a_name_stays_text_in_the_table(source):
    _, (row,) = reviewed(source.rename(source.with_name(f"{NAME}é.mov")), "out.mov", "--factor=2")
    assert row["Source"].startswith("'=1+1;'@a") and row["Source"].endswith("é.mov")
    written = source.with_name("markers.csv").read_bytes()
    assert written.startswith(b"\xef\xbb\xbfRank,") and written.count(b"\n") == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--markers m.xml", "must end in .edl or .csv"),
        ("--review -", "must end in .html"),
        ("--review absent/r.html", "does not exist"),
        ("--review folder.html", "is a folder"),
        ("--review kept.html", "give --overwrite"),
        ("--markers link.csv --overwrite", "is the input"),
        ("--review out.mov", "--review and OUT are both"),
        ("--review r.html --markers ./r.html", "--markers and --review are both"),
        ("--review out.mov.parts/r.html", "is removed when the render ends"),
        (f"--review {'r' * 300}.html", "cannot be written"),
        ("--markers m.edl --factor=12", "an EDL needs a constant rate of 1 to 255 fps"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_destination_is_refused_before_rendering(source, capfd, monkeypatch, flags, message):
    monkeypatch.chdir(folder := source.parent)
    (folder / "folder.html").mkdir()
    (folder / "kept.html").write_text("mine")
    (folder / "link.csv").hardlink_to(source)
    before = sorted(folder.iterdir())
    assert message in refusal(capfd, source, "out.mov", *flags.split())
    assert sorted(folder.iterdir()) == before and (folder / "kept.html").read_text() == "mine"


def test_a_folder_job_is_refused_without_loading_torch(tmp_path):
    (tmp_path / "in").mkdir()
    code = (
        "import sys; from vs_diffuseslide.cli import main\n"
        "status = main('interpolate in out --factor=2 --review=r.html'.split())\n"
        "print(status, 'torch' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "1 False\n" and "describes one video" in done.stderr


def test_a_variable_rate_takes_a_table_and_no_edl(tmp_path, capfd):
    uneven = "-vf \"settb=1/1000,setpts='N*40+gte(N,2)*25'\" -vsync passthrough"
    path = ffmpeg(f"{scene()} {uneven} -enc_time_base 1:1000 -c:v ffv1", tmp_path / "in.mkv")
    assert "a variable rate" in refusal(capfd, path, "out.mkv", "--markers", tmp_path / "m.edl")
    page, (row,) = reviewed(path, "out.mkv", "--factor=2")
    assert row["Output seconds"] == "0.125"
    assert_plays(page, (4, 2), (6, 3))


def test_a_script_is_named_by_its_output_frames(tmp_path, capfd):
    (script := tmp_path / "in.vpy").write_text(
        "import vapoursynth as vs\n"
        "clip = vs.core.std.BlankClip(None, 64, 64, vs.YUV420P8, 3, 25)\n"
        "(clip + clip[0].std.SetFrameProps(DiffuseSlideConfidence=0.25)).set_output()\n"
    )
    assert main(["render", str(script), str(tmp_path / "out.mkv")]) == 0
    last = capfd.readouterr().err.splitlines()[-1]
    assert last == "Worth a look: output frame 3 (00:00:00.120), confidence 0.25"


def test_markers_never_replace_a_list_that_the_job_reads(source, capfd):
    (listed := source.parent / "cuts.csv").write_text("3\n")
    flags = "--cut-list", listed, "--markers", listed, "--overwrite"
    assert "is the input" in refusal(capfd, source, "out.mp4", *flags)
    assert listed.read_text() == "3\n"
