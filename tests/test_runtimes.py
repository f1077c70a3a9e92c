"""What a runtime needs of the stages, and that each runtime gives the same frames."""

import logging
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import decoded, planes, psnr, terrain

from vs_diffuseslide.engine import loading
from vs_diffuseslide.engine.renderer import Renderer
from vs_diffuseslide.engine.settings import Options
from vs_diffuseslide.engine.sources import Chunk, Source
from vs_diffuseslide.ops.layout import Layout
from vs_diffuseslide.runtime import exported as exporting
from vs_diffuseslide.runtime.eager import Download, Eager
from vs_diffuseslide.runtime.exported import Exported, openvino
from vs_diffuseslide.timeline import Timeline


def exported(test):
    return pytest.mark.exported(pytest.mark.skipif(not openvino(), reason="no OpenVINO")(test))


CPU = torch.device("cpu")
Y, X = np.mgrid[:96, :128].astype(np.float32)


def running(monkeypatch, runtime):
    monkeypatch.setattr(loading, "_tuned", lambda given, _: loading._placed(given, runtime))


def sources(count, bits=8, cut=99):
    """4:2:0, with bars and a caption, so that every mask has something to find."""
    made = {}
    for n in range(count):
        luma = np.where(
            (abs(Y - 70) < 5) & (abs(X - 64) < 40) & ((X // 2 + Y // 2) % 3 < 1),
            235,
            terrain(X + 5 * n, Y, n >= cut) * 0.6 + 40,
        )
        luma[:10] = 16
        planes = [luma, *(terrain(X + 5 * n, Y, c)[::2, ::2] / 4 + 96 for c in (2, 3))]
        scale, kind = {8: (1, np.uint8), 16: (256, np.uint16), None: (1 / 255, np.float32)}[bits]
        made[n] = Source(
            [(x * scale).astype(kind) for x in planes], Layout("yuv", bits, limited=True)
        )
    return made


def render(given, frames, factor=2):
    renderer = Renderer(Timeline.plan(len(given), None, factor=factor), Options(device="cpu"))
    chunks = {
        n: Chunk({key: given[key] for key in renderer.keys(n) if key in given}) for n in frames
    }
    return [renderer.render(n, chunks[n]) for n in frames]


def test_each_stage_traces_whole(monkeypatch):
    class Tracing(Eager):
        batch = 2

        def prepare(self, stage, arguments):
            traced.append(stage.__name__)
            whole = torch.compile(stage, fullgraph=True, dynamic=False, backend="eager")
            return super().prepare(whole, arguments)

    traced, [plain] = [], render(sources(4), [3])
    running(monkeypatch, Tracing(CPU))
    [made] = render(sources(4), [3])
    assert traced == ["encode", "match", "pair", "render"]
    assert psnr(made.planes[0].numpy(), plain.planes[0].numpy()) > 60


def test_a_chunk_runs_on_the_meta_device_and_the_host_reads_once(monkeypatch):
    """That device computes nothing, so it can hand over no value. Nor does it mix with the CPU."""

    class Blind(Eager):
        batch = 4

        def download(self, scores, planes, to_host):
            reads.append([x.device.type for x in scores + planes])
            return Download(torch.zeros(len(scores)), planes)

    reads = []
    running(monkeypatch, Blind(torch.device("meta")))
    made = render(sources(8), range(8))
    assert [len(frame.planes) for frame in made] == [0, 3] * 4
    assert set(reads[0]) == {"meta"} and len(reads) <= 2, "the second is of the next chunk"


@pytest.mark.parametrize("factor", [2, "5/2", "2/3", 20])
def test_batches_give_the_frames_that_single_pairs_do(monkeypatch, factor):
    given, runtime = sources(10, cut=5), Eager(CPU)
    frames = range(Timeline.plan(10, None, factor=factor).length)[-125:][:25]
    single, runtime.batch = render(given, frames, factor), 4
    running(monkeypatch, runtime)
    batched = render(given, frames, factor)
    assert any(frame.ends_shot for frame in single)
    for one, other in zip(single, batched, strict=True):
        assert (one.key, one.origin, one.ends_shot) == (other.key, other.origin, other.ends_shot)
        assert one.confidence == pytest.approx(other.confidence, abs=1e-3)
        for a, b in zip(one.planes, other.planes, strict=True):
            assert psnr(a.numpy(), b.numpy()) > 60


@exported
@pytest.mark.parametrize("bits", [8, 16, None])
def test_openvino_agrees_with_torch_and_repeats_exactly(monkeypatch, caplog, bits):
    given, peak = sources(5, bits), 2**bits if bits else 1
    with caplog.at_level(logging.WARNING):
        first, again = render(given, [1, 3, 5]), render(given, [5, 3, 1])[::-1]
    assert "failed" not in caplog.text
    running(monkeypatch, Eager(CPU))
    for own, same, plain in zip(first, again, render(given, [1, 3, 5]), strict=True):
        assert all(a.equal(b) for a, b in zip(own.planes, same.planes, strict=True))
        for a, b in zip(own.planes, plain.planes, strict=True):
            assert a.dtype == b.dtype and psnr(a.numpy(), b.numpy(), peak) > 50


@exported
def test_openvino_agrees_with_torch_on_real_footage(monkeypatch, footage):
    clip = decoded(footage / "validation" / "davis_soapbox.mp4")
    given = {n: Source(planes(clip, 2 * n), Layout("yuv", 8, limited=True)) for n in range(4)}
    [own] = render(given, [3])
    running(monkeypatch, Eager(CPU))
    assert psnr(own.planes[0].numpy(), render(given, [3])[0].planes[0].numpy()) > 50


@exported
def test_an_exported_stage_is_cached_and_a_damaged_one_is_made_again(monkeypatch, tmp_path):
    class Doubling:
        def __call__(self, x):
            return (x * 2 + 1,)

        def __repr__(self):
            return "doubling"

    def run():
        assert Exported("test").one(Doubling(), [torch.ones(1, 1, 2, 2)])[0].unique().tolist() == [
            3
        ]

    exports, convert = [], exporting._converted
    monkeypatch.setattr("vs_diffuseslide.runtime.cache.cache_folder", lambda: tmp_path)
    monkeypatch.setattr(exporting, "_converted", lambda *a: (exports.append(a), convert(*a))[1])
    run()
    run()
    assert len(exports) == 1
    [entry] = tmp_path.rglob("*.blob")
    entry.write_bytes(entry.read_bytes()[:-9] + bytes(range(9)))
    run()
    assert len(exports) == 2


@exported
def test_torch_takes_over_if_an_export_fails(monkeypatch, caplog):
    def failing(*_):
        raise RuntimeError("no such operation")

    monkeypatch.setattr(Exported, "_compiled", failing)
    assert Exported("test").one(lambda x: (x + 1,), [torch.ones(1, 1, 1, 1)])[0].item() == 2
    assert "plain torch runs, more slowly: no such operation" in caplog.text


@exported
def test_openvino_brings_no_telemetry_and_opens_no_socket(tmp_path, tools_env):
    script = """
import sys
sys.addaudithook(lambda event, _: event.startswith(("socket.", "urllib.")) and print(event))
import numpy as np
from vs_diffuseslide import interpolate_frames
frames = np.random.default_rng(0).random((1, 64, 100)).repeat(2, 0)
list(interpolate_frames([frames[0, :, :96], frames[1, :, 4:]], device="cpu"))
print("openvino" in sys.modules, [name for name in sys.modules if "openvino_telemetry" in name])
"""
    env = tools_env | {"HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.stdout == "True []\n" and not list(tmp_path.iterdir()), done.stderr
