"""Refusals, repeatability, and leaving the host process alone."""

import gc
import random
import subprocess
import sys
import threading

import pytest
import torch
import vapoursynth as vs
from helpers import ROOT, drawn, luma, pan, same, terrain

from vs_diffuseslide import Settings, interpolate
from vs_diffuseslide.engine import loading
from vs_diffuseslide.engine.renderer import Renderer
from vs_diffuseslide.models.mivid.network import Network

pytestmark = pytest.mark.usefixtures("undoubled")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "factor or fps"),
        ({"factor": 2, "fps": 60}, "not both"),
        ({"fps": 0}, "fps must be above zero"),
        ({"fps": 10**6}, "1000 times"),
        ({"factor": 2, "model": "rife"}, "model must be one of"),
        ({"factor": 2, "preset": "ultra"}, "preset must be one of"),
        ({"factor": 2, "preset": "paper"}, "--config paper"),
        ({"factor": 2, "cuts": True}, "cuts must be one of"),
        ({"factor": 2, "draft": "flow"}, "draft must be one of"),
        ({"factor": 2, "seed": "x"}, "seed"),
        ({"factor": 2, "device": "abacus"}, "device must be"),
        ({"factor": 2, "device": "cuda:99"}, "cuda:99"),
        ({"factor": 2, "timestamps": [0, 1]}, "2 entries for 4 frames"),
        ({"factor": 2, "timestamps": [0, 1, 1, 2]}, "frame 2 is not later"),
        ({"factor": 2, "settings": {"steps": 1}}, "settings must be"),
        ({"factor": 2, "settings": Settings(stride=9)}, "stride"),
    ],
)
def test_bad_arguments_are_refused_before_weights_load(monkeypatch, arguments, cause):
    monkeypatch.setattr(loading, "_bundled", lambda *_: pytest.fail("weights were loaded"))
    with pytest.raises(vs.Error, match=f"^interpolate: .*{cause}") as refused:
        interpolate(pan(4, 4), **arguments)
    assert "\n" not in str(refused.value)


def test_bad_clips_are_refused():
    with pytest.raises(vs.Error, match="VideoNode"):
        interpolate("film.mkv", 2)
    with pytest.raises(vs.Error, match="changes size"):
        interpolate(vs.core.std.Splice([pan(1, 1), pan(1, 1, size=(64, 64))], mismatch=True), 2)
    with pytest.raises(vs.Error, match="deinterlace"):
        interpolate(pan(4, 4).std.SetFieldBased(2), 2).get_frame(1)


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="steps must be a whole number"):
        Settings(steps=-1)


def busy(frames):
    return drawn(lambda x, y, n: terrain(x + 3 * n + (y > 40) * 2 * n, y, seed=n // 5), frames)


@pytest.mark.parametrize(
    "settings", [None, Settings(steps=2, reinjection_steps=1, reinjections=1, window=4)]
)
def test_frames_do_not_depend_on_order_threads_or_starting_point(settings):
    source = busy(7)

    def make():
        return interpolate(source, "5/2", settings=settings)

    in_order, shuffled, threaded = make(), make(), make()
    order = list(range(in_order.num_frames))
    expected = [luma(in_order, n).tobytes() for n in order]
    random.Random(0).shuffle(order)
    assert all(luma(shuffled, n).tobytes() == expected[n] for n in order)
    assert luma(make(), 14).tobytes() == expected[14]
    threads, vs.core.num_threads = vs.core.num_threads, 16
    try:
        list(threaded.frames(prefetch=16))
    finally:
        vs.core.num_threads = threads
    assert all(luma(threaded, n).tobytes() == expected[n] for n in order)


def test_motion_is_measured_once_for_each_pair(monkeypatch):
    calls, forward = [], Network.match
    monkeypatch.setattr(Network, "match", lambda *a: (calls.append(1), forward(*a))[1])
    list(interpolate(pan(3, 12), 4).frames())
    assert len(calls) == 11


def test_the_seed_matters_only_with_more_than_one_step():
    def frame(seed, steps):
        clip = busy(2).resize.Point(format=vs.YUV420P16)
        return interpolate(clip, 2, seed=seed, settings=Settings(steps=steps))

    assert same(frame(0, 1), 1, frame(1, 1), 1)
    assert not same(frame(0, 2), 1, frame(1, 2), 1)


def test_the_process_is_left_as_it_was(capfd):
    def state():
        flags = torch.backends.cudnn.benchmark, torch.are_deterministic_algorithms_enabled()
        basics = torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()
        return *flags, *basics, torch.get_rng_state().tolist()

    before = state()
    list(interpolate(pan(4, 3), 2).frames())
    assert state() == before
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
@pytest.mark.parametrize("settings", [Settings(), Settings(steps=2)])
def test_frames_do_not_depend_on_a_default_dtype_that_another_filter_set(dtype, settings):
    source = pan(4, 3).resize.Point(format=vs.YUV420P16)
    usual = luma(interpolate(source, 2, settings=settings), 1)
    torch.set_default_dtype(dtype)
    try:
        made = luma(interpolate(source, 2, settings=settings), 1)
    finally:
        torch.set_default_dtype(torch.float32)
    assert (made == usual).all()


def test_with_no_gpu_and_no_network_it_runs_and_names_the_device(tools_env):
    script = """
import socket, sys, vapoursynth as vs
socket.socket.connect = None
from vs_diffuseslide import interpolate
clip = vs.core.bs.VideoSource(sys.argv[1], cachemode=0)[:4]
assert len(list(interpolate(clip, 2).frames())) == 8
"""
    env = {**tools_env, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, "-c", script, ROOT / "examples/sample.mp4"],
        env=env,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "")
    [line] = done.stderr.splitlines()
    assert line.endswith(
        "on mps:0, plain torch" if torch.backends.mps.is_available() else "on cpu, OpenVINO"
    )


def test_a_dropped_filter_frees_its_engine_and_its_thread():
    def engines():
        gc.collect()
        return sum(type(thing) is Renderer for thing in gc.get_objects())

    before, threads = engines(), set(threading.enumerate())
    for _ in range(3):
        interpolate(pan(4, 4), 2).get_frame(1)
    assert engines() <= before
    for thread in set(threading.enumerate()) - threads:
        if thread.name.startswith("diffuseslide"):
            thread.join(30)
            assert not thread.is_alive()
