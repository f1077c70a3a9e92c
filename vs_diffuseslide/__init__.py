"""Frame-rate conversion for VapourSynth, with DiffuseSlide and MiVID.

Public names are imported on first use, so that the engine runs where VapourSynth is absent.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .engine.frames import interpolate_frames
    from .engine.settings import Settings
    from .filters.animation import animate
    from .filters.api import find_cuts, interpolate, repair, retime

__version__ = "0.5.0"
__all__ = [
    "Settings",
    "animate",
    "find_cuts",
    "interpolate",
    "interpolate_frames",
    "repair",
    "retime",
]

_HOMES = {
    "Settings": ".engine.settings",
    "animate": ".filters.animation",
    "interpolate_frames": ".engine.frames",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES.get(name, ".filters.api"), __name__), name)
