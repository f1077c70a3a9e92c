import os
import sysconfig
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import ROOT
from hypothesis import settings

from vs_diffuseslide.models.diffusion.catalogue import BACKBONES

# Tests run side by side, one on each core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["XDG_CACHE_HOME"] = str(ROOT / ".pytest_cache/user")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def runtime(request, monkeypatch):
    """Exporting takes seconds for each size and format, so only tests marked `exported` do it."""
    from vs_diffuseslide.engine import loading
    from vs_diffuseslide.runtime.eager import Eager

    if not (request.node.get_closest_marker("exported") or os.environ.get("TEST_EXPORTED")):
        monkeypatch.setattr(
            loading, "_tuned", lambda *given: loading._placed(given[0], Eager(given[1]))
        )


@pytest.fixture
def footage():
    folder = Path(__file__).parents[2] / "shared" / "footage"
    if not folder.is_dir():
        pytest.skip("the footage folder is absent")
    return folder


@pytest.fixture
def tools_env(tmp_path):
    """An environment in which this Python's vspipe and vs-diffuseslide come first."""
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    return {**os.environ, "PATH": path, "XDG_CONFIG_HOME": str(tmp_path / "config")}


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
