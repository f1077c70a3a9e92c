"""The commands `render` and `prepare`."""

import os
import sys

import numpy as np
import pytest
import vapoursynth as vs
from helpers import ROOT, clicks, decoded, ffmpeg, ffprobe, luma, planes, psnr, same

from vs_diffuseslide.cli import main
from vs_diffuseslide.engine import loading

pytestmark = pytest.mark.usefixtures("undoubled")
MOVING = "-f lavfi -i testsrc2=s=128x96:r=24:d=0.25"
BLANK = "core.std.BlankClip(None, 64, 48, vs.{}, 6, 24)"
GREY = BLANK.format("YUV420P8")


@pytest.fixture
def render(tmp_path, monkeypatch):
    def run(script, *arguments):
        text = f"import vapoursynth as vs\ncore = vs.core\n{script}\n"
        (tmp_path / "scripts/é.vpy").write_text(text, "utf-8-sig", newline="\r\n")
        before = os.getcwd(), dict(os.environ), sys.stdout  # noqa: PTH109
        status = main(["render", "scripts/é.vpy", *map(str, arguments)])
        assert before == (os.getcwd(), dict(os.environ), sys.stdout) and not vs.get_outputs()  # noqa: PTH109
        assert not [*tmp_path.glob("*.parts"), *tmp_path.glob("tmp*")]
        return status

    monkeypatch.chdir(tmp_path)
    (tmp_path / "scripts").mkdir()
    return run


def test_a_script_gets_its_arguments_and_keeps_its_sound_in_place(tmp_path, render, capfd):
    click = "-f lavfi -i \"aevalsrc='0.8*sin(12566*t)*between(t,0.1,0.102)':s=48000:d=0.25\""
    source = ffmpeg(f"{MOVING} {click} -c:v ffv1 -c:a flac", tmp_path / "scripts/a=b.mkv")
    script = """from vs_diffuseslide import interpolate
assert __name__ == "__vapoursynth__"
interpolate(core.bs.VideoSource(source, cachemode=0), times).set_output()
core.bs.AudioSource(source, cachemode=0).set_output(1)"""
    assert render(script, "out.mp4", "--arg", "source=a=b.mkv", "--arg", "times=2") == 0
    out = tmp_path / "out.mp4"
    assert (len(decoded(out)), decoded(out).fps) == (12, 48)
    assert psnr(luma(decoded(out), 4), luma(decoded(source), 2)) > 35
    assert clicks(out) == pytest.approx([0.1], abs=0.002)
    assert capfd.readouterr().err.startswith("vs-diffuseslide: mivid, standard, on ")


@pytest.mark.parametrize("codec", ["pcm_s16le", "pcm_s24le", "pcm_s32le", "pcm_f32le"])
def test_every_audio_output_is_a_track_with_its_own_samples_and_speakers(tmp_path, render, codec):
    noise = "-f lavfi -i anoisesrc=d=0.25:r=44100 -af 'pan=5.1|c0=c0|c3=0.5*c0'"
    wav = ffmpeg(f"{noise} -c:a {codec}", tmp_path / "scripts/in.wav")
    sounds = """core.bs.AudioSource('in.wav', cachemode=0).set_output(3)
core.std.BlankAudio(length=9000).set_output(4)"""
    assert render(f"{GREY}.set_output()\n{sounds}", "out.mov") == 0
    _, first, second = ffprobe(tmp_path / "out.mov")["streams"]
    assert (first["codec_name"], first["channel_layout"], second["channels"]) == (codec, "5.1", 2)
    given, made = (
        ffmpeg(f"-i {x} -map 0:a:0 -f f64le", x.with_suffix(".raw")).read_bytes()
        for x in (wav, tmp_path / "out.mov")
    )
    assert given == made


def test_y4m_on_stdout_is_whole_whatever_the_script_prints(tmp_path, render, capfdbinary):
    script = f"""print("building")
clip = {GREY}.text.FrameNum()
clip.std.ModifyFrame(clip, lambda n, f: print(n) or f).set_output()
core.std.BlankAudio().set_output(1)"""
    assert render(script, "-") == 0
    printed = capfdbinary.readouterr()
    (tmp_path / "out.y4m").write_bytes(printed.out)
    assert same(
        decoded(tmp_path / "out.y4m"), 5, eval(GREY, {"vs": vs, "core": vs.core}).text.FrameNum(), 5
    )
    assert b"building" in printed.err and b"sound is left out" in printed.err


def test_colour_pixel_shape_and_hdr10_come_from_the_frames(tmp_path, render):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    tags = "-vf setsar=4/3 -colorspace bt2020nc -color_primaries bt2020 -color_trc smpte2084"
    params = f"-x265-params 'log-level=none:master-display={display}:max-cll=900,300'"
    source = ffmpeg(
        f"{MOVING} {tags} -pix_fmt yuv420p10le -c:v libx265 {params}", tmp_path / "in.mp4"
    )
    assert render("core.bs.VideoSource('../in.mp4', cachemode=0).set_output()", "out.mp4") == 0
    given, made = (dict(decoded(x).get_frame(0).props) for x in (source, tmp_path / "out.mp4"))
    assert made == given and "ContentLightLevelMax" in made


@pytest.mark.parametrize("form", ["RGBH", "RGB30", "YUV444PS", "GRAYS"])
def test_any_format_keeps_its_level_and_its_alpha(tmp_path, render, form):
    script = f"""clip = core.std.BlankClip(None, 64, 48, vs.RGB24, 2, 24, color=[100] * 3)
clip = clip.resize.Point(format=vs.{form}, matrix=None if "RGB" in "{form}" else 1)
alpha = core.std.BlankClip(clip, format=vs.GRAY8, color=51).std.SetFrameProps(_Range=1)
clip.set_output(alpha=alpha.resize.Point(format=clip.format.replace(color_family=vs.GRAY)))"""
    assert render(script, "%d.png") == 0
    raw = ffmpeg(f"-i {tmp_path}/1.png -pix_fmt rgba -f rawvideo", tmp_path / "raw")
    assert np.abs(np.fromfile(raw, np.uint8).reshape(-1, 4) - [100, 100, 100, 51]).max() <= 1


def test_another_output_and_a_part_of_it(tmp_path, render):
    script = f"{GREY}.set_output()\n{GREY}.std.Invert().set_output(2)"
    assert render(script, "out.mkv", "--output-index=2", "--start=00:00:00:02") == 0
    made = decoded(tmp_path / "out.mkv")
    assert len(made) == 4 and planes(made, 0)[0].min() > 230


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("pass", "no video output 0: end it with clip.set_output()"),
        ("clip.set_output()", "é.vpy, line 3: NameError: name 'clip'"),
        ("def", "SyntaxError"),
        ("raise SystemExit", "line 3: SystemExit"),
        ("core.bs.VideoSource('absent.mkv')", "absent.mkv"),
        (f"{GREY}.std.SetFieldBased(2).set_output()", "interlaced"),
        (f"({GREY} + {GREY}.std.AssumeFPS(fpsnum=30)).set_output()", "no constant rate"),
        (f"{GREY}.std.FrameEval(lambda n: [{GREY}][n // 5]).set_output()", "IndexError"),
        ("core.bs.VideoSource('../old.mkv', cachemode=0).set_output()", "is the input"),
        ("core.bs.VideoSource(source, cachemode=0).set_output()", "is the input"),
    ],
)
def test_a_script_that_fails_names_the_cause_and_leaves_the_old_file(
    tmp_path, render, capfd, script, cause
):
    before = ffmpeg(MOVING, tmp_path / "old.mkv").read_bytes()
    named = [f"--arg=source={tmp_path / 'old.mkv'}"] * ("source" in script)
    assert render(script, "old.mkv", "--overwrite", *named) == 1
    [line] = capfd.readouterr().err.splitlines()
    assert cause in line and (tmp_path / "old.mkv").read_bytes() == before


@pytest.mark.exported
def test_a_prepared_format_needs_no_export(tmp_path, monkeypatch, capfd):
    still = ffmpeg(f"-i {ROOT}/examples/sample.mp4 -vf loop=3:1 -t 0.2 -qp 0", tmp_path / "in.mp4")
    loading._tuned.cache_clear()
    assert main(["prepare", str(still), "--device=cpu"]) == 0
    assert capfd.readouterr().err.endswith("Prepared preset standard for 320x180, 8-bit 4:2:0\n")
    loading._tuned.cache_clear()
    monkeypatch.setitem(sys.modules, "vs_diffuseslide.runtime.conversion", None)
    assert (
        main(["interpolate", str(still), str(tmp_path / "out.mp4"), "--fps=60", "--device=cpu"])
        == 0
    )
