"""Small clips and files with known right answers."""

import json
import os
import shlex
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import av
import numpy as np
import pytest
import vapoursynth as vs

from vs_diffuseslide.filters.arrays import clip_of

ROOT = Path(__file__).parents[1]
FOOTAGE = Path(os.environ.get("FOOTAGE", ROOT.parent / "shared/footage"))
PLAIN = "--settings=plain_torch=true"
"""For a command in a process of its own, where exporting would take most of the time."""
TEXTURE = "geq=lum='128+50*sin(X/5)*cos(Y/7)+40*sin(X*X/3000+Y/11)':cb=128:cr=128"


def texture(x, y):
    return 128 + 50 * np.sin(x / 5) * np.cos(y / 7) + 40 * np.sin(x * x / 3000 + y / 11)


def terrain(x, y, seed=0, finest=6):
    """A picture that never repeats, defined at any position, with detail at every scale."""
    rng, total = np.random.default_rng(seed), 0.0
    x, y = np.float32(x), np.float32(y)  # Sines of float64 are slower.
    for wavelength in np.geomspace(finest, 40 * finest, 36):
        angle, phase = rng.uniform(0, 2 * np.pi, 2)
        along = x * np.float32(np.cos(angle)) + y * np.float32(np.sin(angle))
        total = total + np.sin(along * np.float32(2 * np.pi / wavelength) + np.float32(phase))
    return 126 + 100 * np.tanh(total / 10)


def drawn(luma, frames, size=(128, 96), fps=24):
    """An 8-bit 4:2:0 clip whose frame n has `luma(x, y, n)`."""
    y, x = np.mgrid[: size[1], : size[0]].astype(np.float32)
    blank = vs.core.std.BlankClip(None, *size, vs.YUV420P8, frames, fps, color=[0, 128, 128])
    return clip_of(blank, lambda n: [np.rint(luma(x, y, n))])


def pan(step, frames, **options):
    return drawn(lambda x, y, n: texture(x + step * n, y), frames, **options)


def planes(clip, n):
    frame = clip.get_frame(n)
    return [np.array(frame[p]) for p in range(frame.format.num_planes)]


def luma(clip, n):
    return planes(clip, n)[0].astype(float)


def same(a, n, b, m):
    return all(map(np.array_equal, planes(a, n), planes(b, m)))


def psnr(a, b, peak=255):
    return 10 * np.log10(peak**2 / max(np.mean((a.astype(float) - b) ** 2), 1e-12))


def offset_of(picture, near, pattern=texture):
    """How far along `pattern` a picture of it has travelled, to 0.05 px."""
    y, x = np.mgrid[: picture.shape[0], : picture.shape[1]]
    for shifts in (np.arange(-3, 3, 0.5), np.arange(-0.3, 0.31, 0.05)):
        errors = [
            np.square(picture - pattern(x + near + s, y))[8:-8, 12:-12].mean() for s in shifts
        ]
        near += shifts[np.argmin(errors)]
    return near


def cuts_in(clip):
    return [n for n, frame in enumerate(clip.frames()) if frame.props["_SceneChangeNext"]]


def need_ffmpeg():
    if not shutil.which("ffmpeg"):
        pytest.skip("the ffmpeg program is absent")


def ffmpeg(arguments, path):
    need_ffmpeg()
    subprocess.run(["ffmpeg", "-v", "error", *shlex.split(arguments), f"file:{path}"], check=True)
    return path


def ffprobe(path, *more):
    need_ffmpeg()
    command = "ffprobe -v error -of json -count_packets -show_streams -show_format -show_chapters"
    out = subprocess.run([*command.split(), *more, f"file:{path}"], capture_output=True, check=True)
    return json.loads(out.stdout)


def decoded(path):
    return vs.core.bs.VideoSource(str(path), cachemode=0)


def convert(source, name, *flags, command="interpolate"):
    """With no flags, frames are only copied, to spend the time on the file and not on the model."""
    from vs_diffuseslide.cli import main

    out, paced = source.parent / name, {"--fps", "--factor", "--speed", "--frames"} & set(flags)
    rest = [*flags, *["--factor", 1] * (not paced), "--cuts", "off"]
    assert main([command, *map(str, [source, out, *rest])]) == 0
    return out


def refusal(capfd, source, name, *flags):
    """The last line of a command that must fail before it renders."""
    from vs_diffuseslide.cli import main

    arguments = map(str, [source, source.parent / name, "--factor=1", *flags])
    with renders() as rendered:
        assert main(["interpolate", *arguments]) == 1
    assert not rendered
    return capfd.readouterr().err.splitlines()[-1]


@contextmanager
def renders():
    """A list that gains each output frame's number as it is rendered."""
    from vs_diffuseslide.engine.renderer import Renderer

    numbers, render = [], Renderer.render
    with mock.patch.object(Renderer, "render", lambda *a: (numbers.append(a[1]), render(*a))[1]):
        yield numbers


@contextmanager
def in_a_terminal(command, env):
    """A running command whose stderr is a terminal, and what it shows there, line by line."""
    pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")
    screen, stderr = pty.openpty()
    termios.tcsetwinsize(stderr, (24, 160))

    def lines():
        with suppress(OSError), os.fdopen(screen, errors="replace") as shown:  # It ends with EIO.
            yield from shown

    def allow_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, env=env, stderr=stderr, preexec_fn=allow_ctrl_c) as process:
        os.close(stderr)
        try:
            yield process, lines()
        except BaseException:
            process.kill()
            raise


def pictures(path, format="gray"):
    """Each frame's time, and the frames."""
    with av.open(path) as container:
        frames = [(f.time, f.to_ndarray(format=format)) for f in container.decode(video=0)]
    return np.array([time for time, _ in frames]), np.array([frame for _, frame in frames])


def heard(path, track=0):
    """Each sample's time and value, as played straight on from the first, which editors do."""
    with av.open(path) as container:
        frames = list(container.decode(audio=track))
    mono = av.AudioResampler("flt", "mono")
    sound = np.concatenate([x.to_ndarray()[0] for frame in frames for x in mono.resample(frame)])
    return frames[0].time + np.arange(len(sound)) / frames[0].sample_rate, sound


def clicks(path, track=0):
    """When each loud stretch of sound begins, counted from the first frame of the picture."""
    times, sound = heard(path, track)
    loud = times[np.abs(sound) > 0.3 * np.abs(sound).max()]
    with av.open(path) as container:
        start = next(container.decode(video=0)).time
    return loud[np.diff(loud, prepend=-9) > 0.008] - start
