"""MXF and GIF as outputs, read back by ffprobe and Pillow."""

import errno
import json
from fractions import Fraction
from itertools import count
from unittest import mock

import av
import numpy as np
import pytest
from helpers import clicks, convert, ffmpeg, ffprobe, heard, pictures, psnr, refusal, renders
from PIL import Image, ImageSequence

from vs_diffuseslide.cli import main
from vs_diffuseslide.engine.renderer import Renderer
from vs_diffuseslide.jobs.segments import render, store

pytestmark = pytest.mark.usefixtures("undoubled")
FAST = "--preset=fast"


def picture(rate=25, seconds=0.4, size="256x120"):
    waves = "geq='128+70*sin((X+2*N)/9)*cos(Y/13)':'128+30*sin(X/11)':'128+30*cos(Y/7)'"
    return f'-f lavfi -i "color=s={size}:r={rate}:d={seconds},format=yuv420p,{waves}"'


def click(at, seconds, rate=48_000):
    sound = f"aevalsrc='between(t,{at},{at}+0.005)*sin(t*9000)':s={rate}:d={seconds}"
    return f'-f lavfi -i "{sound}"'


def shown(path):
    """A GIF's frames as RGBA, and their delays in milliseconds."""
    with Image.open(path) as gif:
        frames = [
            (np.array(x.convert("RGBA")), x.info["duration"]) for x in ImageSequence.Iterator(gif)
        ]
    return np.array([frame for frame, _ in frames]), [delay for _, delay in frames]


def rotated(source):
    turned = source.with_name("turned.mov")
    with av.open(source) as old, av.open(turned, "w") as new:
        stream = new.add_stream_from_template(old.streams[0])
        stream.set_display_rotation(90)
        for packet in (x for x in old.demux() if x.size):
            packet.stream = stream
            new.mux(packet)
    return turned


@pytest.fixture
def short_segments(monkeypatch):
    """Four frames in each."""
    clock = count(0, 3)
    monkeypatch.setattr(render, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))


@pytest.mark.parametrize(
    ("made", "flags", "codec", "pix_fmt"),
    [
        (picture(), [], "dnxhd", "yuv422p"),
        (f"{picture()} -pix_fmt yuv420p10le", [], "dnxhd", "yuv422p10le"),
        (f"{picture()} -vf format=yuv444p,scale=257:121", [], "dnxhd", "yuv444p10le"),
        (picture(), ["--codec", "prores"], "prores", "yuv422p10le"),
        (f"{picture()} -colorspace bt2020nc", [], "prores", "yuv422p10le"),
        (picture(size="64x48"), [], "prores", "yuv422p10le"),
        (f"{picture()} -vf format=yuva444p,lut=a=99", [], "prores", "yuva444p12le"),
    ],
)
def test_mxf_codecs(tmp_path, made, flags, codec, pix_fmt):
    source = ffmpeg(f"{made} -c:v ffv1", tmp_path / "in.mkv")
    out = convert(source, "out.mxf", *flags)
    (old,), (new,) = ffprobe(source)["streams"], ffprobe(out)["streams"]
    assert (new["codec_name"], new["pix_fmt"], new["nb_read_packets"]) == (codec, pix_fmt, "10")
    assert (new["width"], new["height"]) == (old["width"], old["height"])
    assert psnr(pictures(out, "rgb24")[1], pictures(source, "rgb24")[1]) > 35


@pytest.mark.parametrize(
    ("name", "matrix", "said"),
    [
        ("o.mov", "smpte170m", "BT.601"),
        ("o.mov", "bt2020nc", "BT.2020"),
        ("o.mxf", "bt470bg", "BT.601"),
    ],
)
def test_dnxhr_keeps_the_colours_of_another_matrix(tmp_path, capfd, name, matrix, said):
    green = "color=s=256x120:d=0.08,format=gbrp,geq=r=40:g=200:b=60"
    scale = f"scale=out_color_matrix={matrix},format=yuv422p -colorspace {matrix}"
    source = ffmpeg(f"-f lavfi -i {green} -vf {scale} -c:v ffv1", tmp_path / "in.mkv")
    made = pictures(convert(source, name, "--codec=dnxhr"), "rgb24")[1]
    assert made.mean((0, 1, 2)) == pytest.approx([40, 200, 60], abs=3)
    assert f"from the {said} matrix to BT.709" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("version", "matrix", "again"), [(3, "smpte170m", 2), (3, "bt709", 0), (4, "smpte170m", 0)]
)
def test_unfinished_dnxhr_with_wrong_colours_is_rendered_again(tmp_path, version, matrix, again):
    how = f"-f lavfi -i color=s=256x120:d=0.08 -colorspace {matrix} -c:v ffv1"
    source, record = ffmpeg(how, tmp_path / "in.mkv"), tmp_path / "out.mov.parts/job.json"
    line = ["interpolate", str(source), str(tmp_path / "out.mov"), "--factor=1", "--codec=dnxhr"]
    with mock.patch("vs_diffuseslide.jobs.run.assemble", side_effect=OSError):
        assert main(line) == 1
    kept = json.loads(record.read_text())
    record.write_text(json.dumps(store._record(kept["job"], kept["model"], {}, version)))
    with renders() as asked:
        assert main(line) == 0
    assert len(asked) == again


@pytest.mark.parametrize("codec", ["dnxhr", "prores"])
def test_mxf_keeps_pixel_shape_colour_and_reel(tmp_path, codec):
    tags = "-colorspace bt709 -color_primaries bt709 -color_trc bt709 -metadata:s:v reel_name=A7"
    source = ffmpeg(f"{picture()} -vf setsar=4/3 {tags} -timecode 1:00:00:00", tmp_path / "in.mov")
    (video,) = ffprobe(convert(source, "out.mxf", "--codec", codec))["streams"]
    assert (video["sample_aspect_ratio"], video["tags"]["reel_name"]) == ("4:3", "A7")
    assert {video[f"color_{x}"] for x in ("space", "primaries", "transfer")} == {"bt709"}


@pytest.mark.parametrize(
    ("flags", "label", "frames", "heard_at"),
    [
        ([], "00:00:59;56", 12, 0.15),
        (["--start", "0.1"], "00:01:00;06", 6, 0.15 - 0.1001),
    ],
)
def test_mxf_drop_frame_in_segments(tmp_path, short_segments, flags, label, frames, heard_at):
    made = f"{picture('30000/1001', 0.2)} {click(0.15, 0.2)} -timecode '00:00:59;28'"
    source = ffmpeg(f"{made} -c:a pcm_s16le", tmp_path / "in.mov")
    out = convert(source, "out.mxf", "--factor", 2, FAST, *flags)
    found = ffprobe(out)
    video, sound = found["streams"]
    assert found["format"]["tags"]["timecode"] == label
    assert (video["r_frame_rate"], int(video["nb_read_packets"])) == ("60000/1001", frames)
    assert (sound["codec_name"], sound["sample_rate"]) == ("pcm_s24le", "48000")
    assert clicks(out) == pytest.approx([heard_at], abs=0.001)


@pytest.mark.parametrize(("speed", "frames", "heard_at"), [("0.5", 10, 0.1), ("-1", 5, 0.145)])
def test_mxf_retimed(tmp_path, speed, frames, heard_at):
    made = f"{picture(seconds=0.2)} {click(0.05, 0.2)} -map 0 -map 1 -map 1 -c:a pcm_s16le"
    flags = "--speed", speed, "--sound", "varispeed", FAST
    out = convert(ffmpeg(made, tmp_path / "in.mov"), "out.mxf", *flags, command="retime")
    assert [int(x["nb_read_packets"]) for x in ffprobe(out)["streams"]] == [frames] * 3
    assert clicks(out, 1) == pytest.approx([heard_at], abs=0.002)


def test_mxf_sound_is_padded_or_cut_to_the_picture(tmp_path, capfd):
    late, early = f"-itsoffset 0.2 {click(0.05, 0.1, 44_100)}", click(0.3, 0.9)
    made = f"-itsoffset 0.08 {picture()} {late} {early} {click(0.1, 0.2)}"
    maps = "-map 0 -map 1 -map 2 -map 3 -ac:a:2 6 -c:a flac -c:v ffv1 -vsync passthrough"
    out = convert(ffmpeg(f"{made} {maps}", tmp_path / "in.mkv"), "out.mxf")
    streams = ffprobe(out)["streams"]
    assert [x["nb_read_packets"] for x in streams] == ["10"] * 4 and streams[3]["channels"] == 6
    for track, time in enumerate([0.17, 0.22, 0.02]):
        assert clicks(out, track) == pytest.approx([time], abs=0.002)
        assert len(heard(out, track)[1]) == 19_200
    said = capfd.readouterr().err
    assert "(mono, 48000 Hz)" in said and "(6 channels, 48000 Hz)" in said
    assert said.count("is cut to begin and end with the picture") == 2


def test_mxf_keeps_24_bit_sound_exactly(tmp_path, capfd):
    made = f"{picture()} -f lavfi -i anoisesrc=d=0.4 -c:a pcm_s24le -c:v dnxhd -profile:v dnxhr_lb"
    source = ffmpeg(f"{made} -pix_fmt yuv422p", tmp_path / "in.mxf")
    out = convert(source, "out.mxf", "--audio-codec", "copy")
    assert np.array_equal(heard(out)[1], heard(source)[1])
    assert ffprobe(out)["streams"][0]["profile"] == "DNXHR LB"
    assert " is " not in capfd.readouterr().err


@pytest.mark.parametrize("name", ["out.mxf", "out.gif"])
def test_what_has_no_place_is_named(tmp_path, capfd, name):
    (text := tmp_path / "text.srt").write_text("1\n00:00:00,000 --> 00:00:00,300\nHello\n")
    chapter = "[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=3\n"
    (tags := tmp_path / "tags.txt").write_text(f";FFMETADATA1\ntitle=Wing\n{chapter}")
    made = f"{picture()} {click(0.1, 0.4)} -i {text} -i {tags} -map_metadata 3"
    convert(ffmpeg(f"{made} -map 0 -map 0 -map 1 -map 2", tmp_path / "in.mkv"), name)
    lost = "\n".join(x for x in capfd.readouterr().err.splitlines() if "is left out" in x)
    assert all(x in lost for x in ("subtitle", "chapter list", "tag", "(video, "))
    assert ("track 2" in lost) == (name == "out.gif")


@pytest.mark.parametrize(
    ("name", "size"), [("out.mxf", "256x256"), ("out.mxf", "256x120"), ("out.gif", "64x48")]
)
def test_rotation_is_applied(tmp_path, capfd, name, size):
    source = ffmpeg(picture(size=size, seconds=0.08), tmp_path / "in.mov")
    out = convert(rotated(source), name)
    upright = np.rot90(pictures(source, "rgb24")[1], axes=(1, 2))
    assert psnr(pictures(out, "rgb24")[1], upright) > 32
    said = capfd.readouterr().err
    assert "upright" in said and "rotation is left out" not in said


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("out.mxf", "--factor=1/2", "cannot hold 12.5 fps"),
        ("out.mxf", "--codec=dnxhr", "at least 256x120"),
        ("out.mxf", "--codec=h264", "codec for a .mxf file"),
        ("out.mxf", "--audio-codec=aac", "only PCM"),
        ("out.mxf", "--audio-codec=copy", "has to be encoded again"),
        ("out.gif", "--factor=12/5", "--fps 50 or less"),
        ("out.gif", "--encoder-options=crf=3", "gif has no option 'crf'"),
        ("out.gif", "--encoder-options=dither=fine", "these options"),
        ("out.gif", "--encoder-options=loop=often", "these options"),
    ],
)
def test_refusals_come_before_rendering(tmp_path, capfd, name, flags, cause):
    source = ffmpeg(f"{picture(size='64x48')} {click(0.1, 0.4)}", tmp_path / "in.mp4")
    assert cause in refusal(capfd, source, name, flags)
    assert list(tmp_path.iterdir()) == [source]


def test_gif_refuses_a_delay_that_it_cannot_count(tmp_path, capfd):
    source = ffmpeg(picture(1, 2, "64x48"), tmp_path / "in.mp4")
    assert "655 s" in refusal(capfd, source, "out.gif", "--factor=1/700")


def test_a_variable_rate(tmp_path, capfd):
    made = f"{picture(size='64x48')} -vf \"select='not(between(n,3,4)+eq(n,7))'\" -vsync vfr"
    source = ffmpeg(made, tmp_path / "in.mp4")
    assert "variable rate" in refusal(capfd, source, "out.mxf")
    assert shown(convert(source, "out.gif"))[1] == [40, 40, 120, 40, 80, 40, 40]


@pytest.mark.parametrize("rate", ["24", "30000/1001", "48", "50"])
def test_gif_delays_do_not_drift(tmp_path, short_segments, rate):
    out = convert(ffmpeg(picture(rate, 1, "64x48"), tmp_path / "in.mp4"), "out.gif")
    delays = shown(out)[1]
    ends = np.arange(1, len(delays) + 1) * 1000 / float(Fraction(rate))
    assert len(delays) == round(Fraction(rate)) and min(delays) >= 20
    assert np.abs(np.cumsum(delays) - ends).max() < 5.001
    with Image.open(out) as gif:
        assert gif.info["loop"] == 0


@pytest.mark.parametrize(
    ("matrix", "levels"), [("bt709", "tv"), ("bt709", "pc"), ("smpte170m", "tv")]
)
def test_gif_colours(tmp_path, matrix, levels):
    ramp = "color=s=96x64:d=0.08,format=gbrp,geq=r='150+X':g='20+Y':b='40+X/2'"
    rgb = ffmpeg(f'-f lavfi -i "{ramp}" -c:v png', tmp_path / "rgb.mov")
    scale = f"scale=out_color_matrix={matrix}:out_range={levels},format=yuv444p"
    made = f"-i {rgb} -vf {scale} -colorspace {matrix} -color_range {levels} -c:v ffv1"
    frames = shown(convert(ffmpeg(made, tmp_path / "in.mkv"), "out.gif"))[0]
    assert psnr(frames[..., :3], pictures(rgb, "rgb24")[1]) > 40


def test_gif_from_hdr_has_square_pixels_and_reference_white(tmp_path, capfd):
    white = "color=s=48x48:d=0.08,format=yuv420p10le,geq=573:512:512,setsar=2"  # 58% of PQ.
    tags = "-colorspace bt2020nc -color_primaries bt2020 -color_trc smpte2084"
    source = ffmpeg(f"-f lavfi -i {white} {tags} -c:v ffv1", tmp_path / "in.mkv")
    frames = shown(convert(source, "out.gif"))[0]
    assert frames.shape[1:3] == (48, 96) and np.abs(frames[..., :3] - 225.0).max() <= 1
    assert "from HDR to sRGB" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("transfer", "levels", "wanted"),
    [
        ("smpte2084", [450, 636, 723, 855], [136, 240, 249, 254]),  # 50, 400, 1000, 4000 cd/m².
        ("arib-std-b67", [502, 721, 830, 940], [137, 225, 241, 249]),  # 51, 203, 440, 1000.
    ],
)
def test_gif_keeps_hdr_highlights_apart(tmp_path, transfer, levels, wanted):
    bands = "+".join(f"{level}*eq(floor(X/16),{n})" for n, level in enumerate(levels))
    made = f"\"color=s=64x32:d=0.04,format=yuv444p10le,geq='{bands}':512:512\""
    tags = f"-colorspace bt2020nc -color_primaries bt2020 -color_trc {transfer}"
    source = ffmpeg(f"-f lavfi -i {made} {tags} -c:v ffv1", tmp_path / "in.mkv")
    row = shown(convert(source, "out.gif"))[0][0, 16, 8::16, :3]
    assert row == pytest.approx(np.transpose([wanted] * 3), abs=1.5)


def test_gif_keeps_the_hue_and_alpha_of_a_bright_hdr_colour(tmp_path):
    """1000, 250 and 62 cd/m², which would clip to yellow."""
    made = "color=s=32x32:d=0.04,format=gbrap16le,geq=r=49271:g=39488:b=30257:a='65535*lt(X,16)'"
    tags = "-color_primaries bt709 -color_trc smpte2084"
    source = ffmpeg(f'-f lavfi -i "{made}" {tags} -c:v ffv1', tmp_path / "in.mkv")
    left, right = shown(convert(source, "out.gif"))[0][0, 16, 8::16]
    assert left == pytest.approx([249, 134, 69, 255], abs=2) and right[3] == 0


def test_gif_transparency_leaves_no_trail(tmp_path, short_segments):
    """A bar moves. Frames 0 and 3 are opaque throughout, and frame 5 is clear."""
    alpha = "255*if(eq(N,0)+eq(N,3),1,between(X,8*N,8*N+15)*not(eq(N,5)))"
    made = f"{picture(size='96x48')} -vf \"format=gbrap,geq=r='r(X,Y)':g=90:b=9:a='{alpha}'\""
    source = ffmpeg(f"{made} -c:v png", tmp_path / "in.mov")
    out, wanted = convert(source, "out.gif"), pictures(source, "rgba")[1][..., 3]
    assert np.array_equal(shown(out)[0][..., 3], wanted)
    assert np.array_equal(pictures(out, "rgba")[1][..., 3], wanted)


@pytest.mark.parametrize("kind", ["mxf", "gif"])
def test_resuming_gives_the_same_frames(tmp_path, monkeypatch, short_segments, kind):
    source = ffmpeg(f"{picture(seconds=0.6)} {click(0.1, 0.6)}", tmp_path / "in.mov")
    whole, real = convert(source, f"whole.{kind}"), Renderer.render

    def filling(self, n, chunk):
        if n == 11:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(self, n, chunk)

    out = tmp_path / f"out.{kind}"
    with monkeypatch.context() as patch:
        patch.setattr(Renderer, "render", filling)
        assert main(["interpolate", str(source), str(out), "--factor=1", "--cuts=off"]) == 1
    with renders() as rendered:
        convert(source, out.name)
    assert min(rendered) == 8
    for one, other in zip(pictures(out, "rgb24"), pictures(whole, "rgb24"), strict=True):
        assert np.array_equal(one, other)


def test_in_a_folder_mxf_and_gif_become_mkv(tmp_path):
    (folder := tmp_path / "in").mkdir()
    ffmpeg(picture(seconds=0.08), folder / "a.mxf")
    ffmpeg(picture(seconds=0.08, size="64x48"), folder / "b.gif")
    assert sorted(x.name for x in convert(folder, "out").glob("[ab].*")) == ["a.mkv", "b.mkv"]
