"""Motion blur, freezes and reverses, finding bad frames, and drawn animation."""

import json
from fractions import Fraction

import numpy as np
import pytest
import vapoursynth as vs
from helpers import (
    TEXTURE,
    clicks,
    convert,
    decoded,
    drawn,
    ffmpeg,
    ffprobe,
    heard,
    luma,
    offset_of,
    pan,
    planes,
    psnr,
    same,
    terrain,
    texture,
)

from vs_diffuseslide import interpolate, interpolate_frames, repair, retime
from vs_diffuseslide.cli import main
from vs_diffuseslide.filters.arrays import clip_of
from vs_diffuseslide.timeline.timecode import parse_time

PAN = f'-f lavfi -i "color=s=400x96:r=25:d=1,{TEXTURE},crop=128:96:2*n:0"'


def true_blur(picture, n, length, size=(192, 96)):
    y, x = np.mgrid[: size[1], : size[0]]
    times = n + (np.arange(48) + 0.5 - 24) / 48 * length
    return 16 + 219 * np.mean([((picture(x, y, t) - 16) / 219) ** 2.2 for t in times], 0) ** (
        1 / 2.2
    )


@pytest.mark.parametrize(
    ("job", "step"),
    [
        (lambda clip: retime(clip, 1, shutter=180), 1),
        (lambda clip: retime(clip, 4, shutter=180), 4),
        (lambda clip: interpolate(clip, fps=24, shutter=180), 2.5),
    ],
)
def test_a_shutter_gives_the_true_blur(job, step, undoubled):
    def picture(x, y, n):
        return terrain(x + 12 * n, y)

    made, true = (
        luma(job(drawn(picture, 13, (192, 96), 60)), 2),
        true_blur(picture, 2 * step, step / 2),
    )
    print(f"{psnr(made[:, 24:-24], true[:, 24:-24]):.1f} dB")
    assert psnr(made[:, 24:-24], true[:, 24:-24]) > 38


@pytest.mark.parametrize("transfer", [1, 8, 16, 18])
def test_blur_leaves_what_is_still_exact_and_stops_at_a_cut(transfer, undoubled):
    def picture(x, y, n):
        return np.where(y < 40, terrain(x, y), texture(x + 6 * n, y)) if n < 3 else 0 * x + 235

    clip = drawn(picture, 6).std.SetFrameProps(_Transfer=transfer)
    out = retime(clip, 1, shutter=360, cut_list=[3])
    assert np.array_equal(luma(out, 2)[:24], luma(clip, 2)[:24]) and same(out, 3, clip, 3)
    assert 0.5 < np.abs(luma(out, 1) - luma(clip, 1))[48:].mean() < 12


def test_a_fast_thing_in_a_large_frame_leaves_an_even_streak():
    def picture(x, y, n):
        u, v = x - 300 - 60 * n, y - 500
        thing = np.where(abs(u) < 2, 235, 30)
        return np.where((abs(u) < 90) & (abs(v) < 60), thing, terrain(x / 3, y / 3))

    made = luma(retime(drawn(picture, 5, (1920, 1080)), 1, shutter=180, preset="fast"), 2)
    streak = made[470:530, 409:432].mean(0)
    assert streak.min() > 60 and np.ptp(streak) < 25


def test_blur_does_not_bleed_out_of_bars():
    def picture(x, y, n):
        return np.where(y < 16, 16, 160 + terrain(x, y + 9 * n) / 4)

    clip = drawn(picture, 5)
    made = luma(retime(clip, 1, shutter=360), 2)
    assert (made[:16] == 16).all() and made[16:].min() >= luma(clip, 2)[16:].min() - 2


def test_blur_on_arrays(undoubled):
    frames = [np.stack([luma(pan(8, 4), n)] * 3, 2).astype(np.uint8) for n in range(4)]
    made = list(interpolate_frames(frames, 1, shutter=360))[1]
    assert (
        np.abs(np.diff(made * 1.0, axis=1)).mean()
        < 0.95 * np.abs(np.diff(frames[1] * 1.0, axis=1)).mean()
    )


def test_reverse_is_the_source_backwards():
    out = retime(clip := pan(3, 9), -1)
    assert len(out) == 9 and all(same(out, n, clip, 8 - n) for n in range(9))
    slow = retime(clip, "-1/2")
    assert len(slow) == 18 and offset_of(luma(slow, 3), 19.5) == pytest.approx(19.5, abs=0.2)


def test_a_ramp_freezes_and_goes_back():
    clip = pan(2, 24)
    out = retime(clip, [("0:00.25", 1), ("00:00:00:12", 0, 0.5), (0.25, -1)])
    assert len(out) == 49 and all(same(out, n, clip, 12) for n in range(18, 31))
    assert same(out, 42, clip, 6) and same(out, 48, clip, 0)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"speed": 0}, "needs a time"),
        ({"speed": [(0, 1), (0.1, 0), (0.2, -1)]}, "fall while it goes back"),
        ({"speed": 1, "shutter": 400}, "0 to 360"),
        ({"speed": 200, "shutter": 180}, "limit is 64"),
    ],
)
def test_refusals(keywords, cause):
    with pytest.raises(vs.Error, match=cause):
        retime(pan(1, 9), **keywords)


def test_a_repair_takes_no_shutter():
    with pytest.raises(vs.Error, match="takes no shutter"):
        repair(pan(1, 9), [3], shutter=180)


def test_times():
    assert [parse_time(x) for x in (1.5, "90", "1:30.5", "1:00:00")] == [1.5, 90, 90.5, 3600]
    ntsc = Fraction(30000, 1001)
    assert parse_time("01:01:00:02", ntsc, "01:00:59;29") == 1 / ntsc
    with pytest.raises(ValueError, match="before the source's first frame"):
        parse_time("00:00:01:00", Fraction(25), "01:00:00:00")


@pytest.mark.parametrize("sound", ["stretch", "varispeed"])
def test_sound_goes_backwards_and_is_silent_in_a_freeze(tmp_path, sound):
    click = "-f lavfi -i \"aevalsrc='0.8*sin(12566*t)*between(t,0.2,0.202)':s=48000:d=1\""
    path = ffmpeg(f"{PAN} {click} -timecode 01:00:00:00 -c:a pcm_s16le", tmp_path / "in.mov")
    flags = ["--sound", sound, "--overwrite", "--draft", "linear", "--speed"]
    assert clicks(convert(path, "o.mov", *flags, -1, command="retime")) == pytest.approx(
        [0.798], abs=0.002
    )
    part = convert(path, "o.mov", *flags, -1, "--end", "01:00:00:10", command="retime")
    assert len(decoded(part)) == 10 and clicks(part) == pytest.approx([0.198], abs=0.002)
    frozen = convert(path, "o.mov", *flags, "0.12:1,0.12:0+0.4,0.12:1", command="retime")
    assert clicks(frozen) == pytest.approx([0.6], abs=0.002)
    assert len(heard(frozen)[0]) / 48000 == pytest.approx(1.4) == len(decoded(frozen)) / 25


def test_auto_rebuilds_only_the_bad_frames():
    true = pan(2, 30)

    def spoiled(n):
        frame = planes(true, n - (n == 5))
        frame[0][:] = 16 if n in (12, 13) else frame[0]
        frame[0][32:80, 16:64] = 200 if n == 21 else frame[0][32:80, 16:64]
        return frame

    out = repair(clip := clip_of(true, spoiled), "auto")
    assert [n for n in range(30) if not same(out, n, clip, n)] == [5, 12, 13, 21]
    assert min(psnr(luma(out, n)[:, 8:-8], luma(true, n)[:, 8:-8]) for n in (5, 12, 21)) > 35


@pytest.mark.parametrize(
    "picture",
    [
        lambda x, y, n: texture(x + 4 * (n // 2), y),
        lambda x, y, n: 16 + (texture(x + n, y) - 16) * min(abs(n - 10) / 8, 1),
        lambda x, y, n: terrain(x + 2 * n, y, n // 10),
        lambda x, y, n: (
            terrain(x + n, y) * (1 - np.exp(-((abs(x - 64 + 1j * (y - 48)) / 30) ** 4)) * (n == 9))
        ),
    ],
    ids=["on twos", "a dip to black", "a cut", "a bird at the lens"],
)
def test_auto_leaves_what_is_meant(picture):
    out = repair(drawn(picture, 20), "auto")
    assert {frame.props["DiffuseSlideOrigin"] for frame in out.frames()} == {"source"}


def test_inspect_lists_the_plan_and_the_faults_by_timecode(tmp_path, capfd, coarse):
    faults = "select='not(eq(n,18))',setpts=N/25/TB,drawbox=0:0:iw:ih:black:fill:enable='eq(n,8)'"
    path = ffmpeg(
        f'{PAN} -f lavfi -i sine=d=1 -vf "{faults}" -c:a ac3 -timecode 01:00:00:00',
        tmp_path / "in.mov",
    )
    assert main(["inspect", str(path), "--json", "--quiet"]) == 0
    printed = capfd.readouterr()
    found = json.loads(printed.out)
    assert printed.err == "" and found["cuts"] == []
    assert found["bad_frames"] == [
        {"frame": 8, "seconds": 0.32, "timecode": "01:00:00:08", "fault": "black"}
    ]
    assert [x["frame"] for x in found["dropped_frames"]] == [18]
    assert main(["inspect", str(path), "--to", "mkv"]) == 0
    assert "track 1 (audio, ac3) is kept" in capfd.readouterr().out
    convert(path, "out.mp4", "--frames", "auto", command="repair")
    assert "rebuilt: 8\n" in capfd.readouterr().err


def test_a_job_says_how_many_repeats_it_retimed(tmp_path, capfd):
    path = ffmpeg(
        f"{PAN} -vf 'trim=end_frame=10,shuffleframes=0 1 1 3 4' -c:v ffv1", tmp_path / "in.mkv"
    )
    assert ffprobe(convert(path, "out.mkv", "--factor", 2, "--duplicates", "retime"))["streams"]
    assert "2 repeated frames found" in capfd.readouterr().err


def drawing(x, y, pose):
    """A flat body with an outline, whose wing beats."""
    place = x - 160 + 1j * (y - 90)
    wing = (place - 10) * np.exp(0.9j * (pose % 3) + 0.5j)
    edge = np.minimum(abs(place) - 24, np.hypot((wing.real - 36) / 2.6, wing.imag) - 13)
    return edge < 0, np.where(edge < -3, 225, 20)


@pytest.mark.parametrize(("step", "hold"), [(6, 2), (4, 3), (0, 2)])
def test_drawings_stay_whole_while_the_pan_is_smooth(step, hold):
    def ground(x, y):
        return 50 + 0.55 * terrain(x, y, finest=10)

    def picture(x, y, n):
        covered, paint = drawing(x, y, int(n) // hold)
        return np.where(covered, paint, ground(x + step * n, y))

    out, (y, x) = (
        interpolate(drawn(picture, 9, (320, 180)), fps=60, duplicates="cel"),
        np.mgrid[:180, :320],
    )
    shares = []
    for n in range(18):
        made, time = luma(out, n), n / 2.5
        assert offset_of(made[:28], step * time, ground) == pytest.approx(step * time, abs=0.25)
        wrong, own = np.abs(made - picture(x, y, time)) > 60, drawing(x, y, int(time) // hold)[0]
        shares.append(wrong[:, :300].sum() / own.sum())
    # An outline may be a pixel out. Another pose, or a dissolve, gets a third of it wrong.
    assert np.mean(shares) < 0.05 and max(shares) < (0.11 if step > 4 else 0.05)


def test_bars_and_subtitles_stay_put_while_the_pan_carries_a_drawing():
    y, x = np.mgrid[:180, :320]
    bars, letters = abs(x - 159.5) > 130, (abs(y - 164) < 7) & (abs(x - 160) < 60) & (x % 9 < 2)
    letters |= (abs(y - 164) < 1) & (abs(x - 160) < 60) & (x % 9 < 6)

    def picture(x, y, n):
        covered, paint = drawing(x, y, n)
        scene = np.where(covered, paint, 50 + 0.45 * terrain(x + 8 * n, y, finest=10))
        return np.where(bars, 16, np.where(letters, 235, scene))

    made = luma(interpolate(drawn(picture, 7, (320, 180)), 2, duplicates="cel"), 7)
    assert (made[bars] == 16).all() and made[:28][~bars[:28]].min() > 50
    assert (made[letters] == 235).all() and made[150:][~letters[150:]].max() < 180
