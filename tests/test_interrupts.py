"""A signal ends a command, with status 130, even where a library would hide it or hold it up."""

import signal
import subprocess
import sys

import pytest
from helpers import ffmpeg

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")


def status_of(script, *arguments):
    prelude = "import os, signal, sys\nsignal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
    command = [sys.executable, "-c", prelude + script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, timeout=120, check=False)
    assert not done.stderr.count(b"Traceback"), done.stderr
    return done.returncode


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_it_ends_though_the_main_thread_never_unwinds(stop):
    script = """
import contextlib, time
from vs_diffuseslide.interrupts import interruptible
with interruptible():
    with contextlib.suppress(KeyboardInterrupt):
        os.kill(os.getpid(), int(sys.argv[1]))
        time.sleep(1)
    time.sleep(100)
    os._exit(0)
"""
    assert status_of(script, int(stop)) == 130


def test_an_interrupt_while_reading_is_not_taken_for_the_end_of_the_file(tmp_path):
    script = """
from vs_diffuseslide.cli import main
from vs_diffuseslide.media.files import _Hashing
read = _Hashing.read
def interrupted(file, size):
    if file.tell() > 2**19:
        _Hashing.read = read
        signal.raise_signal(signal.SIGTERM)
    return read(file, size)
_Hashing.read = interrupted
sys.exit(main(["interpolate", *sys.argv[1:], "--factor=1", "--cuts=off"]))
"""
    long = "-f lavfi -i testsrc2=s=160x96:d=6 -c:v mjpeg -q:v 1 -movflags frag_keyframe+empty_moov"
    source = ffmpeg(long, tmp_path / "in.mov")
    assert status_of(script, source, tmp_path / "out.mp4") == 130
    assert list(tmp_path.iterdir()) == [source]
