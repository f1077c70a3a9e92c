"""Numbered pictures keep their numbers, highlights, transfer, profile and way up."""

import errno

import av
import numpy as np
import pytest
from helpers import convert, ffmpeg, ffprobe, pictures, refusal
from PIL import Image, ImageCms

from vs_diffuseslide.cli import main
from vs_diffuseslide.jobs.segments import assemble

pytestmark = pytest.mark.usefixtures("undoubled")
MOVING = "-f lavfi -i testsrc2=s=128x96:r=24:d=0.25"
RATE = ["--source-fps", 24]


def exrs(tmp_path, kind):
    frames = np.full((3, 3, 64, 64), 0.18, "<f4")
    frames[..., :8, :8] = 12.5
    frames.tofile(tmp_path / "raw")
    raw = f"-f rawvideo -pix_fmt gbrpf32le -s 64x64 -i {tmp_path}/raw"
    return ffmpeg(f"{raw} -format {kind} -start_number 1001", tmp_path / "in%04d.exr")


def green(path):
    with av.open(path) as container:
        frame = next(container.decode(video=0))
    return np.frombuffer(frame.planes[0], "<f2" if "f16" in frame.format.name else "<f4")


@pytest.mark.parametrize("kind", ["half", "float"])
def test_exr_keeps_its_highlights_and_numbers(tmp_path, kind):
    convert(pattern := exrs(tmp_path, kind), "out%04d.exr", *RATE, "--factor", 2)
    assert [x.name for x in sorted(tmp_path.glob("out*"))] == [
        f"out{n}.exr" for n in range(1001, 1007)
    ]
    for name in ("out1001.exr", "out1002.exr"):
        assert green(tmp_path / name).tobytes() == green(tmp_path / "in1001.exr").tobytes()
    assert green(convert(pattern, "all.mkv", *RATE)).max() == 12.5


def test_linear_light_is_converted_for_video_and_back(tmp_path, capfd):
    out = convert(exrs(tmp_path, "half"), "out.mov", *RATE, "--codec", "prores")
    assert "from linear light to BT.709" in capfd.readouterr().err
    assert ffprobe(out)["streams"][0]["color_transfer"] == "bt709"
    assert pictures(out)[1][0, 32, 32] == pytest.approx(255 * 0.18 ** (1 / 2.4), abs=1.5)
    convert(out, "back%d.exr")
    assert np.median(green(tmp_path / "back0.exr")) == pytest.approx(0.18, abs=0.003)


def test_log_dpx_keeps_its_samples_and_its_transfer(tmp_path):
    pattern = ffmpeg(f"{MOVING} -pix_fmt gbrp10le", tmp_path / "in%d.dpx")
    for path in tmp_path.glob("in*"):
        path.write_bytes(path.read_bytes()[:801] + b"\1\1" + path.read_bytes()[803:])
    convert(pattern, "out%d.dpx", *RATE)
    assert (tmp_path / "out2.dpx").read_bytes()[801:804] == b"\1\1\x0a"
    assert np.array_equal(*(pictures(tmp_path / x, "rgb48le")[1] for x in ("in2.dpx", "out2.dpx")))


def test_an_icc_profile_is_kept(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for n in range(2):
        Image.new("RGB", (64, 64), "teal").save(tmp_path / f"in{n}.png", icc_profile=profile)
    convert(tmp_path / "in%d.png", "out%d.png", *RATE)
    with Image.open(tmp_path / "out1.png") as made:
        assert made.info["icc_profile"] == profile and made.getpixel((9, 9)) == (0, 128, 128)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotated_video_becomes_upright_pictures(tmp_path, degrees):
    plain = ffmpeg(MOVING, tmp_path / "plain.mp4")
    path = ffmpeg(f"-i {plain} -c copy -metadata:s:v rotate={degrees}", tmp_path / "in.mp4")
    convert(path, "out%d.png")
    shown = pictures(ffmpeg(f"-i {path} -frames:v 1", tmp_path / "shown.png"))[1].astype(int)
    assert np.abs(pictures(tmp_path / "out0.png")[1] - shown).mean() < 2


def test_lists_name_pictures_by_their_own_numbers(tmp_path, capfd):
    pattern = ffmpeg(f"{MOVING} -start_number 1001", tmp_path / "in%04d.png")
    convert(pattern, "out%04d.png", *RATE, "--frames", 1003, command="repair")
    same = [
        np.array_equal(*(pictures(tmp_path / f"{x}{n}.png")[1] for x in ("in", "out")))
        for n in range(1001, 1007)
    ]
    assert same == [True, True, False, True, True, True]
    capfd.readouterr()
    assert "runs from 1001 to 1006" in refusal(capfd, pattern, "o.mkv", *RATE, "--leave", 3)


def test_a_damaged_picture_is_refused_before_rendering(tmp_path, capfd):
    pattern = ffmpeg(MOVING, tmp_path / "in%d.png")
    (tmp_path / "in5.png").write_bytes((tmp_path / "in5.png").read_bytes()[:200])
    assert "in5.png is damaged" in refusal(capfd, pattern, "out.mkv", *RATE)


def test_placing_pictures_resumes(tmp_path, monkeypatch, capfd):
    path, placed, labelled = ffmpeg(MOVING, tmp_path / "in.mp4"), [], assemble.labelled

    def until_full(*given):
        placed.append(1)
        if len(placed) == 4:
            raise OSError(errno.ENOSPC, "No space left on device")
        return labelled(*given)

    monkeypatch.setattr(assemble, "labelled", until_full)
    command = ["interpolate", str(path), str(tmp_path / "out%d.png"), "--factor=1"]
    assert main(command) == 1 and len(list(tmp_path.glob("out*.png"))) == 3
    assert main([*command, "--restart"]) == 1 and "--overwrite" in capfd.readouterr().err
    assert main(command) == 0 and len(list(tmp_path.glob("out*"))) == 6


def test_overwrite_deletes_no_picture_that_it_does_not_write(tmp_path, capfd):
    pattern = ffmpeg(MOVING, tmp_path / "in%d.png")
    convert(pattern, "out%d.png", *RATE, "--factor", 2)
    before = {path: path.read_bytes() for path in tmp_path.glob("out*")}
    convert(pattern, "out%d.png", *RATE, "--overwrite")
    assert all(path.read_bytes() == before[path] for path in before if int(path.stem[3:]) > 6)
    assert "6 pictures that were there already, such as" in capfd.readouterr().err


@pytest.mark.parametrize(("name", "first"), [("out.mp4", "out.mp4"), ("out%d.png", "out1.png")])
def test_pictures_keep_their_pixel_shape(tmp_path, name, first):
    convert(ffmpeg(f"{MOVING} -vf setsar=32/27", tmp_path / "in%d.png"), name, *RATE)
    assert ffprobe(tmp_path / first)["streams"][0]["sample_aspect_ratio"] == "32:27"


def test_a_percent_sign_before_the_number_is_text(tmp_path):
    for n in range(2):
        Image.new("RGB", (64, 64), "teal").save(tmp_path / f"50%done {n:02}.png")
    convert(tmp_path / "50%done %02d.png", "9%dim%d.png", *RATE)
    assert sorted(x.name for x in tmp_path.glob("9*")) == ["9%dim0.png", "9%dim1.png"]
