"""What a runtime needs of the stages, and that each runtime gives the same frames."""

import subprocess
import sys
from functools import partial
from importlib import import_module

import numpy as np
import pytest
import torch
from helpers import decoded, planes, psnr, terrain
from torch.nn import functional as F

from vs_diffuseslide.engine import loading
from vs_diffuseslide.engine.renderer import Renderer
from vs_diffuseslide.engine.settings import Options, Settings
from vs_diffuseslide.engine.sources import Chunk, Source
from vs_diffuseslide.errors import Refusal
from vs_diffuseslide.models.mivid.layers import Conv
from vs_diffuseslide.models.mivid.network import Network
from vs_diffuseslide.ops.filters import blur, halve, resize
from vs_diffuseslide.ops.layout import Layout
from vs_diffuseslide.runtime.eager import Download, Eager, Tuning
from vs_diffuseslide.runtime.exported import Exported, openvino
from vs_diffuseslide.runtime.tracing import traced
from vs_diffuseslide.timeline import Timeline

exported = pytest.mark.exported
CPU = torch.device("cpu")


def running(monkeypatch, runtime):
    monkeypatch.setattr(loading, "_tuned", lambda given, *_: loading._placed(given, runtime))


def sources(count, bits=8, cut=99, size=(96, 128)):
    """4:2:0 or float RGB, with bars and a caption, so that every mask has something to find."""
    made, (Y, X) = {}, np.mgrid[: size[0], : size[1]].astype(np.float32)
    for n in range(count):
        luma = np.where(
            (abs(Y - 70) < 5) & (abs(X - 64) < 40) & ((X // 2 + Y // 2) % 3 < 1),
            235,
            terrain(X + 5 * n, Y, n >= cut) * 0.6 + 40,
        )
        luma[:10] = 16
        planes = [luma, *(terrain(X + 5 * n, Y, c)[::2, ::2] / 4 + 96 for c in (2, 3))]
        planes = planes if bits else [luma * share for share in (1, 0.9, 0.7)]
        scale, kind = {8: (1, np.uint8), 16: (256, np.uint16), None: (1 / 255, np.float32)}[bits]
        made[n] = Source(
            [(x * scale).astype(kind) for x in planes],
            Layout("yuv" if bits else "rgb", bits, limited=bool(bits)),
        )
    return made


def render(given, frames, factor=2, **options):
    timeline = Timeline.plan(len(given), None, factor=factor)
    renderer = Renderer(timeline, Options(device="cpu", **options), given[0].size)
    chunks = {
        n: Chunk({key: given[key] for key in renderer.source_range(n) if key in given})
        for n in frames
    }
    return [renderer.render(n, chunks[n]) for n in frames]


def test_each_stage_traces_whole(monkeypatch):
    class Tracing(Eager):
        def prepare(self, stage, arguments):
            names.append(stage.__name__)
            whole = torch.compile(stage, fullgraph=True, dynamic=False, backend="eager")
            return super().prepare(whole, arguments)

    names, [plain] = [], render(sources(4), [3])
    running(monkeypatch, Tracing(CPU, Tuning(batch=2)))
    [made] = render(sources(4), [3])
    assert names == ["encode", "match", "window", "pair", "render"]
    assert psnr(made.planes[0].numpy(), plain.planes[0].numpy()) > 60


def test_a_chunk_runs_on_the_meta_device_and_the_host_reads_once(monkeypatch):
    """That device computes nothing, so it can hand over no value. Nor does it mix with the CPU."""

    class Blind(Eager):
        def download(self, scores, planes, to_host):
            reads.append([x.device.type for x in scores + planes])
            return Download(torch.zeros(len(scores)), planes)

    reads = []
    running(monkeypatch, Blind(torch.device("meta"), Tuning(batch=4)))
    made = render(sources(8), range(8))
    assert [len(frame.planes) for frame in made] == [0, 3] * 4
    assert set(reads[0]) == {"meta"} and len(reads) <= 2, "the second is of the next chunk"


@pytest.mark.parametrize(
    ("factor", "batch"), [(2, 4), ("5/2", 4), ("2/3", 4), (20, 4), (2, 2), (3, 1)]
)
def test_a_gpus_batches_give_the_frames_that_single_pairs_do(monkeypatch, factor, batch):
    class Overlapping(Eager):
        overlaps = True

    given = sources(10, cut=5, size=(128, 160))
    frames = range(Timeline.plan(10, None, factor=factor).length)[-125:][:25]
    single = render(given, frames, factor)
    running(monkeypatch, Overlapping(CPU, Tuning(batch)))
    batched = render(given, frames, factor)
    assert any(frame.ends_shot for frame in single)
    for one, other in zip(single, batched, strict=True):
        assert (one.source_index, one.origin, one.ends_shot) == (
            other.source_index,
            other.origin,
            other.ends_shot,
        )
        assert one.confidence == pytest.approx(other.confidence, abs=1e-3)
        for a, b in zip(one.planes, other.planes, strict=True):
            assert psnr(a.numpy(), b.numpy()) > 60


def test_a_cpu_makes_one_frame_after_a_seek_and_then_batches(monkeypatch):
    class Counting(Eager):
        overlaps = False

        def download(self, scores, planes, to_host):
            made.append(len(planes) // 3)
            return super().download(scores, planes, to_host)

    made = []
    running(monkeypatch, Counting(CPU, Tuning(batch=2)))
    render(sources(12, size=(64, 64)), [3, 4, 5, 6, 7, 21], preset="fast")
    assert made == [1, 2, 1]


@exported
@pytest.mark.parametrize(
    ("bits", "size", "preset"),
    [(8, (180, 320), "standard"), (16, (128, 160), "fast"), (None, (96, 128), "standard")],
)
def test_openvino_agrees_with_torch_and_repeats_exactly(monkeypatch, caplog, bits, size, preset):
    given, peak = sources(5, bits, size=size), 2**bits if bits else 1
    first = render(given, [1, 3, 5], preset=preset)
    loading._tuned.cache_clear()
    with monkeypatch.context() as patch:  # From the cache, not one layer runs in torch.
        patch.setattr(Conv, "forward", None)
        patch.setattr(loading, "batch_on_cpu", lambda *_: 2)
        again = render(given, [5, 3, 1], preset=preset)[::-1]
    assert set(caplog.messages) == {f"vs-diffuseslide: mivid, {preset}, on cpu, OpenVINO"}
    running(monkeypatch, Eager(CPU))
    eager = render(given, [1, 3, 5], preset=preset)
    for own, same, plain in zip(first, again, eager, strict=True):
        assert all(a.equal(b) for a, b in zip(own.planes, same.planes, strict=True))
        for a, b in zip(own.planes, plain.planes, strict=True):
            assert a.dtype == b.dtype and psnr(a.numpy(), b.numpy(), peak) > 50


@exported
@pytest.mark.parametrize("value", [1e4, -1e20, 3e38])
def test_one_hot_pixel_spoils_nothing_else(value):
    y, x = np.mgrid[:96, :128]
    true = [[terrain(x + 2 * n, y, c, 12) / 255 for c in range(3)] for n in range(5)]
    true[2][0][50, 60] = value
    given = {n: Source(frame, Layout("rgb", None)) for n, frame in enumerate(true[::2])}
    [made] = render(given, [1])
    assert (~(abs(made.planes[0].numpy() - true[1][0]) < 0.1))[:, 8:-8].sum() < 100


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
        [made] = Exported(CPU, Tuning(), "test").one(Doubling(), [torch.ones(1, 1, 2, 2)])
        assert made.unique().tolist() == [3]

    assert openvino()
    exporting = import_module("vs_diffuseslide.runtime.conversion")
    exports, convert = [], exporting.converted
    monkeypatch.setattr("vs_diffuseslide.runtime.cache.cache_folder", lambda: tmp_path)
    monkeypatch.setattr(exporting, "converted", lambda *a: (exports.append(a), convert(*a))[1])
    run()
    run()
    assert len(exports) == 1
    [entry] = tmp_path.rglob("*.blob")
    entry.write_bytes(entry.read_bytes()[:-9] + bytes(range(9)))
    run()
    assert len(exports) == 2


def test_torch_takes_over_if_an_export_fails_and_says_so_once(monkeypatch, caplog):
    def failing(*_):
        raise RuntimeError("no such operation")

    monkeypatch.setattr(Exported, "_compiled", failing)
    runtime, one = Exported(CPU, Tuning(), "test"), [torch.ones(1, 1, 1, 1)]
    assert [runtime.one(stage, one).item() for stage in (torch.neg, torch.square)] == [-1, 1]
    [said] = caplog.messages
    assert said.endswith("OpenVINO failed, so plain torch runs, more slowly: no such operation")


@exported
def test_bfloat16_layers_export_whole():
    """OpenVINO's frontend turns channels-last bfloat16 weights into NaN."""
    runtime, network = Exported(CPU, Tuning(), "bfloat16"), Network()
    network.eval().requires_grad_(False).use(torch.bfloat16)
    layer, x = network.motion["encoder"].quarter, torch.rand(1, 32, 8, 8)
    assert psnr(runtime.one(layer, [x]).numpy(), layer(x).float().numpy(), 1) > 40


def assert_openvino_agrees(stage, x):
    assert openvino()
    model, _ = import_module("vs_diffuseslide.runtime.conversion").converted(stage, [x])
    compiled = openvino().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert compiled(x.numpy())[0] == pytest.approx(stage(x).numpy(), abs=1e-4)
    return model


@exported
def test_openvino_follows_a_write_through_a_view():
    def stage(x):
        whole = x + 1
        whole[:, :1].mul_(3)
        return whole * 2

    assert_openvino_agrees(stage, torch.rand(1, 2, 3, 3))


def test_a_stage_that_reads_a_value_is_not_traced_with_that_value_fixed():
    with pytest.raises(RuntimeError, match="meta"):
        traced(lambda x: [x * 2 if x.sum() > 0 else x], [torch.ones(2)])


@exported
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(20, 30), (90, 100), (7, 150)])
def test_openvino_resizes_as_torch_does(mode, size):
    assert_openvino_agrees(partial(resize, size=size, mode=mode), torch.rand(2, 2, 54, 70))


@exported
@pytest.mark.parametrize(
    "stage",
    [
        blur,
        partial(blur, radius=5),
        halve,
        partial(F.avg_pool2d, kernel_size=8),
        partial(F.avg_pool2d, kernel_size=(1, 4)),
        partial(F.avg_pool2d, kernel_size=(2, 1)),
        partial(F.avg_pool2d, kernel_size=4, ceil_mode=True),
        partial(F.avg_pool2d, kernel_size=3, stride=1),
    ],
)
@pytest.mark.parametrize("size", [(16, 22), (13, 9)])
def test_openvino_pools_as_torch_does(stage, size):
    assert_openvino_agrees(stage, torch.rand(2, 3, *size))


@exported
@pytest.mark.parametrize(
    ("height", "dilation", "rewritten"), [(8, 1, True), (5, 1, True), (2, 1, True), (8, 2, False)]
)
def test_openvino_convolves_as_torch_does(height, dilation, rewritten):
    torch.manual_seed(0)
    layer = Conv(48, 64, dilation=dilation).requires_grad_(False)
    model = assert_openvino_agrees(layer, torch.rand(2, 48, height, 7))
    assert any(x.get_type_name() == "GroupConvolution" for x in model.get_ops()) == rewritten


@exported
def test_the_setting_plain_torch_leaves_openvino_out(monkeypatch, caplog):
    monkeypatch.setattr(Exported, "prepare", None)
    [made] = render(sources(2), [1], settings=Settings(plain_torch=True))
    assert made.planes and caplog.messages[0].endswith("on cpu, plain torch")


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize(
    ("stage", "options"),
    [
        ("match", {}),
        ("match", {"cuts": "off"}),
        ("match", {"cuts": "off", "duplicates": "cel"}),
        ("match", {"cuts": "off", "shutter": 180}),
        ("synthesize", {}),
    ],
)
def test_flow_that_is_not_finite_is_an_error(monkeypatch, batch, stage, options, undoubled):
    def spoilt(*arguments):
        made = real(*arguments)
        made[0][..., 3, 3] = torch.nan
        return made

    real = getattr(Network, stage)
    monkeypatch.setattr(Network, stage, spoilt)
    running(monkeypatch, Eager(CPU, Tuning(batch)))
    with pytest.raises(Refusal, match=r"not finite.*float32=true"):
        render(sources(2), [1], **options)


@exported
def test_openvino_brings_no_telemetry_and_opens_no_socket(tmp_path, tools_env):
    script = """
import sys
sys.addaudithook(lambda event, _: event.startswith(("socket.", "urllib.")) and print(event))
import numpy as np
from vs_diffuseslide import interpolate_frames
frames = np.random.default_rng(0).random((1, 64, 100)).repeat(2, 0)
list(interpolate_frames([frames[0, :, :96], frames[1, :, 4:]], 1, device="cpu"))
print("openvino.frontend.pytorch" in sys.modules, end=" ")
print([name for name in sys.modules if "openvino_telemetry" in name])
"""
    (home := tmp_path / "home").mkdir()
    env = tools_env | {"HOME": str(home), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.stdout == "True []\n" and not list(home.iterdir()), done.stderr
