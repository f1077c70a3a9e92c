"""Retiming to a duration, through keys and onto source frames; sound in scripts; dry runs."""

import hashlib
import io
import json
import random
import shutil
import sys
from contextlib import suppress
from fractions import Fraction
from itertools import accumulate, pairwise
from unittest.mock import Mock

import numpy as np
import pytest
import vapoursynth as vs
from helpers import ROOT, TEXTURE, clicks, decoded, ffmpeg, ffprobe, pan, renders, same
from hypothesis import given
from hypothesis import strategies as st

from vs_diffuseslide import retime
from vs_diffuseslide.cli import main
from vs_diffuseslide.errors import Refusal
from vs_diffuseslide.filters.audio import blocks_of
from vs_diffuseslide.filters.timelines import Pace, retimed
from vs_diffuseslide.timeline import Timeline

pytestmark = pytest.mark.usefixtures("undoubled")
PAN = f'-f lavfi -i "color=s=200x32:r=25:d=1,{TEXTURE},crop=64:32:2*n:0"'
CLICK = "-f lavfi -i \"aevalsrc='0.8*sin(12566*t)*between(t,0.6,0.602)':s=48000:d=1\""
CHEAP = ["--draft=linear", "--cuts=off", "--codec=ffv1"]


def planned(count=100, fps=None, begun=None, **pace):
    return retimed(Timeline.plan(count, Fraction(25), factor=1), Pace(**pace), fps, begun=begun)


def places(timeline):
    return [timeline.moment(n).place for n in range(timeline.length)]


def run(*arguments):
    return main([*map(str, arguments)])


@pytest.fixture
def source(tmp_path):
    return ffmpeg(f"{PAN} {CLICK} -c:v ffv1 -c:a pcm_s16le", tmp_path / "in.mkv")


@pytest.mark.parametrize(
    ("duration", "fps", "frames"), [(5, None, 125), ("0:01.01", None, 25), (5, "29.97", 150)]
)
def test_a_duration_is_met_to_the_frame(duration, fps, frames):
    shown = places(planned(duration=duration, fps=fps))
    assert shown == [min(Fraction(100 * n, frames), 99) for n in range(frames)]


@given(
    st.lists(st.tuples(st.integers(0, 29), st.integers(1, 40)), min_size=1, max_size=5),
    st.sampled_from([None, 60]),
)
def test_keys_are_hit_and_never_overshot(steps, fps):
    outputs = accumulate((gap for _, gap in steps[1:]), initial=0)
    keys = list(zip((frame for frame, _ in steps), outputs, strict=True))
    shown = places(planned(30, fps, keys=keys))
    assert all(shown[output] == frame for frame, output in keys)
    for (a, start), (b, end) in pairwise(keys):
        assert shown[start : end + 1] == sorted(shown[start : end + 1], reverse=b < a)
        assert abs(b - a) != end - start or all(x.denominator == 1 for x in shown[start:end])


def test_keys_ease_and_the_rest_plays_at_normal_speed():
    shown = places(planned(30, keys=[(0, 0), (12, 12), (20, 50)]))
    assert shown[:13] == list(range(13)) and shown[50:] == list(range(20, 30))
    speeds = [b - a for a, b in pairwise(shown)]
    assert max(abs(b - a) for a, b in pairwise(speeds)) < 0.35
    assert speeds[:31] == sorted(speeds[:31], reverse=True) and speeds[31:] == sorted(speeds[31:])


@pytest.mark.parametrize(
    ("keys", "shown"),
    [
        ([(2, 0)], [2, 3, 4]),
        ([(1, 1), (1, 3)], [0, 1, 1, 1, 2, 3, 4]),
        ([(4, 8)], [n / 2 for n in range(9)]),
        ([("00:00:00:03", 0), (1, 2)], [3, 2, 1]),
    ],
    ids=["a late start", "a freeze", "the last frame", "backwards"],
)
def test_before_and_after_the_keys(keys, shown):
    assert places(planned(5, keys=keys)) == shown


def test_keys_give_the_source_frames_bit_for_bit():
    out = retime(clip := pan(2, 8), keys=[(2, 2), (5, 9)], draft="linear", cuts="off")
    assert len(out) == 12
    assert all(same(out, n, clip, k) for n, k in [(1, 1), (2, 2), (9, 5), (11, 7)])


def test_a_percentage_is_a_speed():
    assert planned(speed="25%").length == 400
    assert places(planned(speed=[(1, "100%"), (2, "12.5%")])) == places(
        planned(speed=[(1, 1), (2, 0.125)])
    )


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({}, "exactly one"),
        ({"speed": 1, "duration": 2}, "exactly one"),
        ({"speed": "x%"}, "not 'x%'"),
        ({"duration": 0}, "above zero"),
        ({"duration": 0.001}, "shorter than one frame"),
        ({"keys": []}, "must be a list"),
        ({"keys": [(1.5, 2)]}, "not a source frame"),
        ({"keys": [(0, 4), (2, 4)]}, "must rise"),
        ({"keys": [(0, -1)]}, "count from 0"),
        ({"keys": [(9, 4)]}, "frame 9 is outside the clip, which has 0 to 8"),
        ({"speed": 1, "source_fps": 24}, "for an audio clip"),
    ],
)
def test_refusals(keywords, cause):
    with pytest.raises(vs.Error, match=cause):
        retime(pan(1, 9), **keywords)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--keys=0:0,12", "'12' is not a source frame and an output frame"),
        ("--keys=a:b", "'a:b' is not"),
        ("--keys=0:5,3:2", "must rise"),
        ("--duration=soon", "not 'soon'"),
    ],
)
def test_flags_are_refused_before_a_file_is_read(capfd, flag, cause):
    assert run("retime", "absent.mkv", "out.mkv", flag) == 1
    assert cause in capfd.readouterr().err


@pytest.mark.parametrize(
    "speed",
    [
        [(1, 1), (2, 0.2), (3, 1)],
        [(0.3, 1), (0.71, 0.3), (1.13, 1), (1.5, 1), (2.02, 3), (2.77, 1)],
        [(1, 1), (1.5, 0, 2.01), (2.03, 1)],
        [(1.01, 1), (1.01, 0, 0.5), (1.01, 1)],
        [(1, 1), (1.01, 0, 2), (1.02, 1)],
        [(1.01, 0.5), (1.01, 0, 1), (1.01, 0.5)],
        [(1.01, 0, 1), (1.3, 1)],
        [(1, 1), (1.51, 0), (1.005, -1)],
        [(1.013, 1), (1.013, -1)],
        [(0.5, 1), (1, 0, 1.01), (2, 1), (4, 1)],
        [(0.3, 0.25), (0.57, 1), (0.59, 0), (0.61, 1)],
        [(0.57, 0), (1.04, 2), (1.07, -1), (1.07, 1)],
        [(3.1, 1), (3.58, 0, 0.61), (3.58, 0.1)],
    ],
)
def test_normal_speed_and_freezes_show_source_frames(speed):
    moved, typed = (places(planned(speed=speed, begun=x)) for x in (None, 2))
    assert abs(len(moved) - len(typed)) <= 1
    assert all(abs(a - b) < 1 for a, b in zip(moved, typed, strict=False))
    steady = [
        shown
        for shown, a, b, c in zip(moved[1:], typed, typed[1:], typed[2:], strict=False)
        if b - a == c - b and abs(b - a) in (0, 1)
    ]
    assert len(steady) > 20 and all(x.denominator == 1 for x in steady)


def random_ramp(rng):
    """Many of its points lie within a frame of one another. It may be one that is refused."""
    points, time = [], rng.randrange(40)
    for speed in rng.choices([1, 1, 1, 0, 0, 0.1, 0.25, 0.5, 2, 3, -0.5, -1], k=rng.randint(2, 5)):
        way = np.sign(points[-1][1] + speed) if points else 0
        time += int(way) * rng.choice([0, rng.randint(1, 6), rng.randint(5, 30)])
        freeze = [rng.randint(1, 40) / 100] * (not speed and rng.random() < 0.7)
        points.append((time / 100, speed, *freeze))
    return points


def test_random_ramps_move_by_under_a_frame_and_keep_their_length():
    rng, changed = random.Random(0), 0
    for speed in (random_ramp(rng) for _ in range(400)):
        try:
            typed = places(planned(25, speed=speed, begun=2))
        except Refusal:
            continue
        moved = places(planned(25, speed=speed))
        assert abs(len(moved) - len(typed)) <= 1, speed
        assert all(abs(a - b) < 1 for a, b in zip(moved, typed, strict=False)), speed
        changed += moved != typed
    assert changed > 100


def test_ramps_that_were_begun_in_format_3_keep_its_timing():
    """The checksum is of the places that the release which wrote that format gave."""
    rng, checksum = random.Random(0), hashlib.sha256()
    for speed in (random_ramp(rng) for _ in range(400)):
        with suppress(Refusal):
            checksum.update(repr(places(planned(25, speed=speed, begun=3))).encode())
    assert checksum.hexdigest().startswith("4aacd76c1e79251c")


def test_at_twice_the_rate_every_other_frame_is_the_sources_again():
    tail = places(planned(speed=[(1, 1), (2, 0.2), (3, 1)], fps=50))[-20:-2]
    assert {x.denominator for x in tail} == {1, 2}


@pytest.mark.parametrize(
    ("flag", "frames", "click"),
    [
        ("--duration=2", 50, 1.2),
        ("--keys=5:5,15:35", 45, 1.4),
        ("--keys=10:0", 15, 0.2),
        ("--keys=5:5,5:15", 35, 1.0),
        ("--keys=24:48", 49, 1.2),
    ],
)
def test_sound_follows(source, flag, frames, click):
    out = source.with_name("out.mkv")
    assert run("retime", source, out, flag, *CHEAP) == 0
    assert len(decoded(out)) == frames and clicks(out) == pytest.approx([click], abs=0.01)
    assert float(ffprobe(out)["format"]["duration"]) == pytest.approx(frames / 25, abs=0.002)


def test_subtitles_and_chapters_follow_keys(tmp_path):
    (tmp_path / "s.srt").write_text("1\n00:00:00,400 --> 00:00:00,600\nHello\n")
    (tmp_path / "c.txt").write_text(";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/25\nSTART=10\nEND=15\n")
    inputs = f"{PAN} -i {tmp_path}/s.srt -i {tmp_path}/c.txt -map_chapters 2"
    path = ffmpeg(f"{inputs} -c:v ffv1 -c:s srt", tmp_path / "in.mkv")
    out = tmp_path / "o.mkv"
    assert run("retime", path, out, "--keys=5:0,10:5,15:25", *CHEAP) == 0
    [chapter] = ffprobe(out)["chapters"]
    assert (float(chapter["start_time"]), float(chapter["end_time"])) == (0.2, 1)
    assert "00:00:00,200 --> 00:00:01,000" in ffmpeg(f"-i {out}", tmp_path / "o.srt").read_text()


def test_keys_go_by_the_numbers_of_pictures(tmp_path, capfd):
    pictures = ffmpeg(f"{PAN} -frames:v 4 -start_number 1001", tmp_path / "%d.png")
    command = "retime", pictures, tmp_path / "out.mkv", "--source-fps=25", "--dry-run"
    assert run(*command, "--keys=1002:0,1004:6") == 0
    assert "7 frames at 25 fps" in capfd.readouterr().out
    assert run(*command, "--keys=2:0") == 1 and "has 1001 to 1004" in capfd.readouterr().err


def test_a_ramp_that_an_earlier_release_began_keeps_its_timing(tmp_path, monkeypatch):
    """`format2/ramp` has the first frames of this job, and `ramp.mkv` is what 0.5.0 made of it."""
    fixtures, out = ROOT / "tests/format2", tmp_path / "out.mkv"
    folder = shutil.copytree(fixtures / "ramp", tmp_path / "out.mkv.parts")
    command = "retime", fixtures / "ramp-source.mkv", out, "--speed=0.1:1,0.2:0.2,0.3:1", *CHEAP
    with monkeypatch.context() as failing:
        failing.setattr("vs_diffuseslide.jobs.run.render", Mock(side_effect=OSError))
        assert run(*command) == 1
    assert json.loads((folder / "job.json").read_text())["version"] == 4
    with renders() as asked:
        assert run(*command) == 0
    made, old = decoded(out), decoded(fixtures / "ramp.mkv")
    assert min(asked) == 8 and len(made) == len(old)
    assert all(same(made, n, old, n) for n in range(len(old)))
    shutil.copytree(fixtures / "ramp", folder)
    assert run(*command, "--restart", "--overwrite") == 0
    assert not same(decoded(out), 14, old, 14)


def sound_clip(tmp_path, codec="pcm_s16le", layout="stereo"):
    path = ffmpeg(f"{CLICK} -af aformat=channel_layouts={layout} -c:a {codec}", tmp_path / "a.wav")
    return vs.core.bs.AudioSource(str(path), cachemode=0)


def samples(audio):
    return np.concatenate(list(blocks_of(audio)), 1)


@pytest.mark.parametrize(
    ("keywords", "length", "click"),
    [
        ({"speed": "50%"}, 2, 1.2),
        ({"speed": 0.5, "sound": "varispeed"}, 2, 1.2),
        ({"duration": 1.5}, 1.5, 0.9),
        ({"speed": -1}, 1, 0.398),
        ({"speed": [(0.2, 1), (0.2, 0, 0.4), (0.2, 1)], "fps": 25}, 1.4, 1),
        ({"keys": [(5, 5), (15, 35)], "fps": 25}, 1.8, 1.4),
        ({"keys": [(15, 70)], "fps": 50, "source_fps": 25}, 1.8, 1.4),
    ],
)
def test_sound_in_a_script(tmp_path, keywords, length, click):
    heard = np.abs(samples(retime(sound_clip(tmp_path), **keywords))[0])
    assert len(heard) == round(length * 48000)
    assert np.argmax(heard > 0.3 * heard.max()) / 48000 == pytest.approx(click, abs=0.004)


@pytest.mark.parametrize(
    ("codec", "layout"), [("pcm_s16le", "mono"), ("pcm_s24le", "5.1"), ("pcm_f32le", "stereo")]
)
def test_sound_keeps_its_format(tmp_path, codec, layout):
    out = retime(audio := sound_clip(tmp_path, codec, layout), 1)
    for name in ("sample_rate", "sample_type", "bits_per_sample", "channel_layout"):
        assert getattr(out, name) == getattr(audio, name)
    assert np.array_equal(samples(out), samples(audio))


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"keys": [(0, 0)]}, "give fps"),
        ({"speed": 1, "preset": "fast"}, "preset is for video"),
        ({"speed": [("00:00:00:05", 2)]}, "needs a constant rate"),
    ],
)
def test_refusals_for_sound(keywords, cause):
    with pytest.raises(vs.Error, match=cause):
        retime(vs.core.std.BlankAudio(length=4800), **keywords)


@pytest.mark.parametrize(
    ("flags", "out", "said"),
    [
        ("retime --speed=25%", "o.mp4", "o.mp4: 100 frames at 25 fps, 4.000 s, h264\n"),
        ("interpolate --fps=60 --end=0.5", "o.mkv", "pcm_s16le) is kept"),
        ("repair --frames=3-4", "%d.png", "frames to rebuild: 3, 4\n"),
    ],
)
def test_a_dry_run_tells_and_writes_nothing(source, capfd, flags, out, said):
    command, *rest = flags.split()
    with renders() as rendered:
        assert run(command, source, source.with_name(out), *rest, "--dry-run") == 0
    assert said in capfd.readouterr().out
    assert not rendered and list(source.parent.iterdir()) == [source]


def test_a_dry_run_of_a_folder(source, tmp_path_factory, capfd):
    out = tmp_path_factory.mktemp("elsewhere") / "out"
    source.with_name("short.mkv").write_bytes(source.read_bytes()[:-9000])
    assert run("interpolate", source.parent, out, "--factor=2", "--dry-run") == 1
    printed = capfd.readouterr()
    assert "in.mkv: 50 frames" in printed.out and "short.mkv: refused, as" in printed.out
    assert "1 of 2 videos" in printed.err and not out.exists()


def test_a_dry_run_of_a_pipe(tmp_path, monkeypatch, capfd):
    piped = ffmpeg(PAN, tmp_path / "in.y4m").read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
    assert run("interpolate", "-", "-", "--factor=2", "--dry-run") == 0
    assert capfd.readouterr().out.startswith("-: 50 frames at 50 fps, 1.000 s")
