"""What a runtime needs of the stages, and that each runtime gives the same frames."""

import logging
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import psnr, terrain

from vs_diffuseslide import interpolate_frames
from vs_diffuseslide.engine import loading
from vs_diffuseslide.engine.renderer import Renderer
from vs_diffuseslide.engine.settings import Options
from vs_diffuseslide.engine.sources import Chunk, Source
from vs_diffuseslide.ops.layout import Layout
from vs_diffuseslide.ops.pairs import mapped
from vs_diffuseslide.runtime.eager import Download, Eager
from vs_diffuseslide.timeline import Timeline

CPU = torch.device("cpu")
Y, X = np.mgrid[:96, :128].astype(np.float32)


def running(monkeypatch, runtime):
    monkeypatch.setattr(loading, "_tuned", lambda given, _: loading._placed(given, runtime))


def sources(count, bits=8, cut=99):
    """4:2:0, with bars and a caption, so that every mask has something to find."""
    made = {}
    for n in range(count):
        luma = np.where((abs(Y - 70) < 5) & (abs(X - 64) < 40) & (X % 6 < 2), 235, terrain(X + 5 * n, Y, n >= cut) * 0.6 + 40)
        luma[:10] = 16
        planes = [luma, *(terrain(X + 5 * n, Y, c)[::2, ::2] / 4 + 96 for c in (2, 3))]
        scale, kind = {8: (1, np.uint8), 16: (256, np.uint16), None: (1 / 255, np.float32)}[bits]
        made[n] = Source([(x * scale).astype(kind) for x in planes], Layout("yuv", bits, limited=True))
    return made


def render(given, frames, factor=2):
    renderer = Renderer(Timeline.plan(len(given), None, factor=factor), Options(device="cpu"))
    chunks = {n: Chunk({key: given[key] for key in renderer.keys(n) if key in given}) for n in frames}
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


@pytest.mark.exported
@pytest.mark.parametrize("bits", [8, 16, None])
def test_openvino_agrees_with_torch_and_repeats_exactly(monkeypatch, caplog, bits):
    pytest.importorskip("openvino.frontend") if "openvino" in sys.modules else None
    given, peak = sources(5, bits), 2**bits if bits else 1
    with caplog.at_level(logging.WARNING):
        first, again = render(given, [1, 3, 5]), render(given, [5, 3, 1])[::-1]
    assert "failed" not in caplog.text
    running(monkeypatch, Eager(CPU))
    for own, same, plain in zip(first, again, render(given, [1, 3, 5]), strict=True):
        assert all(a.equal(b) for a, b in zip(own.planes, same.planes, strict=True))
        for a, b in zip(own.planes, plain.planes, strict=True):
            assert a.dtype == b.dtype and psnr(a.numpy(), b.numpy(), peak) > 50
