"""Unfinished renders: kills, failures, changed minds, and clusters."""

import errno
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
from helpers import PLAIN, ROOT, TEXTURE, decoded, ffmpeg, in_a_terminal, luma, psnr, same

from vs_diffuseslide.cli import main
from vs_diffuseslide.engine.renderer import Renderer
from vs_diffuseslide.jobs import run
from vs_diffuseslide.jobs.job import Job
from vs_diffuseslide.jobs.segments import render
from vs_diffuseslide.jobs.segments.store import SegmentStore

pytestmark = pytest.mark.usefixtures("coarse")
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def two_shots(path, seconds=0.5, size="128x96"):
    pan = (
        f"color=s=352x128:r=24:d={seconds},{TEXTURE},crop={size.replace('x', ':')}:'mod(4*n,180)':0"
    )
    bars = f"-f lavfi -i smptebars=s={size}:r=24:d=0.25"
    return ffmpeg(f'-f lavfi -i "{pan}" {bars} -filter_complex concat=n=2 -c:v ffv1', path)


def command(source, name="out.mkv", *flags):
    return [
        "interpolate",
        str(source),
        str(source.with_name(name)),
        "--factor=2",
        "--preset=fast",
        *flags,
    ]


def assert_same(one, other):
    one, other = decoded(one), decoded(other)
    assert one.num_frames == other.num_frames
    assert all(same(one, n, other, n) for n in range(one.num_frames))


@pytest.fixture
def source(tmp_path):
    return two_shots(tmp_path / "in.mkv")


@pytest.fixture
def rendered(monkeypatch):
    """The frames that have been rendered. Put a number in `stop` to be interrupted there."""

    class Log(list):
        stop = None

    log, real, clock = Log(), Renderer.render, iter(range(0, 10**6, 3))

    def watched(self, n, chunk):
        if n == log.stop:
            raise OSError(errno.ENOSPC, "No space left on device")
        log.append(n)
        return real(self, n, chunk)

    monkeypatch.setattr(Renderer, "render", watched)
    monkeypatch.setattr(render, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    return log


def interrupt(source, rendered, *more):
    """Leaves frames 0 to 15, in four segments."""
    rendered.stop = 19
    assert main(command(source, *more)) == 1
    rendered.stop = None
    rendered.clear()


def test_the_same_command_goes_on_and_redoes_one_segment(source, rendered, capfd):
    interrupt(source, rendered)
    assert (
        "16 frames are kept" in capfd.readouterr().err and not source.with_name("out.mkv").exists()
    )
    assert main(command(source)) == 0 and min(rendered) == 16
    assert "1 cut" in capfd.readouterr().err
    assert main(command(source, "whole.mkv")) == 0
    assert_same(source.with_name("out.mkv"), source.with_name("whole.mkv"))
    assert same(decoded(source.with_name("out.mkv")), 23, decoded(source), 11)
    assert {path.name for path in source.parent.iterdir()} == {"in.mkv", "out.mkv", "whole.mkv"}


def test_other_settings_or_another_source_are_never_mixed_in(source, rendered, capfd):
    interrupt(source, rendered)
    kept = sorted(source.with_name("out.mkv.parts").iterdir())
    assert main(command(source, "out.mkv", "--cuts=blend")) == 1
    assert "whose cuts was the default" in capfd.readouterr().err.splitlines()[-1]
    two_shots(source.with_name("new.mkv"), 0.4).replace(source)
    assert main(command(source)) == 1
    assert "whose source was another file" in capfd.readouterr().err
    assert kept == sorted(source.with_name("out.mkv.parts").iterdir()) and not rendered
    assert main(command(source, "out.mkv", "--restart")) == 0 and min(rendered) == 0


@pytest.mark.parametrize("damage", [lambda x: x[:3000], lambda x: x[:3000] + b"????" + x[3004:]])
def test_a_damaged_segment_is_named_and_rendered_again(source, rendered, capfd, damage):
    interrupt(source, rendered)
    second = SegmentStore(source.with_name("out.mkv.parts")).segments()[1].path
    second.write_bytes(damage(second.read_bytes()))
    assert main(command(source)) == 0 and f"{second} is damaged" in capfd.readouterr().err
    assert sorted(rendered) == [4, 5, 6, 7, *range(16, 36)]


def test_a_damaged_record_is_refused_by_name(source, rendered, capfd):
    interrupt(source, rendered)
    record = source.with_name("out.mkv.parts") / "job.json"
    record.write_text(record.read_text().replace("fast", "best"))
    assert main(command(source, "out.mkv", "--preset=best")) == 1
    assert f"{record} is missing or damaged" in capfd.readouterr().err


def test_a_failure_in_joining_keeps_every_frame(source, rendered, monkeypatch, capfd):
    out, assemble = source.with_name("out.mkv"), run.assemble
    monkeypatch.setattr(run, "assemble", lambda *a: (out.write_text("theirs"), assemble(*a)))
    assert main(command(source)) == 1
    assert "appeared meanwhile" in capfd.readouterr().err and out.read_text() == "theirs"
    monkeypatch.setattr(run, "assemble", assemble)
    rendered.clear()
    assert main(command(source, "out.mkv", "--overwrite")) == 0
    assert decoded(out).num_frames == 36 and not rendered


def test_two_commands_do_not_share_an_output(source, capfd):
    out = source.with_name("out.mkv")
    with SegmentStore(out.with_name(f"{out.name}.parts")).claimed(
        Job(command="interpolate", source=source, destination=out), "any", {}, False
    ):
        assert main(command(source)) == 1
        assert (out.with_name(f"{out.name}.parts") / "job.json").exists()
    assert "another command is writing" in capfd.readouterr().err


def test_overlapping_segments_are_not_joined(tmp_path):
    parts = SegmentStore(tmp_path)
    for start, stop in ((0, 10), (10, 25), (10, 22), (22, 40), (30, 50)):
        (tmp_path / f"{start}-{stop}.nut").touch()
    used, gaps = parts.cover(range(50))
    assert [s.frames for s in used] == [range(10), range(10, 25), range(30, 50)]
    assert gaps == [range(25, 30)]


def test_format_1_from_another_encoder_is_finished(tmp_path, rendered, capfd):
    """The folder is built from the format's description, and its segment by the ffmpeg program."""
    source = shutil.copy(ROOT / "examples/sample.mp4", tmp_path / "in.mp4")
    (folder := tmp_path / "out.mp4.parts").mkdir()
    ffmpeg(
        f"-i {source} -an -frames:v 40 -c:v libx264 -crf 10 -refs 1",
        folder / "000000000-000000040.nut",
    )
    (folder / "000000000-000000040.json").write_text('{"cuts": 3, "doubtful": [[0.5, 1, 0.25]]}')

    digest = hashlib.sha256(hashlib.sha256(source.read_bytes()).digest()).hexdigest()
    job = {"command": "interpolate", "source": f"sha256:{digest}", "cuts": "off", "factor": "1"}
    arguments = ["interpolate", str(source), str(tmp_path / "out.mp4"), "--factor=1", "--cuts=off"]
    (folder / "job.json").write_text(json.dumps({"version": 99, "job": job}))
    assert main(arguments) == 1 and "upgrade" in capfd.readouterr().err
    (folder / "job.json").write_text(json.dumps({"version": 1, "job": job}))
    assert main(arguments) == 0 and min(rendered) == 40
    assert "3 cuts\nWorth a look: source frames 12 and 13 (00:00:00:12)" in capfd.readouterr().err
    made = decoded(tmp_path / "out.mp4")
    assert min(psnr(luma(made, n), luma(decoded(source), n)) for n in (0, 39, 40, 47)) > 38


def format_1(out, files, segment, count, **job):
    (folder := out.with_name(f"{out.name}.parts")).mkdir()
    ffmpeg(segment, folder / f"000000000-{count:09}.nut")
    digests = b"".join(hashlib.sha256(file.read_bytes()).digest() for file in files)
    job["source"] = f"sha256:{hashlib.sha256(digests).hexdigest()}"
    (folder / "job.json").write_text(json.dumps({"version": 1, "job": job}))


def test_format_1_keeps_the_scan_that_it_took_and_gets_todays_codec(tmp_path, rendered):
    """It went by the flag, and kept 4:2:2 in .mp4."""
    flagged = "-vf setfield=tff -flags +ildct -pix_fmt yuv422p10le"
    source = ffmpeg(f"-f lavfi -i testsrc2=s=128x96:d=0.6 {flagged}", tmp_path / "in.mkv")
    segment = "-f lavfi -i color=red:s=128x96:r=50 -frames:v 6 -pix_fmt yuv422p10le -c:v libx265"
    format_1(out := tmp_path / "out.mp4", [source], segment, 6, command="interpolate", factor="1")
    arguments, rendered.stop = ["interpolate", str(source), str(out), "--factor=1"], 20
    assert main(arguments) == 1
    rendered.stop = None
    assert main(arguments) == 0 and min(rendered) == 6
    made = decoded(out)
    assert (len(made), made.format.name) == (30, "YUV420P8") and abs(luma(made, 5) - 81).max() < 2


def test_format_1_counts_pictures_from_0(tmp_path, rendered):
    pattern = ffmpeg("-f lavfi -i testsrc2=s=128x96:r=24:d=0.25", tmp_path / "in%d.png")
    segment = f"-r 24 -i {pattern} -frames:v 2 -c:v png"
    job = {"command": "repair", "frames": "[(3, 3)]", "source_fps": "24"}
    format_1(out := tmp_path / "out%d.png", sorted(tmp_path.glob("in*")), segment, 2, **job)
    assert main(["repair", str(pattern), str(out), "--frames=3", "--source-fps=24"]) == 0
    assert rendered == [3] and (tmp_path / "out0.png").exists()


@posix
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_no_output(source, tools_env, stop):
    endless = ["vs-diffuseslide", *command(source, "out.mp4", "--factor=500", PLAIN)]
    with in_a_terminal(endless, tools_env) as (process, lines):
        assert any(re.search(r"[1-9]/9000", line) for line in lines)
        process.send_signal(stop)
        rest = "".join(lines)
    assert process.returncode == 130 and "Traceback" not in rest
    assert not source.with_name("out.mp4").exists()


@posix
def test_twenty_kills_end_with_the_frames_of_an_unbroken_run(tmp_path):
    source = two_shots(tmp_path / "in.mkv", 4)
    killer = [sys.executable, ROOT / "tests/killer.py", "20", *command(source)]
    ended = subprocess.run(killer, capture_output=True, text=True, check=True).stdout.split()
    print("exit statuses:", *ended)
    assert ended[:5] == ["-9"] * 5 and set(ended) <= {"-9", "0"}
    assert main(command(source, "whole.mkv")) == 0
    assert_same(tmp_path / "out.mkv", tmp_path / "whole.mkv")


@posix
def test_a_cluster_that_loses_a_worker(tmp_path, tools_env):
    import distributed

    source = two_shots(tmp_path / "in.mkv", 3, "32x32")  # Workers double it to the `coarse` size.
    folder = tmp_path / "out.mkv.parts"
    (tmp_path / "doomed.py").write_text(  # One worker dies at the first frame that it is to encode.
        "import os; from vs_diffuseslide.media.write.encoding import Encoding\n"
        "Encoding.frame = lambda *_: os._exit(9)"
    )
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        address, ours = cluster.scheduler_address, {"env": tools_env}
        flags = ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        starts = [["--preload", tmp_path / "doomed.py"], []]
        workers = [
            subprocess.Popen(["dask", "worker", address, *flags, *s], **ours) for s in starts
        ]
        try:
            cluster.wait_for_workers(2, timeout=120)
            job = subprocess.run(
                ["vs-diffuseslide", *command(source), PLAIN, "--scheduler", address], **ours
            )
            assert workers[0].wait(30) == 9
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert job.returncode == 0 and not folder.exists()
    assert main(command(source, "whole.mkv")) == 0
    assert_same(tmp_path / "out.mkv", tmp_path / "whole.mkv")
