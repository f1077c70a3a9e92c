"""Kinds of file that need more than a plain decode and copy, and each kind of output."""

import io
import os
import subprocess
from fractions import Fraction
from random import Random

import av
import numpy as np
import pytest
from helpers import FOOTAGE, PLAIN, TEXTURE, decoded, ffmpeg, ffprobe, luma, offset_of, psnr, same

from vs_diffuseslide.cli import main
from vs_diffuseslide.jobs.segments import render
from vs_diffuseslide.media.read.source import open_video
from vs_diffuseslide.media.read.timestamps import frame_times
from vs_diffuseslide.media.write.encoding import last_packets

pytestmark = pytest.mark.usefixtures("coarse")
MOVING = "-f lavfi -i testsrc2=s=128x96:r=24:d=0.25"
REPEAT = ["--cuts", "off", "--settings", "steps=0", "--draft", "linear"]


def convert(source, name, *flags, factor=2):
    out = source.parent / name
    assert main(["interpolate", *map(str, [source, out, "--factor", factor, *flags])]) == 0
    return out


def raw(path, pixels, before=""):
    return np.fromfile(
        ffmpeg(f"-y {before} -i {path} -pix_fmt {pixels} -f rawvideo", path.with_name("raw")),
        np.uint8,
    )


def panning(rate, step, more, path):
    pan = f"color=s=400x96:r={rate}:d=1,{TEXTURE},crop=128:96:{step}*n:0"
    return ffmpeg(f'-f lavfi -i "{pan}" {more}', path)


def test_an_odd_size_is_kept(tmp_path):
    path = ffmpeg(f"{MOVING} -vf scale=97:65,setsar=1 -c:v ffv1", tmp_path / "in.mkv")
    source, out = raw(path, "yuv420p").reshape(6, -1), raw(convert(path, "out.mkv"), "yuv420p")
    assert np.array_equal(out.reshape(12, -1)[::2], source)
    [stream] = ffprobe(convert(path, "out.mp4"))["streams"]
    assert [stream[key] for key in ("width", "height", "pix_fmt")] == [98, 66, "yuv420p"]


@pytest.mark.parametrize(("name", "reader"), [("out.mkv", ""), ("out.webm", "-c:v libvpx-vp9")])
def test_webm_transparency_is_kept(tmp_path, name, reader):
    veiled = "-vf format=rgba,colorchannelmixer=aa=0.5 -pix_fmt yuva420p -c:v libvpx-vp9"
    out = convert(ffmpeg(f"{MOVING} {veiled}", tmp_path / "in.webm"), name)
    alpha = raw(out, "rgba", reader).reshape(12, -1, 4)[..., 3]
    assert np.abs(alpha - 127.5).max() < 3


@pytest.mark.parametrize("order", ["tff", "bff"])
def test_each_field_becomes_a_frame(tmp_path, capfd, order):
    path = panning(50, 2, f"-vf interlace={order}:lowpass=0 -c:v ffv1", tmp_path / "in.mkv")
    result = convert(path, "out.mkv", "--cuts", "off", factor=1)
    [stream], out = ffprobe(result)["streams"], decoded(result)
    assert (out.num_frames, stream["r_frame_rate"], stream["field_order"]) == (
        50,
        "50/1",
        "progressive",
    )
    assert [offset_of(luma(out, n), 2 * n) for n in range(9)] == pytest.approx(
        range(0, 18, 2), abs=0.2
    )
    assert "each field is made a frame" in capfd.readouterr().err
    assert (
        decoded(convert(path, "as.mkv", "--scan", "progressive", *REPEAT, factor=1)).num_frames
        == 25
    )


@pytest.mark.parametrize("flag", ["tff", "prog"])
def test_telecined_film_gets_its_own_frames_back(tmp_path, capfd, flag):
    film = panning("24000/1001", 4, "-c:v ffv1", tmp_path / "film.mkv")
    path = ffmpeg(f"-i {film} -vf telecine,setfield={flag} -c:v ffv1", tmp_path / "in.mkv")
    result = convert(path, "out.mkv", "--cuts", "off", factor=1)
    out = decoded(result)
    assert (out.num_frames, ffprobe(result)["streams"][0]["r_frame_rate"]) == (24, "24000/1001")
    assert all(same(out, n, decoded(film), n) for n in range(24))
    assert "telecined" in capfd.readouterr().err


def test_film_timed_in_twos_and_threes_is_evened_out(tmp_path):
    timed = "-vf settb=1001/60000,setpts='floor(N*2.5)' -fps_mode vfr -enc_time_base 1001/60000"
    path = panning("24000/1001", 4, f"{timed} -c:v libx264", tmp_path / "in.mp4")
    [stream] = ffprobe(convert(path, "out.mp4", "--cuts", "off", factor=1))["streams"]
    assert (stream["r_frame_rate"], stream["nb_frames"]) == ("24000/1001", "24")


def test_the_video_track_can_be_chosen(tmp_path):
    second = "-f lavfi -i testsrc2=s=64x64:r=10:d=0.3"
    path = ffmpeg(f"{MOVING} {second} -map 0 -map 1 -c:v ffv1", tmp_path / "in.mkv")
    streams = ffprobe(convert(path, "out.mkv", "--track", "1"))["streams"]
    assert [(s["width"], s["nb_read_packets"]) for s in streams] == [(64, "6"), (128, "6")]


@pytest.mark.parametrize(
    ("name", "codec", "found", "profile", "sound"),
    [
        ("o.mp4", "h264", "h264", "High", "aac"),
        ("o.mp4", "hevc", "hevc", "Main", "aac"),
        ("o.mp4", "av1", "av1", "Main", "aac"),
        ("o.mkv", "av1", "av1", "Main", "aac"),
        ("o.mkv", "hevc", "hevc", "Main", "aac"),
        ("o.webm", "vp9", "vp9", "Profile 0", "opus"),
        ("o.mov", "prores", "prores", "HQ", "pcm_s24le"),
        ("o.mov", "prores-lt", "prores", "LT", "pcm_s24le"),
        ("o.mov", "dnxhr", "dnxhd", "DNXHR HQ", "pcm_s24le"),
        ("o.mov", "dnxhr-444", "dnxhd", "DNXHR 444", "pcm_s24le"),
    ],
)
def test_each_codec_joins_its_segments(tmp_path, monkeypatch, name, codec, found, profile, sound):
    clock = iter(range(10**6))
    monkeypatch.setattr(render, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    inputs = "-f lavfi -i testsrc2=s=256x128:r=24:d=1 -f lavfi -i sine=d=1"
    # DNxHR would convert any other matrix, and so change the luma.
    path = ffmpeg(f"{inputs} -colorspace bt709 -c:v ffv1 -c:a aac", tmp_path / "in.mkv")
    out = convert(path, name, "--codec", codec, "--cuts", "off", factor=1)
    video, audio = ffprobe(out)["streams"]
    assert (video["codec_name"], video["profile"], audio["codec_name"]) == (found, profile, sound)
    assert float(ffprobe(out)["format"]["duration"]) == pytest.approx(1.02, abs=0.05)
    made, source = (
        raw(file, "yuv420p", "-vsync passthrough").reshape(24, -1)[:, : 256 * 128]
        for file in (out, path)
    )
    assert min(map(psnr, made, source)) > 35


@pytest.mark.skipif(
    not hasattr(os, "sched_getscheduler") or os.geteuid(), reason="only root on Linux is at risk"
)
def test_av1_does_not_raise_the_process_to_real_time_priority(tmp_path):
    path = ffmpeg(f"{MOVING} -c:v ffv1", tmp_path / "in.mkv")
    policy, priority = os.sched_getscheduler(0), os.sched_getparam(0)
    try:
        convert(path, "out.mkv", "--codec", "av1", factor=1)
        assert os.sched_getscheduler(0) == policy
    finally:
        os.sched_setscheduler(0, policy, priority)


def test_quality_and_options_reach_the_encoder(tmp_path):
    path = ffmpeg(f"{MOVING} -c:v ffv1", tmp_path / "in.mkv")
    options = ["--quality", "31", "--encoder-options", "bf=0 x264-params=ref=5"]
    written = convert(path, "out.mp4", *options, *REPEAT).read_bytes()
    assert all(setting in written for setting in (b"crf=31.0", b"bframes=0", b"ref=5"))


def test_nvenc_with_no_card_is_refused_up_front(tmp_path, capfd):
    path = ffmpeg("-f lavfi -i testsrc2=s=256x256:d=0.1 -c:v ffv1", tmp_path / "in.mkv")
    status = main(
        ["interpolate", str(path), str(tmp_path / "o.mp4"), "--fps=50", "--codec=hevc-nvenc"]
    )
    if status == 0:
        assert ffprobe(tmp_path / "o.mp4")["streams"][0]["codec_name"] == "hevc"
    else:
        assert "needs an NVIDIA card" in capfd.readouterr().err.splitlines()[-1]


def test_styled_subtitles_are_converted_for_mp4_with_a_notice(tmp_path, capfd):
    (tmp_path / "s.srt").write_text("1\n00:00:00,050 --> 00:00:00,200\n字幕\n", encoding="utf-8")
    path = ffmpeg(f"{MOVING} -i {tmp_path}/s.srt -c:s ass -c:v ffv1", tmp_path / "in.mkv")
    out = convert(path, "out.mp4", *REPEAT)
    assert "converted to mov_text" in capfd.readouterr().err.splitlines()[1]
    assert "字幕" in ffmpeg(f"-i {out}", tmp_path / "o.srt").read_text(encoding="utf-8")


def test_attachments_cover_art_and_dispositions_survive(tmp_path):
    (tmp_path / "font.ttf").write_bytes(b"a font")
    cover = ffmpeg("-f lavfi -i color=red:s=32x32 -frames:v 1", tmp_path / "cover.jpg")
    font = f"-attach {tmp_path}/font.ttf -metadata:s:t mimetype=font/ttf"
    sound = "-f lavfi -i sine=d=0.25 -c:a flac -metadata:s:a title=Notes -disposition:a comment"
    path = ffmpeg(f"{MOVING} {sound} {font} -c:v ffv1", tmp_path / "in.mkv")
    _, audio, attached = ffprobe(convert(path, "out.mkv", *REPEAT))["streams"]
    assert (audio["tags"]["title"], audio["disposition"]["comment"]) == ("Notes", 1)
    assert (attached["tags"]["filename"], attached["extradata_size"]) == ("font.ttf", 6)
    art = f"-i {cover} -map 0 -map 1 -c:v:1 copy -disposition:v:1 attached_pic"
    path = ffmpeg(f"{MOVING} {art}", tmp_path / "in.mp4")
    for name in ("art.mp4", "art.mkv"):
        _, picture = ffprobe(convert(path, name, *REPEAT))["streams"]
        assert (picture["codec_name"], picture["disposition"]["attached_pic"]) == ("mjpeg", 1)


def test_timecode_names_the_same_moment(tmp_path):
    path = ffmpeg(f"{MOVING} -timecode 01:02:03:12 -c:v libx264", tmp_path / "in.mov")
    assert (
        ffprobe(convert(path, "out.mov", *REPEAT))["streams"][0]["tags"]["timecode"]
        == "01:02:03:24"
    )


def test_a_time_range_has_the_same_frames_and_its_own_sound(tmp_path):
    beep = "-f lavfi -i \"aevalsrc='sin(2764*t)*gte(t,0.5)':d=1\""
    path = panning(24, 4, f"{beep} -c:v ffv1 -c:a pcm_s16le", tmp_path / "in.mkv")
    out = convert(path, "out.mkv", "--start", "0.25", "--end", "0:00.75", *REPEAT)
    assert decoded(out).num_frames == 24 and same(decoded(out), 0, decoded(path), 6)
    video, audio = (float(stream["start_time"]) for stream in ffprobe(out)["streams"])
    sound = np.fromfile(ffmpeg(f"-i {out} -f s16le", tmp_path / "raw"), np.int16)
    assert audio + np.flatnonzero(sound)[0] / 44100 - video == pytest.approx(0.25, abs=0.003)
    assert len(sound) / 44100 == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("kind", "pixels"), [("png", "rgb24"), ("png", "rgba64be"), ("tif", "rgb48le")]
)
def test_numbered_pictures_in_and_out(tmp_path, capfd, kind, pixels):
    veil = "-vf format=rgba,colorchannelmixer=aa=0.5"
    ffmpeg(f"{MOVING} {veil} -pix_fmt {pixels} -start_number 1001", tmp_path / f"in%04d.{kind}")
    pattern = tmp_path / f"in%04d.{kind}"
    convert(pattern, f"out%02d.{kind}", "--source-fps", "24")
    assert len(list(tmp_path.glob("out*"))) == 12
    convert(pattern, f"out%02d.{kind}", "--source-fps", "24", "--end", "0.125", "--overwrite")
    assert len(list(tmp_path.glob("out*"))) == 12, "the six that it did not write are left"
    assert np.array_equal(
        raw(tmp_path / f"out1005.{kind}", pixels), raw(tmp_path / f"in1003.{kind}", pixels)
    )
    (tmp_path / f"in1002.{kind}").unlink()
    assert main(["interpolate", str(pattern), str(tmp_path / "o.mkv"), "--fps=60"]) == 1
    assert f"in1002.{kind} is missing" in capfd.readouterr().err.splitlines()[-1]


def test_y4m_on_stdout(tmp_path, tools_env):
    path = ffmpeg(f"{MOVING} -pix_fmt yuv422p10le -c:v ffv1", tmp_path / "in.mkv")
    command = ["vs-diffuseslide", "interpolate", path, "-", "--factor", "2", PLAIN]
    piped = subprocess.run(command, env=tools_env, cwd=tmp_path, stdout=subprocess.PIPE, check=True)
    assert [file.name for file in tmp_path.iterdir()] == ["in.mkv"]
    (tmp_path / "out.y4m").write_bytes(piped.stdout)
    out = decoded(tmp_path / "out.y4m")
    assert (out.num_frames, out.fps) == (12, 48) and same(out, 2, decoded(path), 1)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("in.mp4", "-c:v libx264 -g 4 -movflags faststart"),
        ("in.mov", "-c:v prores_ks"),
        ("in.mkv", "-c:v libx264 -g 4 -cluster_time_limit 100"),
        ("in.webm", "-c:v libvpx-vp9 -g 4"),
        ("in.avi", "-c:v mpeg4 -g 4"),
    ],
)
def test_damage_never_loses_frames_in_silence(tmp_path, capfd, name, how):
    inputs = "-f lavfi -i testsrc2=s=64x64:r=24:d=0.5 -f lavfi -i sine=d=0.5:r=8000"
    whole = ffmpeg(
        f"{inputs} {how} -fflags bitexact -threads 1", path := tmp_path / name
    ).read_bytes()
    for seed in range(20):
        rng, out = Random(f"{name}{seed}"), tmp_path / f"{seed}.mkv"
        at, size = rng.randrange(len(whole)), rng.choice([1, 8, 200])
        path.write_bytes(whole[:at] + (rng.randbytes(size) + whole[at + size :]) * (seed >= 6))
        status = main(
            ["interpolate", str(path), str(out), "--factor=1", "--cuts=off", "--codec=ffv1"]
        )
        told = capfd.readouterr().err
        assert "Traceback" not in told and out.exists() == (status == 0)
        if status == 0:
            with av.open(out) as made:
                frames = sum(1 for _ in made.decode(video=0))
            assert frames >= 12 or "are missing" in told, (seed, told)


WILD = sorted(x.name for x in (FOOTAGE / "wild").glob("*") if x.suffix != ".tsv")


@pytest.mark.parametrize("name", WILD)
def test_every_wild_file_keeps_its_frames_tracks_and_tags(footage, tmp_path, name):
    """Frames are only repeated here, to spend the time on the files and not on the model."""
    path = footage / "wild" / name
    kind = path.suffix if path.suffix in (".mp4", ".mov", ".webm") else ".mkv"
    out = tmp_path / f"out{kind}"
    assert main(["interpolate", str(path), str(out), "--factor=1", "--cuts=off"]) == 0
    with av.open(path) as source:
        frames = sum(1 for _ in source.decode(video=0)) * (2 if "avchd" in name else 1)
    if path.suffix in (".webp", ".ts", ".mts"):  # The ffmpeg program may not read these in full.
        assert int(ffprobe(out)["streams"][0]["nb_read_packets"]) == frames
    else:
        assert_alike(path, out, frames)


def assert_alike(path, out, frames):
    before, after = (ffprobe(file) for file in (path, out))
    old, new = (
        next(s for s in f["streams"] if s["codec_type"] == "video") for f in (before, after)
    )
    assert int(new["nb_read_packets"]) == frames, path.name
    step = float(before["format"]["duration"]) / frames
    assert float(after["format"]["duration"]) == pytest.approx(step * frames, abs=step), path.name
    for key in ("width", "height", "color_transfer", "color_primaries", "sample_aspect_ratio"):
        assert old.get(key, new.get(key)) == new.get(
            key, (old.get(key) == "1:1" and "1:1") or None
        ), (path.name, key)

    def others(file, found, video):
        """Sound starts at its first sample that is heard, after any that an encoder added."""
        for s in (s for s in found["streams"] if s is not video):
            start = float(s["start_time"])
            if s["codec_type"] == "audio":
                with av.open(file) as container:
                    start = next(container.decode(container.streams[s["index"]])).time
            yield (
                s["codec_name"],
                s.get("tags", {}).get("language"),
                start - float(video["start_time"]),
            )

    both = zip(others(path, before, old), others(out, after, new), strict=True)
    for (*was, offset), (*now, moved) in both:
        assert now in (was, ["pcm_s24le", was[1]] * ("prores" in path.name))
        assert moved == pytest.approx(offset, abs=0.002), path.name
    turned = [
        [d["rotation"] for d in s.get("side_data_list", []) if "rotation" in d] for s in (old, new)
    ]
    assert turned[0] == turned[1] and len(before["chapters"]) == len(after["chapters"]), path.name


def test_one_bad_timestamp_does_not_spoil_the_rest():
    def times(ticks):
        return frame_times(ticks, [2] * len(ticks), Fraction(1, 100), Fraction(1000), 1, False)

    ticks = [0, 100, 200, 200, 400, 1000, 1100, None, 1300, 9000, 1500, 1600, 1700]
    assert times(ticks).starts == [0, 1, 2, 3, 4, 10, 11, 12, 13, 14, 15, 16, 17, 18]
    assert times([*range(1000, 3000, 100), *range(0, 2000, 100)]) == (10, list(range(41)), [30])


@pytest.mark.parametrize(
    ("pixels", "flags", "found"),
    [
        ("yuva444p10le", [], "prores"),
        ("yuva444p10le", ["--codec", "png"], "png"),
    ],
)
def test_prores_4444(tmp_path, capfd, pixels, flags, found):
    veil = "-vf format=rgba,colorchannelmixer=aa=0.5"
    path = ffmpeg(
        f"{MOVING} {veil} -pix_fmt {pixels} -c:v prores_ks -profile:v 4444", tmp_path / "in.mov"
    )
    out = convert(path, "out.mov", *flags, *REPEAT)
    assert ffprobe(out)["streams"][0]["codec_name"] == found
    assert raw(out, "rgba")[3] == pytest.approx(raw(path, "rgba")[3], abs=1)
    assert "12" in capfd.readouterr().err.splitlines()[1].split(": ")[-1]


@pytest.mark.parametrize("sound", ["libopus", "flac"])
def test_sound_that_quicktime_lacks_becomes_pcm(tmp_path, sound):
    path = ffmpeg(f"{MOVING} -f lavfi -i sine=d=0.25 -c:v ffv1 -c:a {sound}", tmp_path / "in.mkv")
    assert ffprobe(convert(path, "out.mov", *REPEAT))["streams"][1]["codec_name"] == "pcm_s24le"


def test_sound_that_changes_layout_or_is_damaged_keeps_its_length(tmp_path):
    parts = [
        ffmpeg(f"-f lavfi -i sine=d=0.5:r=48000 -ac {n}", tmp_path / f"{n}.ac3") for n in (1, 6)
    ]
    (tmp_path / "both.ac3").write_bytes(b"".join(part.read_bytes() for part in parts))
    inputs = f"-f lavfi -i color=s=64x64:d=1 -i {tmp_path}/both.ac3"
    path = ffmpeg(f"{inputs} -c:v ffv1 -c:a copy", tmp_path / "in.mkv")
    whole = path.read_bytes()
    at = whole.index(parts[0].read_bytes()[1152:1536])
    path.write_bytes(whole[:at] + bytes(8) + whole[at + 8 :])
    _, sound = ffprobe(convert(path, "out.mov", "--codec", "prores", *REPEAT))["streams"]
    assert float(sound["duration"]) == pytest.approx(1.024, abs=0.04)


@pytest.mark.parametrize("frames", [1, 2])
def test_an_hevc_segment_too_short_to_reorder_has_sound_times(frames):
    with av.open(io.BytesIO(), "w", "nut") as out:
        stream = out.add_stream("libx265", 24, width=64, height=64)
        for n in range(frames):
            frame = av.VideoFrame(64, 64, "yuv420p")
            frame.pts = n
            assert not stream.encode(frame)
        assert [packet.dts for packet in last_packets(stream, frames)] == list(range(frames))


@pytest.mark.parametrize("timescale", [16000, 15360, 90000])
def test_times_that_an_earlier_container_rounded_are_a_constant_rate(tmp_path, timescale):
    first = ffmpeg("-f lavfi -i testsrc2=s=64x64:r=60:d=0.5", tmp_path / "in.mkv")
    path = ffmpeg(f"-i {first} -c copy -video_track_timescale {timescale}", tmp_path / "in.mp4")
    assert open_video(path).timestamps == [Fraction(n, 60) for n in range(31)]
