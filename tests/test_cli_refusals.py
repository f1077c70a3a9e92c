"""Bad input gets one line that names the cause, a non-zero exit, and no output file."""

import pytest
from helpers import ffmpeg, ffprobe, pictures

from vs_diffuseslide.cli import main
from vs_diffuseslide.engine.stages import Stages

MOVING = "-f lavfi -i testsrc2=s=128x96:r=24:d=2"


@pytest.fixture
def refused(tmp_path, capfd):
    def run(source, *options, out="out.mkv"):
        before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
        options = options or ("--factor", "2")
        assert main(["interpolate", str(source), str(tmp_path / out), *options]) != 0
        assert before == {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
        printed = capfd.readouterr()
        assert printed.out == ""
        [line] = printed.err.splitlines()
        return line

    return run


@pytest.fixture
def good(tmp_path):
    return ffmpeg("-f lavfi -i testsrc2=s=64x64:r=24:d=0.125 -c:v ffv1", tmp_path / "in.mkv")


def test_files_that_are_not_videos(tmp_path, refused):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "notes.txt").write_text("A shot list, and not a video.\n" * 200)
    (tmp_path / "noise.mkv").write_bytes(bytes(range(256)) * 40)
    ffmpeg("-f lavfi -i sine=d=0.1", tmp_path / "sound.wav")
    assert "absent.mp4 does not exist" in refused(tmp_path / "absent.mp4")
    assert "empty.mp4 is empty" in refused(tmp_path / "empty.mp4")
    assert "notes.txt has no video" in refused(tmp_path / "notes.txt")
    assert "noise.mkv is not a video" in refused(tmp_path / "noise.mkv")
    assert "sound.wav has no video" in refused(tmp_path / "sound.wav")
    (tmp_path / "list.txt").write_text("ffconcat version 1.0\nfile sound.wav\n")
    assert "is a playlist" in refused(tmp_path / "list.txt")


@pytest.mark.parametrize("kept", [0.02, 0.5, 0.97])
@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("in.mp4", ""),
        ("in.mp4", "-movflags faststart"),
        ("in.mp4", "-movflags frag_keyframe+empty_moov"),
        ("in.mkv", "-c:v ffv1"),
        ("in.mkv", "-c:v libx264"),
        ("in.avi", ""),
        ("in.gif", ""),
    ],
)
def test_truncated_files(tmp_path, refused, name, how, kept):
    path = ffmpeg(f"{MOVING} {how}", tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    assert "truncated" in refused(path)


def test_an_avi_that_lacks_only_the_end_of_its_index_is_whole(tmp_path):
    path, out = ffmpeg(MOVING, tmp_path / "in.avi"), tmp_path / "out.mkv"
    path.write_bytes(path.read_bytes()[:-100])
    assert main(["interpolate", str(path), str(out), "--factor=1", "--cuts=off"]) == 0
    assert len(pictures(out)[0]) == 48


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--fps 0", "above zero"),
        ("--fps -60", "above zero"),
        ("--fps sixty", "'sixty'"),
        ("--factor 1/0", "'1/0'"),
        ("--factor 5000", "1000 times"),
        ("--factor 100", "1000 frames a second"),
        ("--fps 60 --factor 2", "not allowed with"),
        ("--codec ffv1", "--fps --factor is required"),
        ("--factor 2 --preset ultra", "'ultra'"),
        ("--factor 2 --codec divx", "'divx'"),
        ("--factor 2 --start 9", "lasts 0.125 s"),
        ("--factor 2 --track 3", "no video at track 3"),
        ("--factor 2 --quality 9", "ffv1 has no --quality"),
        ("--factor 2 --encoder-options tempo=3", "no option 'tempo'"),
        ("--factor 2 --device cuda:99", "cuda:99"),
        ("--factor 2 --weights absent.safetensors", "absent.safetensors does not exist"),
    ],
)
def test_bad_options(good, refused, options, cause):
    assert cause in refused(good, *options.split())


def test_bad_destinations(tmp_path, good, refused):
    assert "does not exist" in refused(good, out="nowhere/out.mkv")
    assert "a number in their name" in refused(good, out="out.png")
    assert "extension" in refused(good, out="out.doc")
    assert "is the input" in refused(good, "--factor", "2", "--overwrite", out="in.mkv")
    (tmp_path / "link.mkv").hardlink_to(good)
    assert "is the input" in refused(good, "--factor", "2", "--overwrite", out="link.mkv")


def test_a_file_is_replaced_only_with_overwrite(tmp_path, good, refused):
    (tmp_path / "out.mkv").write_text("precious")
    assert "--overwrite" in refused(good)
    assert (
        main(["interpolate", str(good), str(tmp_path / "out.mkv"), "--fps=48", "--overwrite"]) == 0
    )
    assert ffprobe(tmp_path / "out.mkv")["streams"][0]["nb_read_packets"] == "6"


def test_a_failed_render_leaves_the_old_file(tmp_path, good, monkeypatch, capfd):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(Stages, "render", exhausted)
    (tmp_path / "out.mkv").write_text("precious")
    assert (
        main(["interpolate", str(good), str(tmp_path / "out.mkv"), "--fps=48", "--overwrite"]) == 1
    )
    assert "ran out of memory" in capfd.readouterr().err.splitlines()[-1]
    assert (tmp_path / "out.mkv").read_text() == "precious"
    assert len(list(tmp_path.iterdir())) == 2
