"""Repairs that put missing frames back, and faults that lie close together."""

import json
from fractions import Fraction
from itertools import accumulate

import pytest
import vapoursynth as vs
from helpers import TEXTURE, decoded, drawn, ffmpeg, luma, offset_of, pan, planes, same, terrain
from PIL import Image

from vs_diffuseslide import interpolate, repair, retime
from vs_diffuseslide.cli import main
from vs_diffuseslide.filters.arrays import clip_of
from vs_diffuseslide.filters.faults import faults_of
from vs_diffuseslide.filters.timelines import for_repair
from vs_diffuseslide.media.read.source import open_video
from vs_diffuseslide.timeline.gaps import Gaps

pytestmark = pytest.mark.usefixtures("coarse")
PAN = f'-f lavfi -i "color=s=400x96:r=25:d=1,{TEXTURE},crop=128:96:2*n:0"'
KEPT = [n for n in range(25) if n not in (6, 15, 16)]


@pytest.fixture
def gappy(tmp_path):
    select = "select='not(eq(n,6)+between(n,15,16))'"
    return ffmpeg(f'{PAN} -vf "{select}" -fps_mode passthrough -c:v ffv1', tmp_path / "in.mkv")


def origins(clip):
    return [frame.props["DiffuseSlideOrigin"] for frame in clip.frames()]


@pytest.mark.parametrize(
    ("slots", "dropped"),
    [
        ([1] * 9 + [2] + [1] * 9 + [3, 1], {9: 1, 19: 2}),
        ([1] * 20 + [3], {}),
        ([1] * 9 + [50] + [1] * 9, {}),
        ([1, 1, 2] * 8, {}),
        ([1] * 20 + [2] * 4 + [1] * 20, {}),
        ([2] * 9 + [1, 4] + [2] * 9, {}),
    ],
    ids=["drops", "a long last frame", "a pause", "uneven", "a slower part", "a faster part"],
)
def test_only_a_steady_rate_has_dropped_frames(slots, dropped):
    assert Gaps([Fraction(n, 25) for n in accumulate(slots, initial=0)]).dropped == dropped


def test_the_command_puts_dropped_frames_back(gappy, capfd):
    out = gappy.with_name("out.mkv")
    assert main(["repair", str(gappy), str(out), "--frames=auto", "--leave=13"]) == 0
    said = capfd.readouterr().err
    assert "25 frames at 25 fps, ffv1, rebuilt: 6, 15, 16" in said
    assert "about 3 of its frames are missing, first after 0.20 s\n" in said
    assert "the repair puts back 3 of its missing frames" in said
    made, source = decoded(out), decoded(gappy)
    assert all(same(made, n, source, k) for k, n in enumerate(KEPT))
    assert offset_of(luma(made, 6), 12) == pytest.approx(12, abs=0.5)
    assert same(made, 15, source, 13) and same(made, 16, source, 13)


def test_a_script_finds_them_by_their_durations(gappy):
    out = repair(decoded(gappy), "auto", cut_list=[14], draft="linear")
    assert out.fps == 25 and {f.props["_DurationDen"] for f in out.frames()} == {25}
    assert {n: x for n, x in enumerate(origins(out)) if x != "source"} == {
        6: "new",
        15: "held",
        16: "held",
    }


@pytest.mark.parametrize(("label", "frame"), [(6, 5), (16, 14)])
def test_timecode_names_one_frame_in_a_file_in_keys_and_in_fixes(gappy, label, frame):
    """Frame 6 was dropped, so its timecode is a tie between its neighbours."""
    timecode, clip = f"00:00:00:{label:02}", decoded(gappy)
    cheap = {"timestamps": "durations", "draft": "linear", "cuts": "off"}
    assert open_video(gappy).frame_at(timecode) == frame
    assert same(retime(clip, keys=[(timecode, 0)], **cheap), 0, clip, frame)
    out = interpolate(clip, 2, fixes={"range": [{"frames": timecode, "mode": "hold"}]}, **cheap)
    assert same(out, 2 * frame + 1, clip, frame)


def test_fixes_count_the_sources_frames_when_dropped_ones_are_put_back(gappy):
    """Source frames 5, 13 and 19 become output frames 5, 14 and 22."""
    Image.new("RGB", (128, 96), "white").save(gappy.with_name("white.png"))
    (fixes := gappy.with_name("fixes.toml")).write_text(
        """[[guide]]\nat = 5.5\npicture = "white.png"
        [[range]]\nframes = "00:00:00:14-00:00:00:17"\nmode = "blend"
        [[region]]\nframes = 19\nbox = [0, 0, 64, 96]"""
    )
    out = gappy.with_name("out.mkv")
    assert main(["repair", str(gappy), str(out), "--frames=auto", f"--fixes={fixes}"]) == 0
    made, source = decoded(out), decoded(gappy)
    assert [n for k, n in enumerate(KEPT) if not same(made, n, source, k)] == [22]
    assert len(made) == 25 and (luma(made, 6) == 235).all()
    for n, t in ((15, 1 / 3), (16, 2 / 3)):
        assert abs(luma(made, n) - (1 - t) * luma(source, 13) - t * luma(source, 14)).max() < 1
    assert (luma(made, 22) == luma(source, 19))[:, 64:].all()
    assert offset_of(luma(made, 22)[:, :64], 44) == pytest.approx(44, abs=0.5)


def test_faults_and_masks_keep_the_sources_numbers():
    true, times = pan(2, 25), [Fraction(n, 24) for n in KEPT]
    clip = clip_of(true[:22], lambda n: [planes(true, KEPT[n])[0] * (n != 9)])
    timeline = for_repair(clip, "auto", times)
    assert [timeline.output_of(n) for n in range(22)] == KEPT
    assert [n for n in range(25) if n in timeline.damaged] == [6, 10, 15, 16]
    mask = clip_of(clip.std.BlankClip(format=vs.GRAY8), lambda n: [255 * (n == 13)])
    out = repair(clip, "auto", timestamps=times, protect=mask)
    assert (luma(out, 15) == luma(clip, 13)).all() and (luma(out, 6) != luma(clip, 5)).any()
    listed = for_repair(clip, [3], times)
    assert listed.length == 22 and listed.output_of(20) == 20


@pytest.mark.parametrize("frames", ["auto", "1002"])
def test_a_missing_picture_is_filled(tmp_path, capfd, frames):
    pictures = str(ffmpeg(f"{PAN} -frames:v 5 -start_number 1001", tmp_path / "in%d.png"))
    (tmp_path / "in1003.png").unlink()
    assert main(["inspect", pictures, "--source-fps=25", "--json"]) == 0
    assert [x["frame"] for x in json.loads(capfd.readouterr().out)["dropped_frames"]] == [1003]
    out = str(tmp_path / "out%d.png")
    assert main(["repair", pictures, out, "--source-fps=25", "--frames", frames]) == 0
    assert sorted(x.name for x in tmp_path.glob("out*")) == [f"out100{n}.png" for n in range(1, 6)]
    assert same(decoded(tmp_path / "out1004.png"), 0, decoded(tmp_path / "in1004.png"), 0)
    grey = (luma(decoded(tmp_path / "out1003.png"), 0) * 219 / 255) + 16
    assert offset_of(grey, 4) == pytest.approx(4, abs=0.5)


@pytest.mark.parametrize(
    "faults",
    [
        {5: "black", 11: "grey", 17: "black"},
        {5: "black", 11: "green", 17: "flash"},
        {5: "green", 11: "green", 17: "green"},
    ],
)
def test_faults_do_not_hide_one_another(faults):
    true = drawn(lambda x, y, n: terrain(x + n, y), 24, (256, 144))

    def spoiled(n):
        y, u, v = planes(true, n)
        if faults.get(n) in ("black", "flash"):
            y[:] = 16 if faults[n] == "black" else 235
        elif faults.get(n) == "grey":
            y[40:72, 40:120] = 235
        elif n in faults:
            y[40:72, 40:120], u[20:36, 20:60], v[20:36, 20:60] = 81, 91, 81
        return y, u, v

    assert faults_of(clip_of(true, spoiled)).bad.keys() == faults.keys()
