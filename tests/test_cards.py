"""What the code does about particular GPUs, with torch's view of them faked."""

import os
import sys
import threading
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from helpers import ROOT

from vs_diffuseslide.engine.settings import Options
from vs_diffuseslide.engine.stage_cache import canvas_size
from vs_diffuseslide.engine.worker import Worker
from vs_diffuseslide.errors import Refusal
from vs_diffuseslide.runtime import captured, compiler, devices
from vs_diffuseslide.runtime.choice import batch_for
from vs_diffuseslide.runtime.eager import Tuning, joined
from vs_diffuseslide.training import processes
from vs_diffuseslide.training.loop import Trainer
from vs_diffuseslide.training.recipe import RECIPES

CPU, CARD = torch.device("cpu"), torch.device("cuda", 0)
HD, UHD, ONE = (1080, 1920), (2160, 3840), torch.ones(1, 1, 1, 1)


@pytest.fixture
def peak_memory(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "scripts"), *sys.path])
    return __import__("gpu_memory").peak_memory


@pytest.mark.parametrize(
    ("size", "form", "preset", "card"),
    [
        (UHD, "10-bit 4:2:0", "standard", 6e9),
        (UHD, "RGBS", "standard", 6e9),
        (HD, "RGBS with alpha", "standard", 8e9),
        (HD, "RGBS with alpha", "best", 12e9),
    ],
)
def test_a_job_leaves_a_third_of_the_card_free(peak_memory, size, form, preset, card):
    _, peak = peak_memory(size, form, preset, card)
    assert size[0] * size[1] * 100 < peak < card * 2 / 3


@pytest.mark.parametrize(
    ("preset", "frame", "working"),
    [
        ("standard", (360, 640), (384, 640)),
        ("standard", (480, 854), (416, 768)),
        ("standard", (720, 1280), (448, 768)),
        ("standard", HD, (544, 960)),
        ("standard", UHD, (576, 1024)),
        ("fast", (480, 854), (224, 384)),
        ("best", (480, 854), (640, 1152)),
    ],
)
def test_the_working_size_is_the_presets_rounded_to_32(preset, frame, working):
    assert canvas_size(Options(preset=preset).plan, frame) == working


def test_the_batch_grows_with_the_card_and_shrinks_with_the_frame():
    batches = [[batch_for(n * 2**30, x, (352, 640)) for n in (4, 8, 24)] for x in (HD, UHD)]
    assert batches == [[2, 4, 4], [1, 1, 4]]


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("NVIDIA GeForce GTX 1660 SUPER", torch.float32),
        ("NVIDIA GeForce GTX 1650 Ti", torch.float32),
        ("Quadro T1000", torch.float32),
        ("NVIDIA T600", torch.float32),
        ("Tesla T4", torch.float16),
        ("NVIDIA RTX A2000", torch.float16),
        ("NVIDIA GeForce RTX 2060", torch.float16),
    ],
)
def test_cards_whose_half_precision_fails_get_float32(monkeypatch, name, precision):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: name)
    assert devices.precision_on(CARD) == precision
    assert devices.precision_on(CARD, float32=True) == torch.float32


def test_a_card_that_torch_was_not_built_for_gives_way_to_the_cpu(monkeypatch, caplog):
    missing = RuntimeError("CUDA error: no kernel image is available for execution on the device")
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: CARD)
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", mock.Mock(side_effect=missing))
    devices._default.cache_clear()
    assert devices.choose_device(None) == devices.choose_device(None) == CPU
    devices._default.cache_clear()
    [said] = caplog.messages
    assert "was not built for cuda:0" in said
    with pytest.raises(Refusal, match="was not built for cuda:0"):
        devices.choose_device("cuda:0")


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("MPS backend out of memory (MPS allocated: 8 GB)"),
        torch.AcceleratorError("CUDA error: out of memory"),
    ],
)
def test_every_kind_of_exhaustion_is_a_refusal(error):
    with pytest.raises(Refusal, match="ran out of memory"):
        Worker(Options()).run(mock.Mock(side_effect=error))


def test_jobs_on_a_device_share_a_thread_and_are_cancelled_apart():
    first, second = Worker(Options()), Worker(Options())
    thread = first.run(threading.current_thread)
    first.cancel()
    assert second.run(threading.current_thread) is thread is not threading.current_thread()


@pytest.mark.parametrize(("device", "non_blocking"), [("mps", False), ("cuda", True)])
def test_only_cuda_is_sent_a_temporary_without_waiting(monkeypatch, device, non_blocking):
    monkeypatch.setattr(torch.Tensor, "to", lambda *_, non_blocking: non_blocking)
    assert joined([0.5], torch.device(device)) == non_blocking


@pytest.fixture
def cuda(monkeypatch):
    """Streams and graphs that do nothing, and remember how they were used."""
    fake = mock.MagicMock()
    fake.CUDAGraph.side_effect = lambda: mock.Mock(replay=fake.replay, pool=lambda: "shared")
    fake.get_device_name.return_value = "a card"
    for name in (
        "Stream",
        "CUDAGraph",
        "graph",
        "stream",
        "device",
        "current_stream",
        "get_device_name",
    ):
        monkeypatch.setattr(torch.cuda, name, getattr(fake, name))
    return fake


@pytest.fixture
def compiled(monkeypatch, tmp_path, cuda):
    """The stages that have been given to a compiler, which does nothing to them."""
    stages = []
    monkeypatch.setattr(captured, "find_spec", bool)
    monkeypatch.setattr("vs_diffuseslide.runtime.cache.cache_folder", lambda: tmp_path)
    monkeypatch.setattr(compiler, "_compiled", lambda stage, _: stages.append(stage) or stage)
    monkeypatch.setattr(torch.compiler, "save_cache_artifacts", lambda: (b"kernels", None))
    monkeypatch.setattr(torch.compiler, "load_cache_artifacts", b"kernels".__eq__)
    return stages


def test_all_graphs_share_one_pool(cuda):
    runtime = captured.Captured(CPU, Tuning(compile=False), "")
    for stage in (torch.neg, torch.square, torch.exp):
        runtime.one(stage, [ONE])
    assert [call.args[1] for call in cuda.graph.call_args_list] == [None, "shared", "shared"]


def test_a_stage_is_compiled_only_when_asked_and_then_from_the_cache(compiled, caplog):
    def compiles(asked, x=ONE):
        compiled.clear()
        captured.Captured(CPU, Tuning(compile=asked), "").one(torch.neg, [x])
        return bool(compiled)

    assert not compiles(None) and "vs-diffuseslide prepare" in caplog.text
    assert compiles(True) and compiles(None)
    assert not compiles(False) and not compiles(None, ONE.expand(1, 1, 2, 2))


def test_a_failure_to_compile_names_its_cause(monkeypatch, compiled):
    error = RuntimeError("No C compiler\n\n" + "Set a variable for a longer trace. " * 9)
    monkeypatch.setattr(compiler, "_compiled", mock.Mock(side_effect=error))
    with pytest.raises(Refusal, match=r"compiling failed \(No C compiler .*compile=false"):
        captured.Captured(CPU, Tuning(compile=True), "").one(torch.neg, [ONE])


def test_compiling_without_triton_is_refused(monkeypatch, cuda):
    monkeypatch.setattr(captured, "find_spec", lambda _: None)
    with pytest.raises(Refusal, match="needs Triton"):
        captured.Captured(CPU, Tuning(compile=True), "")


def test_training_captures_and_replays_on_the_networks_own_card(cuda):
    network = torch.nn.Linear(1, 1)
    task = SimpleNamespace(
        critic=None,
        network=network,
        draw=lambda *_: ONE,
        losses=lambda x: {"sum": network(x).sum()},
    )
    Trainer(task, RECIPES["paper"], "", capture=True).step(0)
    calls = [name for name, *_ in cuda.mock_calls]
    order = [x for x in calls if x.startswith("device().") or x in ("Stream", "graph", "replay")]
    enter, leave = "device().__enter__", "device().__exit__"
    assert order == [enter, "Stream", "graph", leave, enter, "replay", leave]
    assert {call.args for call in cuda.device.call_args_list} == {(CPU,)}


def test_processes_join_through_gloo_where_there_is_no_nccl(monkeypatch):
    fake = mock.Mock(
        get_default_backend_for_device=lambda _: "nccl", is_backend_available="gloo".__eq__
    )
    monkeypatch.setattr(processes, "distributed", fake)
    with mock.patch.dict(os.environ, WORLD_SIZE="2"), processes.joined("cpu"):
        fake.init_process_group.assert_called_once_with("gloo")
