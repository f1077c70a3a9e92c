"""How often a source is decoded, and what happens when its samples did not tell the whole truth."""

import json
import shutil
from itertools import count
from types import SimpleNamespace
from unittest.mock import Mock

import av
import numpy as np
import pytest
from helpers import convert, ffmpeg, pictures, refusal, renders

from vs_diffuseslide.cli import main
from vs_diffuseslide.jobs.segments import render, store
from vs_diffuseslide.media.options import Reading
from vs_diffuseslide.media.read import probe
from vs_diffuseslide.media.read.decoder import VideoDecoder
from vs_diffuseslide.media.read.source import open_video

pytestmark = pytest.mark.usefixtures("undoubled")
LOSSLESS = "--codec", "ffv1"
BAR = "geq=lum='16+200*exp(-pow((X-10-50*T)/5,2))':cb=128:cr=128"


@pytest.fixture(autouse=True)
def short_head(monkeypatch):
    """Tiny files are sampled, as large ones are."""
    monkeypatch.setattr(probe, "_HEAD_PIXELS", 0)


@pytest.fixture
def decoded(monkeypatch):
    """Gains an entry for each frame that is decoded."""
    frames, decode = [], VideoDecoder.decode

    def counting(*arguments):
        made = decode(*arguments)
        frames.extend(frame.pts for frame in made)
        return made

    monkeypatch.setattr(VideoDecoder, "decode", counting)
    return frames


@pytest.fixture
def short_segments(monkeypatch):
    monkeypatch.setattr(render, "time", SimpleNamespace(monotonic=count(0, 2).__next__))


def moving(path, frames=60, how=""):
    return ffmpeg(f"-f lavfi -i testsrc2=s=64x48:r=24 -frames:v {frames} {how}", path)


def partly_interlaced(path):
    """Frames 20 to 29 are interlaced, and no flag says so."""
    parts = "trim=0:0.8,fps=25", "trim=0.8:1.2,interlace=tff:0", "trim=1.2,fps=25"
    chains = "".join(f"[{n}]{x},setpts=PTS-STARTPTS[p{n}];" for n, x in enumerate(parts))
    inputs = f'-f lavfi -i "color=s=96x32:r=50:d=1.4,format=yuv420p,{BAR}" ' * 3
    joined = f"{chains}[p0][p1][p2]concat=3,setfield=prog"
    return ffmpeg(f'{inputs} -filter_complex "{joined}" -r 25 -qp 4 -g 10', path)


def damaged(path, start):
    """Overwrite packet 40 from its byte `start` on."""
    with av.open(path) as container:
        packet = list(container.demux(video=0))[40]
    data = bytearray(path.read_bytes())
    data[packet.pos + start : packet.pos + packet.size] = b"\xff" * (packet.size - start)
    path.write_bytes(data)
    return path


def test_an_ordinary_file_is_decoded_about_once(tmp_path, decoded):
    path = moving(tmp_path / "in.mp4")
    out = convert(path, "out.mkv", *LOSSLESS)
    assert 60 <= len(decoded) < 70
    assert np.array_equal(pictures(out)[1], pictures(path)[1])


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("in.mp4", "-g 30 -x264-params open-gop=1"),
        ("in.mkv", "-g 30 -x264-params intra-refresh=1"),
        ("in.mkv", "-vf \"select='not(between(n,20,22))'\" -fps_mode vfr -g 30"),
        ("in.mp4", "-g 30 -output_ts_offset -0.2"),
        ("in.webm", "-g 30 -deadline realtime"),
    ],
)
def test_a_sampled_probe_gives_the_frames_and_times_of_a_full_one(tmp_path, name, how):
    path = moving(tmp_path / name, 100, how)
    sampled, full = open_video(path, Reading(sampled=True)), open_video(path)
    assert sampled.probe.frames.sampled
    assert (sampled.timestamps, sampled.start) == (full.timestamps, full.start)
    assert (sampled.fmt, sampled.notices) == (full.fmt, full.notices)
    wanted = pictures(path, "yuv420p")[1][:, :48]
    for n in (len(wanted) - 1, 31, 3, 65, 59):
        assert np.array_equal(sampled.clip.get_frame(n)[0], wanted[n])


def test_a_broken_packet_is_refused_before_rendering(tmp_path, capfd):
    assert "is damaged" in refusal(capfd, damaged(moving(tmp_path / "in.mp4"), 0), "out.mkv")


def test_damage_that_only_decoding_shows_is_reported_and_the_render_goes_on(tmp_path, capfd):
    path = damaged(moving(tmp_path / "in.mp4", how="-g 20 -bf 0 -coder 0"), 200)
    with renders() as rendered:
        convert(path, "out.mkv")
    assert "its picture is damaged, first at 1.67 s" in capfd.readouterr().err
    assert sorted(rendered) == list(range(60))


def test_a_section_that_the_samples_missed_starts_the_render_again(
    tmp_path, capfd, monkeypatch, short_segments
):
    path = partly_interlaced(tmp_path / "in.mp4")
    out = convert(path, "out.mkv", *LOSSLESS)
    said = capfd.readouterr().err
    assert "starts again" in said and "is interlaced" in said and "are kept" not in said
    monkeypatch.setattr(probe, "_PREDICTABLE", ())
    full = convert(shutil.copy(path, tmp_path / "copy.mp4"), "full.mkv", *LOSSLESS)
    assert "starts again" not in capfd.readouterr().err
    assert all(map(np.array_equal, pictures(out), pictures(full)))


def test_on_stdout_a_change_that_samples_would_miss_is_converted(tmp_path, capfdbinary):
    parts = [
        moving(tmp_path / f"{size}.h264", 12, f"-s {size} -bf 0") for size in ("64x48", "96x48")
    ]
    path = ffmpeg(f"-i concat:{parts[0]}|{parts[1]} -c copy", tmp_path / "in.mp4")
    assert main(["interpolate", str(path), "-", "--fps=24", "--cuts=off"]) == 0
    assert capfdbinary.readouterr().out.startswith(b"YUV4MPEG2 W96 H48")


@pytest.mark.parametrize("older", [False, True])
def test_a_render_resumes_with_the_probe_that_it_began_with(
    tmp_path, monkeypatch, decoded, short_segments, older
):
    path, record = moving(tmp_path / "in.mp4", 30), tmp_path / "out.mkv.parts/job.json"

    def fails():
        with monkeypatch.context() as patch, renders() as rendered:
            patch.setattr("vs_diffuseslide.jobs.run.assemble", Mock(side_effect=OSError))
            assert main(["interpolate", str(path), str(tmp_path / "out.mkv"), "--factor=1"]) == 1
        return len(rendered), json.loads(record.read_text())

    _, kept = fails()
    if older:
        record.write_text(json.dumps(store._record(kept["job"], kept["model"], {}, 3)))
    rendered, kept = fails()
    assert not rendered
    assert kept["reading"] == {"sampled": not older, "began": 3 if older else 4}


@pytest.mark.parametrize("gop", [999, 40, 7])
def test_a_reversed_job_decodes_each_frame_about_once(tmp_path, decoded, gop):
    path = moving(tmp_path / "in.mp4", 100, f"-g {gop} -sc_threshold 0")
    out = convert(path, "out.mkv", "--speed", -1, *LOSSLESS, command="retime")
    assert len(decoded) < 125
    assert np.array_equal(pictures(out)[1], pictures(path)[1][::-1])


@pytest.mark.parametrize(("room", "most"), [(200, 100), (60, 160), (0, 1000)])
def test_reversing_needs_no_more_disk_than_there_is(tmp_path, monkeypatch, decoded, room, most):
    path = moving(tmp_path / "in.mp4", 100, "-g 999 -sc_threshold 0")
    clip, wanted = open_video(path).clip, pictures(path, "yuv420p")[1]
    free = SimpleNamespace(free=2 * room * wanted[0].nbytes)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: free)
    decoded.clear()
    for n in reversed(range(100)):
        assert np.array_equal(clip.get_frame(n)[0], wanted[n, :48])
    assert len(decoded) <= most and (len(decoded) > 100) == (room < 100)
