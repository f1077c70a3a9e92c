"""retime, repair and cuts on the command line, and the flags that they share."""

import numpy as np
import pytest
from helpers import TEXTURE, decoded, ffmpeg, ffprobe, luma, offset_of, same

from vs_diffuseslide.cli import main
from vs_diffuseslide.sound.stretch import Stretcher

pytestmark = pytest.mark.usefixtures("coarse")
PAN = f"color=s=320x96:r=24:d=0.5,{TEXTURE},crop=128:96:4*n:0"


def run(command, source, name, *flags):
    out = source.with_name(name)
    assert main([command, *map(str, [source, out, *flags])]) == 0
    return out


def clip(tmp_path, filters="null", name="in.mkv"):
    return ffmpeg(f'-f lavfi -i "{PAN},{filters}" -c:v ffv1', tmp_path / name)


def sound_of(path):
    raw = ffmpeg(
        f"-i {path} -af aresample=48000:first_pts=0 -ac 1 -f f32le", path.with_suffix(".raw")
    )
    return np.fromfile(raw, np.float32)


@pytest.mark.parametrize(
    ("name", "source", "codec"),
    [
        ("o.mkv", "pcm_s16le", "flac"),
        ("o.mov", "aac", "pcm_s24le"),
        ("o.mp4", "aac", "aac"),
        ("o.webm", "aac", "opus"),
    ],
)
def test_sound_follows_a_ramp_at_its_own_pitch(tmp_path, name, source, codec):
    beep = "aevalsrc='0.5*sin(2*PI*440*t)*between(t,1,1.5)':s=44100:d=2:c=stereo"
    path = ffmpeg(
        f'-f lavfi -i color=s=64x64:r=24:d=2 -f lavfi -i "{beep}" -c:v ffv1 -c:a {source}',
        tmp_path / "in.mkv",
    )
    # The ramp takes 0.8 s to cover 0.5 s, so the beep lasts from 1.8 + 0.25 s until 4.05 s.
    out = run("retime", path, name, "--speed", "0.25:1,0.75:0.25")
    video, audio = ffprobe(out)["streams"]
    assert (video["nb_read_packets"], audio["codec_name"], audio["channels"]) == ("146", codec, 2)
    sound = sound_of(out)
    loud = np.flatnonzero(np.abs(sound) > 0.25) / 48000
    assert (loud[0], loud[-1], len(sound) / 48000) == pytest.approx((2.05, 4.05, 6.05), abs=0.13)
    spectrum = np.abs(np.fft.rfft(sound[120_000:168_000] * np.hanning(48000))) ** 2
    assert spectrum[436:445].sum() > 0.99 * spectrum.sum()


def test_sound_at_normal_speed_is_untouched():
    sound = np.random.default_rng(0).normal(size=(2, 10_000)).astype(np.float32)
    stretcher = Stretcher(48000, 2, lambda n: n)
    grains = [g for part in np.split(sound, 10, 1) for g in stretcher.push(part)]
    assert np.array_equal(np.concatenate([*grains, *stretcher.finish()], 1), sound)


def test_subtitles_and_chapters_move_with_the_picture(tmp_path):
    (tmp_path / "s.srt").write_text("1\n00:00:00,100 --> 00:00:00,200\nHello\n")
    (tmp_path / "c.txt").write_text(";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/1000\nSTART=50\nEND=200\n")
    inputs = "-f lavfi -i color=s=64x64:d=0.3 -f lavfi -i sine=d=0.3"
    inputs += f" -i {tmp_path}/s.srt -i {tmp_path}/c.txt"
    path = ffmpeg(f"{inputs} -map_chapters 3 -c:v ffv1 -c:a flac -c:s srt", tmp_path / "in.mkv")
    out = run("retime", path, "out.mkv", "--speed", "1/4", "--no-sound")
    found = ffprobe(out)
    assert [stream["codec_type"] for stream in found["streams"]] == ["video", "subtitle"]
    assert [float(found["chapters"][0][end]) for end in ("start_time", "end_time")] == [0.2, 0.8]
    assert "00:00:00,400 --> 00:00:00,800" in ffmpeg(f"-i {out}", tmp_path / "o.srt").read_text()


def test_repair_from_a_list_file(tmp_path):
    path = clip(tmp_path, "drawbox=0:0:iw:ih:black:fill:enable='between(n,4,6)+eq(n,9)'")
    (tmp_path / "bad.txt").write_bytes(b"\xef\xbb\xbf# d\xe9fauts\r\n4 - 6,\r\n\r\n9  # dust\r\n")
    out, source = (
        decoded(run("repair", path, "out.mkv", "--frames", tmp_path / "bad.txt")),
        decoded(path),
    )
    assert [n for n in range(12) if not same(out, n, source, n)] == [4, 5, 6, 9]
    assert [offset_of(luma(out, n), 4 * n) for n in (5, 9)] == pytest.approx([20, 36], abs=0.5)


def test_repair_keeps_a_variable_rate(tmp_path):
    path = ffmpeg(
        f"-i {clip(tmp_path)} -vf select=n-3 -fps_mode vfr -c:v ffv1",
        tmp_path / "v.mkv",
    )
    out = run("repair", path, "out.mkv", "--frames", "3")
    before, after = (
        [p["pts_time"] for p in ffprobe(f, "-show_packets")["packets"]] for f in (path, out)
    )
    assert before == after and offset_of(luma(decoded(out), 3), 16) == pytest.approx(16, abs=0.5)


def test_a_cut_list_is_exported_corrected_and_handed_back(tmp_path, capfd):
    shots = (
        f'-f lavfi -i "{PAN}" -f lavfi -i smptebars=s=128x96:r=24:d=0.1 -filter_complex concat=n=2'
    )
    path = ffmpeg(f"{shots} -c:v ffv1", tmp_path / "in.mkv")
    listed = run("cuts", path, "cuts.txt")
    assert listed.read_text().splitlines()[1:] == ["12  # 00:00:00.500"]
    listed.write_text("3\n")
    out = run(
        "interpolate", path, "out.mkv", "--factor", "2", "--cut-list", listed, "--leave", "5-6"
    )
    made, source = decoded(out), decoded(path)
    assert [k for k in range(12) if same(made, 2 * k + 1, source, k)] == [2, 5, 6]
    (named,) = [x for x in capfd.readouterr().err.splitlines() if x.startswith("Worth a look")]
    assert named.startswith("Worth a look: source frames 11 and 12 (00:00:00:11), confidence 0.")


def test_duplicates_loop_protect_and_draft(tmp_path):
    path = clip(tmp_path, "trim=end_frame=5,shuffleframes=0 1 1 3 4")
    mask = ffmpeg(
        "-f lavfi -i color=s=128x96,format=rgb24,drawbox=0:0:128:8:white:fill -frames:v 1",
        tmp_path / "m.png",
    )
    flags = ["--factor", "1", "--duplicates", "retime", "--loop", "--protect", mask]
    made = decoded(run("interpolate", path, "a.mkv", *flags))
    assert offset_of(luma(made, 2)[:, :], 8) == pytest.approx(8, abs=0.5)
    assert np.array_equal(luma(made, 2)[:8], luma(decoded(path), 1)[:8])
    draft = clip(tmp_path, "trim=end_frame=10", "draft.mkv")
    made = decoded(run("interpolate", path, "b.mkv", "--factor", "2", "--draft", draft))
    assert offset_of(luma(made, 1), 4) == pytest.approx(4, abs=0.5)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("repair --frames absent.txt", "absent.txt is neither a file nor a list"),
        ("repair --frames 99", "frame 99 is outside"),
        ("retime --speed 1:1,0:2", "must rise"),
        ("retime --speed slow", "'slow'"),
        ("interpolate --factor 2 --settings stepz=2", "'stepz'"),
        ("interpolate --factor 2 --draft flow", "'flow'"),
    ],
)
def test_refusals(tmp_path, capfd, flags, cause):
    command, *rest = flags.split()
    assert main([command, str(clip(tmp_path)), str(tmp_path / "out.mkv"), *rest]) == 1
    [line] = capfd.readouterr().err.splitlines()
    assert cause in line and not list(tmp_path.glob("out*"))
