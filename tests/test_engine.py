"""The engine without VapourSynth: its layering, and `interpolate_frames`."""

import ast
import subprocess
import sys
from collections import Counter
from itertools import count, islice

import numpy as np
import pytest
import torch
from helpers import ROOT, psnr, terrain
from PIL import Image

from vs_diffuseslide import interpolate_frames
from vs_diffuseslide.errors import Refusal

LAYERS = (
    "__version__ errors interrupts hub progress memo durable stored plots timeline fixes sound "
    "ops "
    "sampling analysis models runtime engine training filters media jobs evaluation cli"
)
Y, X = np.mgrid[:96, :128].astype(np.float32)


def test_each_package_imports_only_those_above_it():
    order, package = LAYERS.split(), ROOT / "vs_diffuseslide"
    for path in package.glob("*/**/*.py"):
        parts = path.relative_to(package).parts
        own = order.index(parts[0])
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                assert order.index((node.module or node.names[0].name).split(".")[0]) < own, path


def test_no_folder_is_crowded_and_no_class_name_has_two_meanings():
    modules = [x for x in (ROOT / "vs_diffuseslide").rglob("*.py") if not x.name.startswith("__")]
    assert max(Counter(x.parent for x in modules).values()) <= 12
    nodes = (node for x in modules for node in ast.parse(x.read_bytes()).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, uses in names.items() if uses > 1 and name[0] != "_"] == []


def test_the_engine_renders_with_only_torch():
    script = """
import sys
absent = "vapoursynth av diffusers huggingface_hub openvino platformdirs"
sys.modules.update(dict.fromkeys(absent.split()))
import vs_diffuseslide.timeline
assert "torch" not in sys.modules
import numpy as np, torch
threads = torch.get_num_threads()
import vs_diffuseslide.training.run, vs_diffuseslide.training.adaptation
y, x = np.mgrid[:64, :96]
wave = lambda n: (128 + 60 * np.sin((x + n) ** 2 / 400 + y / 5) * np.cos(y / 7)).astype(np.uint8)
made = list(vs_diffuseslide.interpolate_frames([wave(0), wave(4)]))[1]
assert np.abs(made * 1.0 - wave(2))[:, 8:-8].mean() < 2
assert torch.get_num_threads() == threads and torch.is_grad_enabled()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def picture(n, channels=3):
    """A pan, from 0 to 1."""
    return np.stack([terrain(X + 4 * n, Y) * (1 - c / 8) for c in range(channels)], -1) / 255


def bytes_of(x):
    return np.rint(x * 255).astype(np.uint8)


KINDS = {
    "uint8": (3, bytes_of, 255),
    "uint16": (3, lambda x: np.rint(x * 65535).astype(np.uint16), 65535),
    "float64": (3, lambda x: x.astype(float), 1),
    "flat": (1, lambda x: bytes_of(x[..., 0]), 255),
    "reversed view": (3, lambda x: bytes_of(x)[..., ::-1], 255),
    "tensor": (4, torch.from_numpy, 1),
    "half tensor": (1, lambda x: torch.from_numpy(x).half(), 1),
    "RGB": (3, lambda x: Image.fromarray(bytes_of(x)), 255),
    "LA": (2, lambda x: Image.fromarray(bytes_of(x)), 255),
}


@pytest.mark.parametrize("kind", KINDS)
def test_frames_come_back_as_the_kind_that_they_went_in(kind):
    channels, convert, peak = KINDS[kind]
    true = [convert(picture(n / 2, channels)) for n in range(5)]
    made = list(interpolate_frames(true[::2]))
    assert {type(frame) for frame in made} == {type(true[0])}
    made, true = ([np.asarray(frame) for frame in frames] for frames in (made, true))
    assert {(frame.shape, frame.dtype) for frame in made} == {(true[0].shape, true[0].dtype)}
    assert all(map(np.array_equal, [*made[::2], made[5]], [*true[::2], true[4]]))
    assert min(psnr(made[n][:, 8:-8], true[n][:, 8:-8], peak) for n in (1, 3)) > 38


@pytest.mark.parametrize(
    ("frames", "factor", "made"), [(0, 2, 0), (1, 3, 3), (5, "5/2", 13), (7, "2/3", 5)]
)
def test_any_number_of_frames_gives_the_ceiling(frames, factor, made, coarse):
    assert len(list(interpolate_frames(map(picture, range(frames)), factor))) == made


def test_an_endless_reader_that_reuses_its_buffer_is_read_lazily():
    def reader(buffer=picture(0)):  # noqa: B008
        for n in count():
            read.append(n)
            buffer[:] = picture(n)
            yield buffer

    read = []
    made = interpolate_frames(reader())
    assert not read
    first, middle, _ = islice(made, 3)
    assert np.array_equal(first, picture(0)) and len(read) < 20
    assert psnr(middle[:, 8:-8], picture(0.5)[:, 8:-8], 1) > 38


@pytest.mark.parametrize(
    ("frames", "keywords", "cause"),
    [
        (["a.png"], {}, "not str"),
        ([np.zeros((3, 96, 128))], {}, "height x width x 1 to 4"),
        ([np.zeros((96, 128), np.int32)], {}, "uint8"),
        ([picture(0), picture(1)[1:]], {}, "frame 1 differs"),
        ([], {"fps": 60}, "each keyword"),
        ([], {"factor": 0}, "factor"),
    ],
)
def test_what_cannot_be_frames_is_refused(frames, keywords, cause):
    with pytest.raises(Refusal, match=cause):
        list(interpolate_frames(frames, **keywords))
