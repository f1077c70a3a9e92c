"""Everything in a file is kept, or is named before the first frame is rendered."""

import os
import re
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import convert, ffmpeg, ffprobe, pictures, refusal

from vs_diffuseslide.cli import main
from vs_diffuseslide.engine.renderer import Renderer
from vs_diffuseslide.media import files
from vs_diffuseslide.media.audio import convert as sound
from vs_diffuseslide.media.write.codecs import CODECS
from vs_diffuseslide.timeline import timecode

pytestmark = pytest.mark.usefixtures("undoubled")
MOVING = "-f lavfi -i testsrc2=s=128x96:r=24:d=0.25"
NTSC = Fraction(30000, 1001)


def picture_of(path):
    return ffprobe(path)["streams"][0]


def side_data(path):
    with av.open(path) as container:
        return container.streams[0].codec_context.coded_side_data


def with_boxes(path, **boxes):
    """Adds to the first sample description of an MP4 whose index comes last."""
    data = bytearray(path.read_bytes())
    added, at = b"".join(box(*each) for each in boxes.items()), data.rindex(b"moov") - 4
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.index(name, at) - 4
        size = int.from_bytes(data[at : at + 4])
        data[at : at + 4] = (size + len(added)).to_bytes(4)
    path.write_bytes(data[: at + size] + added + data[at + size :])
    return path


def box(name, body):
    return (len(body) + 8).to_bytes(4) + name.encode() + body


@pytest.mark.parametrize(
    ("how", "name", "wanted", "said"),
    [
        ("-c:v prores_ks -profile:v hq", "out.mp4", "h264 High yuv420p", "to 8-bit 4:2:0"),
        (
            "-c:v prores_ks -vf setparams=color_trc=arib-std-b67 -color_trc arib-std-b67",
            "out.mp4",
            "hevc Main 10 yuv420p10le",
            "4:2:0",
        ),
        ("-c:v prores_ks -profile:v lt", "out.mov", "prores LT yuv422p10le", ""),
        (
            "-c:v prores_ks -profile:v 4444 -pix_fmt yuv444p10le",
            "out.mov",
            "prores 4444 yuv444p12le",
            "12-bit",
        ),
        (
            "-s 256x128 -c:v dnxhd -profile:v dnxhr_sq -pix_fmt yuv422p",
            "out.mov",
            "dnxhd DNXHR SQ yuv422p",
            "",
        ),
        ("-c:v tiff -pix_fmt rgb48le", "out.mp4", "h264 High yuv420p", "16-bit RGB"),
        ("-c:v libx264 -pix_fmt yuv422p10le", "out.mkv", "hevc Rext yuv422p10le", ""),
    ],
)
def test_each_container_has_its_purpose(tmp_path, capfd, how, name, wanted, said):
    out = convert(ffmpeg(f"{MOVING} {how}", tmp_path / "in.mov"), name)
    found, told = picture_of(out), capfd.readouterr().err
    assert " ".join(found[key] for key in ("codec_name", "profile", "pix_fmt")) == wanted
    assert said in told and ("converted" in told) == bool(said)
    if name == "out.mp4":
        assert out.read_bytes().index(b"moov") < 64 and found["time_base"] == "1/60000"


def test_pix_fmt_bit_rate_and_muxer_options_work(tmp_path, capfd):
    path = ffmpeg(MOVING, tmp_path / "in.mp4")
    assert (
        picture_of(convert(path, "a.mp4", "--pix-fmt", "yuv422p10le"))["pix_fmt"] == "yuv422p10le"
    )
    out = convert(
        path, "b.mp4", "--encoder-options", "b=2M pix_fmt=yuv444p movflags=frag_keyframe+empty_moov"
    )
    assert all(x in out.read_bytes() for x in (b"bitrate=2000", b"moof"))
    assert picture_of(out)["pix_fmt"] == "yuv444p"
    capfd.readouterr()
    assert "it holds yuv420p" in refusal(capfd, path, "c.mp4", "--codec=h264", "--pix-fmt=rgba")


def test_full_range_is_converted_for_prores(tmp_path):
    greys = "if(lt(X,32),if(lt(X,16),8,16),if(lt(X,48),235,250))"
    steps = f"color=s=64x64:d=0.1,format=yuvj420p,geq='{greys}':128:128"
    path = ffmpeg(f'-f lavfi -i "{steps}" -c:v libx264 -qp 0 -color_range pc', tmp_path / "in.mp4")
    _, frames = pictures(convert(path, "out.mov", "--codec", "prores"))
    assert frames[0, 8, 8::16].tolist() == pytest.approx([8, 16, 235, 250], abs=1)


def test_alpha_is_laid_over_black_for_delivery(tmp_path, capfd):
    veiled = "-f lavfi -i color=white@0.5:s=64x64:d=0.1,format=bgra -c:v ffv1"
    _, frames = pictures(convert(ffmpeg(veiled, tmp_path / "in.mkv"), "out.mp4"))
    assert np.abs(frames - 127.5).max() < 2 and "over black" in capfd.readouterr().err


@pytest.mark.parametrize("name", ["out.mov", "out.mp4", "out.mkv"])
def test_quicktime_keys_the_reel_name_and_timecode(tmp_path, capfd, name):
    keys = "-movflags use_metadata_tags -metadata com.apple.quicktime.make=Acme -metadata title=Day"
    reel = "-timecode 01:02:03:12 -metadata:s:v reel_name=A001"
    found = ffprobe(convert(ffmpeg(f"{MOVING} {keys} {reel}", tmp_path / "in.mov"), name))
    values = {x for part in (found["format"], *found["streams"]) for x in part["tags"].values()}
    assert {"Acme", "Day", "01:02:03:12"} <= values
    assert ("A001" in values) == (name != "out.mp4") == ("reel_name" not in capfd.readouterr().err)


@pytest.mark.parametrize(
    ("label", "old", "new", "later", "wanted"),
    [
        ("00:00:59;27", NTSC, 2 * NTSC, 6 / NTSC, "00:01:00;10"),
        ("00:09:59;29", NTSC, NTSC, 1 / NTSC, "00:10:00;00"),
        ("00:01:00;02", NTSC, Fraction(60), 0, "00:01:00:04"),
        ("23:59:59:24", Fraction(25), Fraction(50), Fraction(3, 50), "00:00:00:01"),
    ],
)
def test_timecode_arithmetic(label, old, new, later, wanted):
    assert timecode.moved(label, old, new, later) == wanted


def test_slow_motion_starts_at_the_trim_points_own_timecode(tmp_path):
    path = ffmpeg("-f lavfi -i color=s=64x64:d=0.44 -timecode 01:00:00:00", tmp_path / "in.mov")
    out = convert(path, "out.mov", "--speed", 0.125, "--start", 0.4, command="retime")
    assert picture_of(out)["tags"]["timecode"] == "01:00:00:10"


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv", "out.webm"])
def test_projection_and_stereo_marks(tmp_path, capfd, name):
    pose = box("prhd", struct.pack(">4i", 0, 90 << 16, 0, 0))
    sphere = box("svhd", bytes(5)) + box("proj", pose + box("equi", bytes(20)))
    path = with_boxes(ffmpeg(MOVING, tmp_path / "in.mp4"), st3d=bytes(4) + b"\1", sv3d=sphere)
    before, after = side_data(path), side_data(out := convert(path, name))
    assert after["stereo_3d"] == before["stereo_3d"] and "left out" not in capfd.readouterr().err
    # FFmpeg reads Apple's box, which has no pose, in preference to Google's.
    assert after["spherical"] == before["spherical"] or pose in out.read_bytes()
    convert(path, "out.mov")
    assert "its stereo layout is left out" in capfd.readouterr().err


def test_hdr10_data_reaches_a_codec_that_cannot_embed_it(tmp_path):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    params = f"-x265-params 'log-level=none:master-display={display}:max-cll=900,300'"
    path = ffmpeg(f"{MOVING} -pix_fmt yuv420p10le -c:v libx265 {params}", tmp_path / "in.mp4")
    found = picture_of(convert(path, "out.mov", "--codec", "prores"))["side_data_list"]
    found = {name: value for each in found for name, value in each.items()}
    assert (Fraction(found["red_x"]), Fraction(found["max_luminance"]), found["max_content"]) == (
        Fraction("0.68"),
        1000,
        900,
    )


def test_dolby_vision_profile_5_is_refused_by_name(tmp_path, capfd):
    record = bytes([1, 0, 5 << 1, 0b1101]) + bytes(20)
    path = with_boxes(ffmpeg(MOVING, tmp_path / "in.mp4"), dvcC=record)
    assert "Dolby Vision profile 5" in refusal(capfd, path, "out.mp4")


def lines_of(path):
    with av.open(path) as container:
        packets = [x for x in container.demux(subtitles=0) if x.size > 2]
        return [
            (bytes(x), float(x.pts * x.time_base), float(x.duration * x.time_base)) for x in packets
        ]


def test_overlapping_subtitles_keep_their_times_in_mp4(tmp_path):
    (tmp_path / "s.srt").write_text(
        "1\n00:00:00,020 --> 00:00:00,200\nSign\n\n2\n00:00:00,050 --> 00:00:00,100\nHello\n"
    )
    lines = lines_of(
        convert(ffmpeg(f"{MOVING} -i {tmp_path}/s.srt", tmp_path / "in.mkv"), "out.mp4")
    )
    shown = [
        sum(length for text, _, length in lines if word in text) for word in (b"Sign", b"Hello")
    ]
    assert shown == pytest.approx([0.18, 0.05])


def test_subtitles_that_are_not_utf_8_are_named_and_matroska_keeps_them(tmp_path, capfd):
    (tmp_path / "s.srt").write_bytes(b"1\n00:00:00,050 --> 00:00:00,200\nCaf\xe9\n")
    path = ffmpeg(f"{MOVING} -i {tmp_path}/s.srt -c:s copy", tmp_path / "in.mkv")
    convert(path, "out.mp4")
    assert "not UTF-8 text, and .mkv keeps it" in capfd.readouterr().err
    assert lines_of(convert(path, "out.mkv")) == [(b"Caf\xe9", 0.05, 0.15)]


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv", "out.webm"])
def test_closed_captions_become_a_track(tmp_path, name):
    plain = ffmpeg("-f lavfi -i color=s=64x64:r=30:d=1 -bf 0 -threads 1", tmp_path / "plain.h264")
    pairs = iter([b"\x14\x20", b"\x14\x70", b"HE", b"LL", b"O!", b"\x14\x2f", *[b"\0\0"] * 24])

    def captioned(found):
        pair = bytes(byte | 128 * (byte.bit_count() % 2 == 0) for byte in next(pairs))
        return b"\0\0\1\x06\x04\x0e\xb5\x00\x31GA94\x03\x41\xff\xfc" + pair + b"\xff\x80" + found[0]

    (path := tmp_path / "in.h264").write_bytes(
        re.sub(b"\0\0\1[\x41\x65]", captioned, plain.read_bytes())
    )
    [(text, start, length)] = lines_of(convert(path, name))
    assert b"HELLO!" in text and (start, start + length) == pytest.approx((5 / 30, 1), abs=0.002)


@pytest.mark.skipif(
    os.uname().sysname != "Linux" if os.name == "posix" else True, reason="names are Unicode"
)
def test_a_name_and_a_title_that_are_not_utf_8(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    path = ffmpeg(f"{MOVING} -metadata title={name}", tmp_path / f"{name}.mkv")
    assert b"caf\xe9" in convert(path, f"{name}2.mkv", "--quiet").read_bytes()


def test_a_source_that_is_replaced_mid_run_is_detected(tmp_path, monkeypatch, capfd):
    path, render = ffmpeg(MOVING, tmp_path / "in.mp4"), Renderer.render

    def replacing(self, n, chunk):
        if n == 3:
            ffmpeg(f"{MOVING} -crf 40", tmp_path / "other.mp4").replace(path)
        return render(self, n, chunk)

    monkeypatch.setattr(Renderer, "render", replacing)
    assert main(["interpolate", str(path), str(tmp_path / "out.mp4"), "--factor=1"]) == 1
    assert "was changed" in capfd.readouterr().err and not list(tmp_path.glob("out*"))


def test_a_file_that_is_not_as_planned_does_not_take_its_name(tmp_path, monkeypatch, capfd):
    path, copy = (
        ffmpeg(f"{MOVING} -f lavfi -i sine=d=1", tmp_path / "in.mp4"),
        sound.CopiedAudio.convert,
    )
    monkeypatch.setattr(
        sound.CopiedAudio, "convert", lambda self, x: copy(self, x) if self._count < 9 else ()
    )
    assert main(["interpolate", str(path), str(tmp_path / "out.mp4"), "--factor=1"]) == 1
    assert "not as planned" in capfd.readouterr().err and not (tmp_path / "out.mp4").exists()


@pytest.mark.parametrize("kind", ["mp4", "mkv", "ts", "avi"])
def test_probing_yields_the_files_digest(tmp_path, monkeypatch, kind):
    path = ffmpeg("-f lavfi -i testsrc2=s=640x480:d=2 -q:v 1 -crf 1", tmp_path / f"in.{kind}")
    wanted = files.hashlib.sha256(path.read_bytes()).digest()
    monkeypatch.setattr(files, "_FAR", 1000)
    with files.read_through(path) as container:
        assert sum(1 for _ in container.demux()) > 50
    monkeypatch.delattr(files.hashlib, "file_digest")
    assert files.digest_of(path) == wanted


@pytest.mark.parametrize("kind", ["ts", "flv", "mxf", "wmv", "ogv"])
@pytest.mark.parametrize("cut", [False, True])
def test_frames_lost_to_damage_are_told_of(tmp_path, capfd, kind, cut):
    path = ffmpeg(
        "-f lavfi -i testsrc2=s=160x96:d=1 -f lavfi -i sine=d=1:r=48000", tmp_path / f"in.{kind}"
    )
    whole = path.read_bytes()
    half, hole = len(whole) // 2, len(whole) // 12
    path.write_bytes(whole[:half] + (bytes(hole) + whole[half + hole :]) * (not cut))
    main(["interpolate", str(path), str(tmp_path / "out.mkv"), "--factor=1", "--cuts=off"])
    told = re.search("damaged|missing|truncated", capfd.readouterr().err)
    assert told or (cut and kind == "ts") or len(pictures(tmp_path / "out.mkv")[0]) == 25


def test_a_second_picture_track_that_cannot_be_cut_is_named(tmp_path, capfd):
    path = ffmpeg(f"{MOVING} -map 0 -map 0", tmp_path / "in.mp4")
    assert len(ffprobe(convert(path, "out.mp4", "--start", 0.1))["streams"]) == 1
    assert "track 1 (video, h264) is left out" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("codec", "needs"), [("h264-qsv", "Quick Sync"), ("hevc-videotoolbox", "a Mac")]
)
def test_a_hardware_encoder_works_or_names_its_hardware(tmp_path, capfd, codec, needs):
    path, out = ffmpeg(MOVING, tmp_path / "in.mp4"), tmp_path / "out.mp4"
    status = main(["interpolate", str(path), str(out), "--factor=1", f"--codec={codec}"])
    assert needs in capfd.readouterr().err if status else len(pictures(out)[0]) == 6


@pytest.mark.parametrize(
    ("codec", "quality", "given", "options"),
    [
        ("hevc-nvenc", None, {}, {"rc": "constqp", "qp": "16"}),
        ("av1-nvenc", 20.5, {}, {"rc": "constqp", "qp": "102"}),
        ("h264-nvenc", None, {"qp": "18"}, {"rc": "constqp", "qp": "18"}),
        ("h264-nvenc", None, {"cq": "18"}, {"cq": "18"}),
        ("h264-nvenc", None, {"b": "20M"}, {"b": "20M"}),
        ("hevc-videotoolbox", None, {"b": "20M"}, {"b": "20M"}),
    ],
)
def test_a_hardware_encoder_is_given_one_rate_control(codec, quality, given, options):
    found = CODECS[codec].options_with(quality, given) | given
    assert {name: value for name, value in found.items() if name != "preset"} == options
