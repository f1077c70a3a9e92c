"""The benchmark's sections on time and memory. Each compares within one run, as machines drift."""

import gc
import io
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import chdir, redirect_stderr
from fractions import Fraction
from functools import partial
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np
import peers
import psutil
import torch
import vapoursynth as vs
from peers import RIFE
from tables import header, row

from vs_diffuseslide import interpolate, repair, retime
from vs_diffuseslide.cli import main
from vs_diffuseslide.engine import loading
from vs_diffuseslide.evaluation.withheld import Method
from vs_diffuseslide.jobs import run
from vs_diffuseslide.jobs.segments import assemble
from vs_diffuseslide.jobs.segments.resume import as_begun
from vs_diffuseslide.media.read.source import open_video
from vs_diffuseslide.media.write.preflight import try_plan
from vs_diffuseslide.media.write.verify import verify
from vs_diffuseslide.runtime.eager import Eager, Program, Stage, Tuning

_COMMAND = [sys.executable, "-m", "vs_diffuseslide"]


def seconds_per_frame(clip: vs.VideoNode, method: Method, k: int = 2, frames: int = 6) -> float:
    """Over new frames that follow a warm-up, and whose motion is not yet known."""
    pairs = frames // (k - 1)
    if method is peers.minterpolate:  # It has no warm-up, and cannot be asked for part of a clip.
        made, start = method(clip[: pairs + 1], k), 0
    else:
        made, start = method(clip, k), 2 * k
        for n in (1, k + 1):
            made.get_frame(n)
    started = time.perf_counter()
    for _ in made[start : start + k * pairs].frames():
        pass
    return (time.perf_counter() - started) / frames


def at_height(clip: vs.VideoNode, height: int) -> vs.VideoNode:
    return (
        clip if height == clip.height else clip.resize.Spline36(round(height * 8 / 9) * 2, height)
    )


def speed(
    clips: Mapping[str, vs.VideoNode], methods: Mapping[str, Method], factors: list[int]
) -> dict[str, float]:
    """Methods take turns, and the median of three counts. Returns the first case's times."""
    cases = [(label, k) for label in clips for k in factors]
    times = {}
    for label, k in cases:
        # RIFE's time is the same for every frame, so a few tell it. Ours fill whole batches.
        turns = [
            {
                name: seconds_per_frame(clips[label], method, k, 3 if name == RIFE else 12)
                for name, method in methods.items()
            }
            for _ in range(3)
        ]
        times[label, k] = {name: median(turn[name] for turn in turns) for name in methods}
    header("Seconds per new frame, and speed", *(f"{label} {k}x" for label, k in cases))
    for name in methods:
        row(
            name,
            *(
                f"{case[name]:.3f}" + (f" ({case[RIFE] / case[name]:.1f})" if RIFE in case else "")
                for case in times.values()
            ),
        )
    return times[cases[0]]


def sizes(clip: vs.VideoNode, methods: Mapping[str, Method]) -> None:
    """Time for each pixel at 4K, and the time of a seek."""
    header("Preset", "Time per pixel, 4K over 720p", "A seek, in new frames' time")
    for name, method in methods.items():
        turns = []
        for _ in range(3):
            usual = seconds_per_frame(at_height(clip, 720), method)
            made = method(at_height(clip, 720), 2)
            made.get_frame(1)
            started = time.perf_counter()
            made.get_frame(len(clip) | 1)
            seek = time.perf_counter() - started
            turns.append((seconds_per_frame(at_height(clip, 2160), method, 2, 2) / 9, seek, usual))
        large, seek, usual = map(median, zip(*turns, strict=True))
        row(name, f"{large / usual:.2f}", f"{seek / usual:.1f}")


class _Idle(Eager):
    """A device that takes no time: each stage gives again what it first gave."""

    def prepare(self, stage: Stage, examples: list[Any]) -> Program:
        results = stage(*examples)
        return lambda _: results


def overhead(clip: vs.VideoNode, frames: int = 400) -> None:
    """The filter with a model that does nothing, beside a callback that only copies each frame."""
    kept = [at_height(clip, 1080).get_frame(n) for n in range(8)]
    blank = at_height(clip, 1080).std.BlankClip(length=frames, keep=True)
    source = vs.core.std.Splice(
        [blank[0].std.ModifyFrame(blank[0], lambda n, f, x=x: x) for x in kept]
    )
    source = source.std.Loop(frames // 8)

    def copy(n: int, f: vs.VideoFrame) -> vs.VideoFrame:
        frame = f.copy()
        for plane in range(3):
            np.asarray(frame[plane])[:] = np.asarray(f[plane])
        return frame

    def pace(made: vs.VideoNode) -> float:
        times = [time.perf_counter() for _ in made.frames(close=True)]
        return (len(times) - 61) / (times[-1] - times[60])

    header("Pairs in a chunk", "Frames a second at 2x", "A bare copy's", "Ratio")
    for batch in (1, 4):
        runtime = _Idle(torch.device("cpu"), Tuning(batch))
        placed = loading._placed(loading._bundled(), runtime)
        with mock.patch.object(loading, "_tuned", lambda *_, placed=placed: placed):
            turns = [
                (
                    pace(interpolate(source, 2, device="cpu")),
                    pace(source.std.ModifyFrame(source, copy)),
                )
                for _ in range(3)
            ]
        ours, bare = map(median, zip(*turns, strict=True))
        row(batch, f"{ours:.0f}", f"{bare:.0f}", f"{ours / bare:.2f}")


def first_frame(source: Path) -> None:
    """From the start of a process to its first new 1080p frame, with an empty cache and again."""
    script = (
        "import os, sys, vapoursynth as vs; from vs_diffuseslide import interpolate\n"
        "clip = vs.core.bs.VideoSource(sys.argv[1], cachemode=0).resize.Spline36(1920, 1080)\n"
        "interpolate(clip, 2, device='cpu').get_frame(1); os._exit(0)"
    )
    header("Seconds to the first new frame", "Figure")
    with TemporaryDirectory() as cache:
        for label in ("A first run", "A later one"):
            started, env = time.perf_counter(), os.environ | {"XDG_CACHE_HOME": cache}
            subprocess.run(
                [sys.executable, "-c", script, source], env=env, check=True, capture_output=True
            )
            row(label, f"{time.perf_counter() - started:.1f}")


def _run(*arguments: object) -> tuple[float, float]:
    """The command's seconds and peak MB, as a process of its own."""
    started, peak = time.perf_counter(), 0
    quiet = subprocess.DEVNULL
    with psutil.Popen([*_COMMAND, *map(str, arguments)], stdout=quiet, stderr=quiet) as job:
        while job.poll() is None:
            peak = max(peak, job.memory_info().rss)
            time.sleep(0.01)
    if job.returncode:
        raise SystemExit("the command failed")
    return time.perf_counter() - started, peak / 2**20


def _there_and_back(source: Path, out: Path, size: str, frames: int) -> Path:
    graph = f"scale={size},split[a][b];[b]reverse,trim=start_frame=1[c];[a][c]concat,loop=-1:999"
    command = ["ffmpeg", "-v", "error", "-i", source, "-vf", f"{graph},setpts=N/24/TB", "-r", "24"]
    subprocess.run([*map(str, command), "-frames:v", f"{frames}", "-crf", "16", out], check=True)
    return out


def command(source: Path) -> None:
    """Its pace is the extra time that a longer clip takes, which leaves start-up out."""
    header("The command", "Figure")
    row("Seconds for --help", f"{median(_run('--help')[0] for _ in range(5)):.2f}")
    with TemporaryDirectory() as name:
        folder = Path(name)
        flags = folder / "out.mp4", "--factor=2", "--overwrite"
        for size, frames in (("1280:720", 72), ("1920:1080", 72)):
            short, long = (
                _there_and_back(source, folder / f"{n}.mp4", size, n) for n in (4, 4 + frames)
            )
            shares = []
            for _ in range(3):
                (start_up, _), (seconds, peak) = (
                    _run("interpolate", x, *flags) for x in (short, long)
                )
                bare = seconds_per_frame(open_video(long).clip, interpolate, 2, frames)
                shares.append(bare * frames / (seconds - start_up))
            row(f"{size}: its pace over the bare filter's", f"{median(shares):.2f}")
            row(f"{size}: seconds for 4 frames, and peak MB", f"{start_up:.1f}, {peak:.0f}")
            row(f"{size}: the share that plans and checks", f"{_planning(long, flags[0]):.3f}")
            short.unlink()
            long.unlink()


_FEATURES: dict[str, tuple[Callable[[vs.VideoNode], vs.VideoNode], str]] = {
    "2x": (lambda x: interpolate(x, 2), "interpolate --factor=2"),
    "shutter": (lambda x: retime(x, 1, shutter=180), "retime --speed=1 --shutter=180"),
    "reverse": (lambda x: retime(x, -1), "retime --speed=-1"),
    "reverse at half speed": (lambda x: retime(x, -0.5), "retime --speed=-0.5"),
    "auto": (lambda x: repair(x, "auto"), "repair --frames=auto"),
    "cel": (
        lambda x: interpolate(x, 2, duplicates="cel"),
        "interpolate --factor=2 --duplicates=cel",
    ),
}


def features(source: Path, frames: int = 16) -> None:
    """Seconds for each source frame, once warm: through the filter, and through the command."""

    def seconds(work: Callable[[], object]) -> float:
        started = time.perf_counter()
        work()
        return (time.perf_counter() - started) / frames

    with TemporaryDirectory() as name:
        folder = Path(name)
        files = [
            _there_and_back(source, folder / f"{n}.mp4", size, frames)
            for n, size in enumerate(("640:360", "1920:1080"))
        ]
        header("Feature", "360p, filter", "360p, command", "1080p, filter", "1080p, command")
        for label, (job, line) in _FEATURES.items():
            times = []
            for path in files:
                clip = open_video(path).clip
                job(clip[:3]).get_frame(1)
                arguments = [
                    *line.split(),
                    str(path),
                    str(folder / "out.mp4"),
                    "--overwrite",
                    "--quiet",
                ]
                times.append(seconds(lambda: sum(1 for _ in job(clip).frames())))  # noqa: B023
                times.append(seconds(partial(main, arguments)))
            row(label, *(f"{x:.3f}" for x in times))
        _idle_command(
            _there_and_back(source, folder / "long.mp4", "1920:1080", 150), folder / "out.mp4"
        )


def editing(source: Path, frames: int = 25) -> None:
    """Each feature's processor time over that of a plain job with as many frames, once warm.

    A shared processor's speed drifts by more than the features cost. So each job is timed in
    units of its own mean flow estimation, which is the same work in all of them.
    """
    call = Eager._call

    def cost(work: Callable[[], object]) -> float:
        flows = []

        def timed(runtime: Eager, stage: Any, items: Any) -> Any:
            started, result = time.process_time(), call(runtime, stage, items)
            if stage.__name__ == "match":
                flows.append(time.process_time() - started)
            return result

        with mock.patch.object(Eager, "_call", timed):
            started = time.process_time()
            work()
        return (time.process_time() - started) / fmean(flows)

    def play(clip: vs.VideoNode, **keywords: Any) -> None:
        for _ in retime(clip, **keywords).frames(close=True):
            pass

    columns, source = [], source.resolve()
    with TemporaryDirectory() as name, chdir(name):
        for width, height in ((640, 360), (1920, 1080)):
            path = _there_and_back(source, Path(f"{height}.mp4"), f"{width}:{height}", frames)
            main(["frame", str(path), "9.5", "guide.png", "--overwrite", "--quiet"])
            points = f"15 = [{width / 2}, {height / 2}], 16 = [{width * 0.6}, {height / 2}]"
            Path("fixes.toml").write_text(
                "[[range]]\nframes = 3\nmode = 'blend'\n"
                "[[guide]]\nat = 9.5\npicture = 'guide.png'\n"
                f"[[track]]\npoints = {{ {points} }}\n"
            )
            clip, length = open_video(path).clip, 2 * frames / 24
            keys = [(n, 2 * n) for n in (0, 12, frames - 1)]
            scripts: dict[str, dict[str, Any]] = {
                "Plain": {"speed": 0.5},
                "Fixes": {"speed": 0.5, "fixes": "fixes.toml"},
                "Duration": {"duration": length},
                "Keys": {"keys": keys},
            }
            lines = {
                "Plain": "out.mp4 --speed=0.5",
                "Fixes": "out.mp4 --speed=0.5 --fixes=fixes.toml",
                "Duration": f"out.mp4 --duration={length}",
                "Keys": f"out.mp4 --keys={','.join(f'{a}:{b}' for a, b in keys)}",
                "Review and markers": "out.mp4 --speed=0.5 --review=r.html --markers=m.edl",
                "MXF": "out.mxf --speed=0.5",
                "GIF": "out.gif --speed=0.5",
            }
            play(clip, **scripts["Fixes"])
            start = ["retime", "--overwrite", "--quiet", str(path)]
            main([*start, "out.mp4", "--speed=0.5", "--end=0.1"])
            columns.append({k: cost(partial(play, clip, **v)) for k, v in scripts.items()})
            columns.append({k: cost(partial(main, start + v.split())) for k, v in lines.items()})
    header("Feature", "360p, filter", "360p, command", "1080p, filter", "1080p, command")
    for label in list(columns[1])[1:]:
        row(label, *(f"{x[label] / x['Plain']:.2f}" if label in x else "" for x in columns))


def _idle_command(source: Path, out: Path) -> None:
    """The command with a model that does nothing, beside ffmpeg encoding the same frames."""
    runtime = _Idle(torch.device("cpu"), Tuning(batch=4))
    placed, ratios = loading._placed(loading._bundled(), runtime), []
    plain = f"ffmpeg -v error -y -i {source} -c:v libx264 -crf 14 -preset superfast {out}"
    with mock.patch.object(loading, "_tuned", lambda *_: placed):
        for _ in range(4):
            source.touch()
            started = time.perf_counter()
            main(["interpolate", str(source), str(out), "--factor=1", "--overwrite", "--quiet"])
            middle = time.perf_counter()
            subprocess.run(plain.split(), check=True)
            ratios.append((time.perf_counter() - middle) / (middle - started))
    header("With a model that does nothing", "Figure")
    row("The command's pace over ffmpeg's, at 1080p", f"{median(ratios[1:]):.2f}")


def _planning(source: Path, out: Path) -> float:
    """Of a job's time in one process: probing, planning, the trial and verifying."""
    spent = []

    def timed(step: Any) -> Any:
        def timing(*arguments: Any) -> Any:
            started, result = time.perf_counter(), step(*arguments)
            spent.append(time.perf_counter() - started)
            return result

        return timing

    source.touch()  # Or what was found of it would be remembered.
    with (
        mock.patch.object(run, "as_begun", timed(as_begun)),
        mock.patch.object(run, "try_plan", timed(try_plan)),
        mock.patch.object(assemble, "verify", timed(verify)),
        redirect_stderr(io.StringIO()),
    ):
        timed(main)(["interpolate", str(source), str(out), "--factor=2", "--overwrite"])
    return sum(spent[:-1]) / spent[-1]


def scaling(source: Path) -> None:
    """What must not grow with a clip's length, or with the times that a script is loaded."""

    def build(length: int) -> float:
        clip = vs.core.std.BlankClip(width=64, height=64, length=length, fpsnum=24)
        started = time.perf_counter()
        interpolate(clip, Fraction(5, 2), device="cpu").get_frame(1)
        return time.perf_counter() - started

    def resident() -> float:
        gc.collect()
        return psutil.Process().memory_info().rss / 2**20

    def compare(label: str, small: float, large: float) -> None:
        row(label, f"{small:.3f}", f"{large:.3f}", f"{large / small:.2f}")

    header("Scaling", "Small", "Large", "Ratio")
    build(10)
    compare("Seconds to frame 1: 10 and 10^8 frames", build(10), build(100_000_000))
    clip = vs.core.std.BlankClip(width=320, height=180, length=2000).text.FrameNum()
    marks = []
    for n, _ in enumerate(interpolate(clip, 4, device="cpu").frames(close=True), 1):
        time.sleep(0.002)
        marks += [resident()] if n in (1000, 8000) else []
    compare("Resident MB: frames 1000 and 8000", *marks)
    marks = []
    for _ in range(30):
        interpolate(open_video(source).clip, 2, device="cpu").get_frame(9)
        marks.append(resident())
    compare("Resident MB: loads 5 and 30 of a script", marks[4], marks[29])
    with TemporaryDirectory() as name:
        clips = [_there_and_back(source, Path(name, f"{n}.mp4"), "320:180", n) for n in (66, 660)]
        short, long = (_run("interpolate", x, x.with_suffix(".mov"), "--factor=2") for x in clips)
    compare("The command's seconds: 66 and 660 frames", short[0], long[0])
    compare("Its peak MB", short[1], long[1])
