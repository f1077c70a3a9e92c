"""Every sample stays beside its picture."""

import numpy as np
import pytest
from helpers import clicks, convert, ffmpeg, ffprobe, heard, refusal

from vs_diffuseslide.sound.stretch import Stretcher, Varispeed

pytestmark = pytest.mark.usefixtures("undoubled")
CONTAINERS = ["mp4", "mov", "mkv", "webm"]


def clicking(seconds, *times):
    bursts = "+".join(f"between(t,{time},{time + 0.003})" for time in times)
    sound = f"aevalsrc='0.8*sin(2*PI*2000*t)*({bursts})':s=48000:d={seconds}"
    return f'-f lavfi -i color=s=64x64:r=25:d={seconds} -f lavfi -i "{sound}"'


def transport_stream(tmp_path, *parts):
    made = (
        ffmpeg(f"-y {part} -c:v libx264 -bf 0 -c:a aac -muxdelay 0", tmp_path / "part.ts")
        for part in parts
    )
    (tmp_path / "in.ts").write_bytes(b"".join(part.read_bytes() for part in made))
    return tmp_path / "in.ts"


@pytest.mark.parametrize("kind", CONTAINERS)
@pytest.mark.parametrize(
    "sound", ["aac in.mp4", "libopus in.mkv", "libmp3lame in.mp4", "adpcm_ima_wav in.avi"]
)
def test_codec_delay_stays_hidden(tmp_path, kind, sound):
    codec, name = sound.split()
    path = ffmpeg(f"{clicking(0.6, 0.3)} -c:a {codec}", tmp_path / name)
    assert clicks(convert(path, f"out.{kind}")) == pytest.approx(clicks(path), abs=0.002)


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_gap_is_silence(tmp_path, kind):
    hole = "-af aselect='not(between(t\\,0.3\\,1.9))' -c:a ac3"
    path = ffmpeg(f"{clicking(2.4, 0.1, 2.2)} {hole}", tmp_path / "in.mkv")
    assert clicks(convert(path, f"out.{kind}")) == pytest.approx([0.1, 2.2], abs=0.008)


@pytest.mark.parametrize("offset", [2, 0.5, 4000])
def test_an_overlap_or_a_new_clock_at_a_splice(tmp_path, offset):
    longer = clicking(1.1, 0.5).replace("r=25:d=1.1", "r=25:d=1")
    parts = f"{longer} -output_ts_offset 1", f"{clicking(1, 0.5)} -output_ts_offset {offset}"
    out = convert(transport_stream(tmp_path, *parts), "out.mp4")
    assert clicks(out) == pytest.approx([0.5, 1.5], abs=0.004)
    assert ffprobe(out)["streams"][0]["nb_frames"] == "50"


def test_stereo_that_becomes_surround_is_all_surround(tmp_path):
    parts = (f"{clicking(1, 0.5)} -ac {n} -output_ts_offset {t}" for n, t in ((2, 1), (6, 2)))
    out = convert(transport_stream(tmp_path, *parts), "out.mp4")
    assert ffprobe(out)["streams"][1]["channel_layout"] == "5.1"
    assert clicks(out) == pytest.approx([0.5, 1.5], abs=0.004)


@pytest.mark.parametrize("kind", CONTAINERS)
@pytest.mark.parametrize("start", [0, 0.2])
def test_what_an_edit_list_hides_stays_hidden(tmp_path, kind, start):
    long = ffmpeg(f"{clicking(3, 1, 2)} -g 240 -bf 0", tmp_path / "long.mp4")
    out = convert(
        ffmpeg(f"-ss 1.6 -i {long} -c copy", tmp_path / "in.mp4"), f"out.{kind}", "--start", start
    )
    assert clicks(out) == pytest.approx([0.4 - start], abs=0.002)
    assert len(heard(out)[0]) / 48000 == pytest.approx(1.4 - start, abs=0.04)


@pytest.mark.parametrize("speed", [2, 0.5, 0.25, 0.125, 0.1])
@pytest.mark.parametrize("codec", ["pcm_s16le", "aac"])
def test_each_transient_sounds_once_and_in_its_place(tmp_path, speed, codec):
    times = np.array([0.07, 0.35, 0.46])
    path = ffmpeg(f"{clicking(0.6, *times)} -c:a {codec}", tmp_path / "in.mov")
    out = convert(path, "out.mov", "--speed", speed, "--fps", 25 * speed, command="retime")
    assert clicks(out) == pytest.approx(times / speed, abs=0.004)


def retimed(kind, sound, speed):
    retimer = kind(48000, 1, lambda n: n * speed)
    hops = [
        x for part in np.array_split(sound[None].astype("f4"), 30, 1) for x in retimer.push(part)
    ]
    return np.concatenate([*hops, *retimer.finish()], 1)[0]


def test_a_click_over_a_tone_and_hiss_sounds_once():
    sound = 0.1 * np.sin(np.arange(48000) / 20) + np.random.default_rng(0).normal(0, 0.01, 48000)
    sound[17_000:17_010] = 0.9
    assert np.flatnonzero(retimed(Stretcher, sound, 0.1) > 0.5) == pytest.approx(
        np.arange(170_000, 170_010), abs=48
    )


@pytest.mark.parametrize("speed", [0.25, 1.5, 30])
def test_varispeed_is_the_same_wave_at_another_pace(speed):
    made = retimed(Varispeed, np.sin(np.arange(96000) / 50), speed)
    assert len(made) == 96000 / speed
    assert np.abs(made - np.sin(np.arange(len(made)) * speed / 50))[200:-200].max() < 0.005


@pytest.mark.parametrize(("how", "pitch"), [("stretch", 440), ("varispeed", 220)])
def test_pitch_follows_speed_only_if_asked(tmp_path, how, pitch):
    path = ffmpeg(
        "-f lavfi -i color=s=64x64:d=1 -f lavfi -i sine=440:d=1:r=48000", tmp_path / "in.mp4"
    )
    out = convert(path, "out.mov", "--speed", 0.5, "--fps", 12.5, "--sound", how, command="retime")
    assert np.abs(np.fft.rfft(heard(out)[1][:48000])).argmax() == pitch


@pytest.mark.parametrize(
    ("codec", "name", "flags", "found"),
    [
        ("pcm_s24le", "out.mp4", [], "aac"),
        ("flac", "out.mp4", [], "aac"),
        ("dca -strict -2", "out.mov", [], "pcm_s24le"),
        ("dca -strict -2", "out.mkv", [], "dts"),
        ("ac3", "out.mp4", ["--audio-codec", "copy"], "ac3"),
        ("aac", "out.mov", ["--audio-codec", "alac"], "alac"),
    ],
)
def test_sound_suits_its_container(tmp_path, capfd, codec, name, flags, found):
    path = ffmpeg(f"{clicking(0.3, 0.1)} -c:a {codec}", tmp_path / "in.mkv")
    assert ffprobe(convert(path, name, *flags))["streams"][1]["codec_name"] == found
    assert (f"converted to {found}" in capfd.readouterr().err) == (found not in ("dts", "ac3"))


def test_side_surround_becomes_aacs_usual_configuration(tmp_path):
    path = ffmpeg(f"{clicking(0.3, 0.1)} -af 'aformat=cl=5.1(side)' -c:a ac3", tmp_path / "in.mkv")
    adts = ffmpeg(f"-i {convert(path, 'out.mp4')} -vn -c copy", tmp_path / "out.aac").read_bytes()
    assert (adts[2] & 1) << 2 | adts[3] >> 6 == 6


def test_tracks_that_are_empty_or_dropped_block_nothing(tmp_path, capfd):
    three = "-map 0 -map 1 -map 1 -map 1 -filter:a:0 atrim=start=9 -c:a pcm_s16le"
    path = ffmpeg(f"{clicking(0.3, 0.1)} {three}", tmp_path / "in.mkv")
    assert len(ffprobe(convert(path, "out.mp4", "--drop-track", 2))["streams"]) == 2
    assert "track 1 (audio, pcm_s16le) is left out: it is empty" in capfd.readouterr().err
    assert "[1, 2, 3]" in refusal(capfd, path, "other.mp4", "--drop-track", 7)


@pytest.mark.parametrize("pitch", [50, 1000])
def test_unnamed_channels_are_taken_for_surround_only_if_the_fourth_is_bass(tmp_path, capfd, pitch):
    sound = f"aevalsrc='0|0|0|0.1*sin(2*PI*{pitch}*t)|0|0':s=48000:d=0.4"
    path = ffmpeg(f'-f lavfi -i color=s=64x64:d=0.4 -f lavfi -i "{sound}"', tmp_path / "in.mxf")
    if pitch > 200:
        assert "6 separate channels" in refusal(capfd, path, "out.mp4")
    assert (
        ffprobe(convert(path, "out.mov" if pitch > 200 else "out.mp4"))["streams"][1]["channels"]
        == 6
    )
