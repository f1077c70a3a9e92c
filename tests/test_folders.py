"""A folder job converts or names every file, and trusts only its own finished work."""

import os
import stat
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import ffmpeg

from vs_diffuseslide.cli import main
from vs_diffuseslide.engine import loading
from vs_diffuseslide.media.read.listing import files_in

pytestmark = pytest.mark.usefixtures("undoubled")
CLIP = "-f lavfi -i testsrc2=s=64x64:d=0.12"


@pytest.fixture
def run(tmp_path, capfd):
    (tmp_path / "in").mkdir()

    def run(out, *flags):
        status = main(
            [
                "interpolate",
                str(tmp_path / "in"),
                str(tmp_path / out),
                "--cuts=off",
                *(flags or ["--factor=1"]),
            ]
        )
        return status, capfd.readouterr().err

    return run


def test_every_video_is_converted_and_the_rest_are_named(tmp_path, run, monkeypatch):
    loads, load = [], loading._placed
    loading._tuned.cache_clear()
    monkeypatch.setattr(loading, "_placed", lambda *given: (loads.append(1), load(*given))[1])
    (tmp_path / "card").mkdir()
    for name in ("in/a.avi", "in/a.mkv", "in/b.m2v", "in/c.nut", "in/d.apng", "card/e.MOV"):
        ffmpeg(CLIP, tmp_path / name)
    ffmpeg(f"{CLIP} -frames:v 1", tmp_path / "in/still.png")
    (tmp_path / "in/card").symlink_to(tmp_path / "card")
    (tmp_path / "card/loop").symlink_to(tmp_path / "in")
    (tmp_path / "in/broken.mp4").write_text("broken")
    (tmp_path / "in/notes.txt").write_text("not a video")
    status, said = run("out")
    assert status == 1 and "6 converted, 0 already done, 1 failed" in said and len(loads) == 1
    assert "notes.txt" in said and "still.png" in said
    written = {
        x.relative_to(tmp_path / "out").as_posix() for x in (tmp_path / "out").rglob("*.[mM]??")
    }
    assert written == {"a.avi.mkv", "a.mkv", "b.mkv", "c.mkv", "d.mkv", "card/e.MOV"}


def test_a_file_is_done_only_if_it_was_made_from_that_source_with_those_settings(tmp_path, run):
    for name in "abcd":
        ffmpeg(CLIP, tmp_path / f"in/{name}.mp4")
    assert run("in/out")[0] == 0
    assert run("in/out") == (0, "0 converted, 4 already done, 0 failed\n")
    assert "0 already done, 4 failed" in run("in/out", "--factor=2")[1]
    ffmpeg(f"-y {CLIP} -crf 40", tmp_path / "in/a.mp4")
    (tmp_path / "in/b.mp4").touch()
    (tmp_path / "in/out/c.mp4").write_bytes(b"")
    status, said = run("in/out")
    assert status == 1 and "2 already done, 2 failed" in said and "--overwrite" in said


def test_no_input_is_ever_replaced(tmp_path, run):
    (tmp_path / "in/day2").mkdir()
    ffmpeg(CLIP, tmp_path / "in/a.mp4")
    original = ffmpeg(f"{CLIP} -crf 40", tmp_path / "in/day2/a.mp4").read_bytes()
    status, said = run("in/day2", "--factor=1", "--overwrite")
    assert status == 1 and "write to another folder" in said
    assert (tmp_path / "in/day2/a.mp4").read_bytes() == original


def test_what_windows_hides_is_passed_over(tmp_path, monkeypatch):
    def lstat(path):
        hidden = stat.FILE_ATTRIBUTE_HIDDEN * (path.name in ("$RECYCLE.BIN", "old.mp4"))
        return SimpleNamespace(st_mode=os.lstat(path).st_mode, st_file_attributes=hidden)

    (tmp_path / "$RECYCLE.BIN").mkdir()
    for name in ("$RECYCLE.BIN/deleted.mp4", "old.mp4", "take.mp4"):
        (tmp_path / name).touch()
    monkeypatch.setattr(Path, "lstat", lstat)
    assert files_in(tmp_path) == [tmp_path / "take.mp4"]


def test_no_video_is_passed_over_in_silence(tmp_path, run):
    clip = ffmpeg(CLIP, tmp_path / "clip.mp4").read_bytes()
    for name in ("in/car.parts", "in/gym.training", "in/x.mp4.parts", "card/DCIM", "card/CLIPS"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "take.mp4").write_bytes(clip)
    (tmp_path / "in/x.mp4.parts/job.json").touch()
    for name, target in (("a", "card/DCIM"), ("b", "card"), ("gone.mp4", "nowhere"), ("up", "")):
        (tmp_path / "in" / name).symlink_to(tmp_path / target)
    status, said = run("out")
    written = {x.parent.name for x in (tmp_path / "out").rglob("take.mp4")}
    assert status == 0 and written == {"car.parts", "gym.training", "a", "CLIPS"}
    assert "gone.mp4 is left alone" in said and "up is left alone" in said
