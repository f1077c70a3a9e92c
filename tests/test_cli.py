"""The command on files made and checked by the ffmpeg program."""

import subprocess
from fractions import Fraction

import numpy as np
import pytest
from helpers import ROOT, decoded, ffmpeg, ffprobe, luma, psnr, same

from vs_diffuseslide.cli import main

pytestmark = pytest.mark.usefixtures("coarse")
MOVING = "-f lavfi -i testsrc2=s=128x96:r=24:d=0.25"
SOUND = "-f lavfi -i sine=d=0.25"


def convert(source, name, *options):
    out = source.with_name(name)
    assert main(["interpolate", str(source), str(out), *(options or ["--factor", "2"])]) == 0
    return out


def video(path, *more):
    return next(s for s in ffprobe(path, *more)["streams"] if s["codec_type"] == "video")


def packets(path, kind):
    found = ffprobe(path, "-select_streams", kind, "-show_packets", "-show_data_hash", "md5")
    return found["packets"]


def test_doubling_keeps_every_source_frame_and_the_duration(tmp_path):
    path = ffmpeg("-f lavfi -i testsrc2=s=128x96:r=30:d=2 -c:v ffv1", tmp_path / "in.mkv")
    result = convert(path, "out.mkv", "--factor", "2", "--codec", "ffv1")
    source, out = decoded(path), decoded(result)
    assert (out.num_frames, video(result)["r_frame_rate"]) == (120, "60/1")
    assert float(ffprobe(result)["format"]["duration"]) == 2
    assert all(same(out, 2 * k, source, k) for k in range(60)) and same(out, 119, source, 59)
    assert sorted(p.name for p in tmp_path.iterdir()) == ["in.mkv", "out.mkv"]


def test_a_variable_rate_is_placed_by_its_timestamps(tmp_path):
    uneven = "testsrc2=s=128x96:r=30:d=2,select='gte(n,30)+not(mod(n,2))'"
    path = ffmpeg(f'-f lavfi -i "{uneven}" -fps_mode vfr -c:v libx264 -qp 0', tmp_path / "in.mp4")
    result = convert(path, "out.mkv", "--fps", "60", "--codec", "ffv1", "--preset", "fast")
    source, out = decoded(path), decoded(result)
    assert (out.num_frames, float(ffprobe(result)["format"]["duration"])) == (120, 2)
    assert all(same(out, n, source, k) for n, k in ((4, 1), (60, 15), (62, 16)))


def test_a_factor_keeps_uneven_timing(tmp_path):
    uneven = "testsrc2=s=128x96:r=10:d=0.6,select='not(between(n,2,3))'"
    path = ffmpeg(f'-f lavfi -i "{uneven}" -fps_mode vfr -c:v ffv1', tmp_path / "in.mkv")
    times = sorted(float(p["pts_time"]) for p in packets(convert(path, "out.mp4"), "v"))
    assert times == [0, 0.05, 0.1, 0.25, 0.4, 0.45, 0.5, 0.55]


def test_matroskas_rounding_is_not_taken_for_a_variable_rate(tmp_path):
    path = ffmpeg("-f lavfi -i color=s=64x64:r=24000/1001:d=2 -c:v ffv1", tmp_path / "in.mkv")
    out = video(convert(path, "out.mp4", "--fps", "59.94"))
    assert (out["avg_frame_rate"], out["nb_frames"]) == ("60000/1001", "120")


@pytest.mark.parametrize("name", ["out.mkv", "out.mp4", "out.mov"])
def test_ten_bit_hdr_keeps_its_depth_and_tags(tmp_path, name):
    ramp = "color=s=876x32:r=24:d=0.25,format=yuv420p10le,geq=lum=64+X:cb=512:cr=512"
    tags = "-colorspace bt2020nc -color_primaries bt2020 -color_trc smpte2084"
    result = convert(ffmpeg(f'-f lavfi -i "{ramp}" {tags} -c:v ffv1', tmp_path / "in.mkv"), name)
    out = video(result)
    found = [out[key] for key in ("pix_fmt", "color_space", "color_primaries", "color_transfer")]
    assert found == ["yuv420p10le", "bt2020nc", "bt2020", "smpte2084"]
    if out["codec_name"] == "ffv1":
        assert all((luma(decoded(result), n) == np.arange(64, 940)).all() for n in range(12))


@pytest.mark.parametrize("codec", ["hevc", "h264"])
def test_hdr10_mastering_data_survives(tmp_path, codec):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    params = f"log-level=none:master-display={display}:max-cll=900,300"
    path = ffmpeg(
        f"{MOVING} -pix_fmt yuv420p10le -c:v libx265 -x265-params '{params}'", tmp_path / "in.mp4"
    )

    def light(path):
        props = decoded(path).get_frame(0).props
        return {k: v for k, v in props.items() if k.startswith(("Mastering", "ContentLight"))}

    assert light(convert(path, "out.mp4", "--factor", "2", "--codec", codec)) == light(path) != {}


@pytest.mark.parametrize(
    "pixels",
    ["yuvj420p", "yuv422p10le", "yuv444p16le", "gray", "bgr0", "bgra", "yuva420p", "gbrp12le"],
)
def test_lossless_output_is_exact_in_every_format(tmp_path, pixels):
    encoder = "mjpeg" if "j" in pixels else "ffv1"
    see_through = "-vf format=rgba,colorchannelmixer=aa=0.5" * (pixels in ("bgra", "yuva420p"))
    path = ffmpeg(f"{MOVING} {see_through} -pix_fmt {pixels} -c:v {encoder}", tmp_path / "in.mkv")
    result = convert(path, "out.mkv", "--factor", "2", "--codec", "ffv1")
    source, out = decoded(path), decoded(result)
    assert same(out, 2, source, 1)
    assert out.get_frame(1).props.get("_Range") == source.get_frame(0).props.get("_Range")
    if see_through:
        assert same(out.std.PropToClip(), 2, source.std.PropToClip(), 1)


@pytest.mark.parametrize("name", ["out.mp4", "out.mov", "out.webm"])
def test_rgb_keeps_its_colours_in_a_yuv_codec(tmp_path, name):
    path = ffmpeg(
        "-f lavfi -i color=0xC03020:s=64x64:d=0.1,format=bgr0 -c:v ffv1", tmp_path / "in.mkv"
    )
    raw = ffmpeg(f"-i {convert(path, name)} -pix_fmt rgb24 -f rawvideo", tmp_path / "raw")
    assert np.abs(np.fromfile(raw, np.uint8).reshape(-1, 3) - [0xC0, 0x30, 0x20]).max() <= 3


@pytest.mark.parametrize("name", ["out.mkv", "out.mp4"])
def test_tracks_tags_and_chapters_survive(tmp_path, name):
    subtitles, chapters = tmp_path / "s.srt", tmp_path / "c.txt"
    subtitles.write_text("1\n00:00:00,050 --> 00:00:00,200\n字幕\n", encoding="utf-8")
    chapters.write_text(
        ";FFMETADATA1\ntitle=A <b>\n[CHAPTER]\nTIMEBASE=1/1000\nSTART=0\nEND=200\ntitle=One\n"
    )
    path = ffmpeg(
        f"{MOVING} {SOUND} -i {subtitles} -i {chapters} -map 0 -map 1 -map 1 -map 2 "
        "-map_metadata 3 -vf setsar=64/45 -c:v ffv1 -c:a aac -c:s srt -metadata:s:a:1 language=fra "
        "-metadata:s:s:0 language=jpn",
        tmp_path / "in.mkv",
    )
    result = convert(path, name)
    found = ffprobe(result)
    assert [s["codec_type"] for s in found["streams"]][:4] == [
        "video",
        "audio",
        "audio",
        "subtitle",
    ]
    assert [s["tags"]["language"] for s in found["streams"][2:4]] == ["fra", "jpn"]
    assert found["streams"][0]["sample_aspect_ratio"] == "64:45"
    assert found["format"]["tags"]["title"] == "A <b>"
    assert [c["tags"]["title"] for c in found["chapters"]] == ["One"]
    before, after = ([p["data_hash"] for p in packets(f, "a:0")] for f in (path, result))
    assert before == after
    before, after = (ffmpeg(f"-i {f}", f.with_suffix(".srt")).read_bytes() for f in (path, result))
    assert "字幕" in after.decode() and before.splitlines()[1] == after.splitlines()[1]


@pytest.mark.parametrize(("source", "name"), [("in.mkv", "out.mp4"), ("in.ts", "out.mkv")])
def test_the_offset_between_sound_and_picture_is_kept(tmp_path, source, name):
    late = (
        f"-itsoffset 0.5 {MOVING} -f lavfi -i sine=d=1 -fps_mode passthrough -c:v libx264 -c:a ac3"
    )
    path = ffmpeg(late, tmp_path / source)

    def offset(path):
        picture, sound = (float(s["start_time"]) for s in ffprobe(path)["streams"])
        return picture - sound

    assert offset(convert(path, name)) == pytest.approx(offset(path), abs=0.007)
    assert offset(path) > 0.4


def test_rotation_is_kept(tmp_path):
    upright = ffmpeg(f"{MOVING} -c:v libx264", tmp_path / "a.mp4")
    path = ffmpeg(f"-i {upright} -c copy -metadata:s:v rotate=90", tmp_path / "in.mp4")
    out = video(convert(path, "out.mp4"))
    assert (out["width"], out["side_data_list"]) == (128, video(path)["side_data_list"])


@pytest.mark.parametrize("source", ["in.avi", "in.h264", "in.gif", "in.mxf", "in.mpg"])
def test_other_containers(tmp_path, source):
    path = ffmpeg("-f lavfi -i testsrc2=s=128x96:r=25:d=0.24", tmp_path / source)
    out = video(convert(path, "out.mp4"))
    assert (out["nb_frames"], Fraction(out["avg_frame_rate"])) == ("12", 50)


def test_a_file_name_is_only_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ffmpeg(f"{MOVING} -c:v ffv1", tmp_path / "concat:é 100%d.mkv")
    assert main(["interpolate", "concat:é 100%d.mkv", "pipe:1 字.MKV", "--factor", "2"]) == 0
    assert video(tmp_path / "pipe:1 字.MKV")["nb_read_packets"] == "12"


def test_the_sample_converts_with_no_ffmpeg_program(tmp_path, tools_env):
    env = {**tools_env, "PATH": tools_env["PATH"].split(":")[0]}
    sample, result = ROOT / "examples/sample.mp4", tmp_path / "out.mp4"
    flags = "--fps=60", "--start=1", "--end=1.5", "--device=cpu"  # .ci/run converts all of it.
    command = ["vs-diffuseslide", "interpolate", sample, result, *flags]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    first, last = done.stderr.splitlines()
    assert done.stdout == "" and first == "vs-diffuseslide: mivid, standard, on cpu, OpenVINO"
    assert last == f"Wrote {result}: 30 frames at 60 fps, h264, 1 cut"
    out = video(result)
    assert (out["nb_frames"], out["duration"], out["color_space"]) == ("30", "0.500000", "bt709")
    assert psnr(luma(decoded(result), 5), luma(decoded(sample), 26)) > 40
