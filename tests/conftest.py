import os
import sysconfig
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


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
