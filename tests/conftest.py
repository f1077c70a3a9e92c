import gc
import os
import sysconfig
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import FOOTAGE, ROOT
from hypothesis import settings

from vs_diffuseslide.memo import Memo
from vs_diffuseslide.models.diffusion.catalogue import BACKBONES

# Tests run side by side, one on each core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["XDG_CACHE_HOME"] = str(ROOT / ".pytest_cache/user")
# torch and diffusers leave many objects for each collection to go through.
gc.set_threshold(200_000)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def short_collections():
    """VapourSynth collects garbage after each `frames()`. This spares it all that is imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def runtime(request, monkeypatch):
    """Exporting takes seconds for each size and format, so only tests marked `exported` do it.

    In those, falling back to plain torch is a failure.
    """
    from vs_diffuseslide.engine import loading
    from vs_diffuseslide.runtime.eager import Eager

    def fail(runtime, error, *_):
        raise AssertionError(f"{runtime.title} could not prepare a stage") from error

    if request.node.get_closest_marker("exported") or os.environ.get("TEST_EXPORTED"):
        monkeypatch.setattr(Eager, "_fall_back", fail)
    else:
        monkeypatch.setattr(loading, "fastest_runtime", lambda _: Eager)


@pytest.fixture
def footage():
    if not FOOTAGE.is_dir():
        pytest.skip("the footage folder is absent")
    return FOOTAGE


def pytest_collection_modifyitems(items):
    """vspipe loads Python as a shared library, which some builds of Python lack."""
    library = Path(*(sysconfig.get_config_var(name) or "" for name in ("LIBDIR", "LDLIBRARY")))
    if (
        os.name == "nt"
        or os.environ.get("TEST_VSPIPE")
        or (library.suffix != ".a" and library.is_file())
    ):
        return
    for item in items:
        if item.get_closest_marker("vspipe"):
            item.add_marker(pytest.mark.skip("this Python has no shared library for vspipe"))


@pytest.fixture
def tools_env(tmp_path):
    """An environment in which this Python's vspipe and vs-diffuseslide come first."""
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    return {**os.environ, "PATH": path, "XDG_CONFIG_HOME": str(tmp_path / "config")}


@pytest.fixture
def without_openvino(tools_env, tmp_path):
    """`tools_env` as on a platform that OpenVINO has no wheels for. It spares a test an export."""
    (folder := tmp_path / "absent").mkdir()
    (folder / "openvino.py").write_text("raise ImportError")
    path = filter(None, [str(folder), tools_env.get("PYTHONPATH")])
    return tools_env | {"PYTHONPATH": os.pathsep.join(path)}


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    """A folder with a tiny `svd` and a tiny `i2vgen`, saved as the real ones are."""
    import tiny

    folder = tmp_path_factory.mktemp("checkpoints")
    tiny.svd().save_pretrained(folder / "svd")
    tiny.i2vgen().save_pretrained(folder / "i2vgen")
    return folder


@pytest.fixture
def short_schedules(monkeypatch):
    """Generating keyframes in three steps, where the schedule is not what is tested."""
    from vs_diffuseslide.models.diffusion.i2vgen import I2vgen
    from vs_diffuseslide.models.diffusion.svd import Svd

    for model, kind in (("svd", Svd), ("i2vgen", I2vgen)):
        monkeypatch.setitem(BACKBONES, model, replace(BACKBONES[model], steps=3))
        monkeypatch.setattr(kind, "entry", BACKBONES[model])


@pytest.fixture
def undoubled(monkeypatch):
    """Tiny frames are doubled for the network, which triples the time. Tests of files and of
    timing have no small objects to lose, and do without."""
    monkeypatch.setattr("vs_diffuseslide.ops.canvas._LEAST", 0)


_stage_results = Memo(1000)


@pytest.fixture
def coarse(monkeypatch):
    """The network works at its smallest size, for tests with no fine motion to follow.

    Many of them render the same frames, so a stage runs only once on the same inputs.
    """
    from vs_diffuseslide.ops.pairs import leaves
    from vs_diffuseslide.runtime.eager import Eager

    def fingerprint(x):
        return (x.shape, x.dtype, hash(x.numpy().tobytes())) if hasattr(x, "shape") else x

    def remembered(runtime, stage, items, call=Eager._call):
        key = stage, *map(fingerprint, leaves(items))
        return _stage_results.get(key, lambda: call(runtime, stage, items))

    monkeypatch.setattr("vs_diffuseslide.engine.stage_cache.motion_size", lambda *_: (64, 64))
    monkeypatch.setattr(Eager, "_call", remembered)


def pytest_unconfigure():
    gc.unfreeze()  # Triton reports leaks at exit otherwise.
